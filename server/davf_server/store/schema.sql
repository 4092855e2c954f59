-- Format 2. A run's graph is its checkpoint plus the log entries written since.
-- A column named data holds a blob, or as text the blob's place in a file: see files.py.

CREATE TABLE runs (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    checksum INTEGER NOT NULL,  -- CRC-32 of the row's blob, here and below
    message BLOB NOT NULL  -- davf.v1.Run, without its status
);

CREATE TABLE log (
    position INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    kind TEXT NOT NULL,  -- batch (a davf.v1.Batch), reset (empty) or diffused (JSON)
    written_at REAL NOT NULL,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX log_by_run ON log (run);

CREATE TABLE checkpoints (
    run INTEGER NOT NULL,
    part INTEGER NOT NULL,
    data BLOB NOT NULL,  -- joined, the parts are an NPZ file, which has checksums of its own
    PRIMARY KEY (run, part)
);

CREATE TABLE episodes (  -- the fields of davf.v1.Episode
    run INTEGER NOT NULL,
    number INTEGER NOT NULL,
    epoch INTEGER NOT NULL,
    steps INTEGER NOT NULL,
    total_reward REAL NOT NULL,
    ending INTEGER NOT NULL,
    transitions INTEGER NOT NULL,
    writer TEXT NOT NULL,
    nodes INTEGER NOT NULL,
    edges INTEGER NOT NULL,
    ended_at REAL NOT NULL,
    PRIMARY KEY (run, number)
) WITHOUT ROWID;

CREATE TABLE diffusions (  -- those that have ended
    run INTEGER NOT NULL,
    number INTEGER NOT NULL,
    id TEXT NOT NULL,
    version INTEGER,  -- of its table, while that is kept
    series TEXT NOT NULL,
    table_bytes INTEGER NOT NULL,
    message BLOB NOT NULL,  -- davf.v1.Diffusion
    PRIMARY KEY (run, number)
) WITHOUT ROWID;

CREATE TABLE table_parts (
    run INTEGER NOT NULL,
    version INTEGER NOT NULL,
    part INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL,  -- davf.v1.Table: the header, then the rows
    PRIMARY KEY (run, version, part)
);
