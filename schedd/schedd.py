"""An access point: commands and news go in with the time, and messages come out through `outbox`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, tzinfo
from hashlib import blake2b
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Final

from classad.ad import Ad, Attributes, spellings
from classad.api.classad2 import AdLike, inner_ad
from classad.config.unmodelled import Unmodelled
from classad.diagnostics import Diagnostic, InputError
from classad.evaluate import Env
from classad.memo import LiveAd
from classad.syntax.nodes import Expr
from classad.values import fold, to_bytes
from classad.vocabulary import (
    COMPLETED,
    IDLE,
    INVALID_CRON_SETTINGS,
    VANILLA,
    VacateReason,
    parse_job_id,
)
from schedd import deferral, own_ad
from schedd.actions import ActionResult, Actions, JobAction
from schedd.autocluster import ResourceRequest
from schedd.claims import MatchRecord, limits_of
from schedd.intake import ClusterNumbers, Hidden, JobFactory, QueueLimits, Spellings, completed
from schedd.job import Job
from schedd.jobs import Jobs
from schedd.local import AccessPoint
from schedd.offers import Offers
from schedd.queue import JobRange, Queue
from schedd.records import Attempt, EventName
from schedd.runnable import NotRunnable
from schedd.shadow import ScheddOutbox, Shadows
from schedd.transforms import Admission, Refused

if TYPE_CHECKING:
    from classad.config import Config
    from schedd.submit import Cluster, SubmitFile

_PROTECTED: Final = frozenset(
    {"clusterid", "procid", "owner", "user", "osuser", "jobstatus", "mytype", "targettype"}
)
_idle: Final = attrgetter("idle")
_claim_id: Final = attrgetter("claim_id")
_of_idle: Final = itemgetter(IDLE)


def _nothing(job: Ad) -> None:
    return None


def _live(slot: LiveAd | AdLike) -> LiveAd:
    return slot if isinstance(slot, LiveAd) else LiveAd.of(inner_ad(slot))


class Schedd:
    """Call `wake` at `next_wake`, before anything else in that second. Without shortcuts: every tick."""

    def __init__(
        self,
        name: str,
        config: Config,
        now: int = 0,
        *,
        seed: int = 0,
        zone: tzinfo = UTC,
        outbox: ScheddOutbox | None = None,
        shortcuts: bool = True,
    ) -> None:
        whole, config = config, config.view("SCHEDD", host=name)
        self.name, self.config, self.shortcuts = name, config, shortcuts
        self.outbox = outbox or ScheddOutbox()
        self._seed, self._claims = seed, itertools.count()
        self.env = Env(now, f"{seed}/{name}", zone, user_maps=config.user_maps)
        self.jobs = Jobs(name, config, self.env, shortcuts)
        self.jobs.altered = {} if self.outbox.is_recorded else None
        self.shadows = Shadows(self.jobs, config, self.outbox)
        self.warnings: dict[Diagnostic, None] = {}  # its reader empties it
        self._actions = Actions(self.shadows, self._has_new_work)
        self.numbers = ClusterNumbers(config)
        self._factories: dict[int, JobFactory] = {}  # of late clusters that have jobs still to make
        self._configure(whole)

    def _configure(self, whole: Config) -> None:
        config = self.config
        batch = whole.view("NEGOTIATOR").integer("NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE")
        self.admission = Admission(config, None, f"{self._seed}/{self.name}/in", shortcuts=self.shortcuts)
        self.warnings.update(dict.fromkeys(self.admission.warnings))
        if config.text(knob := "SYSTEM_PERIODIC_VACATE"):
            message, fix = f"HTCondor 25.7.2 never evaluates {knob}", "set PeriodicVacate in a job transform"
            self.warnings[Diagnostic(message, config.location(knob), "warning", "no-effect", fix)] = None
        self.offers = Offers(config, self.jobs, self.shadows.restrictions, batch)
        self.access_point = AccessPoint(config, self.jobs)
        conditions = (self.offers.curb, self.shadows.restrictions.start)
        self._reads_own_ad = self.admission.reads_counts or conditions != (None, None)
        self._limits, self.spellings = QueueLimits(config), Spellings(self.shadows.rounding)
        self._protected = _PROTECTED.union(map(fold, config.list("IMMUTABLE_JOB_ATTRS")))
        self._significant: frozenset[str] | None = None
        self._unmodelled = Unmodelled(whole)

    def reconfigure(self, config: Config, now: int) -> None:
        """As `condor_reconfig`. Queued jobs come under the new policy, but are not transformed again."""
        self.config = own = config.view("SCHEDD", host=self.name)
        self.env.now, self.env.user_maps = now, own.user_maps
        self.shadows.reconfigure(own)
        self._configure(config)
        self.jobs.reconfigure(own)

    @property
    def next_cluster(self) -> int:
        return self.numbers.next

    @property
    def most_running(self) -> int:
        return self.offers.most_running

    @property
    def room(self) -> int:
        """How many more jobs MAX_JOBS_RUNNING lets it start."""
        return self.offers.most_running - self.shadows.matches

    @property
    def domain(self) -> str:
        """What follows the `@` in its users' names."""
        return self.jobs.domain

    def assume_domain(self, domain: str) -> None:
        """For a captured queue whose configuration does not tell. Call it before any job is queued."""
        self.jobs.domain = domain

    def take_warnings(self) -> list[Diagnostic]:
        """Those that have come up since the last call."""
        warnings = list(self.warnings)
        self.warnings.clear()
        return warnings

    def take_cycle_request(self) -> int | None:
        """When it asks the negotiator for a cycle, if it has come to want one since the last call."""
        ads = self.jobs.ads
        asked, ads.cycle_request = ads.cycle_request, None
        return asked

    def queues(self) -> Collection[Queue]:
        """Every submitter that it has had, as it is now."""
        return self.jobs.queues.values()

    def has_idle_jobs(self) -> bool:
        """Whether any job wants a slot."""
        return self.jobs.totals[VANILLA][IDLE] > 0 and any(map(_idle, self.jobs.queues.values()))

    def slot_keys(self) -> set[str] | None:
        """All the attributes that its jobs read of slots; None if they may read any."""
        return self.jobs.slot_keys

    def daemon_ad(self) -> Ad:
        """As `condor_status -schedd -long` would show it."""
        return self.admission.schedd_ad.updated(own_ad.counts(self.jobs.totals))

    def ads(self, now: int) -> list[Ad]:
        """The queue, as `condor_q -long` would show it."""
        return [Ad(job.ad.attrs | {"servertime": now}, job.ad.base, job.ad.names) for job in self.jobs]

    def submit(self, file: SubmitFile, owner: str, now: int, hidden: Hidden = _nothing) -> int:
        """The new cluster's number. A submission that raises Refused uses one up too."""

        def make(number: int) -> Cluster:
            return file.cluster(number, owner, self.config, now, seed=self._seed, shortcuts=self.shortcuts)

        return self.submit_cluster(make, owner, now, hidden)

    def submit_cluster(self, make: Callable[[int], Cluster], owner: str, now: int, hidden: Hidden) -> int:
        """The same for a client that makes the cluster itself, once it has been given the number."""
        number = self._new_cluster(now)
        cluster = self.admission.admit(make(number), now)
        factory = self._factory(number, cluster.jobs, hidden, owner)
        if cluster.late:
            most, idle = (
                math.inf if n is None or n < 0 else n for n in (cluster.max_materialize, cluster.max_idle)
            )
            factory.is_late, factory.most_idle = True, idle
            factory.most = min(most or math.inf, self._limits.per_late_cluster)
            factory.most_owned = self._limits.per_owner
        self._take(factory)
        self.warnings.update(dict.fromkeys(cluster.schedd_warnings))
        return number

    def submit_ads(self, ads: Sequence[AdLike], owner: str, now: int, hidden: Hidden = _nothing) -> int:
        """Ready ads as one cluster. Ids, owner and dates are set here, and so are basics that they lack."""
        number = self._new_cluster(now)
        ready = completed([inner_ad(ad) for ad in ads], number, owner, now)
        jobs, warnings = self.admission.admit_jobs(ready, now)
        self._take(self._factory(number, jobs, hidden, owner))
        self.warnings.update(dict.fromkeys(warnings))
        return number

    def _new_cluster(self, now: int) -> int:
        self.env.now = now
        number = self.numbers.take()
        if number in self.jobs.clusters or number in self._factories:
            knob = "SCHEDD_CLUSTER_MAXIMUM_VALUE"
            raise Refused(
                f"cluster {number} is still in the queue, and {knob} has come round to it",
                self.config.location(knob),
            )
        return number

    def _factory(self, number: int, ads: Sequence[Ad], hidden: Hidden, owner: str) -> JobFactory:
        user, rounding = self.jobs.users[owner], self.shadows.rounding
        return JobFactory(
            self.jobs, rounding, self.spellings, number, ads, hidden, user, on_made=self._warn_of_unmodelled
        )

    def _warn_of_unmodelled(self, jobs: Iterable[Job]) -> None:
        self.warnings.update(dict.fromkeys(self._unmodelled.warnings([job.ad for job in jobs])))

    def _take(self, factory: JobFactory) -> None:
        count = factory.room()
        self._limits.check(0 if factory.is_late else count, factory.user.jobs, self.jobs.count)
        new = factory.make(count)
        if factory.made < len(factory.ads):
            self._factories[factory.cluster] = factory
        self.shadows.enqueue(new)
        self._has_new_work()

    def _has_new_work(self) -> None:
        ads = self.jobs.ads
        ads.request()
        for match in sorted(self.shadows.kept, key=_claim_id):  # the order in which the schedd holds them
            if match.queue.idle:
                self.shadows.reuse(match)
        self.shadows.visit_kept()
        if ads.due <= self.env.now:
            self._count_jobs()

    def begin_with_queue(self) -> None:
        """After `resume.adopt`: the jobs are counted at once, but no cycle is asked for."""
        ads = self.jobs.ads
        earlier = ads.cycle_request
        ads.request()
        ads.cycle_request = earlier
        self._warn_of_unmodelled(self.jobs)

    def _count_jobs(self) -> None:
        """The round of the queue in which the schedd sends its ads, and starts the jobs that need no slot."""
        jobs = self.jobs
        for job in list(jobs.chores):
            self._do_chore(job)
        for factory in list(self._factories.values()):
            if factory.made == len(factory.ads):
                del self._factories[factory.cluster]
            elif factory.cluster not in jobs.clusters:  # its owner was at the limit
                self.shadows.materialise(factory)
        if self.shadows.requested:
            self.shadows.give_up_requests()
        if self._reads_own_ad:
            self.admission.schedd_ad = self.admission.schedd_ad.updated(own_ad.counts(jobs.totals))
            self.offers.note_count(self.admission.schedd_ad)
        self._start_local_jobs()
        jobs.ads.send(goes_on=any(map(_of_idle, jobs.totals.values())))

    def _do_chore(self, job: Job) -> None:
        if job.match:
            return
        if job.place.readiness.hindrance is NotRunnable.NO_OP:
            job.set_status(COMPLETED, self.env.now)
            exit_code = job.number("noopjobexitcode") or -job.number("noopjobexitsignal")
            self.shadows.log(job, "terminated").exit_code = exit_code
            self.shadows.retire(job)
        elif deferral.is_past(job.ad, self.env):
            try:
                deferral.next_cron_time(job.ad, self.env)
            except deferral.InvalidCron as error:
                reason = VacateReason(f"Invalid cron schedule parameters: {error}", INVALID_CRON_SETTINGS)
                self.shadows.hold(job, reason)
            else:
                self.jobs.settle(job)

    def _start_local_jobs(self) -> None:
        self.shadows.local_ended = False
        if any(map(_idle, self.jobs.local_queues.values())):
            for job in self.access_point.eligible():
                self.shadows.launch_without_slot(job, Attempt("", "", self.env.now, 0, 0, 0, 0))

    def submitters(self, significant: frozenset[str] = frozenset(), *, stale: bool = False) -> list[Queue]:
        """What the negotiator is offered. `significant` are the job attributes that its slots read.

        With `stale`, also the submitters whose jobs have all gone since their ads were sent.
        """
        if significant != self._significant:
            self._significant = significant
            keys = significant | self.shadows.restrictions.job_keys
            if keys != self.jobs.autoclusters.significant:
                self.jobs.regroup(keys)
        return self.offers.make(self.room, stale)

    def match(
        self,
        queue: Queue,
        slot: LiveAd | AdLike,
        now: int,
        request: ResourceRequest | None = None,
        index: int = 0,
    ) -> MatchRecord | None:
        """A slot from the negotiator: the `index`th of the cycle for `request`. None if it goes unused.

        The first goes to the request's first job. Any other goes to the submitter's first job that suits it,
        and has the concurrency limits that the negotiator counted.
        """
        self.env.now, slot, shadows = now, _live(slot), self.shadows
        if self.room <= 0:
            return None
        queue = self.jobs.queues[queue.name]  # it may be a copy with fewer requests
        job = request.members[0] if isinstance(request, JobRange) and request.members else None
        limits = limits_of(job, slot, self.env) if job else None
        is_next = job is not None and (index == 0 or job.run is queue.requests[0])
        if not (
            job and is_next and (not shadows.restrictions.apply or shadows.restrictions.admits(job, slot))
        ):
            job = shadows.first_suitable(queue, slot, limits)
            limits = limits_of(job, slot, self.env) if job else None
        return shadows.claim(MatchRecord(queue, None, slot, limits or ""), job) if job else None

    def match_leftovers(self, queue: Queue, slot: LiveAd | AdLike, now: int) -> MatchRecord | None:
        """Give the rest of a partitionable slot to another job. No quota or fair share is consulted."""
        self.env.now, slot, shadows = now, _live(slot), self.shadows
        queue = self.jobs.queues[queue.name]
        if self.room > 0 and (job := shadows.first_suitable(queue, slot, "")):
            match = MatchRecord(queue, None, slot, limits_of(job, slot, self.env), is_leftover=True)
            return shadows.claim(match, job)
        return None

    def granted(self, match: MatchRecord, slot: LiveAd | AdLike, now: int) -> None:
        """The startd has accepted the claim, and sent the claimed slot's ad."""
        self.env.now, match.slot = now, _live(slot)
        if job := match.job:
            self.shadows.requested.pop(match, None)
            match.keep_idle = job.number("keepclaimidle")
            if match.keep_idle:
                match.claim_id = self._address(match.slot.text("machine")), next(self._claims)
            if self.shadows.throttle.admits(match):
                self.shadows.activate(match)

    def _address(self, machine: str) -> bytes:
        """Nothing tells how the startds' addresses sort: with seed 0 as their names do, and else as drawn."""
        return blake2b(to_bytes(f"{self._seed}/{machine}")).digest() if self._seed else to_bytes(machine)

    def reuse(self, match: MatchRecord, now: int) -> None:
        """A claim that it was found to hold with no job: it starts one there, or gives the claim up."""
        self.env.now = now
        self.shadows.reuse(match)

    def visit_kept_claims(self, now: int) -> None:
        """Those that have had no job for their time are given up."""
        self.env.now = now
        self.shadows.visit_kept()

    def closed(self, match: MatchRecord, now: int) -> None:
        """The startd has refused the claim, or ended it. If a job ran under it, say next how that ended."""
        self.env.now, match.is_closed = now, True
        if self.shadows.kept:
            self.shadows.kept.pop(match, None)
        if match.job and not match.attempt:
            self.jobs.settle(self.shadows.detach(match))

    def deferral(self, match: MatchRecord, now: int) -> int | VacateReason:
        """The claim is activated. The seconds for which the job waits on its slot, or why it cannot start."""
        job = match.job
        assert job
        if job.is_plain or "deferraltime" not in job.ad:
            return 0
        self.env.now = now
        self.jobs.look_ahead(job)
        return deferral.wait_in_starter(job.ad, self.env)

    def started(self, match: MatchRecord, now: int) -> None:
        self.env.now = now
        self.shadows.started(match)

    def not_started(self, match: MatchRecord, now: int) -> None:
        self.env.now = now
        self.shadows.not_started(match)

    def suspended(self, match: MatchRecord, is_suspended: bool, now: int) -> None:
        self.env.now = now
        self.shadows.suspended(match, is_suspended)

    def note_connection(self, match: MatchRecord, event: EventName, text: str, now: int) -> None:
        """The shadow has lost its starter, has found it again, or has given up."""
        self.env.now = now
        assert match.job
        self.shadows.log(match.job, event, match, VacateReason(text))

    def uses(self, match: MatchRecord, memory: int, now: int) -> Attributes:
        """The job has this many MiB in use. Returns the attributes that say so."""
        self.env.now = now
        return self.shadows.uses(match, memory)

    def checkpoints(self, match: MatchRecord, exit_code: int, now: int) -> bool:
        """Ask before `exited`. If so, the job has not ended: its starter runs it again."""
        self.env.now = now
        return self.shadows.checkpoints(match, exit_code)

    def exited(self, match: MatchRecord, exit_code: int, now: int) -> None:
        """A negative code is the signal that ended the job."""
        self.env.now = now
        self.shadows.exited(match, exit_code)

    def evicted(self, match: MatchRecord, cause: VacateReason, now: int) -> None:
        """A cause with a code below 1000 puts the job on hold."""
        self.env.now = now
        self.shadows.evicted(match, cause)

    @property
    def next_wake(self) -> float:
        jobs, shadows = self.jobs, self.shadows
        due = jobs.ads.due
        if jobs.dues and jobs.dues[0] < due:
            due = jobs.dues[0]
        if shadows.throttle.due < due:
            due = shadows.throttle.due
        if jobs.cooling:
            due = min(due, jobs.cooling[0][0])
        if shadows.local_ended:  # the next second, so that a job that ends at once cannot stop the clock
            due = min(due, self.env.now + 1)
        return min(due, shadows.next_visit()) if shadows.kept else due

    def wake(self, now: int) -> None:
        self.env.now, jobs, shadows = now, self.jobs, self.shadows
        if jobs.ads.due <= now:
            self._count_jobs()
        elif shadows.local_ended:
            self._start_local_jobs()
        jobs.end_cool_downs()
        for match in shadows.throttle.released():
            shadows.activate(match)
        for job, rule in jobs.fired():
            if rule.action == "leave":
                shadows.retire(job)
            elif job.match and job.match.attempt:
                shadows.stop(job.match, rule.action, rule.explain(job.ad, self.env))
            else:
                actions = self._actions
                act = {"hold": actions.hold, "release": actions.release, "remove": actions.remove}[
                    rule.action
                ]
                act(job, rule.explain(job.ad, self.env))
        if shadows.kept and shadows.next_visit() <= now:
            shadows.visit_kept()

    def _select(self, jobs: str, now: int) -> list[Job]:
        """`jobs` is "12.0", or "12" for a whole cluster. Those that have left the queue give a warning."""
        self.env.now = now
        cluster, proc = parse_job_id(jobs) or (0, None)
        if not 0 < cluster <= self.numbers.highest:
            raise InputError(f"no job {jobs} has been submitted to {self.name}")
        members = self.jobs.clusters.get(cluster, {})
        found = list(members.values()) if proc is None else [members[proc]] if proc in members else []
        if not found:
            message = f"a command for job {jobs} did nothing: it was not in the queue"
            self.warnings[Diagnostic(message, None, "warning", "no-such-job")] = None
        if self.jobs.altered is not None:
            self.jobs.altered.update(dict.fromkeys(found))
        return found

    def hold(self, jobs: str, now: int) -> None:
        for job in self._select(jobs, now):
            self._actions.act(JobAction.HOLD, job, "via condor_hold (by user condor)")

    def release(self, jobs: str, now: int) -> None:
        for job in self._select(jobs, now):
            self._actions.act(JobAction.RELEASE, job, "via condor_release (by user condor)")

    def remove(self, jobs: str, now: int) -> None:
        for job in self._select(jobs, now):
            if job.factory and "." not in jobs:
                job.factory.stop()
            self._actions.act(JobAction.REMOVE, job, "via condor_rm (by user condor)")

    def remove_cluster(self, cluster: int, now: int, reason: str) -> None:
        """Whatever is left of it."""
        self.stop_materialising(cluster)
        for proc in list(self.jobs.clusters.get(cluster, ())):
            self.act(JobAction.REMOVE, f"{cluster}.{proc}", now, reason)

    def vacate(self, jobs: str, now: int) -> None:
        for job in self._select(jobs, now):
            self._actions.act(JobAction.VACATE, job, "")

    def stop_materialising(self, cluster: int) -> None:
        if factory := self._factories.get(cluster):
            factory.stop()

    def act(self, action: JobAction, job: str, now: int, reason: str, subcode: int = 0) -> ActionResult:
        """Any of these for one job, such as "12.0", with the user's reason."""
        cluster, proc = parse_job_id(job) or (0, None)
        if proc not in self.jobs.clusters.get(cluster, ()):
            return ActionResult.NOT_FOUND
        return self._actions.act(action, self._select(job, now)[0], reason, subcode)

    def edit(self, jobs: str, attributes: Mapping[str, Expr], now: int) -> None:
        """As `condor_qedit`. A job that runs keeps its slot and its submitter."""
        if protected := [name for name in attributes if fold(name) in self._protected]:
            raise InputError(f"{protected[0]} cannot be edited")
        for job in self._select(jobs, now):
            if not (new := spellings(*attributes)).keys() <= job.ad.names.keys():
                job.ad.names = new | job.ad.names  # its own, since other clusters may share them
            attrs = Ad.of(attributes).attrs
            self.jobs.write(job, attrs | self.shadows.rounding.changes(attrs))
            job.is_plain = False
            if job.match:
                self.jobs.look_ahead(job)
            else:
                self.jobs.settle(job)

    def edit_user(self, owner: str, max_jobs_running: int | None) -> None:
        """As `condor_qusers -edit`. Jobs that run beyond the limit go on. None or less than 0 lifts it."""
        most = math.inf if max_jobs_running is None or max_jobs_running < 0 else max_jobs_running
        self.jobs.users[owner.partition("@")[0]].max_running = most
        self.shadows.restrictions.apply |= most < math.inf

    def watch(self, keys: Iterable[str]) -> None:
        """Name job attributes that others will ask about, so that their answers can be remembered."""
        self.jobs.signatures.watch(keys)
