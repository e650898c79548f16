-- Work in the background. Its message is in the inbox under `run_id`, once what it waits for has succeeded.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    run_id TEXT NOT NULL UNIQUE,
    session_key TEXT NOT NULL,
    owner_key TEXT,  -- the session that gets its result
    ended_at INTEGER,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX tasks_by_session ON tasks (session_key);
CREATE INDEX tasks_open ON tasks (session_key) WHERE ended_at IS NULL;
CREATE INDEX tasks_by_owner ON tasks (owner_key) WHERE owner_key IS NOT NULL;
CREATE INDEX tasks_by_flow ON tasks (record ->> 'flow') WHERE record ->> 'flow' IS NOT NULL;
