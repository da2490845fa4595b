"""Wakes startds and schedds, carries messages between them, and gives each job that starts its player."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Final, Generic, Protocol, TypeAlias, TypeVar

from attrs import define

from classad.diagnostics import Diagnostic
from classad.memo import LiveAd
from classad.vocabulary import JOB_OUT_OF_RESOURCES, STARTD_HELD_JOB, VacateReason
from matchmaker.pool.behaviour import DrawnBehaviour, DrawnProcess
from matchmaker.pool.loop import PERIODIC, POLL, Loop
from matchmaker.pool.races import ClaimRace
from matchmaker.pool.starter import PendingProcess, Player, Starter
from schedd.claims import MatchRecord, ScheddMessage
from schedd.job import Job
from schedd.records import Attempt
from schedd.schedd import Schedd
from schedd.shadow import ScheddOutbox
from startd.claim import Claim, Client
from startd.messages import StartdMessage, StartdOutbox
from startd.startd import Startd

Daemon = TypeVar("Daemon", Startd, Schedd)

_OUT_OF_MEMORY: Final = 102  # the subcode
_CHECKPOINT_UPLOAD: Final = 1  # seconds
_MISSED_DEFERRAL: Final = 10  # seconds for which such a job keeps its slot (timelines/schedd-noop-and-missed)
_MEMORY_LIMIT: Final = Diagnostic(
    "a job used more memory than its slot has, and was stopped before any policy could act",
    None,
    "warning",
    "memory-limit",
    "if that is not so in your pool, set CGROUP_MEMORY_LIMIT_POLICY = none",
)


@define(eq=False)
class DaemonTimer(Generic[Daemon]):
    """A daemon, and the wake-up that the loop holds for it."""

    daemon: Daemon
    turn: int
    wake: float = math.inf


_ClaimRequest: TypeAlias = tuple[Schedd, MatchRecord, DaemonTimer[Startd] | None, str]  # with the slot's name


class UnbuiltMachines(Protocol):
    """Machines that are known only by their ads."""

    def offer_of(self, slot: str) -> LiveAd: ...

    def startd_for(self, slot: str, schedd: Schedd, match: MatchRecord) -> DaemonTimer[Startd] | None:
        """None if the claim is sure to be granted, and nobody can use its leftovers."""


class Wiring:
    def __init__(self, loop: Loop, warn: Callable[[Diagnostic], None]) -> None:
        self.loop, self.warn = loop, warn
        self.from_startds, self.from_schedds = StartdOutbox(), ScheddOutbox()
        self.machines: dict[str, DaemonTimer[Startd]] = {}
        self.unbuilt: UnbuiltMachines | None = None
        self.schedds: dict[str, DaemonTimer[Schedd]] = {}
        self.claims: dict[Claim, ActiveClaim] = {}  # where a startd's messages go
        self.starters: dict[MatchRecord, Starter] = {}  # where a schedd's go
        self.wakes = 0  # of startds and schedds, for their policies
        self.failures: list[Callable[[Job, Attempt, DrawnBehaviour], DrawnBehaviour | None]] = []
        self._turns = 0

    def timer(self, daemon: Daemon) -> DaemonTimer[Daemon]:
        self._turns += 1
        return DaemonTimer(daemon, self._turns)

    def arm(self, timer: DaemonTimer[Startd]) -> None:
        """After a startd has been called, it may want to be woken sooner."""
        if (wake := timer.daemon.next_wake) < timer.wake:
            timer.wake = wake
            self.loop.call(int(wake), POLL, self._wake_startd, timer, timer.turn)

    def _wake_startd(self, timer: DaemonTimer[Startd]) -> None:
        now = self.loop.now
        if timer.wake == now:
            timer.wake = math.inf
            if timer.daemon.next_wake <= now:
                self.wakes += 1
                timer.daemon.wake(now)
            self.arm(timer)

    def _wake_schedd(self, timer: DaemonTimer[Schedd]) -> None:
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
                if active := self.claims.get(message.claim):
                    active.hear(message)
            elif starter := self.starters.get((order := from_schedds.popleft()).match):
                starter.obey(order)
            elif order.kind == "start":
                self._start_without_slot(order.match)
        for timer in self.schedds.values():
            if (wake := timer.daemon.next_wake) < timer.wake:
                timer.wake = wake
                self.loop.call(int(wake), PERIODIC, self._wake_schedd, timer, timer.turn)

    def claim(
        self,
        requests: Iterable[_ClaimRequest],
        client: Callable[[MatchRecord], Client],
        race: tuple[int, int],  # its seed and its second
    ) -> set[str]:
        """Claim the slots of one cycle's matches, and then their leftovers. Returns who got any of those."""
        now, takers = self.loop.now, set()
        pending: ClaimRace[_ClaimRequest] = ClaimRace(*race)
        for request in requests:
            pending.send(request[-1], request)
        while pending:
            schedd, match, timer, slot = pending.next_answered()
            if timer is None and self.unbuilt:
                timer = self.unbuilt.startd_for(slot, schedd, match)
            if timer is None:
                schedd.granted(match, match.slot, now)
                continue
            startd = timer.daemon
            assert match.job
            claim = startd.request_claim(slot, match.job, client(match), now)
            self.arm(timer)
            if claim is None:
                schedd.closed(match, now)
                continue
            self.connect(timer, claim, schedd, match)
            if claim.is_preempting:
                continue
            schedd.granted(match, startd.offer(claim), now)
            leftovers = startd.leftovers(claim)
            if leftovers and (more := schedd.match_leftovers(match.queue, leftovers, now)):
                pending.send(slot, (schedd, more, timer, slot))
                takers.add(match.queue.name)
        return takers

    def connect(
        self, timer: DaemonTimer[Startd], claim: Claim, schedd: Schedd, match: MatchRecord
    ) -> ActiveClaim:
        active = self.claims[claim] = self.starters[match] = ActiveClaim(self, timer, claim, schedd, match)
        return active

    def _start_without_slot(self, match: MatchRecord) -> None:
        """A job of the local or scheduler universe: its schedd starts it with no claim."""
        starter = self.starters[match] = _LocalStarter(self, self.schedds[match.queue.schedd].daemon, match)
        self.play(starter)

    def play(self, starter: Starter) -> None:
        """The starter has its job, which may have to wait for its DeferralTime."""
        starter.cause = None
        wait = starter.schedd.deferral(starter.match, self.loop.now)
        if isinstance(wait, VacateReason):
            starter.started()
            self.run_in(_MISSED_DEFERRAL, starter, lambda missed: missed.ended(0, wait))
        elif wait:
            self.run_in(wait, starter)
        else:
            self._run(starter)

    def run_in(self, seconds: int, starter: Starter, then: Callable[[Starter], None] | None = None) -> None:
        starter.process = PendingProcess(starter, seconds, then or self._run)
        starter.process.start()

    def _run(self, starter: Starter) -> None:
        """The seam: a job was submitted with a drawn behaviour, or with a Player."""
        assert starter.match.job
        given: DrawnBehaviour | Player = starter.match.job.hidden
        if not isinstance(given, DrawnBehaviour):
            starter.process = given(starter)
        elif self.failures:
            starter.process = DrawnProcess(starter, self.spoiled(starter.match, given) or given)
        else:
            starter.process = DrawnProcess(starter, given)
        starter.process.start()

    def spoiled(self, match: MatchRecord, behaviour: DrawnBehaviour) -> DrawnBehaviour | None:
        """What the first failure that strikes makes of a run. Failures happen on machines."""
        job, attempt = match.job, match.attempt
        assert job and attempt
        failures = self.failures if isinstance(self.starters[match], ActiveClaim) else ()
        return next(filter(None, (failure(job, attempt, behaviour) for failure in failures)), None)


