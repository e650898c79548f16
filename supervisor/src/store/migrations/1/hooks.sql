
-- How far each mailbox has been read.
CREATE TABLE mail_cursors (
    mailbox TEXT PRIMARY KEY,
    validity INTEGER NOT NULL,  -- IMAP's UIDVALIDITY
    last_uid INTEGER NOT NULL
) STRICT;
