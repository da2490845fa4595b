"""Priorities, group quotas and concurrency limits."""
