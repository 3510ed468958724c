"""tockd and its peers, measured side by side. Run it with `python3 scripts/dev.py bench`."""
