"""The processes that run actions. Standard library only."""
