-- While this has its one row, nothing starts, fires or is pruned.
CREATE TABLE site_pause (
    since     INTEGER NOT NULL,
    paused_by TEXT NOT NULL,
    reason    TEXT
);
