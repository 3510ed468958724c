"""The built-in actions that a worker calls as functions."""
