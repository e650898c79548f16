#!/usr/bin/env node
// What the supervisor adds to a turn of the real claude and codex. Linux, Node 24.
//
//   tests/isolate node24 tests/benches/agents.mjs --cmd target/release/openclaw-supervisor
//
//   --rounds N   pairs of processes for each CLI, as two processes differ by more than two turns do (7)
//   --turns N    warm turns in each of them (20)
//
// The direct process has the arguments and variables of the supervised one, read from /proc, and the same system prompt
// and tools. It has no sandbox and no proxy. The two take turns against one scripted model.
//
// A first message finds an agent that was started ahead, at start-up or after /new. A CLI's own first turn is slower than
// its later ones, so that is compared with the first turn of the direct process, which has also waited, and with a
// message to a new session, which has to wait for a start.

import { spawn } from "node:child_process";
import crypto from "node:crypto";
import { on, once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import readline from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { benchmark, median, now, round, timed } from "./harness.mjs";

const MAX_ADDED_MS = 5;
/** Of what a start adds to a first message. */
const MAX_SHARE_OF_START = 0.2;
const WARM_UP_TURNS = 3;
/** A CLI goes on working after its answer, which must not fall into the other one's turn. */
const REST_MS = 30;
const PATIENCE_MS = 120_000;

const procList = (pid, file) => fs.readFileSync(`/proc/${pid}/${file}`, "utf8").split("\0").slice(0, -1);

/** A child that speaks lines of JSON. */
class Direct {
  constructor([program, ...args], env, cwd) {
    this.child = spawn(program, args, { env, cwd, detached: true, stdio: "pipe" });
    this.child.stderr.on("data", (text) => (this.complaint = text));
    this.lines = on(readline.createInterface(this.child.stdout), "line", { close: ["close"] });
    this.kill = () => process.kill(-this.child.pid, "SIGKILL");
    process.on("exit", this.kill);
    this.child.on("exit", () => process.off("exit", this.kill));
  }

  send(frame) {
    this.child.stdin.write(`${JSON.stringify(frame)}\n`);
  }

  async until(fits) {
    const deadline = setTimeout(this.kill, PATIENCE_MS);
    for (;;) {
      const { done, value } = await this.lines.next();
      if (done) throw new Error(`the direct process has ended, or was silent for too long: ${this.complaint}`);
      const frame = JSON.parse(value[0]);
      if (!fits(frame)) continue;
      clearTimeout(deadline);
      return frame;
    }
  }
}

class Claude extends Direct {
  static setup = { program: "claude", api: "anthropic-messages", model: "claude-sonnet-5", path: "", mark: "stream-json" };

  /** `request` is one that the supervised process has sent to the model. */
  async open(request) {
    const ours = request.tools.filter((tool) => tool.name.startsWith("mcp__openclaw__"));
    const tools = ours.map((it) => ({ name: it.name.split("__").at(-1), description: it.description, inputSchema: it.input_schema }));
    const [appendSystemPrompt] = request.system.map((block) => block.text).join("\n").match(/You work for a person[^]*/);
    this.send({ type: "control_request", request_id: "0", request: { subtype: "initialize", sdkMcpServers: ["openclaw"], appendSystemPrompt } });
    const hello = { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "openclaw", version: "1" } };
    const awaited = new Set(["control_response", "tools/list"]);
    await this.until(({ type, request_id, request }) => {
      const { id, method } = request?.message ?? {};
      if (type === "control_request") {
        const mcp_response = { jsonrpc: "2.0", id, result: { initialize: hello, "tools/list": { tools } }[method] ?? {} };
        this.send({ type: "control_response", response: { subtype: "success", request_id, response: { mcp_response } } });
      }
      awaited.delete(method ?? type);
      return awaited.size === 0;
    });
  }

  async ask(text) {
    const message = { role: "user", content: [{ type: "text", text }] };
    this.send({ type: "user", uuid: crypto.randomUUID(), message, client_composed: true });
    return (await this.until((frame) => frame.type === "result")).result;
  }
}

class Codex extends Direct {
  static setup = { program: "codex", api: "openai-responses", model: "gpt-5.5", path: "/v1", mark: "app-server" };
  #id = 0;

