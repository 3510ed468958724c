-- Times are microseconds since the epoch. "Spans" are lists of ids as JSON: [[first, last], ...].

CREATE TABLE environments (
    digest TEXT PRIMARY KEY,
    sealed TEXT NOT NULL
);

-- A job as it was given, stored once however many runs and versions share it.
CREATE TABLE definitions (
    digest      TEXT PRIMARY KEY,
    body        TEXT NOT NULL,
    environment TEXT
);
CREATE INDEX definitions_by_environment ON definitions (environment) WHERE environment IS NOT NULL;

CREATE TABLE jobs (
    id          INTEGER PRIMARY KEY,
    name        TEXT NOT NULL UNIQUE,
    definition  TEXT NOT NULL,
    version     INTEGER NOT NULL,
    paused      INTEGER NOT NULL,
    next_at     INTEGER,
    last_at     INTEGER, -- outlives the run, so that a clock set back cannot fire an instant again
    shifted_to  INTEGER, -- where a `missed: shift` series now counts from
    deadline_at INTEGER,
    deadline_date TEXT,
    planned_under TEXT, -- the site's zone and calendars when the instants above were worked out
    failures    INTEGER NOT NULL, -- in a row
    pause_reason TEXT,
    watched_since INTEGER,
    project     TEXT,
    source      TEXT,
    listens     INTEGER NOT NULL, -- it has a trigger that a running scheduler must listen for
    consumes    TEXT, -- the queue whose messages it handles
    owner       TEXT NOT NULL,
    owner_group TEXT,
    mode        INTEGER,
    created_by  TEXT NOT NULL,
    created_at  INTEGER NOT NULL,
    changed_by  TEXT,
    changed_at  INTEGER,
    revision    INTEGER NOT NULL,
    meta        TEXT
);
CREATE INDEX jobs_by_next_instant ON jobs (next_at) WHERE next_at IS NOT NULL;

CREATE INDEX jobs_by_deadline ON jobs (deadline_at) WHERE deadline_at IS NOT NULL;
CREATE INDEX jobs_consuming ON jobs (consumes, id) WHERE consumes IS NOT NULL;
CREATE INDEX jobs_listening ON jobs (id) WHERE listens = 1;

CREATE TABLE job_versions (
    job_id     INTEGER NOT NULL,
    version    INTEGER NOT NULL,
    definition TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (job_id, version)
);
CREATE INDEX job_versions_by_definition ON job_versions (definition);

-- What each job has done for each business date. It outlives the runs, for the sake of `after`.
CREATE TABLE job_dates (
    job          TEXT NOT NULL,
    date         TEXT NOT NULL,
    succeeded_at INTEGER,
    fired_at     INTEGER,
    late_at      INTEGER,
    PRIMARY KEY (job, date)
) WITHOUT ROWID;

CREATE TABLE job_followers (
    leader   TEXT NOT NULL,
    follower TEXT NOT NULL,
    PRIMARY KEY (leader, follower)
) WITHOUT ROWID;
CREATE INDEX job_followers_by_follower ON job_followers (follower);

CREATE TABLE watched_files (
    job_id  INTEGER NOT NULL,
    path    TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (job_id, path)
);

CREATE TABLE runs (
    id          INTEGER PRIMARY KEY,
    kind        TEXT NOT NULL,
    definition  TEXT NOT NULL,
    path        TEXT NOT NULL,
    date        TEXT NOT NULL,
    due_at      INTEGER NOT NULL,
    owner       TEXT NOT NULL,
    created_by  TEXT NOT NULL,
    created_at  INTEGER NOT NULL,
    state       TEXT NOT NULL,
    priority    INTEGER NOT NULL,
    attempt     INTEGER NOT NULL,
    losses      INTEGER NOT NULL,
    resumed_at_attempt INTEGER NOT NULL,
    revision    INTEGER NOT NULL,
    queue       TEXT,
    name        TEXT,
    parent_id   INTEGER,
    root_id     INTEGER,
    ordinal     INTEGER,
    driver_id   INTEGER,
    triggered_by INTEGER,
    batch_id    INTEGER,
    job_id      INTEGER,
    job         TEXT,
    key         TEXT,
    rerun_of    INTEGER,
    input       TEXT,
    params      TEXT,
    scope       TEXT,
    payload     TEXT,
    forced      INTEGER,
    holding     TEXT,
    resuming    TEXT,
    scheduled_at INTEGER,
    started_at  INTEGER,
    ended_at    INTEGER,
    timeout_at  INTEGER,
    progress    TEXT,
    stopping    TEXT,
    reason      TEXT,
    exit_code   INTEGER,
    signal      INTEGER,
    error       TEXT,
    result      TEXT,
    output      TEXT,
    messages    TEXT,
    notes       TEXT,
    node        TEXT,
    owner_group TEXT,
    mode        INTEGER,
    changed_by  TEXT,
    changed_at  INTEGER,
    meta        TEXT,
    CHECK ((ended_at IS NULL) = (state = 'waiting' OR state = 'running' OR state = 'held'))
);
-- Every run pays for each index that it is in, so a plain one is in just one: listings merge its queues and states.
CREATE INDEX runs_by_queue ON runs (queue, state, id) WHERE parent_id IS NULL;
CREATE INDEX messages_by_queue ON runs (kind, queue, state, id) WHERE kind = 'message';
CREATE INDEX steps_by_queue ON runs (queue, state) WHERE parent_id IS NOT NULL AND queue IS NOT NULL;
CREATE INDEX runs_by_job ON runs (job, state, id) WHERE job_id IS NOT NULL;
CREATE INDEX runs_by_parent ON runs (parent_id, ordinal) WHERE parent_id IS NOT NULL;
CREATE INDEX runs_begun_by_job ON runs (job_id, id)
    WHERE job_id IS NOT NULL AND ended_at IS NULL AND state <> 'held' AND attempt > 0;
