-- Settings that commands have made. They lie over each node's config.yaml.
CREATE TABLE stored_settings (
    section  TEXT NOT NULL,
    name     TEXT NOT NULL,
    value    TEXT, -- JSON; null once it is removed, so that the highest revision never falls
    revision INTEGER NOT NULL,
    PRIMARY KEY (section, name)
) WITHOUT ROWID;
