"""What outlasts the process, in SQLite."""
