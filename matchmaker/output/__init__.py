"""Writing results: files, SQLite, text and progress."""
