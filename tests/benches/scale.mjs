#!/usr/bin/env node
// Whether a large database slows the supervisor down. Linux, Node 24, and about 1 GiB of disk.
//
//   tests/isolate node24 tests/benches/scale.mjs --cmd target/release/openclaw-supervisor
//
//   --sessions N   in the large database, with 100 messages for each (10000); the small one has a tenth
//   --starts N     timed starts of each (41)
//   --samples N    timed turns and pages of each (400)
//
// Real turns write one short conversation, with commands. All of its rows are then copied: messages, inbox, audit and
// spending. The sessions take turns, so that each one's rows lie scattered as after real use, and one long session has a
// tenth of all messages. Every row is recent, so none has expired. The two databases are measured in alternation.

import fs from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { CheckedConversation } from "./gateway.mjs";
import { ToolModel, benchmark, databaseOf, median, round, timed } from "./harness.mjs";

const MAX_RATIO = 1.2;
const MESSAGES_PER_SESSION = 100;
/** Eight turns, two of them with a command, make 20 messages. */
const SEED = { turns: 8, tools: { exec: 4 }, messages: 20 };
const PAGE = 100;
const WARM_UP = 20;
const TABLES = ["sessions", "transcript", "inbox", "audit", "usage_turns"];

/** Copies the one conversation in the database. Session 0 is the long one. Returns how many rows there are. */
function fill(file, sessions) {
  const db = new DatabaseSync(file);
  db.exec("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000; PRAGMA temp_store = MEMORY; BEGIN");
  const count = (table) => db.prepare(`SELECT count(*) AS n FROM ${table}`).get().n;
  if (count("transcript") !== SEED.messages) throw new Error(`the first conversation has ${count("transcript")} messages`);
  for (const table of TABLES) db.exec(`CREATE TEMP TABLE seed_${table} AS SELECT * FROM ${table}`);
  for (const table of TABLES.toReversed()) db.exec(`DELETE FROM ${table}`);
  const upTo = (n) => `(WITH RECURSIVE up(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n + 1 < ${n}) SELECT n FROM up)`;
  db.exec(`CREATE TEMP TABLE copies AS SELECT n,
      iif(n % 10, 1 + (n - n / 10 - 1) % ${sessions - 1}, 0) AS owner,
      iif(n % 10, (n - n / 10 - 1) / ${sessions - 1}, n / 10) AS earlier
    FROM ${upTo((sessions * MESSAGES_PER_SESSION) / SEED.messages)}`);

  const copy = (table, from, changed) => {
    const columns = db.prepare("SELECT name FROM pragma_table_info(?)").all(table);
    const values = columns.map(({ name }) => changed[name] ?? `seed.${name}`);
    db.exec(`INSERT INTO ${table} SELECT ${values} FROM ${from} CROSS JOIN seed_${table} AS seed`);
  };
  const uuid = `lower(${[4, 2, 2, 2, 6].map((bytes) => `hex(randomblob(${bytes}))`).join(" || '-' || ")})`;
  const [turn, session_key] = [`seed.turn + n * ${SEED.turns}`, "'agent:main:stored-' || owner"];
  copy("sessions", upTo(sessions), { id: "n + 1", key: "'agent:main:stored-' || n", uuid, updated_at: "updated_at - n" });
  copy("transcript", "copies", { id: "NULL", session: "owner + 1", turn, seq: `seq + earlier * ${SEED.messages}` });
  copy("inbox", "copies", { id: turn, turn, session_key, run_id: uuid });
  copy("audit", "copies", { id: "NULL", turn, session_key });
  copy("usage_turns", "copies", { turn, session_key });
  const rows = Object.fromEntries(TABLES.map((table) => [table, count(table)]));
  db.exec("COMMIT; PRAGMA journal_mode = WAL");
  db.close();
  // Or the kernel would write it out during the measurements.
  const descriptor = fs.openSync(file);
  fs.fsyncSync(descriptor);
  fs.closeSync(descriptor);
  return { ...rows, mib: round(fs.statSync(file).size / 2 ** 20) };
}

async function prepare(supervisor, model, sessions) {
  const gateway = await supervisor(model, (config) => (config.session = { maintenance: { maxEntries: sessions * 2 } }));
  await gateway.start();
  await CheckedConversation.hold(gateway, SEED.turns);
  await gateway.stop();
  return { gateway, sessions, rows: fill(databaseOf(gateway), sessions) };
}

/** The nth of `count` sessions, spread over those that have just 100 messages. */
const usual = ({ sessions }, n, count) => `stored-${1 + Math.floor((n / count) * sessions * 0.45)}`;

async function page({ gateway }, name, total) {
  const { messages, totalMessages } = await gateway.client.request("chat.history", { sessionKey: name, limit: PAGE });
  if (messages.length !== PAGE || totalMessages !== total) throw new Error(`${name}: ${messages.length} of ${totalMessages} messages`);
}

/** Each resolves to milliseconds. Turns come last, as they add to what is stored. */
const MEASURES = {
  /** Until a request that goes through the store is answered, so that work which is put off until then counts. */
  async startUp({ gateway }) {
    await gateway.stop();
    return (await gateway.start()) + (await timed(() => gateway.client.health()));
  },
  history: (side, n, count) => timed(() => page(side, usual(side, n, count), MESSAGES_PER_SESSION)),
  historyOfTheLongSession: (side) => timed(() => page(side, "stored-0", (side.sessions * MESSAGES_PER_SESSION) / 10)),
  sessionList: ({ gateway, sessions }) =>
    timed(async () => {
      const { totalCount } = await gateway.client.request("sessions.list");
      if (totalCount !== sessions) throw new Error(`${totalCount} sessions are listed`);
    }),
  async turn(side, n, count) {
    const checked = new CheckedConversation(side.gateway);
    checked.conversation = side.gateway.client.conversation(usual(side, n, count));
    const { ms, earlierTurns } = await checked.turn();
    if (earlierTurns < SEED.turns) throw new Error("the model was not shown the stored conversation");
    return ms;
  },
  turnInANewSession: async ({ gateway }) => (await CheckedConversation.hold(gateway, 1))[0].ms,
};

await benchmark({ sessions: 10_000, starts: 41, samples: 400 }, async (options, supervisor) => {
  if (options.sessions % 100) throw new Error("--sessions must be a multiple of 100");
  const model = await new ToolModel(SEED.tools).start();
  const small = await prepare(supervisor, model, options.sessions / 10);
  const large = await prepare(supervisor, model, options.sessions);
  model.every = {};
  const report = { targets: {}, rows: { small: small.rows, large: large.rows } };
  for (const [name, measure] of Object.entries(MEASURES)) {
    const [unused, count] = name === "startUp" ? [1, options.starts] : [WARM_UP, options.samples];
    const samples = new Map([small, large].map((side) => [side, []]));
    for (let n = 0; n < unused + count; n++) {
      for (const side of n % 2 ? [small, large] : [large, small]) samples.get(side).push(await measure(side, n, unused + count));
    }
    const [smallMs, largeMs] = [small, large].map((side) => median(samples.get(side).slice(unused)));
    report[name] = { smallMs, largeMs, ratio: round(largeMs / smallMs) };
    report.targets[`${name} takes at most ${MAX_RATIO} times as long`] = largeMs <= MAX_RATIO * smallMs;
    console.error(name, JSON.stringify(report[name]));
  }
  return report;
});
