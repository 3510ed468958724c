"""tockd: a batch job scheduler."""
