
CREATE TABLE cron_jobs (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    due_at INTEGER,  -- NULL while it is off or running
    planned_at INTEGER,  -- the clock's reading when `due_at` was worked out
    enabled INTEGER AS (job ->> '$.spec.enabled') STORED,
    next_at INTEGER AS (job ->> '$.state.nextRunAtMs') STORED,
    updated_at INTEGER AS (job ->> 'updatedAtMs') STORED,
    job TEXT NOT NULL
) STRICT;
CREATE INDEX cron_jobs_in_order ON cron_jobs (next_at, id, enabled);
CREATE INDEX cron_jobs_due ON cron_jobs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX cron_jobs_planned ON cron_jobs (planned_at) WHERE due_at IS NOT NULL;

-- Outlives its job, so that what a one-time job did can be looked up.
CREATE TABLE cron_runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job TEXT NOT NULL,
    at INTEGER NOT NULL,
    awaits TEXT,  -- the outbox row or post that carries its result
    entry TEXT NOT NULL
) STRICT;
CREATE INDEX cron_runs_by_job ON cron_runs (job, id);
CREATE INDEX cron_runs_by_age ON cron_runs (at);
CREATE INDEX cron_runs_awaiting ON cron_runs (awaits) WHERE awaits IS NOT NULL;

-- Work that nobody typed, until it has its outcome.
CREATE TABLE unattended (
    run_id TEXT PRIMARY KEY,
    awaits TEXT,  -- 'heartbeat' or 'budget', while it is held outside the inbox
    agent TEXT NOT NULL,
    job TEXT NOT NULL,  -- whose budget it is charged to
    work TEXT NOT NULL,
    envelope TEXT  -- while it is held
) STRICT;
CREATE INDEX unattended_held ON unattended (awaits, agent, job) WHERE awaits IS NOT NULL;

CREATE TABLE throwaway_sessions (
    session_key TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT;

-- What a webhook has yet to get.
CREATE TABLE webhook_posts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    due_at INTEGER,  -- NULL during an attempt
    attempts INTEGER NOT NULL DEFAULT 0,
    post TEXT NOT NULL
) STRICT;
