-- The start of the machine for which each home has run the `@reboot` jobs.
CREATE TABLE boots (
    home TEXT PRIMARY KEY,
    boot TEXT NOT NULL
);
