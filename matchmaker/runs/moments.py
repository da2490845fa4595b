"""A stored run's pool as it was at some second. Nothing is played again."""

from __future__ import annotations

from collections.abc import Iterator
from os import PathLike

from classad.ad import Ad
from matchmaker.runs.reading import open_run
from matchmaker.snapshot import Snapshot


def snapshot_at(folder: str | PathLike[str], when: str | int | None = None) -> Snapshot:
    """The pool after everything in that second has happened. The default is the end."""
    from matchmaker.runs import format1

    with open_run(folder) as run, run.decoding():
        return format1.snapshot(run, run.moment(when))


def history_at(folder: str | PathLike[str], when: str | int | None = None) -> list[Ad]:
    """The jobs that had left the queue by then, newest first."""
    return list(iter_history(folder, when))


def iter_history(folder: str | PathLike[str], when: str | int | None = None) -> Iterator[Ad]:
    with open_run(folder) as run:
        yield from run.history(run.moment(when))
