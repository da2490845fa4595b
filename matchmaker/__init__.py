"""The central manager, the simulated pool and the `matchmaker` command."""
