
-- What a device with the node role is called, and may offer.
CREATE TABLE nodes (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    record TEXT NOT NULL
) STRICT;

-- Join codes, by the hash of their token.
CREATE TABLE node_invites (
    token_hash TEXT PRIMARY KEY,
    expires_at INTEGER,
    record TEXT NOT NULL
) STRICT;
