"""A machine's counts of its jobs: JobBusyTimeAvg, RecentJobBusyTimeCount and the like."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Final, NamedTuple, TypeAlias

from attrs import define

from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.values import UNDEFINED

NOW: Final = nodes.Call("time", ())
PROBES: Final = ("JobBusyTime", "JobDuration")
_QUANTUM, _QUANTA = 240, 5  # a startd takes no notice of STATISTICS_WINDOW_SECONDS for these

Recent: TypeAlias = tuple[int, ...]  # for each quantum, oldest first: when it expires, and its count


@lru_cache(maxsize=4096, typed=True)  # making a node takes ten times as long
def since(instant: int) -> Expr:
    return nodes.Binary("-", NOW, instant)


@lru_cache(maxsize=4096, typed=True)
def until(instant: int) -> Expr:
    """The seconds that are left."""
    return before(instant, nodes.Binary("-", instant, NOW), 0)


def before(instant: int, then: Expr, otherwise: Expr) -> Expr:
    return nodes.Conditional(nodes.Binary("<", NOW, instant), then, otherwise)


def recent(*kinds: Recent) -> Expr:
    """Their sum, as an expression that drops each quantum when its time is up."""
    counts: dict[int, int] = {}
    for kind in kinds:
        for expires, count in zip(kind[::2], kind[1::2], strict=True):
            counts[expires] = counts.get(expires, 0) + count
    expr: Expr = 0
    total = 0
    for expires in sorted(counts, reverse=True):
        expr = before(expires, total := total + counts[expires], expr)
    return expr


class BusyTimes(NamedTuple):
    """The seconds that some jobs kept their slots busy."""

    expires: int
    jobs: int
    total: int
    least: int
    most: int


def _merged(tallies: Sequence[BusyTimes]) -> BusyTimes:
    expires, jobs, totals, least, most = zip(*tallies, strict=True)
    return BusyTimes(max(expires), sum(jobs), sum(totals), min(least), max(most))


@define
class Statistics:
    """Recent figures cover a window that moves on one quantum at a time. No field is changed in place."""

    started: int
    starts: int = 0
    by_rank: int = 0  # preemptions
    by_priority: int = 0
    recent_starts: Recent = ()
    recent_by_rank: Recent = ()
    recent_by_priority: Recent = ()
    tallies: tuple[BusyTimes, ...] = ()  # of the latest quanta in which jobs left
    older: tuple[BusyTimes, ...] = ()  # at most one, of all before those

    @property
    def preemptions(self) -> int:
        return self.by_rank + self.by_priority

    def _expiry(self, now: int) -> int:
        return now - (now - self.started) % _QUANTUM + _QUANTA * _QUANTUM

    def _one_more(self, counts: Recent, now: int) -> Recent:
        expires = self._expiry(now)
        if counts and counts[-2] == expires:
            return (*counts[:-1], counts[-1] + 1)
        return (*counts[-2 * (_QUANTA - 1) :], expires, 1)

    def job_started(self, now: int) -> None:
        self.starts += 1
        self.recent_starts = self._one_more(self.recent_starts, now)

    def preempted(self, by_rank: bool, now: int) -> None:
        if by_rank:
            self.by_rank += 1
            self.recent_by_rank = self._one_more(self.recent_by_rank, now)
        else:
            self.by_priority += 1
            self.recent_by_priority = self._one_more(self.recent_by_priority, now)

    def job_left(self, seconds: int, now: int) -> None:
        new, tallies = BusyTimes(self._expiry(now), 1, seconds, seconds, seconds), self.tallies
        if tallies and tallies[-1].expires == new.expires:
            self.tallies = (*tallies[:-1], _merged([tallies[-1], new]))
        elif len(tallies) < _QUANTA:
            self.tallies = (*tallies, new)
        else:
            self.older, self.tallies = (_merged([*self.older, tallies[0]]),), (*tallies[1:], new)

    def attribute(self, name: str, now: int) -> Expr | None:
        """A recent figure is an expression that drops each quantum when its time is up."""
        if not name.startswith("Recent"):
            return _figure(name, [*self.older, *self.tallies])
        live = [tally for tally in self.tallies if tally.expires > now]
        expr = _figure(name, [])
        for first in reversed(range(len(live))):
            figure = _figure(name, live[first:])
            assert figure is not None
            expr = before(live[first].expires, figure, UNDEFINED if expr is None else expr)
        return expr


def _figure(name: str, tallies: Sequence[BusyTimes]) -> Expr | None:
    if name.endswith("Count"):
        return sum(tally.jobs for tally in tallies)
    if not tallies:
        return None
    whole = _merged(tallies)
    if name.endswith("Avg"):
        return whole.total / whole.jobs
    return float(whole.least if name.endswith("Min") else whole.most)
