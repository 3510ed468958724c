"""What starts jobs from outside. Ordinary callers of the client."""
