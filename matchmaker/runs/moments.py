"""A stored run's pool as it was at some second. Nothing is played again."""

from __future__ import annotations

from collections.abc import Iterator
from os import PathLike

from classad.ad import Ad
from classad.config import Config
from matchmaker.runs.reading import StoredRun, open_run
from matchmaker.runs.versions import grouped_ads_at, jobs_at
from matchmaker.snapshot import Snapshot


def snapshot_at(folder: str | PathLike[str], when: str | int | None = None) -> Snapshot:
    """The pool after everything in that second has happened. The default is the end."""
    with open_run(folder) as run, run.decoding():
        return snapshot_of(run, run.moment(when))


def snapshot_of(run: StoredRun, t: int) -> Snapshot:
    if run.format == 1:
        from matchmaker.runs import format1

        return format1.snapshot(run, t)
    in_force = [config for since, config in run.inputs()["config"] if since <= t][-1]
    config, now = Config.from_embedded(in_force), run.start + t
    if t in run.kept_moments():
        return Snapshot(config, now, run.ads("slots", t), run.ads("jobs", t), run.ads("userprio", t))
    heard, silent = grouped_ads_at(run, "slots", t), grouped_ads_at(run, "silent", t)
    machines = [*(ads for group, ads in heard.items() if group not in silent), *silent.values()]
    slots = [ad for ads in machines for ad in ads]
    return Snapshot(config, now, slots, jobs_at(run, t), grouped_ads_at(run, "userprio", t).get(0, []))


def history_at(folder: str | PathLike[str], when: str | int | None = None) -> list[Ad]:
    """The jobs that had left the queue by then, newest first."""
    return list(iter_history(folder, when))


def iter_history(folder: str | PathLike[str], when: str | int | None = None) -> Iterator[Ad]:
    with open_run(folder) as run:
        yield from run.history(run.moment(when))
