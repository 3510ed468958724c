"""The sources of a `foreach`: row files, globs and queries."""