  async #call(method, params) {
    const id = ++this.#id;
    this.send({ id, method, params });
    const { result, error } = await this.until((frame) => frame.id === id && !frame.method);
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  async open(request, cwd) {
    await this.#call("initialize", { clientInfo: { name: "bench", version: "1" }, capabilities: { experimentalApi: true } });
    this.send({ method: "initialized" });
    const offered = [request, ...request.input].flatMap((holder) => holder.tools ?? []).flatMap((it) => it.tools ?? it);
    const dynamicTools = offered
      .filter((tool) => tool.name?.startsWith("openclaw__"))
      .map(({ name, description, parameters }) => ({ type: "function", name, description, inputSchema: parameters }));
    const settings = { cwd, model: Codex.setup.model, modelProvider: "openclaw", approvalPolicy: "untrusted", sandbox: "read-only" };
    this.thread = (await this.#call("thread/start", { ...settings, dynamicTools })).thread.id;
  }

  async ask(text) {
    const sandboxPolicy = { type: "externalSandbox", networkAccess: "enabled" };
    const params = { threadId: this.thread, input: [{ type: "text", text }], approvalPolicy: "untrusted", sandboxPolicy };
    this.send({ id: ++this.#id, method: "turn/start", params });
    let reply;
    await this.until(({ method, params }) => {
      if (method === "item/completed" && params.item.type === "agentMessage") reply = params.item.text;
      return method === "turn/completed";
    });
    return reply;
  }
}

async function startModel() {
  const script = path.join(import.meta.dirname, "../servers/mock-model.mjs");
  const child = spawn(process.execPath, [script], { stdio: ["ignore", "pipe", "inherit"] });
  process.on("exit", () => child.kill());
  const [port] = await once(readline.createInterface(child.stdout), "line");
  const url = `http://127.0.0.1:${port}`;
  return { url, seen: async () => (await fetch(`${url}/requests?n=1`)).json() };
}

/** The supervised CLI processes, without those that they have started. */
function supervised(gateway, mark) {
  const isCli = ({ pid }) => {
    try {
      return procList(pid, "cmdline").some((argument) => argument.includes(mark));
    } catch {
      return false; // It has exited.
    }
  };
  const all = gateway.tree.members().filter(isCli);
  return all.filter((it) => !all.some(({ pid }) => pid === it.parent)).map(({ pid }) => pid);
}

/** Waits until the one supervised process is another than `earlier` and has gone quiet. */
async function idleAgent(gateway, mark, earlier) {
  for (const began = now(); now() - began < PATIENCE_MS; ) {
    const before = gateway.tree.cpuMs();
    await sleep(400);
    const pids = supervised(gateway, mark);
    if (pids.length === 1 && pids[0] !== earlier && gateway.tree.cpuMs() - before <= 10) return pids[0];
  }
  throw new Error("no agent was started ahead");
}

/** The same command as the process `pid`, with copies of its own folders and a direct line to the model. */
function twin(Cli, pid, folder, modelUrl) {
  const env = Object.fromEntries(procList(pid, "environ").map((entry) => entry.split(/=(.*)/s, 2)));
  const home = Cli === Claude ? "CLAUDE_CONFIG_DIR" : "CODEX_HOME";
  const own = Cli === Claude ? "bash" : "AGENTS.md";
  fs.mkdirSync(folder);
  fs.copyFileSync(path.join(env[home], own), path.join(folder, own));
  const moved = (text) => text.replaceAll(env[home], folder).replace(/http:\/\/127\.0\.0\.1:\d+/, modelUrl);
  const kept = Object.entries(env).filter(([name]) => !/proxy/i.test(name));
  const argv = procList(pid, "cmdline").map(moved).with(0, fs.readlinkSync(`/proc/${pid}/exe`));
  return new Cli(argv, Object.fromEntries(kept.map(([name, value]) => [name, moved(value)])), fs.readlinkSync(`/proc/${pid}/cwd`));
}

async function turn(ask) {
  const text = `ping-${crypto.randomUUID()}`;
  let reply;
  const ms = await timed(async () => (reply = await ask(text)));
  if (reply !== `ECHO: ${text}`) throw new Error(`wrong reply: ${reply}`);
  await sleep(REST_MS);
  return ms;
}

async function measure(Cli, { rounds, turns }, supervisor, model) {
  const { program, api, model: id, mark } = Cli.setup;
  const gateway = await supervisor({ url: model.url + Cli.setup.path }, (config) => {
    Object.assign(config.models.providers.mock, { api, models: [{ id }] });
    const command = path.join(process.env.TEST_PEERS, "node_modules/.bin", program);
    const models = { [`mock/${id}`]: { agentRuntime: { id: `${program}-cli` } } };
    Object.assign(config.agents.defaults, { model: `mock/${id}`, models, cliBackends: { [`${program}-cli`]: { command } } });
  });
  let calls = (await model.seen()).count;
  await gateway.start();
  const say = (session) => (text) => gateway.client.conversation(session).send(text, () => {});
  const times = { ours: [], direct: [], first: [], directFirst: [], cold: [] };
  const requestBytes = {};
  let pid;
  let callsAhead = 0;
  for (let n = 0; n < rounds; n++) {
    pid = await idleAgent(gateway, mark, pid);
    callsAhead += (await model.seen()).count - calls;
    times.first.push(await turn(say("main")));
    if (supervised(gateway, mark).join() !== String(pid)) throw new Error("the first message started another process");

    const direct = twin(Cli, pid, path.join(gateway.dir, `direct-${n}`), model.url);
    await direct.open((await model.seen()).last[0].body, path.join(gateway.dir, "workspace"));
    await sleep(400);
    const ways = [["ours", say("main")], ["direct", (text) => direct.ask(text)]];
    times.directFirst.push(await turn(ways[1][1]));
    for (let i = -WARM_UP_TURNS; i < turns; i++) {
      for (const [name, ask] of i % 2 ? ways : ways.toReversed()) {
        const ms = await turn(ask);
        if (i >= 0) times[name].push(ms);
        if (i === turns - 1) requestBytes[name] = JSON.stringify((await model.seen()).last[0].body).length;
      }
    }
    direct.kill();
    if (Math.abs(requestBytes.ours / requestBytes.direct - 1) > 0.05) {
      throw new Error(`the two do not send the model the same: ${JSON.stringify(requestBytes)}`);
    }
    calls = (await model.seen()).count;
    if (n < rounds - 1) await say("main")("/new");
  }
  for (let n = 0; n < rounds; n++) {
    times.cold.push(await turn(say(`cold-${n}`)));
    await sleep(400);
  }
  await gateway.stop();

  const ms = Object.fromEntries(Object.entries(times).map(([name, samples]) => [name, median(samples)]));
  return {
    warmMs: { ours: ms.ours, direct: ms.direct, added: round(ms.ours - ms.direct) },
    firstMessageMs: { startedAhead: ms.first, direct: ms.directFirst, cold: ms.cold },
    shareOfStart: round((ms.first - ms.directFirst) / (ms.cold - ms.directFirst)),
    callsAhead,
    requestBytes,
  };
}

await benchmark({ rounds: 7, turns: 20 }, async (options, supervisor) => {
  if (!process.env.TEST_PEERS) throw new Error("run this through tests/isolate, after tests/peers/install");
  const model = await startModel();
  const report = { targets: {} };
  for (const Cli of [Claude, Codex]) {
    const name = Cli.setup.program;
    report[name] = await measure(Cli, options, supervisor, model);
    const { warmMs, firstMessageMs, shareOfStart, callsAhead } = report[name];
    report.targets[`${name}: a warm turn adds at most ${MAX_ADDED_MS} ms`] = warmMs.added <= MAX_ADDED_MS;
    report.targets[`${name}: a first message waits for no start`] =
      firstMessageMs.cold > firstMessageMs.direct && shareOfStart <= MAX_SHARE_OF_START;
    report.targets[`${name}: a start ahead calls no model`] = callsAhead === 0;
    console.error(name, JSON.stringify(report[name]));
  }
  return report;
});
