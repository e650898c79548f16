-- What the embedded loop is shown in place of a transcript's start, once it has compacted that.
CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    epoch INTEGER NOT NULL,
    profile TEXT NOT NULL,
    turn INTEGER NOT NULL,
    upto INTEGER NOT NULL,  -- the last row of the transcript that it stands for
    at INTEGER NOT NULL,
    messages TEXT NOT NULL
) STRICT;
CREATE INDEX checkpoints_by_session ON checkpoints (session, epoch, profile);
