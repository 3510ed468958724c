"""SQL and migrations, shared by SQLite and PostgreSQL."""
