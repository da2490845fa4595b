"""What the first cycle does with the idle jobs of a dump. Each record is of jobs that fare alike."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from itertools import groupby
from typing import Any, Final, Literal, TypeAlias

from attrs import Factory, define, evolve

from classad.ad import Ad, Attributes
from classad.columns import Table
from classad.evaluate import Env
from classad.values import as_str
from classad.vocabulary import IDLE, ON_A_SLOT
from matchmaker.negotiator import Match, Reason, Waiting
from matchmaker.pool.captured.first_cycle import FirstCycle
from matchmaker.pool.captured.on_demand import may_refuse
from matchmaker.snapshot import Snapshot
from schedd.job import Job
from schedd.obstacles import Obstacle
from startd.claim_checks import ClaimRefusal

Route: TypeAlias = Literal["match", "leftovers", "idle claim", "schedd"]

_OF_A_CLAIM: Final = ("remoteuser", "remoteowner", "accountinggroup", "concurrencylimits", "dynamicslot")
_FREE: Final[Attributes] = {"state": "Unclaimed", "activity": "Idle"}


@define(eq=False)
class Fate:
    schedd: str
    submitter: str
    queued: Ad  # the first job, as its schedd offers it
    jobs: list[Ad] = Factory(list)  # as dumped, in the order of the queue


@define(eq=False, kw_only=True)
class Starts(Fate):
    route: Route
    match: Match | None  # which led to the first job's start
    slots: list[str] = Factory(list)  # beside `jobs`, as the dump names them; none on the access point


@define(eq=False, kw_only=True)
class RefusedByStartd(Fate):
    slot: str
    refusal: ClaimRefusal


@define(eq=False, kw_only=True)
class PutOnHold(Fate):
    reason: str


@define(eq=False, kw_only=True)
class KeptBySchedd(Fate):
    obstacle: Obstacle


@define(eq=False, kw_only=True)
class PassedOver(Fate):
    """The negotiator made a match for it, and the schedd claimed that slot for another job, or for none."""

    slot: str
    taker: Ad | None


@define(eq=False, kw_only=True)
class Unmatched(Fate):
    waiting: Waiting | None  # None if the negotiator was not told of it
    obstacle: Obstacle | None = None  # which it would meet next


def fates_of(cycle: FirstCycle) -> list[Fate]:
    """Of the idle jobs that were asked about."""
    sorter = _Sorter(cycle)
    for job in cycle.unqueued:
        if not sorter.note_outcome(job, job.cluster):
            sorter.note_unmatched([job], None, job.cluster)
    for runs in cycle.runs.values():
        for run, members in runs:
            jobs = cycle.asked(members)
            left = [
                job
                for job, is_untouched in zip(jobs, cycle.untouched(jobs), strict=True)
                if is_untouched or not sorter.note_outcome(job, run.autocluster)
            ]
            if left:
                sorter.note_unmatched(left, cycle.waiting.get(run), run.autocluster)
    return list(sorter.fates.values())


def would_refuse(snapshot: Snapshot, slot: Ad, job: Ad) -> bool:
    """Whether the startd would turn the job down, if the slot were free and the two were matched."""
    free = Ad(
        {key: expr for key, expr in slot.flat().items() if key not in _OF_A_CLAIM} | _FREE, names=slot.names
    )
    if not may_refuse(snapshot.config, Table([free], Env(snapshot.now)), [job]):
        return False
    alone = evolve(snapshot, slots=[free], jobs=[job.updated({"JobStatus": IDLE})])
    return any(isinstance(fate, RefusedByStartd) for fate in fates_of(FirstCycle(alone)))


class _Sorter:
    """An `autocluster` here is whatever tells jobs apart that a slot could tell apart."""

    def __init__(self, cycle: FirstCycle) -> None:
        self._cycle = cycle
        self.fates: dict[object, Fate] = {}

    def _note(self, job: Job, kind: type[Fate], alike: Hashable, **fields: Any) -> Fate:
        fate = self.fates.get(key := (kind, job.queue, alike))
        if fate is None:
            fate = self.fates[key] = kind(
                schedd=job.facts.schedd,
                submitter=job.facts.submitter,
                queued=self._cycle.as_offered(job),
                **fields,
            )
        fate.jobs += self._cycle.ads([job])
        return fate

    def note_outcome(self, job: Job, autocluster: Hashable) -> bool:
        """False if the job came to no slot."""
        cycle = self._cycle
        event, planned = cycle.event(job), cycle.planned.get(job)
        if event and event.event == "held":
            self._note(job, PutOnHold, (autocluster, event.reason), reason=event.reason)
        elif event and event.attempt:
            self._note_start(job, autocluster, cycle.as_dumped(event.attempt.slot))
        elif not job.match and (refusal := cycle.refusal(job)):
            slot = cycle.as_dumped(as_str(refusal.slot.expr("name")))
            self._note(job, RefusedByStartd, (autocluster, slot, refusal.why), slot=slot, refusal=refusal)
        elif (job.match or planned) and (found := cycle.obstacles([job])[0]):
            self._note(job, KeptBySchedd, (autocluster, found), obstacle=found)
        elif job in cycle.offline:
            self._note(job, Unmatched, id(cycle.offline[job]), waiting=cycle.offline[job])
        elif planned:
            taker = self._takers.get(planned.slot)
            self._note(job, PassedOver, (autocluster, planned.slot), slot=planned.slot, taker=taker)
        else:
            return False
        return True

    def _note_start(self, job: Job, autocluster: Hashable, slot: str) -> None:
        match = self._cycle.by_slot.get(slot)
        if job.match and job.match.is_leftover:
            route = "leftovers"
        else:
            route = "match" if match else "idle claim" if slot else "schedd"
        alike = (autocluster, route, match and (match.preempting, match.preemption))
        fate = self._note(job, Starts, alike, route=route, match=match)
        if slot and isinstance(fate, Starts):
            fate.slots += [slot, *map(self._cycle.granted.__getitem__, self._cycle.followers.get(job, ()))]

    @cached_property
    def _takers(self) -> dict[str, Ad]:
        """The job for which a schedd claimed each matched slot."""
        return {
            self._cycle.as_dumped(job.match.slot.text("name")): ad
            for job, ad in self._cycle.dumped.items()
            if job.match and not job.match.is_leftover and ad.expr("jobstatus") not in ON_A_SLOT
        }

    def note_unmatched(self, jobs: list[Job], waiting: Waiting | None, autocluster: Hashable) -> None:
        """The schedd's obstacle comes first if it stood before the cycle, or the negotiator saw none."""
        cycle, is_decided = self._cycle, waiting is not None and waiting.reason is not Reason.DEPTH_FIRST
        pairs = zip(map(cycle.before.get, jobs), cycle.obstacles(jobs), strict=True)
        first = 0
        for (before, after), alike in groupby(pairs):
            if found := before or (None if is_decided else after):
                fate = self._note(jobs[first], KeptBySchedd, (autocluster, found), obstacle=found)
            else:
                fate = self._note(
                    jobs[first], Unmatched, (autocluster, after), waiting=waiting, obstacle=after
                )
            end = first + len(list(alike))
            fate.jobs += cycle.ads(jobs[first + 1 : end])
            first = end
