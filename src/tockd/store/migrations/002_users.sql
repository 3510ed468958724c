-- A user who is removed keeps a row, so that the name, and the work that it owns, never passes to a stranger.
CREATE TABLE users (
    name       TEXT PRIMARY KEY,
    role       TEXT NOT NULL,
    account    TEXT UNIQUE, -- the Unix account that is this user on the socket, and that runs the user's jobs
    member_of  TEXT NOT NULL, -- JSON: the names of groups
    password   TEXT, -- an argon2 hash
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    removed_at INTEGER
) WITHOUT ROWID;

CREATE TABLE tokens (
    digest     TEXT PRIMARY KEY, -- SHA-256; the token itself is never stored
    kind       TEXT NOT NULL, -- api, session or link
    name       TEXT NOT NULL,
    owner      TEXT NOT NULL,
    role       TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER
) WITHOUT ROWID;
CREATE INDEX tokens_by_owner ON tokens (owner);

-- Only runs that someone may not see are in these, so a plain run pays for neither.
CREATE INDEX hidden_runs ON runs (id, mode, owner, owner_group) WHERE mode < 4;
CREATE INDEX hidden_runs_by_state ON runs (state, queue, job, mode, owner, owner_group) WHERE mode < 4;

-- The count of ended top-level runs. A turn writes each row that it changes once, however many runs end in it.
CREATE TABLE endings (
    queue TEXT NOT NULL,
    job   TEXT NOT NULL, -- empty for runs of no stored job
    state TEXT NOT NULL,
    home  TEXT NOT NULL,
    runs  INTEGER NOT NULL,
    PRIMARY KEY (queue, job, state, home)
) WITHOUT ROWID;
INSERT INTO endings SELECT queue, coalesce(job, ''), state, '', count(*) FROM runs
    WHERE parent_id IS NULL AND ended_at IS NOT NULL GROUP BY 1, 2, 3;

-- Who may use a secret; and who could see a job or variable that has been removed, whose history must stay as hidden.
CREATE TABLE sharings (
    kind        TEXT NOT NULL,
    name        TEXT NOT NULL,
    owner       TEXT NOT NULL,
    owner_group TEXT,
    mode        INTEGER,
    until       INTEGER NOT NULL, -- when it was removed
    PRIMARY KEY (kind, name, owner)
) WITHOUT ROWID;
