"""Two policies on one workload: who gains, who loses and what it costs. `snapshot` does it for one cycle."""
