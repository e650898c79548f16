
-- How far each mailbox has been read.
CREATE TABLE mail_cursors (
    mailbox TEXT PRIMARY KEY,
    validity INTEGER NOT NULL,  -- IMAP's UIDVALIDITY
    last_uid INTEGER NOT NULL
) STRICT;

-- What each hook has yet to get.
CREATE TABLE hook_events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    hook TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    event TEXT NOT NULL
) STRICT;
CREATE INDEX hook_events_in_order ON hook_events (hook, id);
