// The official MCP client, steered by a test.
//
//   node mcp-client.mjs PEERS URL TOKEN           over streamable HTTP
//   node mcp-client.mjs PEERS COMMAND [ARGS...]   over stdio
//
// In, one JSON object a line: {id, method, params}, where method is one of the client's. Out: {id, result | error}

import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

const [peers, server, ...args] = process.argv.slice(2);
const require = createRequire(`${peers}/`);
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');
const { StreamableHTTPClientTransport } = require('@modelcontextprotocol/sdk/client/streamableHttp.js');
const tell = (event) => console.log(JSON.stringify(event));

const transport = server.startsWith('http:')
  ? new StreamableHTTPClientTransport(new URL(server), { requestInit: { headers: { authorization: `Bearer ${args[0]}` } } })
  : new StdioClientTransport({ command: server, args, env: process.env });
const client = new Client({ name: 'test-client', version: '1' });
await client.connect(transport);

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const patience = { timeout: 600_000 };
  const call = method === 'callTool' ? client.callTool(params, undefined, patience) : client[method](params, patience);
  call.then(
    (result) => tell({ id, result }),
    ({ code, message }) => tell({ id, error: { code, message } }),
  );
}
await client.close();