CREATE INDEX runs_due_by_job ON runs (job_id, due_at, id)
    WHERE job_id IS NOT NULL AND ended_at IS NULL AND state <> 'held' AND attempt = 0;
CREATE UNIQUE INDEX runs_once_per_key ON runs (key) WHERE key IS NOT NULL;
CREATE UNIQUE INDEX runs_once_per_instant ON runs (job_id, scheduled_at)
    WHERE job_id IS NOT NULL AND scheduled_at IS NOT NULL AND rerun_of IS NULL;
CREATE INDEX reruns_by_instant ON runs (job_id, scheduled_at) WHERE rerun_of IS NOT NULL;

-- Attempts before the last, which is in the run's own row.
CREATE TABLE attempts (
    run_id     INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    state      TEXT NOT NULL,
    reason     TEXT,
    exit_code  INTEGER,
    signal     INTEGER,
    error      TEXT,
    started_at INTEGER,
    ended_at   INTEGER NOT NULL,
    node       TEXT,
    PRIMARY KEY (run_id, attempt)
);

-- Which top-level runs have had a definition, so that it can go with the last of them. A row covers a span.
CREATE TABLE definition_uses (
    definition TEXT NOT NULL,
    last_id    INTEGER NOT NULL,
    first_id   INTEGER NOT NULL,
    PRIMARY KEY (last_id, definition)
) WITHOUT ROWID;
CREATE INDEX definition_uses_by_definition ON definition_uses (definition);

-- The rows of a `foreach`, read once and kept, as pages of JSON Lines.
CREATE TABLE row_pages (
    run_id INTEGER NOT NULL,
    first  INTEGER NOT NULL,
    size   INTEGER NOT NULL,
    lines  TEXT NOT NULL,
    PRIMARY KEY (run_id, first)
);

CREATE TABLE batches (
    id         INTEGER PRIMARY KEY,
    name       TEXT NOT NULL,
    state      TEXT NOT NULL,
    owner      TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    size       INTEGER NOT NULL,
    round      INTEGER NOT NULL, -- 1, and one more each time its members are a rerun
    owner_group TEXT,
    mode       INTEGER,
    job        TEXT,
    series     TEXT, -- batches of one series fill, and take their turns, one after another
    capacity   INTEGER,
    parallel   INTEGER,
    closes_at  INTEGER,
    flush      TEXT, -- a definition
    flush_id   INTEGER,
    report_to  TEXT,
    report_from TEXT, -- the step that its report starts from
    report_priority INTEGER,
    report_id  INTEGER,
    notes      TEXT,
    counts     TEXT, -- its members by state, once it has ended
    ended_at   INTEGER
);
CREATE UNIQUE INDEX batches_open ON batches (series) WHERE state = 'open';
CREATE INDEX batches_in_turn ON batches (series, id) WHERE ended_at IS NULL;
CREATE INDEX batches_closing ON batches (closes_at) WHERE closes_at IS NOT NULL;
CREATE INDEX batches_by_job ON batches (job, id) WHERE job IS NOT NULL;

