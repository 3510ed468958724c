"""Every operation that a user can ask for."""
