"""Keeping Python's garbage collector out of bulk reading."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Ads hold no cycles, and looking for some in a growing heap costs as much as reading them."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()  # with the next line, makes all objects old, or the first collection would visit each
            gc.unfreeze()
        if was_on:
            gc.enable()
