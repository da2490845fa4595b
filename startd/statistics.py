"""A machine's counts of its jobs: JobBusyTimeAvg, RecentJobBusyTimeCount and the like."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Final

from attrs import define

from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.values import UNDEFINED

NOW: Final = nodes.Call("time", ())
PROBES: Final = ("JobBusyTime", "JobDuration")
_QUANTUM, _QUANTA = 240, 5  # a startd takes no notice of STATISTICS_WINDOW_SECONDS for these
_WINDOW: Final = _QUANTA * _QUANTUM


def since(instant: int) -> Expr:
    return nodes.Binary("-", NOW, instant)


def before(instant: int, then: Expr, otherwise: Expr) -> Expr:
    return nodes.Conditional(nodes.Binary("<", NOW, instant), then, otherwise)


@define
class _Tally:
    expires: int
    count: int
    total: int
    least: int
    most: int


class Statistics:
    """Recent figures cover a window that moves on one quantum at a time."""

    def __init__(self, started: int) -> None:
        self.started = started
        self.starts = 0
        self.preemptions = Counter[str]()
        self._instants = defaultdict[str, deque[int]](deque)  # of recent starts and preemptions
        self._recent = deque[_Tally]()
        self._older: list[_Tally] = []  # at most one

    def _expiry(self, now: int) -> int:
        return now - (now - self.started) % _QUANTUM + _WINDOW

    def count(self, what: str, now: int) -> None:
        instants = self._instants[what]
        instants.append(now)
        while instants[0] < now - _WINDOW:
            instants.popleft()

    def recent(self, *kinds: str) -> Expr:
        counts = Counter(self._expiry(instant) for kind in kinds for instant in self._instants[kind])
        expr: Expr = 0
        total = 0
        for expires in sorted(counts, reverse=True):
            expr = before(expires, total := total + counts[expires], expr)
        return expr

    def add(self, seconds: int, now: int) -> None:
        """A job has left after this long."""
        expires = self._expiry(now)
        recent = self._recent
        if recent and (last := recent[-1]).expires == expires:
            _include(last, 1, seconds, seconds, seconds)
            return
        recent.append(_Tally(expires, 1, seconds, seconds, seconds))
        if len(recent) > _QUANTA:
            old = recent.popleft()
            if self._older:
                _include(self._older[0], old.count, old.total, old.least, old.most)
            else:
                self._older.append(old)

    def attribute(self, name: str, now: int) -> Expr | None:
        """A recent figure is an expression that drops each quantum when its time is up."""
        if not name.startswith("Recent"):
            return _figure(name, [*self._older, *self._recent])
        live = [tally for tally in self._recent if tally.expires > now]
        expr = _figure(name, [])
        for first in reversed(range(len(live))):
            figure = _figure(name, live[first:])
            assert figure is not None
            expr = before(live[first].expires, figure, UNDEFINED if expr is None else expr)
        return expr


def _include(tally: _Tally, count: int, total: int, least: int, most: int) -> None:
    tally.count += count
    tally.total += total
    if least < tally.least:
        tally.least = least
    if most > tally.most:
        tally.most = most


def _figure(name: str, tallies: Sequence[_Tally]) -> Expr | None:
    count = sum(tally.count for tally in tallies)
    if name.endswith("Count"):
        return count
    if not count:
        return None
    if name.endswith("Avg"):
        return sum(tally.total for tally in tallies) / count
    return float(
        min(each.least for each in tallies) if name.endswith("Min") else max(each.most for each in tallies)
    )
