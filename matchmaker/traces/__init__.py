"""Workload traces (docs/traces.md). `reading.read_trace` streams the jobs of any supported format."""
