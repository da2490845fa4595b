"""The first cycle of a simulation from a dump, watched job by job. Nothing is decided here.

The schedds offer their queues, the negotiator makes its plan, and the matches go through claim, leftovers
and activation as in any run. Then each idle job has either started, or one of the daemons has said what
stopped it: the schedd in an Obstacle or a hold, the negotiator in a Waiting, the startd in a ClaimRefusal.
`fates.py` sorts the jobs by that.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from operator import attrgetter
from typing import Final, TypeAlias

from attrs import evolve

from classad.ad import Ad
from classad.values import as_int, as_str
from classad.vocabulary import IDLE, VacateReason
from matchmaker.negotiator import Match, Reason, Waiting
from matchmaker.pool.captured import on_demand
from matchmaker.pool.captured.on_demand import OnDemand
from matchmaker.pool.pool import FIRST_SCHEDD, Pool
from matchmaker.pool.records import Records
from matchmaker.snapshot import Snapshot
from schedd.autocluster import ResourceRequest, schedd_name
from schedd.job import Job
from schedd.obstacles import Obstacle, obstacle
from schedd.queue import JobRange
from schedd.records import JobEvent
from startd.claim import PREEMPTED
from startd.claim_checks import ClaimRefusal
from startd.names import parent_of, split_name

_MOST_LEFTOVERS: Final = 200  # machines
_JobKey: TypeAlias = tuple[str, int, int]


class FirstCycle:
    """`asked` are the jobs whose fates are wanted; default: all. `shortcuts=False` plays every claim."""

    def __init__(
        self, snapshot: Snapshot, asked: Collection[Ad] | None = None, seed: int = 0, shortcuts: bool = True
    ) -> None:
        self._asked = asked
        if not self._play(snapshot, seed, shortcuts):
            self._play(snapshot, seed, shortcuts=False)

    def _play(self, snapshot: Snapshot, seed: int, shortcuts: bool) -> bool:
        """False if a startd that stood for unbuilt ones refused its claim."""
        self._events: dict[_JobKey, JobEvent] = {}
        self._pool = pool = Pool(snapshot.config, snapshot.now, seed, self._observe, keep_history=False)
        pool.wiring.from_startds.refusals = refusals = list[ClaimRefusal]()
        self._loader = loader = OnDemand(pool, snapshot)
        loader.begin()
        self.published, self.dumped, self.due = loader.published, loader.dumped, pool.cycles.next_cycle()
        # The idle jobs that want no slot, or had one before the cycle.
        unqueued = [job for job in self.dumped if not job.run or job.place.is_local]
        self.unqueued = self.asked([job for job in unqueued if _was_idle(self.dumped[job])])
        self.plan = pool.cycles.negotiator.cycle(snapshot.now, pool.cycles.offers(), explain=True)
        self.by_slot = {match.slot: match for match in self.plan.matches}
        self._read_plan()
        self.runs = {  # as they were before any claim
            queue: [(run, list(run.members)) for run in queue.requests]
            for queue in pool.cycles.queues()
            if any(self.asked(run.members) for run in queue.requests)
        }
        self.before = dict(self._obstacles_before())
        matches = self._relevant() if shortcuts else self.plan.matches
        samples = loader.prepare(matches, shortcuts)
        self._hand_over(matches)
        self._refusals = {_key(each.job): each for each in refusals}
        return not any(self.as_dumped(as_str(each.slot.get("name"))) in samples for each in refusals)

    def asked(self, jobs: Sequence[Job]) -> Sequence[Job]:
        asked, dumped = self._asked, self.dumped
        return jobs if asked is None else [job for job in jobs if dumped[job] in asked]

    def _observe(self, records: Records) -> None:
        for event in records.jobs:
            if event.event in ("execute", "held"):
                self._events[event.facts.schedd, event.cluster, event.proc] = event

    def _read_plan(self) -> None:
        """Which job each match is meant for, and why each run of jobs has some left."""
        entries = {
            (each.submitter, each.shape, each.reason is Reason.OFFLINE): each for each in self.plan.waiting
        }
        self.planned: dict[Job, Match] = {}
        self.offline: dict[Job, Waiting] = {}
        members: dict[ResourceRequest, Iterator[Job]] = {}
        for match in sorted(self.plan.matches, key=attrgetter("offline")):  # the first jobs get live slots
            request = match.request
            assert isinstance(request, JobRange)
            job = next(members.get(request) or members.setdefault(request, iter(request.members)))
            if match.offline:
                self.offline[job] = entries[match.submitter, request.shape, True]
            else:
                self.planned[job] = match
        self._meant = {*self.planned, *self.offline}
        self.waiting: dict[JobRange | None, Waiting] = {}
        for submitter in dict.fromkeys([each.submitter for each in self.plan.waiting]):
            for offered in submitter.requests:  # it may be a part of a run, or have another shape
                if isinstance(offered, JobRange) and (
                    entry := entries.get((submitter, offered.shape, False))
                ):
                    self.waiting[offered.members[0].run] = entry

    def _obstacles_before(self) -> Iterator[tuple[Job, Obstacle]]:
        for runs in self.runs.values():
            for _, jobs in runs:
                if any(found := self.obstacles(jobs)):
                    yield from ((job, each) for job, each in zip(jobs, found, strict=True) if each)

    def _relevant(self) -> Sequence[Match]:
        """The matches that can bear on the jobs asked about."""
        matches = self.plan.matches
        if self._asked is None or len(matches) <= on_demand.FEW_MATCHES:
            return matches
        hopeful = [
            job
            for runs in self.runs.values()
            for run, jobs in runs
            if run not in self.waiting or self.waiting[run].reason is not Reason.NO_MATCH
            for job in self.asked(jobs)
        ]
        queues, owners = {job.queue for job in hopeful}, {job.place.user for job in hopeful}
        machines = {
            split_name(match.slot)[1]
            for job, match in self.planned.items()
            if job.queue in queues or job.place.user in owners
        }
        crowded = set(filter(self._may_run_out_of_room, {queue.schedd for queue in queues}))
        return [
            each
            for each in matches
            if each.submitter.schedd in crowded or split_name(each.slot)[1] in machines
        ]

    def _may_run_out_of_room(self, name: str) -> bool:
        schedd = self._pool.wiring.schedds[name].daemon
        return sum([queue.idle for queue in schedd.queues()]) > schedd.room

    def _hand_over(self, matches: Sequence[Match]) -> None:
        """A job that preempts another starts once that has gone, however long it takes."""
        pool, names = self._pool, self._loader.names
        pool.cycles.hand_over(
            [evolve(each, slot=names[each.slot]) if each.slot in names else each for each in matches],
            self.due,
        )
        pool.wiring.deliver()
        for claim, active in list(pool.wiring.claims.items()):
            if active.process and claim.slot.claim is claim and claim.slot.has_preempting_claim():
                active.kill(VacateReason(*PREEMPTED))
        pool.wiring.deliver()
        pool.run_until(0)

    def as_dumped(self, slot: str) -> str:
        """The dump's name for a slot, or for the partitionable one from which it was cut just now."""
        names = self._loader.dumped_names
        name = names.get(slot, slot)
        if name not in self.published and (parent := parent_of(slot)):
            return names.get(parent[0], parent[0])
        return name

    def event(self, job: Job) -> JobEvent | None:
        """Its start or its hold, whichever came last."""
        return self._events.get((job.facts.schedd, job.cluster, job.proc))

    def refusal(self, job: Job) -> ClaimRefusal | None:
        return self._refusals.get((job.facts.schedd, job.cluster, job.proc))

    def untouched(self, jobs: Sequence[Job]) -> list[bool]:
        """For each job, whether it has stayed in the queue, and no slot was meant for it."""
        planned, refusals = self._meant, self._refusals
        return [bool(job.run) and job not in planned and not (refusals and self.refusal(job)) for job in jobs]

    def obstacles(self, jobs: Sequence[Job]) -> list[Obstacle | None]:
        """Of alike neighbours in a queue: what holds for the first and the last holds for those between."""
        ask = partial(obstacle, self._pool.wiring.schedds[jobs[0].facts.schedd].daemon)
        first = ask(jobs[0])
        return [first] * len(jobs) if len(jobs) == 1 or first == ask(jobs[-1]) else list(map(ask, jobs))

    def lines(self) -> Iterator[tuple[tuple[str, str], list[Ad], set[Ad]]]:
        """For each schedd and submitter asked about: the idle jobs in order, and those that get a slot."""
        dumped = self.dumped
        for queue, runs in self.runs.items():
            jobs = [job for _, members in runs for job in members]
            line, placed = [dumped[job] for job in jobs], {dumped[job] for job in jobs if job.match}
            yield (queue.schedd, queue.name), line, placed

    @cached_property
    def _jobs(self) -> dict[Ad, Job]:
        return {ad: job for job, ad in self.dumped.items()}

    def submitter_of(self, job: Ad) -> str:
        return self._jobs[job].facts.submitter if job in self._jobs else ""

    def leftovers(self) -> Iterator[Ad]:
        """What the cycle leaves of the partitionable slots that it matches, as far as they were built."""
        machines, now = self._pool.wiring.machines, self._pool.loop.now
        for timer in islice(machines.values(), _MOST_LEFTOVERS):
            if any(
                root.family and self.as_dumped(root.name) in self.by_slot
                for root in timer.daemon.whole_slots()
            ):
                ads = timer.daemon.jobless_ads(now)
                yield from (ad for ad in ads if self.as_dumped(as_str(ad.get("name"))) in self.by_slot)

    def uncharged_cores(self) -> Iterator[tuple[str, float]]:
        """For each new dynamic slot: its submitter, and its cores less what the negotiator charged."""
        for claim, active in self._pool.wiring.claims.items():
            job, parent = active.match.job, claim.slot.parent
            if parent and job and claim.slot.name not in self.published and not parent.slot_config.consumes:
                match = None if active.match.is_leftover else self.by_slot.get(self.as_dumped(parent.name))
                yield job.facts.submitter, claim.slot.cpus - (match.weight if match else 0.0)


def _was_idle(job: Ad) -> bool:
    return as_int(job.get("jobstatus"), IDLE) == IDLE


def _key(job: Ad) -> _JobKey:
    return schedd_name(job) or FIRST_SCHEDD, as_int(job.get("clusterid")), as_int(job.get("procid"))
