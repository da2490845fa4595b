"""Bounds on the work that one expression can cause. docs/limits.md lists them for users."""

import sys
from collections.abc import Callable
from typing import TypeVar

MAX_NESTING = 2_000  # brackets and operators inside one another; a chain of && or || counts once
TOO_DEEP = f"nested more than {MAX_NESTING:,} levels deep"
MAX_REFERENCE_DEPTH = 2_000  # attributes that are each defined by the next
MAX_STEPS = 200_000  # attribute expressions visited by one evaluation
MAX_STRING = 16 * 2**20  # bytes in a string that a function builds
MAX_MEMBERS = 500_000  # members of a list that a function builds
MAX_REPLACEMENTS = 50_000  # matches that one call replaces, times the groups that the replacement names
MAX_MATCH_STEPS = 10_000_000  # of a regular expression at one place in a string; HTCondor has the same
MAX_MATCH_WORK = 100_000_000  # those steps, times the places at which a search starts
MAX_MATCH_SCAN = 2**30  # the length of the string, times those places
MAX_MATCH_MEMORY = 64 * 2**20  # bytes that a regular expression uses for backtracking

_STACK_FRAMES = 20_000
_T = TypeVar("_T")


def make_room() -> None:
    """Let Python recurse as deep as the limits above allow. Only unusually deep input calls this."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _STACK_FRAMES))


def with_room(work: Callable[[], _T]) -> _T:
    """Do work that can be done twice, and make room only if it turns out to need some."""
    try:
        return work()
    except RecursionError:
        make_room()
        return work()
