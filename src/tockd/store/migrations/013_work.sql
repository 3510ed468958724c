-- Only what has `meta` is listed by number, so a plain run pays nothing.
ALTER TABLE jobs ADD COLUMN queue TEXT;
CREATE INDEX jobs_with_meta ON jobs (queue, id) WHERE meta IS NOT NULL;
CREATE INDEX runs_with_meta ON runs (queue, id) WHERE meta IS NOT NULL AND job_id IS NULL;
