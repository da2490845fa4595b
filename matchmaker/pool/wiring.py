"""Carries messages between startds and schedds, and plays the part of the jobs themselves."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from attrs import define

from classad.diagnostics import Diagnostic
from matchmaker.pool.behaviour import Conduct
from matchmaker.pool.loop import COMMAND, EXIT, PERIODIC, POLL, Loop
from schedd import shadow
from schedd.claims import Match
from schedd.job import TRANSFER_INPUT_ERROR, Job, Reason
from schedd.records import Attempt
from schedd.schedd import Schedd
from startd import messages
from startd.claim import HELD_BY_STARTD, Claim, Client
from startd.startd import Startd

_OUT_OF_RESOURCES, _MEMORY = 34, 102


@define(eq=False)
class Station:
    """A daemon, and the wake-up that the loop holds for it."""

    daemon: Any
    turn: int
    wake: float = math.inf
    due: float = math.inf  # of a startd: unless it falls due sooner, that wake-up is soon enough


@define(eq=False)
class Lease:
    """A claim as both its ends know it, and the process that runs under it."""

    station: Station
    startd: Startd
    claim: Claim
    schedd: Schedd
    match: Match
    conduct: Conduct | None = None  # while a process exists
    ends: float = math.inf  # when it exits
    left: int = 0  # seconds of running that it still needs, while it is suspended
    cause: Reason | None = None  # once it has been told to go
    reports_at: int | None = None  # when the starter first measures it

    def __str__(self) -> str:
        return f"job {self.match.job.id if self.match.job else ''} on {self.claim.slot.name}"


class Wiring:
    def __init__(self, loop: Loop, warn: Callable[[Diagnostic], None]) -> None:
        self.loop, self._warn = loop, warn
        self.from_startds, self.from_schedds = messages.Outbox(), shadow.Outbox()
        self.machines: dict[str, Station] = {}
        self.schedds: dict[str, Station] = {}
        self.wakes = 0  # of startds and schedds, for their policies
        self.failures: list[Callable[[Job, Attempt], Conduct | None]] = []  # the first that strikes counts
        self._turns = 0

    def station(self, daemon: Startd | Schedd) -> Station:
        self._turns += 1
        return Station(daemon, self._turns)

    def arm(self, station: Station) -> None:
        """After a startd has been called, it may want to be woken sooner."""
        if station.daemon.machine.due < station.due:
            self.rearm(station)

    def rearm(self, station: Station) -> None:
        startd: Startd = station.daemon
        # A machine's ticks come closer together with its first claim, though nothing else changes.
        station.due = startd.machine.due if startd.machine.claims else math.inf
        if (wake := startd.next_wake) < station.wake:
            station.wake = wake
            self.loop.call(int(wake), POLL, self._wake_startd, station, station.turn)

    def _wake_startd(self, station: Station) -> None:
        now = self.loop.now
        if station.wake == now:
            station.wake = math.inf
            if station.daemon.next_wake <= now:
                self.wakes += 1
                station.daemon.wake(now)
            self.rearm(station)

    def _wake_schedd(self, station: Station) -> None:
        if station.wake == self.loop.now:
            station.wake = math.inf
            self.wakes += 1
            station.daemon.wake(self.loop.now)

    def deliver(self) -> None:
        """Pass messages to and fro until there are none."""
        from_startds, from_schedds = self.from_startds.messages, self.from_schedds.messages
        while from_startds or from_schedds:
            if from_startds:
                message = from_startds.popleft()
                if lease := message.claim.handle:
                    self._from_startd(lease, message)
            elif lease := (order := from_schedds.popleft()).match.handle:
                if order.kind == "start":
                    self._start(lease)
                elif order.kind == "release":
                    lease.startd.release(lease.claim, self.loop.now)
                else:
                    lease.startd.deactivate(lease.claim, self.loop.now, order.kind == "stop")
                self.arm(lease.station)
        for station in self.schedds.values():
            if (wake := station.daemon.next_wake) < station.wake:
                station.wake = wake
                self.loop.call(wake, PERIODIC, self._wake_schedd, station, station.turn)

    def claim(
        self, requests: Iterable[tuple[Schedd, Match, Station, str]], client: Callable[[Match], Client]
    ) -> set[str]:
        """Claim the slots of one cycle's matches, and then their leftovers. Returns who got any of those."""
        pending, now, takers = deque(requests), self.loop.now, set()
        while pending:
            owner, match, station, slot = pending.popleft()
            machine: Startd = station.daemon
            assert match.job
            claim = machine.request_claim(slot, match.job, client(match), now)
            self.arm(station)
            if claim is None:
                owner.closed(match, now)
                continue
            match.handle = claim.handle = Lease(station, machine, claim, owner, match)
            if claim.is_preempting:
                continue
            self._grant(claim.handle)
            leftovers = machine.leftovers(claim)
            if leftovers and (more := owner.match_leftovers(match.queue, leftovers, now)):
                pending.append((owner, more, station, slot))
                takers.add(match.queue.name)
        return takers

    def _grant(self, lease: Lease) -> None:
        lease.schedd.granted(lease.match, lease.startd.offer(lease.claim), self.loop.now)

    def _start(self, lease: Lease) -> None:
        match, now = lease.match, self.loop.now
        assert match.job
        if not lease.startd.activate(lease.claim, match.job, now):
            lease.schedd.not_started(match, now)
            return
        lease.conduct = conduct = self._conduct(match) if self.failures else match.job.hidden
        if conduct.hold is None or conduct.hold.code != TRANSFER_INPUT_ERROR:
            lease.schedd.started(match, now)
        lease.cause = None
        self.exit_at(lease, now + conduct.runtime)
        if conduct.memory:
            lease.reports_at = now + min(conduct.runtime, lease.startd.settings.first_report)
            self.loop.call(lease.reports_at, COMMAND, self._report, lease)

    def _conduct(self, match: Match) -> Conduct:
        job, run = match.job, match.attempt
        assert job and run
        own: Conduct = job.hidden
        return next(filter(None, (failure(job, run) for failure in self.failures)), own)

    def exit_at(self, lease: Lease, time: int) -> None:
        lease.ends = time
        self.loop.call(time, EXIT, self._time_is_up, lease)

    def _time_is_up(self, lease: Lease) -> None:
        if lease.ends == self.loop.now:
            self.end(lease)

    def end(self, lease: Lease) -> None:
        """The process has gone."""
        match, conduct, now = lease.match, lease.conduct, self.loop.now
        assert conduct
        lease.conduct, lease.ends, lease.reports_at = None, math.inf, None
        lease.startd.job_exited(lease.claim, now)
        self.arm(lease.station)
        if lease.claim.ended:
            lease.schedd.closed(match, now)
        if match.attempt is None:  # held already, or a captured claim whose schedd is not in the pool
            lease.startd.release(lease.claim, now)
            self.arm(lease.station)
            return
        if cause := lease.cause or conduct.hold:
            lease.schedd.evicted(match, cause, now)
        else:
            lease.schedd.exited(match, conduct.exit_code, now)

    def _report(self, lease: Lease) -> None:
        """The starter measures the job's memory, and enforces the slot's limit."""
        match, slot, now = lease.match, lease.claim.slot, self.loop.now
        if lease.reports_at != now or not (lease.conduct and match.attempt):
            return
        used, settings = lease.conduct.memory, lease.startd.settings
        lease.reports_at = None
        lease.startd.update_job(lease.claim, lease.schedd.uses(match, used, now), now)
        self.arm(lease.station)
        if used > slot.memory and settings.limits_memory and not lease.cause:
            text = f"Job has gone over cgroup memory limit of {slot.memory} megabytes."
            text += f" Last measured usage: {used} megabytes."
            lease.cause = Reason(f"Error from {slot.name}: {text}", _OUT_OF_RESOURCES, _MEMORY)
            message = "a job used more memory than its slot has, and was stopped before any policy could act"
            self._warn(
                Diagnostic(
                    message,
                    None,
                    "warning",
                    "memory-limit",
                    "if that is not so in your pool, set CGROUP_MEMORY_LIMIT_POLICY = none",
                )
            )
            self.end(lease)

    def _from_startd(self, lease: Lease, message: messages.Message) -> None:
        kind, match, now = message.kind, lease.match, self.loop.now
        if kind == "closed":
            if not match.is_closed:
                lease.schedd.closed(match, now)
            lease.claim.handle = None
            if not match.attempt:
                match.handle = None
        elif kind == "granted":
            self._grant(lease)
        elif lease.conduct is None:
            return
        elif message.cause:
            self._evict(lease, Reason(*message.cause), min(lease.conduct.vacate_delay, message.grace))
            if kind == "kill":
                self.end(lease)
        else:
            self._suspend(lease, kind == "suspend")

    def _evict(self, lease: Lease, cause: Reason, seconds: int) -> None:
        """A job makes no progress once it has been told to go. The shadow hears of a hold at once."""
        now = self.loop.now
        if lease.cause is None or now + seconds < lease.ends:
            self.exit_at(lease, now + seconds)
        lease.cause = lease.cause or cause
        if cause.code == HELD_BY_STARTD and lease.match.attempt:
            lease.schedd.closed(lease.match, now)
            lease.schedd.evicted(
                lease.match, cause._replace(text=f"Error from {lease.claim.slot.name}: {cause.text}"), now
            )

    def _suspend(self, lease: Lease, is_suspended: bool) -> None:
        now = self.loop.now
        if lease.cause is None and is_suspended:
            lease.left, lease.ends = int(lease.ends - now), math.inf
        elif lease.cause is None:
            self.exit_at(lease, now + lease.left)
        if lease.match.attempt:
            lease.schedd.suspended(lease.match, is_suspended, now)
