"""The first cycle of a simulation from a dump, watched job by job. Nothing is decided here.

The schedds offer their queues, the negotiator makes its plan, and the matches go through claim, leftovers
and activation as in any run. Then each idle job has either started, or one of the daemons has said what
stopped it: the schedd in an Obstacle or a hold, the negotiator in a Waiting, the startd in a ClaimRefusal.
`fates.py` sorts the jobs by that.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from operator import attrgetter
from typing import Final

from attrs import evolve

from classad.ad import Ad
from classad.values import as_int, as_str
from classad.vocabulary import IDLE, JobKey, VacateReason
from matchmaker.negotiator import Match, Preemption, Reason, Waiting
from matchmaker.pool.captured import on_demand
from matchmaker.pool.captured.on_demand import OnDemand
from matchmaker.pool.pool import Pool, job_key
from matchmaker.pool.records import Records
from matchmaker.snapshot import Snapshot
from schedd.autocluster import ResourceRequest, Submitter
from schedd.job import Job
from schedd.obstacles import Obstacle, as_offered, obstacle
from schedd.queue import JobRange
from schedd.records import JobEvent
from startd.claim import PREEMPTED
from startd.claim_checks import ClaimRefusal
from startd.names import parent_of, split_name

_MOST_LEFTOVERS: Final = 200  # machines
_COUNTLESS: Final = 10**9
# A job that is left for one of these reasons suits no slot that was matched for a job behind it.
_IN_ORDER: Final = (Reason.NO_MATCH, Reason.BUSY, Reason.TAKEN, Reason.SHARE, Reason.QUOTA, Reason.CEILING)


class FirstCycle:
    """`asked` are the jobs whose fates are wanted; default: all. `shortcuts=False` plays every claim."""

    def __init__(
        self, snapshot: Snapshot, asked: Collection[Ad] | None = None, seed: int = 0, shortcuts: bool = True
    ) -> None:
        self._asked = asked
        holds = self._play(snapshot, seed, shortcuts, is_hopeful=True)
        if holds and self._turns_on_room():
            holds = self._play(snapshot, seed, shortcuts)
        if not holds:
            self._play(snapshot, seed, shortcuts=False)

    def _play(self, snapshot: Snapshot, seed: int, shortcuts: bool, is_hopeful: bool = False) -> bool:
        """False if a startd or a job that stood for others did not fare as was taken for granted."""
        self._unsure = set[str]()  # the schedds whose room may go to leftovers that are not played
        self._events: dict[JobKey, JobEvent] = {}
        self._pool = pool = Pool(snapshot.config, snapshot.now, seed, self._observe, keep_history=False)
        pool.wiring.from_startds.refusals = refusals = list[ClaimRefusal]()
        self._loader = loader = OnDemand(pool, snapshot, self._asked, shortcuts)
        loader.begin()
        self.published, self.dumped, self.due = loader.published, loader.dumped, pool.cycles.next_cycle()
        self.followers, self.granted = loader.abridged.followers, loader.abridged.slots
        self.plan = pool.cycles.negotiator.cycle(snapshot.now, loader.offers(), explain=True)
        self.by_slot = {match.slot: match for match in self.plan.matches}
        self._read_waiting()
        # The idle jobs that want no slot, or had one before the cycle.
        unqueued = [job for job in self.dumped if not job.run or job.place.is_local]
        self.unqueued = self.asked([job for job in unqueued if _was_idle(self.dumped[job])])
        matches = self._relevant(is_hopeful) if shortcuts else self.plan.matches
        doubtful, samples = loader.prepare(matches)
        if self.followers:
            matches = self._unfolded_for(matches, doubtful, samples)
        self._read_matches(matches)
        self.runs = {  # as they were before any claim
            queue: [(run, [job for job in run.members if job in self.dumped]) for run in queue.requests]
            for queue in pool.cycles.queues()
            if any(self.asked(run.members) for run in queue.requests)
        }
        self.before = dict(self._obstacles_before())
        self._hand_over(matches)
        self._refusals = {job_key(each.job): each for each in refusals}
        sampled = [job for job, match in self.planned.items() if match.slot in samples]
        return not any(map(self.refusal, sampled)) and all(map(self._stood_for_followers, self.followers))

    def _turns_on_room(self) -> bool:
        """Whether a job in question has, or counts on, leftovers that its schedd may have no room for."""
        for queue, runs in self.runs.items():
            for run, jobs in runs if queue.schedd in self._unsure else ():
                counts_on_them = run in self.waiting and self.waiting[run].reason is Reason.DEPTH_FIRST
                if any(counts_on_them or (job.match and job.match.is_leftover) for job in self.asked(jobs)):
                    return True
        return False

    def _stood_for_followers(self, job: Job) -> bool:
        if self.followers[job][0] in self.granted:
            return bool(job.match and job.match.has_executed)
        return job.run is not None

    def asked(self, jobs: Sequence[Job]) -> Sequence[Job]:
        asked, dumped = self._asked, self.dumped
        return jobs if asked is None else [job for job in jobs if dumped.get(job) in asked]

    def _observe(self, records: Records) -> None:
        for event in records.jobs:
            if event.event in ("execute", "held"):
                self._events[event.facts.schedd, event.cluster, event.proc] = event

    def _read_waiting(self) -> None:
        """Why each run of jobs has some left."""
        self._entries = entries = {
            (each.submitter, each.autocluster, each.reason is Reason.OFFLINE): each
            for each in self.plan.waiting
        }
        self.waiting: dict[JobRange | None, Waiting] = {}
        for submitter in dict.fromkeys([each.submitter for each in self.plan.waiting]):
            for offered in submitter.requests:  # it may be a part of a run, or have another shape
                if entry := entries.get((submitter, offered.autocluster, False)):
                    self.waiting[_members(offered)[0].run] = entry

    def _read_matches(self, matches: Sequence[Match]) -> None:
        """Which job each is meant for. The first jobs get the slots that are not offline."""
        self.planned: dict[Job, Match] = {}
        self.offline: dict[Job, Waiting] = {}
        members: dict[ResourceRequest, Iterator[Job]] = {}
        for match in sorted(matches, key=attrgetter("offline")):
            request = match.request
            job = next(members.get(request) or members.setdefault(request, iter(_members(request))))
            if match.offline:
                self.offline[job] = self._entries[match.submitter, request.autocluster, True]
            else:
                self.planned[job] = match
        self._meant = {*self.planned, *self.offline}

    def _obstacles_before(self) -> Iterator[tuple[Job, Obstacle]]:
        for runs in self.runs.values():
            for _, jobs in runs:
                if jobs and any(found := self.obstacles(jobs)):
                    yield from ((job, each) for job, each in zip(jobs, found, strict=True) if each)

    def _relevant(self, is_hopeful: bool) -> Sequence[Match]:
        """The matches that can bear on the jobs asked about."""
        matches = self.plan.matches
        if self._asked is None or len(matches) <= on_demand.FEW_MATCHES:
            return matches
        matching = [
            job
            for job in self.asked(list(self.dumped))
            if job.run
            and (job.run not in self.waiting or self.waiting[job.run].reason is not Reason.NO_MATCH)
        ]
        queues, owners = {job.queue for job in matching}, {job.place.user for job in matching}
        firsts = {request: _members(request)[0] for request in {match.request for match in matches}}
        rivals = {each for each, job in firsts.items() if job.queue in queues or job.place.user in owners}
        machines = {split_name(match.slot)[1] for match in matches if match.request in rivals}
        schedds = {queue.schedd for queue in queues}
        crowded = self._crowded(self._most_starts(matches)) & schedds
        if is_hopeful:  # that only the matches need room, as they come before all leftovers
            full = self._crowded(Counter([match.submitter for match in matches])) & schedds
            self._unsure = crowded - full
            crowded = full
        return [
            each
            for each in matches
            if each.submitter.schedd in crowded or split_name(each.slot)[1] in machines
        ]

    def _most_starts(self, matches: Sequence[Match]) -> Counter[Submitter]:
        """With the leftovers, a match may start a job on each core."""
        most = Counter[Submitter]()
        for match in matches:
            slot = self.published[match.slot]
            cores = slot.expr("totalslotcpus" if match.dynamic_slots else "cpus")
            is_divided = slot.expr("partitionableslot") is True
            most[match.submitter] += max(1, as_int(cores, _COUNTLESS)) if is_divided else 1
        return Counter(
            {each: min(count, sum([r.count for r in each.requests])) for each, count in most.items()}
        )

    def _crowded(self, most: Counter[Submitter]) -> set[str]:
        """The schedds in which one start may keep back another: by taking the room, or by a pause."""
        starts, pool = Counter[str](), self._pool
        for submitter, count in most.items():
            starts[submitter.schedd] += count
        return {
            name
            for name, count in starts.items()
            if count > pool.wiring.schedds[name].daemon.room
            or pool.config.view("SCHEDD", host=name).integer("JOB_START_DELAY") > 0
        }

    def _unfolded_for(self, matches: Sequence[Match], doubtful: set[str], samples: set[str]) -> list[Match]:
        """Queue each job that may get a slot, but those that are sure to. Returns the matches to play."""
        most, counts = self._most_starts(matches), Counter([match.submitter for match in matches])
        crowded, abridged = self._crowded(most), self._loader.abridged
        unruly = {each.submitter for each in self.plan.waiting if each.reason not in _IN_ORDER}
        unruly |= {match.submitter for match in matches if match.preemption is not Preemption.NONE}
        unruly |= {each for each in most if each.schedd in crowded or most[each] > counts[each]}
        needed = {(each.schedd, each.name): most[each] for each in unruly}
        abridged.unfold(lambda job: needed.get((job.queue.schedd, job.queue.name), 0))
        orderly = {match for match in matches if match.submitter not in unruly}
        granted = abridged.take_for_granted(filter(orderly.__contains__, matches), doubtful, samples)
        return [evolve(each, index=0) if each in orderly else each for each in matches if each not in granted]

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
        self._loader.settle()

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

    def as_offered(self, job: Job) -> Ad:
        return as_offered(self._pool.wiring.schedds[job.facts.schedd].daemon, job)

    def obstacles(self, jobs: Sequence[Job]) -> list[Obstacle | None]:
        """Of alike neighbours in a queue: what holds for the first and the last holds for those between."""
        ask = partial(obstacle, self._pool.wiring.schedds[jobs[0].facts.schedd].daemon)
        first = ask(jobs[0])
        return [first] * len(jobs) if len(jobs) == 1 or first == ask(jobs[-1]) else list(map(ask, jobs))

    def ads(self, jobs: Iterable[Job]) -> list[Ad]:
        """The dump's ads for which these jobs stand."""
        dumped, followers = self.dumped, self.followers
        return [ad for job in jobs for ad in (dumped[job], *followers.get(job, ()))]

    def lines(self) -> Iterator[tuple[tuple[str, str], list[Ad], set[Ad]]]:
        """For each schedd and submitter asked about: the idle jobs in order, and those that get a slot."""
        for queue, runs in self.runs.items():
            jobs = [job for _, members in runs for job in members]
            yield (
                (queue.schedd, queue.name),
                self.ads(jobs),
                set(self.ads([job for job in jobs if job.match])),
            )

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
                yield from (ad for ad in ads if self.as_dumped(as_str(ad.expr("name"))) in self.by_slot)

    def uncharged_cores(self) -> Iterator[tuple[str, float]]:
        """For each new dynamic slot: its submitter, and its cores less what the negotiator charged."""
        for claim, active in self._pool.wiring.claims.items():
            job, parent = active.match.job, claim.slot.parent
            if parent and job and claim.slot.name not in self.published and not parent.slot_config.consumes:
                match = None if active.match.is_leftover else self.by_slot.get(self.as_dumped(parent.name))
                yield job.facts.submitter, claim.slot.cpus - (match.weight if match else 0.0)


def _members(request: ResourceRequest) -> Sequence[Job]:
    assert isinstance(request, JobRange)
    return request.members


def _was_idle(job: Ad) -> bool:
    return as_int(job.expr("jobstatus"), IDLE) == IDLE
