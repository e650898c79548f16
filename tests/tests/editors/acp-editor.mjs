// An editor on the official ACP SDK, steered by a test. Every frame from the agent is checked against the SDK's schema.
//
//   node acp-editor.mjs PEERS COMMAND [ARGS...]
//
// In, one JSON object a line:  {id, method, params}, without id a notification; {answer: ASK, option?}
// Out:  {id, result | error}, {update, sessionId}, {ask: ASK, params}, {withdrawn: ASK}, {invalid}, {exited}

import { spawn } from 'node:child_process';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';
import { PassThrough, Readable, Writable } from 'node:stream';

const [peers, command, ...args] = process.argv.slice(2);
const require = createRequire(`${peers}/`);
const acp = await import(require.resolve('@agentclientprotocol/sdk'));
const schema = require(`${peers}/node_modules/@agentclientprotocol/sdk/schema/v1/schema.json`);
const Ajv = require('ajv/dist/2020');
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, 'acp');
const tell = (event) => console.log(JSON.stringify(event));

// The schema's own root lets any object pass as an extension, so each frame is held to the definition of its method.
function definition(method, isResponse) {
  const fits = ([name, it]) => it['x-method'] === method && name.endsWith('Response') === isResponse;
  return Object.entries(schema.$defs).find(fits)?.[0];
}

const asked = new Map();
function check(line) {
  const frame = JSON.parse(line);
  const [name, body] = frame.method
    ? [definition(frame.method, false), frame.params]
    : frame.error
      ? ['Error', frame.error]
      : [definition(asked.get(frame.id), true), frame.result];
  if (frame.jsonrpc !== '2.0' || !name) throw new Error('no frame of the protocol');
  if (!ajv.validate(`acp#/$defs/${name}`, body)) throw new Error(ajv.errorsText());
}

const agent = spawn(command, args, { stdio: ['pipe', 'pipe', 'pipe'], detached: true });
agent.stderr.pipe(process.stderr);
// This comes only once nothing holds the agent's pipes any more.
agent.on('close', (code) => tell({ exited: code ?? 'killed' }));
const checked = new PassThrough();
const frames = createInterface({ input: agent.stdout });
frames.on('close', () => checked.end());
frames.on('line', (line) => {
  try {
    check(line);
  } catch (error) {
    tell({ invalid: `${error.message}: ${line}` });
  }
  checked.write(`${line}\n`);
});
const sent = new PassThrough();
sent.pipe(agent.stdin);
createInterface({ input: sent }).on('line', (line) => {
  const { id, method } = JSON.parse(line);
  if (method) asked.set(id, method);
});

const answers = [];
const { agent: peer } = acp
  .client({ name: 'test-editor' })
  .onNotification('session/update', ({ params }) => tell(params))
  .onRequest('session/request_permission', ({ params, signal }) => {
    const ask = answers.length;
    signal.addEventListener('abort', () => tell({ withdrawn: ask }));
    tell({ ask, params });
    return new Promise((resolve) => answers.push(resolve));
  })
  .connect(acp.ndJsonStream(Writable.toWeb(sent), Readable.toWeb(checked)));

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params, answer, option } = JSON.parse(line);
  if (answer !== undefined) {
    answers[answer]({ outcome: option ? { outcome: 'selected', optionId: option } : { outcome: 'cancelled' } });
  } else if (method === 'kill') {
    process.kill(-agent.pid, 'SIGKILL');
  } else if (id === undefined) {
    await peer.notify(method, params);
  } else {
    // The SDK hands over updates a little after it has read them, and the reply must not overtake them.
    const later = (event) => setImmediate(tell, event);
    peer.request(method, params).then(
      (result) => later({ id, result }),
      ({ code, message }) => later({ id, error: { code, message } }),
    );
  }
}
agent.stdin.end();
