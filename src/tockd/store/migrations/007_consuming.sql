-- The runs that a message or a `trigger` step has started, while they last.
CREATE INDEX runs_triggered_by_job ON runs (job) WHERE triggered_by IS NOT NULL AND ended_at IS NULL;
