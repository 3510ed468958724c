-- Where a node's home is, so that a copy of that home is noticed; and the settings in which its file differs.
ALTER TABLE nodes ADD COLUMN machine TEXT NOT NULL DEFAULT '';
ALTER TABLE nodes ADD COLUMN differs TEXT NOT NULL DEFAULT '';

-- One row. The fingerprint tells the site's key from another, and says nothing else about it.
CREATE TABLE site_key (
    one         INTEGER PRIMARY KEY CHECK (one = 1),
    fingerprint TEXT NOT NULL,
    made_at     INTEGER NOT NULL
);

-- A home that asks for the key. The private half of `public_key` is only ever in the asker's memory.
CREATE TABLE key_requests (
    id         TEXT PRIMARY KEY,
    public_key TEXT NOT NULL,
    asked_at   INTEGER NOT NULL,
    wrapped    TEXT
);

-- One row: what every node must have alike. The zone is readable without the key, for applications that only submit.
CREATE TABLE site_settings (
    one     INTEGER PRIMARY KEY CHECK (one = 1),
    version INTEGER NOT NULL,
    zone    TEXT,
    sealed  TEXT NOT NULL
);

-- An attempt's log or output file, which `home` has and copies here. An attempt with neither has no row.
CREATE TABLE copies (
    run_id  INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    part    TEXT NOT NULL, -- log or file
    home    TEXT NOT NULL,
    size    INTEGER, -- NULL while it may grow
    copied  INTEGER NOT NULL,
    whole   TEXT, -- a small one is here, and has no chunks
    path    TEXT, -- of a file, as JSON
    stamp   TEXT, -- of a file: tells it from a later one at that path
    fault   TEXT, -- why the rest will never come
    PRIMARY KEY (run_id, attempt, part)
);
CREATE INDEX copies_unfinished ON copies (home) WHERE fault IS NULL AND (size IS NULL OR copied < size);

CREATE TABLE copy_chunks (
    run_id  INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    part    TEXT NOT NULL,
    start   INTEGER NOT NULL,
    data    TEXT NOT NULL, -- zlib, then base64
    PRIMARY KEY (run_id, attempt, part, start)
);

-- Runs that one node has pruned, and whose logs or files another still has on its disk.
CREATE TABLE litter (
    home      TEXT NOT NULL,
    run_id    INTEGER NOT NULL,
    attempts  INTEGER NOT NULL,
    pruned_at INTEGER NOT NULL,
    PRIMARY KEY (home, run_id)
);
CREATE INDEX litter_by_age ON litter (pruned_at);

-- A node that could listen for a job. Of those with one `place`, one is on duty.
CREATE TABLE posts (
    job_id  INTEGER NOT NULL,
    plugin  TEXT NOT NULL,
    home    TEXT NOT NULL,
    place   TEXT NOT NULL, -- which folders it sees; empty if every node sees the same
    ledger  INTEGER NOT NULL, -- stands for the job in watched_files
    on_duty INTEGER NOT NULL,
    PRIMARY KEY (job_id, plugin, home)
);
CREATE UNIQUE INDEX one_on_duty ON posts (job_id, plugin, place) WHERE on_duty = 1;
