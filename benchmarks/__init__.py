"""Every feature timed beside its peer. Run `python -m benchmarks`; docs/performance.md has the figures."""
