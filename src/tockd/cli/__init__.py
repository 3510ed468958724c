"""Parse, call, print. Everything heavy is imported lazily."""
