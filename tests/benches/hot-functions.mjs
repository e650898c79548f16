#!/usr/bin/env node
// Prints the functions that the supervisor runs until it is idle, an empty line, and those that turns add. The build
// puts them side by side. Needs valgrind, and a release build that has its symbols and was made without that list, as
// valgrind sees no function that the list has moved. docs/performance.md has the commands.
//
//   hot-functions.mjs BINARY > supervisor/hot-functions.txt

import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { CheckedConversation, Gateway, MockModel } from "./gateway.mjs";

/** Long enough for all that start-up leaves running, and for a first tick on the socket. */
const SETTLE_MS = 16_000;
const FEWEST_FUNCTIONS = 1000;

const binary = fs.realpathSync(process.argv[2]);
const cmd = `valgrind --tool=callgrind --demangle=no --compress-strings=no ${binary}`;
const model = await new MockModel().start();
const gateway = await Gateway.create({ target: "supervisor", cmd, model, concurrency: 64, timeoutMs: 180_000 });

/** The binary's own functions that ran between a start and a stop. */
async function functionsOf(work) {
  await gateway.start();
  await gateway.client.health();
  await work();
  await gateway.stop();
  const profile = fs.readFileSync(path.join(gateway.home, `callgrind.out.${gateway.child.pid}`), "utf8");
  const ran = new Set();
  let object;
  for (const [, key, value] of profile.matchAll(/^(ob|fn)=(.*)$/gm)) {
    if (key === "ob") object = value;
    // Callgrind marks a recursive call with a quote, and the compiler a copy with a dot and a number.
    else if (object === binary && /^[A-Za-z_]/.test(value)) ran.add(value.replace(/('\d+|\.(\d+|[a-z]+\.\d+))+$/, ""));
  }
  return ran;
}

try {
  const converse = () => Promise.all(Array.from({ length: 4 }, () => CheckedConversation.hold(gateway, 5)));
  const busy = await functionsOf(converse);
  const idle = await functionsOf(() => sleep(SETTLE_MS));
  if (idle.size < FEWEST_FUNCTIONS) throw new Error(`${binary} has no symbols, or was built with the list`);
  console.log([idle, busy.difference(idle)].map((group) => [...group].toSorted().join("\n")).join("\n\n"));
} finally {
  await gateway.stop();
  fs.rmSync(gateway.dir, { recursive: true, force: true });
}
process.stdout.write("", () => process.exit());
