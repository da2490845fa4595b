"""A running pool from the dumps of a real one."""

from matchmaker.pool.captured.loading import Started, in_a_paragraph, load, start_from
from matchmaker.pool.captured.runtimes import RunTimes

__all__ = ["RunTimes", "Started", "in_a_paragraph", "load", "start_from"]
