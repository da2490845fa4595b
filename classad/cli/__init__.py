"""The `classad` command, and what both commands share."""
