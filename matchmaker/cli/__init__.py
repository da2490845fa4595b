"""The `matchmaker` command: one module for each subcommand."""
