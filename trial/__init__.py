"""The fault trial, and two measurements that use its load. See docs/fault-trial.md."""
