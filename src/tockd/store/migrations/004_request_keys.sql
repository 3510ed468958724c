-- Idempotency keys and webhook deliveries that have been seen, each with what it was answered.
CREATE TABLE request_keys (
    id         TEXT PRIMARY KEY,
    reply      TEXT NOT NULL,
    expires_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX request_keys_by_expiry ON request_keys (expires_at);
