"""Bounds on the work that one expression can cause. docs/limits.md lists them for users."""

import sys

MAX_NESTING = 2_000  # brackets and operators inside one another; a chain of && or || counts once
MAX_REFERENCE_DEPTH = 2_000  # attributes that are each defined by the next
MAX_STEPS = 200_000  # attribute expressions visited by one evaluation
MAX_STRING = 16 * 2**20  # bytes in a string that a function builds

_STACK_FRAMES = 20_000


def make_room() -> None:
    """Let Python recurse as deep as the limits above allow. Only unusually deep input calls this."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _STACK_FRAMES))
