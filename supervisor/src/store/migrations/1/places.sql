-- The node that a name or label gave a session first.
CREATE TABLE session_nodes (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    selector TEXT NOT NULL COLLATE NOCASE,
    epoch INTEGER NOT NULL,
    node TEXT NOT NULL,
    PRIMARY KEY (session, selector)
) STRICT;

-- Commands that can outlive the call that started them: those on a node, and those in the background.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    audit INTEGER NOT NULL,
    turn INTEGER,  -- NULL once no turn waits for it
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    profile TEXT NOT NULL,
    command TEXT NOT NULL,
    remote TEXT NOT NULL,  -- the node and its key for the run, or null
    started_at INTEGER NOT NULL,
    deadline INTEGER NOT NULL,
    seen INTEGER NOT NULL DEFAULT 0,  -- bytes of output that `process poll` has given
    stopping INTEGER NOT NULL DEFAULT 0,  -- it is to be ended, as soon as its node can be told
    ended_at INTEGER,
    result TEXT
) STRICT;
CREATE INDEX runs_by_session ON runs (session);
CREATE INDEX runs_open ON runs (turn) WHERE ended_at IS NULL;
CREATE INDEX runs_ended ON runs (ended_at) WHERE ended_at IS NOT NULL;
