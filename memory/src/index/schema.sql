CREATE TABLE documents (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL,
    is_session INTEGER NOT NULL,
    stamp TEXT NOT NULL,
    chunking TEXT NOT NULL,
    day INTEGER,  -- since 1970, if it ages
    UNIQUE (is_session, path)
) STRICT;

-- An id is never used again, so what is known of one stays true.
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    document INTEGER NOT NULL,
    first_line INTEGER NOT NULL,
    last_line INTEGER NOT NULL,
    hash BLOB NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX chunks_by_document ON chunks (document, hash);

CREATE VIRTUAL TABLE words USING fts5 (
    text, content = '', contentless_delete = 1, tokenize = 'porter unicode61 remove_diacritics 2'
);
CREATE TRIGGER forget_words AFTER DELETE ON chunks BEGIN
    DELETE FROM words WHERE rowid = old.id;
END;

-- By content, so a vector outlives its chunk and serves any with the same text.
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY,
    model TEXT NOT NULL,
    hash BLOB NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (model, hash)
) STRICT;
