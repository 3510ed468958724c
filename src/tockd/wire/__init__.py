"""What every process shares: framing, errors and paths. Standard library only, and quick to import."""
