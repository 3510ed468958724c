"""Runs templates and expressions on plain data, with bounded work. `tockd.model.templates` is the way in."""
