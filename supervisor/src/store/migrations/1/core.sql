-- Times are milliseconds since the Unix epoch.

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    uuid TEXT NOT NULL,
    epoch INTEGER NOT NULL DEFAULT 0,  -- counts resets; a model sees one epoch
    label TEXT,
    model TEXT,
    queue TEXT NOT NULL DEFAULT '{}',
    setup TEXT NOT NULL DEFAULT '{}',
    input_tokens INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0,
    aborted_last_run INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    last_turn_at INTEGER
) STRICT;
CREATE INDEX sessions_by_age ON sessions (updated_at);
CREATE INDEX sessions_by_uuid ON sessions (uuid);
CREATE INDEX sessions_by_label ON sessions (label) WHERE label IS NOT NULL;
CREATE INDEX sessions_with_servers ON sessions (id) WHERE setup -> 'mcpServers' IS NOT NULL;

-- The handle with which a CLI resumes its own copy of a session.
CREATE TABLE conversations (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    runtime TEXT NOT NULL,
    profile TEXT NOT NULL,
    handle TEXT NOT NULL,
    PRIMARY KEY (session, runtime, profile)
) STRICT, WITHOUT ROWID;

CREATE TABLE transcript (
    id INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    epoch INTEGER NOT NULL,
    seq INTEGER NOT NULL DEFAULT 0,  -- numbers an epoch's messages from 1, so that they need not be counted
    turn INTEGER,  -- NULL marks the reset that opens an epoch
    profile TEXT,
    at INTEGER NOT NULL,
    brief TEXT,  -- of a large message: what a model is shown in later turns
    body TEXT NOT NULL
) STRICT;
CREATE INDEX transcript_by_session ON transcript (session, epoch);

-- Every cause of a turn. A turn is named after the first of its messages.
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL UNIQUE,
    session_key TEXT NOT NULL,
    turn INTEGER,  -- NULL while it waits
    replayable INTEGER NOT NULL DEFAULT 1,  -- whether its agent reports every tool call
    crashes INTEGER NOT NULL DEFAULT 0,
    stopping INTEGER NOT NULL DEFAULT 0,
    summary_for TEXT,  -- the audience whose next turn hears that it was dropped
    received_at INTEGER NOT NULL,
    ended_at INTEGER,
    outcome TEXT,
    envelope TEXT NOT NULL
) STRICT;
CREATE INDEX inbox_open ON inbox (session_key) WHERE ended_at IS NULL;
CREATE INDEX inbox_errors ON inbox (ended_at) WHERE outcome ->> 'status' = 'error';
CREATE INDEX inbox_summaries ON inbox (session_key) WHERE summary_for IS NOT NULL;

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    turn INTEGER,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    ruling TEXT,
    ruled_by TEXT,
    ruled_at INTEGER,
    redeemed INTEGER NOT NULL DEFAULT 0,  -- set in the commit that writes its audit row
    card TEXT NOT NULL,
    claim TEXT  -- what the gate needs to act on the ruling
) STRICT;
CREATE INDEX approvals_pending ON approvals (created_at) WHERE ruling IS NULL;
CREATE INDEX approvals_by_turn ON approvals (turn) WHERE turn IS NOT NULL;

-- Every decision of the gate. A row that allows is the permit.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    turn INTEGER,
    session_key TEXT NOT NULL,
    asked_by TEXT NOT NULL,
    tool TEXT NOT NULL,
    subject TEXT NOT NULL,
    allowed INTEGER NOT NULL,
    decided_by TEXT NOT NULL,
    reason TEXT NOT NULL,
    approval TEXT,
    outcome TEXT
) STRICT;
CREATE INDEX audit_by_turn ON audit (turn) WHERE turn IS NOT NULL;
CREATE INDEX audit_by_session ON audit (session_key);

CREATE TABLE host_grants (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    host TEXT NOT NULL,
    port INTEGER NOT NULL,
    session INTEGER REFERENCES sessions ON DELETE CASCADE  -- NULL holds for all of the agent's sessions
) STRICT;
CREATE INDEX host_grants_by_session ON host_grants (session);

CREATE TABLE devices (
    id TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX devices_by_client ON devices (record ->> '$.client.id');

CREATE TABLE device_requests (
    id TEXT PRIMARY KEY,
    device TEXT NOT NULL UNIQUE,
    asked_at INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;

-- Everything that a chat has yet to get.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    route TEXT NOT NULL,
    key TEXT NOT NULL,  -- random; with the part's number, the platform's idempotency key
    parcel TEXT NOT NULL,
    part INTEGER NOT NULL DEFAULT 0,  -- how many of its messages are out
    unconfirmed INTEGER NOT NULL DEFAULT 0,  -- attempts at the next one that may have arrived
    replaces TEXT,  -- the preview that its first message is written over
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX outbox_by_route ON outbox (route, id);

CREATE TABLE outbox_files (
    outbox INTEGER PRIMARY KEY REFERENCES outbox ON DELETE CASCADE,
    bytes BLOB NOT NULL
) STRICT;

-- An account is written `channel/account`.
CREATE TABLE chat_accounts (
    account TEXT PRIMARY KEY,
    cursor TEXT NOT NULL
) STRICT;

CREATE TABLE chat_rate_limits (
    account TEXT NOT NULL,
    lane TEXT NOT NULL,  -- what it covers
    until INTEGER NOT NULL,
    PRIMARY KEY (account, lane)
) STRICT, WITHOUT ROWID;

-- Messages that were acted on, since platforms hand some over twice.
CREATE TABLE chat_seen (
    id TEXT PRIMARY KEY,
    at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX chat_seen_by_age ON chat_seen (at);

-- Admitted messages that wait for their attachments, or behind one that does.
CREATE TABLE chat_arrivals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    route TEXT NOT NULL,
    arrival TEXT NOT NULL
) STRICT;

-- The newest messages of each group.
CREATE TABLE chat_history (
    id INTEGER PRIMARY KEY,
    route TEXT NOT NULL,
    at INTEGER NOT NULL,
    unheard INTEGER NOT NULL,  -- no turn has been shown it
    line TEXT NOT NULL
) STRICT;
CREATE INDEX chat_history_by_route ON chat_history (route, id);
CREATE INDEX chat_history_by_age ON chat_history (at);

-- A request while it has a code, and a paired sender after that.
CREATE TABLE chat_pairings (
    channel TEXT NOT NULL,
    account TEXT NOT NULL,
    sender TEXT NOT NULL,
    name TEXT NOT NULL,
    chat TEXT NOT NULL,
    code TEXT UNIQUE,
    at INTEGER NOT NULL,
    PRIMARY KEY (channel, account, sender)
) STRICT;

-- Each copy of an approval's card.
CREATE TABLE chat_cards (
    approval TEXT NOT NULL REFERENCES approvals ON DELETE CASCADE,
    route TEXT NOT NULL,
    shown_at INTEGER,  -- set before each attempt that may show it, as an answer can overtake the platform's receipt
    message TEXT,
    PRIMARY KEY (approval, route)
) STRICT, WITHOUT ROWID;
CREATE INDEX chat_cards_by_message ON chat_cards (message);