class _LocalStarter(Starter):
    """It lasts for one run."""

    __slots__ = ("_wiring",)

    def __init__(self, wiring: Wiring, schedd: Schedd, match: MatchRecord) -> None:
        super().__init__(wiring.loop, schedd, match)
        self._wiring = wiring

    def ended(self, exit_code: int, hold: VacateReason | None = None) -> None:
        del self._wiring.starters[self.match]
        super().ended(exit_code, hold)


class ActiveClaim(Starter):
    """A claim as both its ends know it, and the jobs that run under it, one after another."""

    __slots__ = ("_wiring", "claim", "startd", "timer")

    def __init__(
        self, wiring: Wiring, timer: DaemonTimer[Startd], claim: Claim, schedd: Schedd, match: MatchRecord
    ) -> None:
        Starter.__init__(self, wiring.loop, schedd, match)
        self._wiring, self.timer, self.startd, self.claim = wiring, timer, timer.daemon, claim

    def __str__(self) -> str:
        return f"{super().__str__()} on {self.claim.slot.name}"

    @property
    def first_report(self) -> int:
        return self.startd.settings.first_report

    def obey(self, order: ScheddMessage) -> None:
        match, now = self.match, self.loop.now
        if order.kind == "start":
            assert match.job
            if self.startd.activate(self.claim, match.job, now):
                self._wiring.play(self)
            else:
                self.schedd.not_started(match, now)
        elif order.kind == "release":
            self.startd.release(self.claim, now)
        else:
            self.startd.deactivate(self.claim, now, order.kind == "stop")
        self._wiring.arm(self.timer)
        if match.is_closed and not match.attempt:
            self._wiring.starters.pop(match, None)

    def hear(self, message: StartdMessage) -> None:
        kind, match, now = message.kind, self.match, self.loop.now
        if kind == "closed":
            if not match.is_closed:
                self.shadow.closed(match, now)
            del self._wiring.claims[self.claim]
            if not match.attempt:
                self._wiring.starters.pop(match, None)
        elif kind == "granted":
            self.schedd.granted(match, self.startd.offer(self.claim), now)
        elif self.process is None:
            return
        elif cause := message.cause:
            if cause.code == STARTD_HELD_JOB and match.attempt:  # the shadow hears of a hold at once
                self.shadow.closed(match, now)
                self.shadow.evicted(match, self._blamed(cause), now)
            if kind == "kill":
                self.kill(cause)
            else:
                self.vacate(cause, message.grace)
        else:
            self.process.suspend(kind == "suspend")
            if match.attempt:
                self.shadow.suspended(match, kind == "suspend", now)

    def _blamed(self, cause: VacateReason) -> VacateReason:
        return cause._replace(text=f"Error from {self.claim.slot.name}: {cause.text}")

    def uses(self, memory: int) -> None:
        """The starter tells both daemons, and enforces the slot's limit."""
        if not self.match.attempt:
            return
        now, limit = self.loop.now, self.claim.slot.memory
        self.startd.update_job(self.claim, self.shadow.uses(self.match, memory, now), now)
        self._wiring.arm(self.timer)
        if memory > limit and self.startd.settings.limits_memory and not self.cause:
            text = f"Job has gone over cgroup memory limit of {limit} megabytes."
            text += f" Last measured usage: {memory} megabytes."
            self._wiring.warn(_MEMORY_LIMIT)
            self.kill(self._blamed(VacateReason(text, JOB_OUT_OF_RESOURCES, _OUT_OF_MEMORY)))

    def ended(self, exit_code: int, hold: VacateReason | None = None) -> None:
        wiring, now = self._wiring, self.loop.now
        if not (self.cause or hold) and self.schedd.checkpoints(self.match, exit_code, now):
            wiring.run_in(_CHECKPOINT_UPLOAD, self)
            return
        self.process = None
        self.startd.job_exited(self.claim, now)
        wiring.arm(self.timer)
        if self.claim.ended:
            self.shadow.closed(self.match, now)
            wiring.starters.pop(self.match, None)
        if self.match.attempt:
            Starter.ended(self, exit_code, hold)
        else:  # held already, or a captured claim whose schedd is not in the pool
            self.startd.release(self.claim, now)
            wiring.arm(self.timer)
