"""UnityBase's ubq: its message and scheduler entities, `_schedulers.json` and the mail queue."""
