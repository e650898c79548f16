
-- What has come from OpenClaw, so that nothing comes twice, nor comes back after it was removed here.
CREATE TABLE imports (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    mark TEXT NOT NULL,  -- what it was like then
    PRIMARY KEY (kind, id)
) STRICT, WITHOUT ROWID;
