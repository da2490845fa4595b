"""Carries messages between startds and schedds, and plays the part of the jobs themselves."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from attrs import define

from classad.diagnostics import Diagnostic
from classad.vocabulary import JOB_OUT_OF_RESOURCES, STARTD_HELD_JOB, TRANSFER_INPUT_ERROR, VacateReason
from matchmaker.pool.behaviour import DrawnBehaviour
from matchmaker.pool.loop import COMMAND, EXIT, PERIODIC, POLL, Loop
from schedd import shadow
from schedd.claims import MatchRecord
from schedd.job import Job
from schedd.records import Attempt
from schedd.schedd import Schedd
from startd import messages
from startd.claim import Claim, Client
from startd.startd import Startd

_MEMORY = 102  # the subcode of a job that ran out of it


@define(eq=False)
class DaemonTimer:
    """A daemon, and the wake-up that the loop holds for it."""

    daemon: Any
    turn: int
    wake: float = math.inf
    due: float = math.inf  # of a startd: unless it falls due sooner, that wake-up is soon enough


@define(eq=False)
class ActiveClaim:
    """A claim as both its ends know it, and the process that runs under it."""

    timer: DaemonTimer
    startd: Startd
    claim: Claim
    schedd: Schedd
    match: MatchRecord
    behaviour: DrawnBehaviour | None = None  # while a process exists
    ends: float = math.inf  # when it exits
    left: int = 0  # seconds of running that it still needs, while it is suspended
    cause: VacateReason | None = None  # once it has been told to go
    reports_at: int | None = None  # when the starter first measures it

    def __str__(self) -> str:
        return f"job {self.match.job.id if self.match.job else ''} on {self.claim.slot.name}"


class Wiring:
    def __init__(self, loop: Loop, warn: Callable[[Diagnostic], None]) -> None:
        self.loop, self._warn = loop, warn
        self.from_startds, self.from_schedds = messages.StartdOutbox(), shadow.ScheddOutbox()
        self.machines: dict[str, DaemonTimer] = {}
        self.schedds: dict[str, DaemonTimer] = {}
        self.wakes = 0  # of startds and schedds, for their policies
        self.failures: list[
            Callable[[Job, Attempt], DrawnBehaviour | None]
        ] = []  # the first that strikes counts
        self._turns = 0

    def timer(self, daemon: Startd | Schedd) -> DaemonTimer:
        self._turns += 1
        return DaemonTimer(daemon, self._turns)

    def arm(self, timer: DaemonTimer) -> None:
        """After a startd has been called, it may want to be woken sooner."""
        if timer.daemon.machine.due < timer.due:
            self.rearm(timer)

    def rearm(self, timer: DaemonTimer) -> None:
        startd: Startd = timer.daemon
        # A machine's ticks come closer together with its first claim, though nothing else changes.
        timer.due = startd.machine.due if startd.machine.claims else math.inf
        if (wake := startd.next_wake) < timer.wake:
            timer.wake = wake
            self.loop.call(int(wake), POLL, self._wake_startd, timer, timer.turn)

    def _wake_startd(self, timer: DaemonTimer) -> None:
        now = self.loop.now
        if timer.wake == now:
            timer.wake = math.inf
            if timer.daemon.next_wake <= now:
                self.wakes += 1
                timer.daemon.wake(now)
            self.rearm(timer)

    def _wake_schedd(self, timer: DaemonTimer) -> None:
        if timer.wake == self.loop.now:
            timer.wake = math.inf
            self.wakes += 1
            timer.daemon.wake(self.loop.now)

    def deliver(self) -> None:
        """Pass messages to and fro until there are none."""
        from_startds, from_schedds = self.from_startds.messages, self.from_schedds.messages
        while from_startds or from_schedds:
            if from_startds:
                message = from_startds.popleft()
                if active := message.claim.handle:
                    self._from_startd(active, message)
            elif active := (order := from_schedds.popleft()).match.handle:
                if order.kind == "start":
                    self._start(active)
                elif order.kind == "release":
                    active.startd.release(active.claim, self.loop.now)
                else:
                    active.startd.deactivate(active.claim, self.loop.now, order.kind == "stop")
                self.arm(active.timer)
        for timer in self.schedds.values():
            if (wake := timer.daemon.next_wake) < timer.wake:
                timer.wake = wake
                self.loop.call(wake, PERIODIC, self._wake_schedd, timer, timer.turn)

    def claim(
        self,
        requests: Iterable[tuple[Schedd, MatchRecord, DaemonTimer, str]],
        client: Callable[[MatchRecord], Client],
    ) -> set[str]:
        """Claim the slots of one cycle's matches, and then their leftovers. Returns who got any of those."""
        pending, now, takers = deque(requests), self.loop.now, set()
        while pending:
            owner, match, timer, slot = pending.popleft()
            machine: Startd = timer.daemon
            assert match.job
            claim = machine.request_claim(slot, match.job, client(match), now)
            self.arm(timer)
            if claim is None:
                owner.closed(match, now)
                continue
            match.handle = claim.handle = ActiveClaim(timer, machine, claim, owner, match)
            if claim.is_preempting:
                continue
            self._grant(claim.handle)
            leftovers = machine.leftovers(claim)
            if leftovers and (more := owner.match_leftovers(match.queue, leftovers, now)):
                pending.append((owner, more, timer, slot))
                takers.add(match.queue.name)
        return takers

    def _grant(self, active: ActiveClaim) -> None:
        active.schedd.granted(active.match, active.startd.offer(active.claim), self.loop.now)

    def _start(self, active: ActiveClaim) -> None:
        match, now = active.match, self.loop.now
        assert match.job
        if not active.startd.activate(active.claim, match.job, now):
            active.schedd.not_started(match, now)
            return
        active.behaviour = behaviour = self._behaviour(match) if self.failures else match.job.hidden
        if behaviour.hold is None or behaviour.hold.code != TRANSFER_INPUT_ERROR:
            active.schedd.started(match, now)
        active.cause = None
        self.exit_at(active, now + behaviour.runtime)
        if behaviour.memory:
            active.reports_at = now + min(behaviour.runtime, active.startd.settings.first_report)
            self.loop.call(active.reports_at, COMMAND, self._report, active)

    def _behaviour(self, match: MatchRecord) -> DrawnBehaviour:
        job, run = match.job, match.attempt
        assert job and run
        own: DrawnBehaviour = job.hidden
        return next(filter(None, (failure(job, run) for failure in self.failures)), own)

    def exit_at(self, active: ActiveClaim, time: int) -> None:
        active.ends = time
        self.loop.call(time, EXIT, self._time_is_up, active)

    def _time_is_up(self, active: ActiveClaim) -> None:
        if active.ends == self.loop.now:
            self.end(active)

    def end(self, active: ActiveClaim) -> None:
        """The process has gone."""
        match, behaviour, now = active.match, active.behaviour, self.loop.now
        assert behaviour
        active.behaviour, active.ends, active.reports_at = None, math.inf, None
        active.startd.job_exited(active.claim, now)
        self.arm(active.timer)
        if active.claim.ended:
            active.schedd.closed(match, now)
        if match.attempt is None:  # held already, or a captured claim whose schedd is not in the pool
            active.startd.release(active.claim, now)
            self.arm(active.timer)
            return
        if cause := active.cause or behaviour.hold:
            active.schedd.evicted(match, cause, now)
        else:
            active.schedd.exited(match, behaviour.exit_code, now)

    def _report(self, active: ActiveClaim) -> None:
        """The starter measures the job's memory, and enforces the slot's limit."""
        match, slot, now = active.match, active.claim.slot, self.loop.now
        if active.reports_at != now or not (active.behaviour and match.attempt):
            return
        used, settings = active.behaviour.memory, active.startd.settings
        active.reports_at = None
        active.startd.update_job(active.claim, active.schedd.uses(match, used, now), now)
        self.arm(active.timer)
        if used > slot.memory and settings.limits_memory and not active.cause:
            text = f"Job has gone over cgroup memory limit of {slot.memory} megabytes."
            text += f" Last measured usage: {used} megabytes."
            active.cause = VacateReason(f"Error from {slot.name}: {text}", JOB_OUT_OF_RESOURCES, _MEMORY)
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
            self.end(active)

    def _from_startd(self, active: ActiveClaim, message: messages.StartdMessage) -> None:
        kind, match, now = message.kind, active.match, self.loop.now
        if kind == "closed":
            if not match.is_closed:
                active.schedd.closed(match, now)
            active.claim.handle = None
            if not match.attempt:
                match.handle = None
        elif kind == "granted":
            self._grant(active)
        elif active.behaviour is None:
            return
        elif message.cause:
            self._evict(active, message.cause, min(active.behaviour.vacate_delay, message.grace))
            if kind == "kill":
                self.end(active)
        else:
            self._suspend(active, kind == "suspend")

    def _evict(self, active: ActiveClaim, cause: VacateReason, seconds: int) -> None:
        """A job makes no progress once it has been told to go. The shadow hears of a hold at once."""
        now = self.loop.now
        if active.cause is None or now + seconds < active.ends:
            self.exit_at(active, now + seconds)
        active.cause = active.cause or cause
        if cause.code == STARTD_HELD_JOB and active.match.attempt:
            active.schedd.closed(active.match, now)
            active.schedd.evicted(
                active.match, cause._replace(text=f"Error from {active.claim.slot.name}: {cause.text}"), now
            )

    def _suspend(self, active: ActiveClaim, is_suspended: bool) -> None:
        now = self.loop.now
        if active.cause is None and is_suspended:
            active.left, active.ends = int(active.ends - now), math.inf
        elif active.cause is None:
            self.exit_at(active, now + active.left)
        if active.match.attempt:
            active.schedd.suspended(active.match, is_suspended, now)
