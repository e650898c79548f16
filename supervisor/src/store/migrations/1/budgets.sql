-- What each turn used. `cost` is in US dollars, and covers the tokens whose price was known.
CREATE TABLE usage_turns (
    turn INTEGER NOT NULL,
    model TEXT NOT NULL,
    at INTEGER NOT NULL,
    day TEXT NOT NULL,  -- in the owner's time zone
    agent TEXT NOT NULL,
    job TEXT NOT NULL,  -- empty if a person asked
    session_key TEXT NOT NULL,
    turns INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cost REAL NOT NULL,
    unpriced INTEGER NOT NULL,  -- the other tokens
    assumed REAL NOT NULL,  -- what those count as under a cap
    PRIMARY KEY (turn, model)
) STRICT, WITHOUT ROWID;

-- The same, summed, so that a cap is checked in a few rows. It outlives the turns.
CREATE TABLE usage_days (
    day TEXT NOT NULL,
    agent TEXT NOT NULL,
    job TEXT NOT NULL,
    model TEXT NOT NULL,
    turns INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cost REAL NOT NULL,
    unpriced INTEGER NOT NULL,
    assumed REAL NOT NULL,
    PRIMARY KEY (day, agent, job, model)
) STRICT, WITHOUT ROWID;

-- What the owner has been told of a cap, so that it is said once.
CREATE TABLE budget_notices (
    notice TEXT PRIMARY KEY,
    at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