-- A batch's own record of its members, since their runs may be pruned before it ends.
CREATE TABLE batch_members (
    batch_id INTEGER NOT NULL,
    id       INTEGER NOT NULL,
    state    TEXT NOT NULL, -- "waiting" until it has ended
    key      TEXT,
    notes    TEXT,
    rerun_id INTEGER,
    PRIMARY KEY (batch_id, id)
) WITHOUT ROWID;
CREATE INDEX batch_members_by_state ON batch_members (batch_id, state, id);

CREATE TABLE secrets (
    name       TEXT PRIMARY KEY,
    sealed     TEXT NOT NULL,
    changed_by TEXT NOT NULL,
    changed_at INTEGER NOT NULL
);

-- What the engine has yet to start. An entry is a span of like runs; `awaits` is null when it needs only a slot.
CREATE TABLE line (
    last_id  INTEGER PRIMARY KEY,
    first_id INTEGER NOT NULL,
    root_id  INTEGER NOT NULL,
    queue    TEXT NOT NULL,
    priority INTEGER NOT NULL,
    due_at   INTEGER NOT NULL,
    awaits   TEXT,
    blocker  TEXT, -- the condition that it is parked under, or was last woken from
    give_up_at INTEGER
);
CREATE INDEX line_ready ON line (queue, priority DESC, due_at, last_id) WHERE awaits IS NULL;
CREATE INDEX line_for_consumers ON line (awaits, queue, priority DESC, due_at, last_id) WHERE awaits = 'consumer';
CREATE INDEX line_parked ON line (awaits, due_at, last_id) WHERE awaits IS NOT NULL;
CREATE INDEX line_blocked ON line (awaits, blocker, priority DESC, due_at, last_id) WHERE awaits = 'condition';
CREATE INDEX line_giving_up ON line (awaits, give_up_at) WHERE give_up_at IS NOT NULL AND awaits = 'condition';
CREATE INDEX line_by_root ON line (root_id);

-- What has been handed to workers. There are never more claims than slots, so there is no other index.
CREATE TABLE claims (
    token    TEXT PRIMARY KEY,
    home     TEXT NOT NULL,
    engine   TEXT NOT NULL,
    worker   TEXT NOT NULL,
    boot     TEXT NOT NULL,
    root_id  INTEGER NOT NULL,
    queue    TEXT,
    spans    TEXT NOT NULL,
    ahead    INTEGER NOT NULL,
    load     INTEGER NOT NULL,
    requests TEXT
) WITHOUT ROWID;

CREATE TABLE queues (
    name        TEXT PRIMARY KEY,
    paused      INTEGER NOT NULL,
    max_running INTEGER,
    rate        TEXT,
    next_at     INTEGER -- the earliest next start that the rate allows
);

CREATE TABLE variables (
    name        TEXT PRIMARY KEY,
    value       TEXT NOT NULL, -- JSON: a whole number or a string
    description TEXT,
    owner       TEXT NOT NULL,
    owner_group TEXT,
    mode        INTEGER,
    changed_by  TEXT NOT NULL,
    changed_at  INTEGER NOT NULL,
    meta        TEXT
) WITHOUT ROWID;

CREATE TABLE variable_changes (
    name       TEXT NOT NULL,
    number     INTEGER NOT NULL,
    value      TEXT NOT NULL,
    changed_by TEXT NOT NULL,
    changed_at INTEGER NOT NULL,
    run_id     INTEGER,
    PRIMARY KEY (name, number)
) WITHOUT ROWID;
CREATE INDEX variable_changes_by_time ON variable_changes (changed_at, number);

CREATE TABLE locks (
    name   TEXT PRIMARY KEY,
    run_id INTEGER NOT NULL
) WITHOUT ROWID;

-- When finished runs may be pruned: `since` plus the lifetime that the site gives to `rule` at that time.
CREATE TABLE expiries (
    rule     TEXT NOT NULL,
    since    INTEGER NOT NULL,
    last_id  INTEGER NOT NULL,
    spans    TEXT NOT NULL,
    ended_by INTEGER NOT NULL, -- a run that has been reopened since then is spared
    PRIMARY KEY (rule, since, last_id)
) WITHOUT ROWID;

-- One row holds all the changes of one transaction. Only the holder of the turn's lock numbers them.
CREATE TABLE events (
    seq     INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL,
    changes TEXT NOT NULL
);
CREATE TABLE unnumbered_events (
    at      INTEGER NOT NULL,
    changes TEXT NOT NULL,
    place   INTEGER NOT NULL
);

-- The replies to recent requests, so that one which is sent again is not done again. Ids begin with the time.
CREATE TABLE receipts (
    id    TEXT PRIMARY KEY,
    reply TEXT
) WITHOUT ROWID;
