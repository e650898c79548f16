#!/usr/bin/env node
// Whether the supervisor stays the same size under long use. Linux, Node 24.
//
//   tests/isolate node24 tests/benches/soak.mjs --cmd target/release/openclaw-supervisor
//
//   --turns N   in all (100000)
//   --rate N    turns a second at most (500). Retention goes by time, so an even pace gives an even size
//   --keep S    every retention setting, in seconds (10). The first fifth of the run must be well over this
//
// Sixteen people talk at once. Half of them stay in their session and send /new after ten turns, and the others move on to
// a new session. Every 10th turn has a tool call, and every 50th a command. The supervisor is measured at rest 50 times.
// After a fifth of those for warm-up, the last third is compared with the first. At the end it is left alone, and must
// empty its tables.

import fs from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import { CheckedConversation } from "./gateway.mjs";
import { ToolModel, benchmark, databaseOf, median, now, round } from "./harness.mjs";

const PEOPLE = 16;
const TURNS_PER_CONVERSATION = 10;
const SAMPLES = 50;
const WARM_UP_SAMPLES = 10;
const MAX_RSS_GROWTH = 1.05;
/** Without pruning it would be about 2. */
const MAX_DATABASE_GROWTH = 1.25;
/** Sums by day, the benchmark's own pairing, and the counters of ids. */
const LASTING = { usage_days: 2, devices: 1, sqlite_sequence: 10 };

function rows(gateway) {
  const db = new DatabaseSync(databaseOf(gateway), { readOnly: true, timeout: 5000 });
  const tables = db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").all();
  const counts = tables.map(({ name }) => [name, db.prepare(`SELECT count(*) AS n FROM ${name}`).get().n]);
  db.close();
  return Object.fromEntries(counts.filter(([, count]) => count > 0));
}

function sample(gateway) {
  const { pid } = gateway.child;
  const size = (file) => fs.statSync(file, { throwIfNoEntry: false })?.size ?? 0;
  const status = fs.readFileSync(`/proc/${pid}/status`, "utf8");
  const field = (name) => Number(status.match(`${name}:\\s+(\\d+)`)[1]);
  return {
    rssMib: round(field("VmRSS") / 1024),
    anonymousMib: round(field("RssAnon") / 1024),
    threads: field("Threads"),
    // Only root may list them, but since Linux 6.2 anyone may count them.
    descriptors: size(`/proc/${pid}/fd`) || fs.readdirSync(`/proc/${pid}/fd`).length,
    processes: gateway.tree.members().length,
    databaseMib: round((size(databaseOf(gateway)) + size(`${databaseOf(gateway)}-wal`)) / 2 ** 20),
  };
}

/** Each call is one turn of this person. */
function person(gateway, staysInSession) {
  let checked;
  let turns = 0;
  return async () => {
    if (turns++ % TURNS_PER_CONVERSATION === 0) {
      const session = staysInSession && checked?.conversation;
      checked = new CheckedConversation(gateway);
      if (session) await (checked.conversation = session).send("/new", () => {});
    }
    await checked.turn();
  };
}

await benchmark({ turns: 100_000, rate: 500, keep: 10 }, async ({ turns, rate, keep }, supervisor) => {
  const model = await new ToolModel({ exec: 50, read: 10 }).start();
  const limits = ["pruneAfter", "keepMessages", "keepOutcomes", "keepAudit", "keepUsage"];
  const maintenance = Object.fromEntries(limits.map((name) => [name, `${keep}s`]));
  const gateway = await supervisor(model, (config) => (config.session = { maintenance }));
  await gateway.start();
  const people = Array.from({ length: PEOPLE }, (_, n) => person(gateway, n % 2 === 0));

  const [samples, began] = [[], now()];
  let [begun, due] = [0, began];
  while (samples.length < SAMPLES) {
    const goal = Math.round((turns * (samples.length + 1)) / SAMPLES);
    const talk = async (turn) => {
      while (begun < goal) {
        begun++;
        // Lost time is not made up for, as that would be a burst.
        due = Math.max(due + 1000 / rate, now() - 100);
        if (due > now()) await sleep(due - now());
        await turn();
      }
    };
    await Promise.all(people.map(talk));
    samples.push(sample(gateway));
    console.error(begun, JSON.stringify(samples.at(-1)));
  }
  const turnsPerSecond = round(turns / ((now() - began) / 1000));

  const rowsUnderLoad = rows(gateway);
  const isEmpty = () => Object.entries(rows(gateway)).every(([table, count]) => count <= (LASTING[table] ?? 0));
  for (const ended = now(); !isEmpty() && now() - ended < 30_000; ) await sleep(500);

  const third = Math.floor((SAMPLES - WARM_UP_SAMPLES) / 3);
  const [early, late] = [samples.slice(WARM_UP_SAMPLES, WARM_UP_SAMPLES + third), samples.slice(-third)];
  const summary = (values) => ({ median: median(values), max: Math.max(...values) });
  const compare = (name) => [name, { early: summary(early.map((it) => it[name])), late: summary(late.map((it) => it[name])) }];
  const figures = Object.fromEntries(Object.keys(samples[0]).map(compare));
  const { rssMib, descriptors, processes, databaseMib } = figures;
  const targets = {
    "RSS is flat": rssMib.late.median <= MAX_RSS_GROWTH * rssMib.early.median,
    "descriptors are flat": descriptors.late.median <= descriptors.early.max,
    "processes are flat": processes.late.median <= processes.early.max,
    "the database is flat": databaseMib.late.max <= MAX_DATABASE_GROWTH * databaseMib.early.max,
    "every table empties": isEmpty(),
  };
  return { targets, turnsPerSecond, toolCalls: model.calls, ...figures, rowsUnderLoad, rowsAtRest: rows(gateway) };
});
