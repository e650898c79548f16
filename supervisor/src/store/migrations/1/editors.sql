-- A chat, or an editor's thread, that /attach has tied to a session.
CREATE TABLE attached (
    place TEXT PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
CREATE INDEX attached_by_session ON attached (session);

-- Where a turn's first message came from, if its client said so.
CREATE TABLE provenance (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (session, turn)
) STRICT, WITHOUT ROWID;
