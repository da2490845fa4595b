"""One run of a job, and the seam at which it is played.

The daemons decide when a job starts, is suspended or must go. What the job does meanwhile is up to its
Process: a drawn run time in a simulation, a real program under `matchmaker run`, or DAGMan. Orders go to
the Process, and its news comes back through the Starter:

    wiring:  process = player(starter); process.start()      process: starter.started()
    wiring:  process.vacate(grace=600)                       process, 20 s later: starter.ended(0)

The Starter knows that this job was told to go, so the schedd hears of an eviction and not of an exit.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Protocol, TypeAlias

from classad.ad import Attributes
from classad.vocabulary import VacateReason
from matchmaker.pool.loop import EXIT, Loop
from schedd.claims import MatchRecord, ScheddMessage
from schedd.schedd import Schedd


class Process(Protocol):
    def start(self) -> None:
        """It calls `started` unless its input fails to arrive, and in the end `ended`."""

    def suspend(self, is_suspended: bool) -> None: ...

    def vacate(self, grace: float) -> None:
        """The soft kill signal. It must have ended within `grace` seconds."""

    def kill(self) -> None:
        """It is gone at once, and sends no more news."""


Player: TypeAlias = Callable[["Starter"], Process]


class Shadow(Protocol):
    """Who hears the news of a run: the schedd, unless the network is down."""

    def closed(self, match: MatchRecord, now: int) -> None: ...

    def suspended(self, match: MatchRecord, is_suspended: bool, now: int) -> None: ...

    def uses(self, match: MatchRecord, memory: int, now: int) -> Attributes: ...

    def exited(self, match: MatchRecord, exit_code: int, now: int) -> None: ...

    def evicted(self, match: MatchRecord, cause: VacateReason, now: int) -> None: ...


class Starter:
    """By itself it runs a job that has no slot. An ActiveClaim adds the startd's part."""

    __slots__ = ("cause", "loop", "match", "process", "schedd", "shadow")

    def __init__(self, loop: Loop, schedd: Schedd, match: MatchRecord) -> None:
        self.loop, self.schedd, self.match = loop, schedd, match
        self.shadow: Shadow = schedd
        self.process: Process | None = None  # while one exists
        self.cause: VacateReason | None = None  # once it has been told to go

    def __str__(self) -> str:
        return f"job {self.match.job.id if self.match.job else ''}"

    @property
    def first_report(self) -> int:
        """Seconds until the job's memory is first measured."""
        return 0

    def obey(self, order: ScheddMessage) -> None:
        """Any order of the schedd but `start`."""
        if self.process and self.match.stop:
            if order.kind == "kill":
                self.kill(self.match.stop[1])
            else:
                self.vacate(self.match.stop[1], math.inf)

    def vacate(self, cause: VacateReason, grace: float) -> None:
        assert self.process
        self.process.vacate(grace)
        self.cause = self.cause or cause

    def kill(self, cause: VacateReason) -> None:
        assert self.process
        self.cause = self.cause or cause
        self.process.kill()
        self.ended(0)

    def started(self) -> None:
        self.schedd.started(self.match, self.loop.now)

    def uses(self, memory: int) -> None:
        """The process has this many MiB in use."""
        if self.match.attempt:
            self.shadow.uses(self.match, memory, self.loop.now)

    def ended(self, exit_code: int, hold: VacateReason | None = None) -> None:
        """The process has gone. `hold` is of a file transfer that failed."""
        self.process = None
        if cause := self.cause or hold:
            self.shadow.evicted(self.match, cause, self.loop.now)
        else:
            self.shadow.exited(self.match, exit_code, self.loop.now)


class PendingProcess:
    """In place of a process that is yet to start: its job is deferred, or has just taken a checkpoint."""

    def __init__(self, starter: Starter, seconds: int, then: Callable[[Starter], None]) -> None:
        self._starter, self._seconds, self._then = starter, seconds, then

    def start(self) -> None:
        loop = self._starter.loop
        loop.call(loop.now + self._seconds, EXIT, PendingProcess._end, self)

    def _end(self) -> None:
        if self._starter.process is not self:
            return
        if self._starter.cause:
            self._starter.ended(0)
        else:
            self._then(self._starter)

    def suspend(self, is_suspended: bool) -> None:
        """There is nothing to stop."""

    def vacate(self, grace: float) -> None:
        self._seconds = 0
        self.start()

    def kill(self) -> None:
        """Its starter forgets it, which is all that `_end` asks."""
