// Prints tests/src/platforms/fake/socket-vectors.json: frames that the platforms' own SDKs wrote, and a file that
// WeCom's decrypted. Run a copy of it in a folder with:
//   npm install @larksuiteoapi/node-sdk@1.74.0 @wecom/aibot-node-sdk@1.0.7 dingtalk-stream@2.1.5
import assert from "node:assert/strict";
import { createCipheriv } from "node:crypto";
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const lark = require("@larksuiteoapi/node-sdk");
const wecom = require("@wecom/aibot-node-sdk");
const { DWClient } = require("dingtalk-stream");

async function feishu() {
  const sent = [];
  const client = new lark.WSClient({ appId: "cli_0000000000000001", appSecret: "dummy", loggerLevel: 1 });
  client.wsConfig.setWSInstance({ readyState: 1, send: (bytes) => sent.push(Buffer.from(bytes).toString("hex")) });
  client.wsConfig.updateWs({ serviceId: "33554678" });
  client.pingLoop();
  const message = {
    message_id: "om_vector", chat_id: "oc_direct", chat_type: "p2p", message_type: "text",
    content: JSON.stringify({ text: "你好".repeat(100) }),
  };
  const event = Buffer.from(JSON.stringify({
    schema: "2.0",
    header: { event_type: "im.message.receive_v1" },
    event: { sender: { sender_id: { open_id: "ou_alice" }, sender_type: "user" }, message },
  }));
  // The cut is inside a character, and the second part comes first.
  const cut = event.indexOf("好") + 1;
  for (const [seq, payload] of [[1, event.subarray(cut)], [0, event.subarray(0, cut)]]) {
    const headers = Object.entries({ type: "event", message_id: "vector", sum: "2", seq: `${seq}` });
    const frame = {
      SeqID: 2 ** 52 + seq, LogID: 300, service: 33554678, method: 1, payload, payloadType: "json", LogIDNew: "log",
      headers: headers.map(([key, value]) => ({ key, value })),
    };
    client.sendMessage(frame);
    await client.handleEventData(frame);
  }
  assert.equal(sent.length, 4);
  return { ping: sent[0], parts: sent.slice(1, 3), acknowledgement: sent[3] };
}

function wecomFile() {
  const [aeskey, plain] = ["abcdefghijklmnopqrstuvwxyz0123456789ABCDEFG", "a short file"];
  const key = wecom.decodeEncodingAESKey(aeskey);
  const cipher = createCipheriv("aes-256-cbc", key, key.subarray(0, 16)).setAutoPadding(false);
  const encrypted = cipher.update(wecom.pkcs7Pad(Buffer.from(plain), 32));
  assert.equal(wecom.decryptFile(encrypted, aeskey).toString(), plain);
  return { aeskey, plain, encrypted: encrypted.toString("hex") };
}

function dingtalk() {
  const sent = [];
  const client = new DWClient({ clientId: "dummy", clientSecret: "dummy" });
  client.socket = { send: (text) => sent.push(JSON.parse(text)) };
  const ping = { type: "SYSTEM", headers: { topic: "ping", messageId: "ping" }, data: '{"opaque":"1"}' };
  client.onDownStream(JSON.stringify(ping));
  client.socketCallBackResponse("ID", null);
  return { ping, pong: sent[0], acknowledgement: sent[1] };
}

console.log(JSON.stringify({ feishu: await feishu(), wecom: wecomFile(), dingtalk: dingtalk() }, null, 2));
process.exit();
