"""`matchmaker run`: the pool on the wall clock, with jobs as local processes (docs/live-pool.md)."""
