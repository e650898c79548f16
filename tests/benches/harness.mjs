// What the benchmarks of the supervisor alone share. They print one JSON object, and exit with 1 if a target is missed.

import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import { Gateway, MockModel, textOf } from "./gateway.mjs";

export const now = () => performance.now();
export const round = (value) => Number(value.toFixed(3));
export const median = (values) => round(values.toSorted((a, b) => a - b)[Math.ceil(values.length / 2) - 1]);
export const databaseOf = (gateway) => path.join(gateway.dir, "state/state.db");

export async function timed(work) {
  const began = now();
  await work();
  return now() - began;
}

/** Has every so many turns call a tool, and answers rightly only if the tool gave the right result. */
export class ToolModel extends MockModel {
  calls = { exec: 0, read: 0 };
  #questions = 0;
  #tools = new Map();

  /** For `every` = { exec: 50, read: 10 }, each 50th turn runs a command and each other 10th reads a file. */
  constructor(every) {
    super();
    this.every = every;
  }

  newQuestion() {
    const question = super.newQuestion();
    this.#questions++;
    const tool = Object.keys(this.every).find((name) => this.#questions % this.every[name] === 0);
    if (tool) this.#tools.set(question, tool);
    return question;
  }

  async respond(request, question) {
    const name = this.#tools.get(question);
    if (!name) return super.respond(request, question);
    const [input, output] =
      name === "exec" ? [{ command: `echo ran-${question}` }, `ran-${question}`] : [{ path: "note.txt" }, NOTE];
    const last = request.messages.at(-1);
    if (last.role !== "tool") {
      const call = { id: `call-${question}`, type: "function", function: { name, arguments: JSON.stringify(input) } };
      return { tool_calls: [call] };
    }
    this.#tools.delete(question);
    this.calls[name]++;
    return textOf(last).includes(output) ? super.respond(request, question) : { content: `${name}: ${textOf(last)}` };
  }
}

const NOTE = "The note is about marmots.";

/**
 * Runs `measure(options, supervisor)`, which resolves to a report with `targets`: a true or false for each by name.
 * `numbers` are the options beside --cmd, with their defaults. `supervisor(model, edit)` makes one that is not yet
 * started, after `edit` has changed its config.
 */
export async function benchmark(numbers, measure) {
  const names = ["cmd", ...Object.keys(numbers)];
  const { values } = parseArgs({ options: Object.fromEntries(names.map((name) => [name, { type: "string" }])) });
  const options = Object.fromEntries(Object.keys(numbers).map((name) => [name, Number(values[name] ?? numbers[name])]));
  if (!values.cmd || !Object.values(options).every((value) => value > 0)) {
    const optional = Object.entries(numbers).map(([name, value]) => `[--${name} ${value}]`);
    console.error(`usage: ${path.basename(process.argv[1])} --cmd BINARY ${optional.join(" ")}`);
    process.exit(2);
  }

  const gateways = [];
  const supervisor = async (model, edit) => {
    const settings = { target: "supervisor", cmd: values.cmd, model, concurrency: 64, timeoutMs: 120_000 };
    const gateway = await Gateway.create(settings);
    gateways.push(gateway);
    const config = JSON.parse(fs.readFileSync(gateway.configPath, "utf8"));
    edit(config);
    fs.writeFileSync(gateway.configPath, JSON.stringify(config));
    fs.writeFileSync(path.join(config.agents.defaults.workspace, "note.txt"), NOTE);
    return gateway;
  };
  const interrupted = new Promise((_, reject) => {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => reject(new Error(signal)));
  });
  const machine = { cpus: os.availableParallelism(), node: process.version, loadBefore: os.loadavg()[0] };
  const report = await Promise.race([measure(options, supervisor), interrupted]).catch((error) => ({ error: error.stack }));
  for (const gateway of gateways) {
    await gateway.stop();
    fs.rmSync(gateway.dir, { recursive: true, force: true, maxRetries: 5 });
  }
  const ok = !report.error && Object.values(report.targets).every(Boolean);
  console.log(JSON.stringify({ ok, machine, options, ...report }, null, 2));
  process.exit(ok ? 0 : 1);
}
