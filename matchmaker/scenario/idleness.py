"""Sampling why a run's capacity stands idle, by the rule of `why -idle`.

The run is cut into stretches, and one second stands for each. Where in a stretch that second lies owes
nothing to the pool, or samples would always fall just after a cycle. A sample's cost grows with the
machines and the autoclusters that wait, so a stretch is made long enough to hold job events worth many times
that, going by the last.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from matchmaker.output.sqlite import Row
from matchmaker.pool.idle import by_cause, idle_in
from matchmaker.pool.loop import SAMPLE
from matchmaker.pool.pool import Pool

_MOST, _FEWEST = 240, 16  # samples in a run
_MACHINES_IN_ALL: Final = 8_000  # a large pool in which little happens gets only so many looked at
_LARGE: Final = _MACHINES_IN_ALL // _FEWEST
_SHORTEST_IF_LARGE: Final = 60  # seconds; a sample would cost such a run more than all the rest
_EVENTS_FOR_A_MACHINE, _EVENTS_BESIDES = 15, 150  # in one stretch
_GOLDEN: Final = (5**0.5 - 1) / 2  # its multiples fall evenly between 0 and 1


class IdleSampler:
    """`events` tells how many job events there have been."""

    def __init__(self, pool: Pool, until: int, events: Callable[[], int]) -> None:
        self._pool, self._until, self._events = pool, until, events
        self.rows: list[Row] = []  # of `idle_samples`
        self._count = self._events_before = self._sampled_at = 0
        pool.loop.call(pool.start, SAMPLE, self._begin, max(until // _FEWEST, 3600))

    def _begin(self, most: int) -> None:
        """The machines are there now, but nothing is known yet of how much happens."""
        self._plan(0, min(most, self._longest()))

    def _longest(self) -> int:
        affordable = _MACHINES_IN_ALL // max(1, len(self._pool.wiring.machines))
        return self._until // min(max(1, affordable), _FEWEST)

    def _plan(self, start: int, length: int) -> None:
        if (length := min(max(1, length), self._until - start)) > 0:
            self._count += 1
            t = start + int(length * (self._count * _GOLDEN % 1))
            self._pool.loop.call(self._pool.start + t, SAMPLE, self._sample, (start, length))

    def _sample(self, stretch: tuple[int, int]) -> None:
        (start, length), t, machines = stretch, self._pool.elapsed, len(self._pool.wiring.machines)
        if machines > _LARGE and self._until < _SHORTEST_IF_LARGE:
            return
        self.rows += [
            (t, length, cause.value, *amounts) for cause, amounts in by_cause(idle_in(self._pool)).items()
        ]
        events = self._events()
        autoclusters = sum(len(queue.counts) for queue in self._pool.cycles.queues())
        wanted = _EVENTS_FOR_A_MACHINE * machines + autoclusters + _EVENTS_BESIDES
        needed = wanted * (t - self._sampled_at) // max(1, events - self._events_before)
        self._events_before, self._sampled_at = events, t
        self._plan(start + length, min(max(needed, self._until // _MOST), self._longest()))
