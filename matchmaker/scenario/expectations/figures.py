"""A run's figures as a ClassAd, for `summary = "..."` and for a sweep's goal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, Final, TypeAlias

from classad.ad import Ad
from classad.syntax.nodes import Expr, Record
from classad.values import UNDEFINED
from matchmaker.runs.summary.figures import Party, Summary
from matchmaker.runs.summary.tally import NO_GROUP
from schedd.records import MID_RUN, JobEvent

_Whose: TypeAlias = tuple[str, str]  # ("Users", an owner), ("Groups", a group), ("Sizes", cores) or the pool

_POOL: Final = ("", "")
_STATUSES: Final = ("Idle", "Running", "Suspended", "Held", "Removed")
_OF_THE_POOL: Final = (
    *_STATUSES,
    "Utilisation",
    "MemoryUtilisation",
    "GpuUtilisation",
    "Refused",
    "Cores",
    "Drains",
    "DrainCost",
)
_PARTIES: Final = ("Users", "Groups", "Sizes")


class Peaks:
    """The most cores that ran jobs at the end of any second. The stored samples could miss a peak."""

    def __init__(self) -> None:
        self._running: dict[tuple[str, int, int], tuple[int, tuple[_Whose, ...]]] = {}
        self._cores: Counter[_Whose] = Counter()
        self._peaks: Counter[_Whose] = Counter()
        self._risen: set[_Whose] = set()
        self._time = 0

    def add(self, events: Iterable[JobEvent]) -> None:
        for event in events:
            if event.attempt is None or event.event in MID_RUN:
                continue
            if event.time != self._time:
                self._settle()
                self._time = event.time
            facts = event.facts
            job = (facts.schedd, event.cluster, event.proc)
            if event.event == "execute":
                parties: tuple[_Whose, ...] = (
                    _POOL,
                    ("Users", facts.owner),
                    ("Groups", facts.group or NO_GROUP),
                    ("Sizes", str(facts.cpus)),
                )
                cores, _ = self._running[job] = (event.attempt.cpus, parties)
                self._risen.update(parties)
            else:
                cores, parties = self._running.pop(job, (0, ()))
                cores = -cores
            for whose in parties:
                self._cores[whose] += cores

    def _settle(self) -> None:
        for whose in self._risen:
            self._peaks[whose] = max(self._peaks[whose], self._cores[whose])
        self._risen.clear()

    def of(self, whose: _Whose) -> int:
        self._settle()
        return self._peaks[whose]


def named_figures(summary: Summary, peaks: Peaks) -> dict[str, Any]:
    """Fit for JSON."""
    drains, cores = summary.drains, next((use for use in summary.resources if use.name == "Cpus"), None)
    whole: dict[str, Any] = {status: summary.statuses.get(status.lower(), 0) for status in _STATUSES}
    whole |= {
        "Utilisation": summary.utilisation,
        "MemoryUtilisation": summary.use_of("Memory"),
        "GpuUtilisation": summary.use_of("GPUs"),
        "Refused": sum(summary.refusals.values()),
        "Cores": cores.total if cores else 0.0,
        "Drains": drains.count if drains else 0,
        "DrainCost": drains.idle + drains.work_lost if drains else 0,
    }
    for kind, parties in zip(_PARTIES, (summary.users, summary.groups, summary.sizes), strict=True):
        whole[kind] = {
            each.name: _figures(each, peaks.of((kind, each.name)), summary.until) for each in parties
        }
    return _figures(summary.pool, peaks.of(_POOL), summary.until) | whole


def figures_ad(figures: dict[str, Any]) -> Ad:
    hidden = dict.fromkeys(_OF_THE_POOL)  # or `Users.bob.Idle` would find the pool's, in the ad around it
    parties = {kind: {name: own | hidden for name, own in figures[kind].items()} for kind in _PARTIES}
    return Ad.of({name: _expr(value) for name, value in (figures | parties).items()})


def _expr(value: Any) -> Expr:
    if isinstance(value, dict):
        return Record(tuple(value), tuple(map(_expr, value.values())))
    return UNDEFINED if value is None else value


def _figures(party: Party, peak: int, until: int) -> dict[str, Any]:
    waits = party.waits
    return {
        "Jobs": party.jobs,
        "Completed": party.completed,
        "Failed": party.failed,
        "NeverStarted": party.never_started,
        "Evictions": party.evictions,
        "Work": party.work,
        "WorkLost": party.work_lost,
        "MeanCores": party.work / max(1, until),
        "PeakCores": peak,
        "Quota": party.quota,
        "WaitMean": waits.mean if waits else None,
        "WaitMedian": waits.median if waits else None,
        "WaitP95": waits.p95 if waits else None,
        "WaitLongest": waits.longest if waits else None,
    }


FIGURE_NAMES: Final = (*_figures(Party("", 0, 0, 0, 0, None, 0, 0, 0), 0, 0), *_OF_THE_POOL, *_PARTIES)
