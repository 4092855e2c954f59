-- Format 5. A run's graph is its checkpoint plus the log entries written since.
-- A column named data holds a blob, or as text the blob's place in a file: see files.py.
-- A checksum covers its row's blob, and a seal the other columns: see records.py.

CREATE TABLE runs (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    checksum INTEGER NOT NULL,
    message BLOB NOT NULL,  -- davf.v1.Run, without its status
    seal INTEGER
);

CREATE TABLE summaries (  -- the fields of store.Summary, as of each run's last change
    run INTEGER PRIMARY KEY,
    epoch_transitions INTEGER NOT NULL,
    graph_bytes INTEGER NOT NULL,
    entries INTEGER NOT NULL,
    weight INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    message BLOB NOT NULL,  -- the size of a davf.v1.RunStatus in 4 bytes, it, and a davf.v1.TableInfo
    seal INTEGER,
    episodes INTEGER,  -- how many rows the run has in that table, so that none goes unmissed
    diffusions INTEGER  -- likewise
);

CREATE TABLE log (
    position INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    kind TEXT NOT NULL,  -- batch (a davf.v1.Batch), reset (empty) or diffused (JSON)
    written_at REAL NOT NULL,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL,
    seal INTEGER
);
CREATE INDEX log_by_run ON log (run);

CREATE TABLE checkpoints (
    run INTEGER NOT NULL,
    part INTEGER NOT NULL,
    data BLOB NOT NULL,  -- see runs/checkpoint.py
    checksum INTEGER,
    seal INTEGER,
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
    seal INTEGER,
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
    checksum INTEGER,
    seal INTEGER,
    PRIMARY KEY (run, number)
) WITHOUT ROWID;

CREATE TABLE table_parts (
    run INTEGER NOT NULL,
    version INTEGER NOT NULL,
    part INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL,  -- davf.v1.Table: the header, then the rows
    seal INTEGER,
    PRIMARY KEY (run, version, part)
);
