"""A run's figures as a ClassAd, for `summary = "..."`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, Final, TypeAlias

from classad.ad import Ad
from classad.syntax.nodes import Record
from classad.values import UNDEFINED
from matchmaker.runs.summary.figures import Party, Summary
from matchmaker.runs.summary.tally import NO_GROUP
from schedd.records import MID_RUN, JobEvent

_Whose: TypeAlias = tuple[str, str]  # ("Users", an owner), ("Groups", a group) or the pool

_POOL: Final = ("", "")
_STATUSES: Final = ("Idle", "Running", "Suspended", "Held", "Removed")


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


def figures_ad(summary: Summary, peaks: Peaks) -> Ad:
    whole: dict[str, Any] = {status: summary.statuses.get(status.lower(), 0) for status in _STATUSES}
    whole |= {"Utilisation": summary.utilisation, "Refused": sum(summary.refusals.values())}
    hidden = dict.fromkeys(whole, UNDEFINED)  # or `Users.bob.Idle` would find the pool's, in the ad around it
    for kind, parties in (("Users", summary.users), ("Groups", summary.groups)):
        own = {each.name: _figures(each, peaks.of((kind, each.name)), summary.until) for each in parties}
        whole[kind] = _record({name: _record(figures | hidden) for name, figures in own.items()})
    return Ad.of(_figures(summary.pool, peaks.of(_POOL), summary.until) | whole)


def _record(attributes: dict[str, Any]) -> Record:
    return Record(tuple(attributes), tuple(attributes.values()))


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
        "Quota": UNDEFINED if party.quota is None else party.quota,
        "WaitMean": waits.mean if waits else UNDEFINED,
        "WaitMedian": waits.median if waits else UNDEFINED,
        "WaitP95": waits.p95 if waits else UNDEFINED,
        "WaitLongest": waits.longest if waits else UNDEFINED,
    }
