-- Copies of the files that went with replies.
CREATE TABLE media (
    id TEXT PRIMARY KEY,
    created_at INTEGER NOT NULL,
    record TEXT NOT NULL,
    bytes BLOB NOT NULL
) STRICT;
CREATE INDEX media_by_age ON media (created_at);

-- Files that we saved in agents' folders on this machine, so that they can expire.
CREATE TABLE saved_media (
    folder TEXT NOT NULL,
    path TEXT NOT NULL,  -- from that folder
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX saved_media_by_age ON saved_media (created_at);

-- Images and videos that are being made.
CREATE TABLE media_jobs (
    task TEXT PRIMARY KEY,
    record TEXT NOT NULL,
    picture BLOB  -- to start from
) STRICT;
