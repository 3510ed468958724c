"""Wires store, engine, operations and socket into one process."""
