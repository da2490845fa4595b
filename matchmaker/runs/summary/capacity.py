"""What the pool had, what ran jobs, why the rest stood idle, and what draining cost."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import Final

from attrs import define

from matchmaker.output.sqlite import Row
from matchmaker.runs.summary.figures import DrainCost, ResourceUse

RESOURCES: Final = ("Cpus", "Memory", "GPUs")
UNSAMPLED: Final = "between samples"  # the cause of idleness that no sample saw
_start: Final = attrgetter("start")


def cause_label(cause: str) -> str:
    """A later release's run may have a cause that this one lacks."""
    from matchmaker.pool.idle import IdleCause  # it brings numpy

    return IdleCause(cause).label if cause in list(IdleCause) else cause


@define
class _Drain:
    start: int
    end: int
    cpus: int


class CapacityTally:
    """Give it machines and drains before the attempts of the same time. Amounts are summed over seconds."""

    def __init__(self, until: int) -> None:
        self._until = until
        self.machines: dict[str, int] = {}  # the cores of each that was ever in the pool
        self.had = [0, 0, 0]  # by resource
        self._used = [0, 0, 0]
        self._idle: list[Counter[str]] = [Counter() for _ in RESOURCES]
        self._drains: dict[str, list[_Drain]] = defaultdict(list)
        self._busy_in_drains = self._evictions = self._work_lost = 0

    def add_machines(self, rows: Iterable[Row]) -> None:
        for t, machine, event, cpus, memory, _, gpus in rows:
            self.machines[machine] = cpus
            seconds = self._until - t if event == "joined" else t - self._until
            self.had = [
                had + size * seconds for had, size in zip(self.had, (cpus, memory, gpus), strict=True)
            ]

    def add_drains(self, rows: Iterable[Row]) -> None:
        for t, machine, event in rows:
            if event == "began":
                self._drains[machine].append(_Drain(t, self._until, self.machines.get(machine, 0)))
            else:
                self._drains[machine][-1].end = t

    def add_idle(self, rows: Iterable[Row]) -> None:
        for _, seconds, cause, *amounts in rows:
            for idle, amount in zip(self._idle, amounts, strict=True):
                idle[cause] += amount * seconds

    def add_attempts(self, rows: Iterable[Row]) -> None:
        cpu_seconds, memory_seconds, gpu_seconds = self._used
        for *_, machine, _, cpus, memory, gpus, started, ended, outcome, exit_code in rows:
            seconds = ended - started
            cpu_seconds += cpus * seconds
            memory_seconds += memory * seconds
            gpu_seconds += gpus * seconds
            if machine in self._drains:
                self._overlap(
                    self._drains[machine], cpus, started, ended, outcome == "evicted" and exit_code is None
                )
        self._used = [cpu_seconds, memory_seconds, gpu_seconds]

    def _overlap(self, drains: list[_Drain], cpus: int, started: int, ended: int, is_evicted: bool) -> None:
        first = max(0, bisect_right(drains, started, key=_start) - 1)
        during = drains[first : bisect_right(drains, ended, key=_start)]
        self._busy_in_drains += cpus * sum(max(0, min(ended, d.end) - max(started, d.start)) for d in during)
        if is_evicted and during and ended <= during[-1].end:
            self._evictions += 1
            self._work_lost += cpus * (ended - started)

    def resources(self) -> tuple[ResourceUse, ...]:
        """The totals are exact. The samples only divide the idle part among its causes."""
        found, span = [], max(1, self._until)
        for name, had, used, sampled in zip(RESOURCES, self.had, self._used, self._idle, strict=True):
            idle, seen = max(0, had - used) / span, sampled.total()
            causes = {cause: idle * amount / seen for cause, amount in sampled.most_common() if amount}
            if had:
                found.append(
                    ResourceUse(name, had / span, used / span, causes or ({UNSAMPLED: idle} if idle else {}))
                )
        return tuple(found)

    def drain_cost(self) -> DrainCost | None:
        drains = [drain for of_one in self._drains.values() for drain in of_one]
        idle = sum(drain.cpus * (drain.end - drain.start) for drain in drains) - self._busy_in_drains
        return DrainCost(len(drains), max(0, idle), self._evictions, self._work_lost) if drains else None
