-- One row for each home that has run an engine on this store.
CREATE TABLE nodes (
    home         TEXT PRIMARY KEY,
    name         TEXT NOT NULL UNIQUE,
    seen_at      INTEGER NOT NULL,
    started_at   INTEGER NOT NULL,
    slots        INTEGER NOT NULL, -- 0 if it has only had the lone engine of `tockd run`
    labels       TEXT NOT NULL,
    interpreters TEXT NOT NULL,
    version      TEXT NOT NULL,
    load         INTEGER,
    draining     INTEGER NOT NULL,
    silent       INTEGER NOT NULL,
    expected_by  INTEGER -- set by a clean stop: its silence counts only from then
);
CREATE INDEX groups_by_node ON runs (node) WHERE kind = 'group' AND ended_at IS NULL AND node IS NOT NULL;
