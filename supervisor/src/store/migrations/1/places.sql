-- The node on which a session began, and the name or label that chose it.
CREATE TABLE session_nodes (
    session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    epoch INTEGER NOT NULL,
    selector TEXT NOT NULL,
    node TEXT NOT NULL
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
    ended INTEGER NOT NULL DEFAULT 0,
    result TEXT
) STRICT;
CREATE INDEX runs_by_session ON runs (session);
CREATE INDEX runs_open ON runs (turn) WHERE NOT ended;
