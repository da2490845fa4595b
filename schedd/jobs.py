"""All the jobs of a schedd: where each waits, how it is counted, and when it is next looked at."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Final, NamedTuple
from weakref import WeakValueDictionary

from attrs import Factory, define

from classad.ad import Ad, Attributes, spellings
from classad.evaluate import Env, attribute
from classad.memo import NO_AD, JobSignature, JobSignatures, Question, keep, own
from classad.references import reads_through
from classad.syntax.nodes import Expr, Logical, Parentheses, Reference
from classad.values import as_int, as_str
from classad.vocabulary import COMPLETED, HELD, IDLE, LOCAL, REMOVED, RUNNING, SCHEDULER, VANILLA
from schedd import autocluster, deferral, runnable
from schedd.advertising import SubmitterAds
from schedd.autocluster import Autocluster, AutoclusterTable
from schedd.claims import SUITS
from schedd.job import INSTANTS, KEPT, Job
from schedd.own_ad import no_jobs, no_totals
from schedd.policy import JobPolicy, PolicyRule
from schedd.queue import Queue
from schedd.records import JobFacts
from schedd.runnable import NotRunnable
from schedd.weights import JobWeights

if TYPE_CHECKING:
    from classad.config import Config

_REQUESTS: Final = ("requestcpus", "requestmemory", "requestdisk", "requestgpus")
_PLACING: Final = (
    *autocluster.PRIORITY_KEYS,
    *autocluster.SUBMITTER_KEYS,
    "acctgroup",
    *runnable.LASTING_KEYS,
    *deferral.CRON_KEYS,
)
_DEFERRAL_TIME: Final = spellings("DeferralTime")
_ID: Final = attrgetter("cluster", "proc")


@define(eq=False)
class UserRecord:
    """One owner, as `condor_qusers` shows it."""

    max_running: float = math.inf
    jobs: int = 0
    by_status: list[int] = Factory(no_jobs)
    schedulers_by_status: list[int] = Factory(no_jobs)  # scheduler universe jobs, which count apart

    @property
    def room(self) -> float:
        return self.max_running - self.by_status[RUNNING]


class Place(NamedTuple):
    """What follows from a job's ad, whatever its status. Jobs that are alike share one."""

    facts: Question[JobFacts]  # apart, since they have the job's own size
    queue: Queue
    priority: tuple[int, ...]
    readiness: runnable.Readiness
    universe: int
    is_local: bool  # it runs on the access point
    is_cron: bool
    weight: int  # the schedd's guess at what its slot will count for
    user: UserRecord
    tallies: tuple[list[int], ...]  # the counts by status that it is part of


@lru_cache(maxsize=4096)
def _facts(schedd: str, owner: str, submitter: str, group: str) -> Question[JobFacts]:
    def answer(_: Ad, job: Ad, env: Env) -> JobFacts:
        requests = [as_int(attribute(job, key, None, env)) for key in _REQUESTS]
        return JobFacts(schedd, owner, submitter, group, *requests)

    return Question(answer, jobs=own(*_REQUESTS))


def with_constraint(job: Ad, constraint: Expr) -> Ad:
    """The job as it is offered under what is left of START_VANILLA_UNIVERSE."""
    name = "START_VANILLA_UNIVERSE"
    both = (Reference(name), Parentheses(job.flat().get("requirements", True)))
    return job.updated({name: constraint, "Requirements": Logical("&&", both)})


class Jobs:
    # With more than 30 attributes in a dictionary, Python looks up each attribute and method the slow way.
    __slots__ = (
        "_accounting_domain", "_autocluster_of", "_config", "_constrained", "_due_at", "_first_report",
        "_groups", "_place", "_sequence", "ads", "altered", "autoclusters", "chores", "clusters", "cooling",
        "count", "domain", "dues", "env", "interval", "local_queues", "name", "policy", "queues",
        "shortcuts", "signatures", "slot_keys", "started", "totals", "users", "users_of", "weights",
    )  # fmt: skip

    def __init__(self, name: str, config: Config, env: Env, shortcuts: bool) -> None:
        self.name, self.env, self.shortcuts = name, env, shortcuts
        self.domain = config.text("UID_DOMAIN") or "example.org"
        self.started = env.now
        self.clusters: dict[int, dict[int, Job]] = {}
        self.queues: dict[str, Queue] = {}  # by submitter
        self.local_queues = {universe: Queue("", name) for universe in (LOCAL, SCHEDULER)}
        self.ads = SubmitterAds(config, env)
        self.count = 0
        self.altered: dict[Job, None] | None = None  # for a stored run, the jobs whose ads may have changed
        self.totals = no_totals()
        self.users = defaultdict[str, UserRecord](UserRecord)  # by owner
        self.users_of = defaultdict[Queue, set[UserRecord]](set)
        self.chores: dict[Job, None] = {}  # no-op and idle cron jobs, which each count looks at
        self.cooling: list[tuple[int, int, Job]] = []  # a heap, by the second in which each is offered again
        self._sequence = count()
        self.dues: list[int] = []  # a heap of the times in `_due_at`
        self._due_at: dict[int, dict[Job, None]] = {}
        self.signatures = JobSignatures(KEPT, INSTANTS, autocluster.SIZE_KEYS)
        self.signatures.watch([*_REQUESTS, *_PLACING, *autocluster.ALWAYS_SIGNIFICANT])
        self.autoclusters = AutoclusterTable((), config)
        self.slot_keys: set[str] | None = set()  # all that any job reads of slots; None for anything
        self._groups: dict[str, str] = {}
        self._autocluster_of = WeakValueDictionary[JobSignature | None, Autocluster]()
        self._constrained: dict[tuple[Autocluster, Expr], Autocluster] = {}
        self._configure(config)

    def _configure(self, config: Config) -> None:
        self._config, self._accounting_domain = config, autocluster.accounting_domain(config)
        self.policy = JobPolicy(config)
        self.interval = config.integer("PERIODIC_EXPR_INTERVAL")
        self._first_report = config.integer("STARTER_INITIAL_UPDATE_INTERVAL")
        self.weights = JobWeights(config)
        weights = self.weights.expressions()
        self.signatures.watch(reads_through([*self.policy.expressions(), SUITS, *weights], Ad({})).my)
        self._place = Question(self._work_out_place, (), [*own(*_PLACING), *weights])

    def reconfigure(self, config: Config) -> None:
        """Every job is judged anew. `regroup` must follow before the next offer."""
        self._configure(config)
        self.ads.configure(config)
        for job in list(self):
            job.signature = self.signature(job.ad)
            if job.match:
                self.look_ahead(job)
            else:
                self.settle(job)
        self.ads.request()

    def __iter__(self) -> Iterator[Job]:
        return (job for cluster in self.clusters.values() for job in cluster.values())

    def signature(self, ad: Ad) -> JobSignature | None:
        return self.signatures.of(ad) if self.shortcuts else None

    def regroup(self, significant: Iterable[str]) -> None:
        """The negotiator's slots have come to read more of a job."""
        self.autoclusters = AutoclusterTable(significant, self._config)
        self._autocluster_of.clear()
        self.signatures.watch(self.autoclusters.keys)
        for job in [job for queue in self.queues.values() for job in queue]:
            job.queue.discard(job)
            job.signature = self.signature(job.ad)
            job.queue.add(job, self._autocluster(job))

    def _work_out_place(self, _: Ad, job: Ad, env: Env) -> Place:
        submitter = autocluster.submitter_name(job, self.domain, env, self._accounting_domain)
        owner, group = (as_str(attribute(job, key, None, env)) for key in ("owner", "acctgroup"))
        group = group or as_str(attribute(job, "accountinggroup", None, env)).rpartition(".")[0]
        group = self._groups.setdefault(group.lower(), group)  # one group, however its jobs spell it
        facts = _facts(self.name, owner, submitter, group)
        universe, user = as_int(attribute(job, "jobuniverse", None, env), VANILLA), self.users[owner]
        queue = self.local_queues.get(universe) or self.queues.get(submitter)
        queue = queue or self.queues.setdefault(submitter, Queue(submitter, self.name))
        self.users_of[queue].add(user)
        return Place(
            facts,
            queue,
            autocluster.job_priority(job, env),
            runnable.readiness(job, env),
            universe,
            is_local=universe in self.local_queues,
            is_cron=any(map(job.__contains__, deferral.CRON_KEYS)),
            weight=self.weights.of_idle_job(job, env),
            user=user,
            tallies=(
                self.totals.get(universe) or self.totals[VANILLA],
                user.schedulers_by_status if universe == SCHEDULER else user.by_status,
            ),
        )

    def _autocluster(self, job: Job) -> Autocluster:
        signature = job.signature
        found = self._autocluster_of.get(signature)
        own_sizes = signature.schema.own if signature else ()
        if own_sizes and not all(type(job.ad.expr(key)) is int for key in own_sizes):  # it has been edited
            return self._autocluster_for(job, {})
        if found is None:
            found = self._autocluster_for(job, {})
            if signature and found.keys <= signature.schema.keys.union(own_sizes):
                self._autocluster_of[signature] = found
        return self.autoclusters.in_family(found.family, job.ad) if own_sizes else found

    def _autocluster_for(self, job: Job, changes: Attributes) -> Autocluster:
        ad = job.ad
        found = self.autoclusters.of(Ad(ad.attrs | changes, ad.base, ad.names) if changes else ad)
        if self.slot_keys is not None and (found.reads_anything or not found.slot_keys <= self.slot_keys):
            self.slot_keys = None if found.reads_anything else self.slot_keys | found.slot_keys
        return found

    def constrained(self, job: Job, alike: Autocluster, constraint: Expr) -> Autocluster:
        """What is offered for a job on whose slot the schedd sets a condition of its own."""
        if (alike, constraint) not in self._constrained:
            found = self._autocluster_for(job, with_constraint(job.ad, constraint).attrs)
            keep(self._constrained, (alike, constraint), found)
        return self._constrained[alike, constraint]

    def add(self, job: Job) -> None:
        self.clusters.setdefault(job.cluster, {})[job.proc] = job
        self.settle(job)
        self.count += 1
        job.place.user.jobs += 1

    def delete(self, job: Job) -> None:
        cluster = self.clusters[job.cluster]
        del cluster[job.proc]
        if not cluster:
            del self.clusters[job.cluster]
        self._withdraw(job)
        if self.altered is not None:
            self.altered[job] = self.altered.pop(job)  # so that the history is in the order of leaving
        self.count -= 1
        job.place.user.jobs -= 1
        self.unschedule(job)

    def write(self, job: Job, attrs: Attributes) -> None:
        """Set attributes that may be among those that decide the job's signature."""
        if self.altered is not None:
            self.altered[job] = None
        job.ad.attrs.update(attrs)
        if job.signature and not job.signature.schema.keys.isdisjoint(attrs):
            job.signature = self.signatures.of(job.ad)

    def count_as(self, job: Job, status: int) -> None:
        if self.altered is not None:
            self.altered[job] = None
        for counts in job.place.tallies:
            counts[job.counted_as] -= 1
            counts[status] += 1
        queue = job.queue
        if HELD in (status, job.counted_as):
            queue.held += (status == HELD) - (job.counted_as == HELD)
        job.counted_as = status
        if job.weight is not None:
            queue.waiting -= 1
            queue.waiting_weight -= job.weight
            job.weight = None
        self.ads.touch(queue)

    def _withdraw(self, job: Job) -> None:
        if job.run:
            job.queue.discard(job)
        if self.chores:
            self.chores.pop(job, None)
        self.count_as(job, 0)

    def settle(self, job: Job, has_run: bool = False) -> None:
        """After any change to a job that has no match: put it where it now waits."""
        if job.counted_as:
            self._withdraw(job)
        job.place = place = NO_AD.ask(self._place, None, job, self.env)
        job.facts = NO_AD.ask(place.facts, None, job, self.env)
        job.queue, job.order = place.queue, (place.priority, job.cluster, job.proc)
        self.count_as(job, job.status)
        if place.readiness.hindrance is NotRunnable.NO_OP:
            if job.status not in (COMPLETED, REMOVED):
                self.chores[job] = None
        elif job.status == IDLE:
            if place.is_cron:
                self._plan_next_run(job, has_run)
            self._line_up(job)
        self.look_ahead(job)

    def _plan_next_run(self, job: Job, has_run: bool) -> None:
        self.chores[job] = None
        if has_run or deferral.is_past(job.ad, self.env):
            with suppress(deferral.InvalidCron):  # the next count holds it
                job.spell(_DEFERRAL_TIME)
                self.write(job, {"deferraltime": deferral.next_cron_time(job.ad, self.env)})

    def _line_up(self, job: Job) -> None:
        """An idle job. While it cools down it is counted, but not offered."""
        place, queue = job.place, job.queue
        hindrance = place.readiness.at(IDLE, self.env.now)
        if hindrance is None or hindrance is NotRunnable.COOLING_DOWN:
            job.weight = place.weight
            queue.waiting += 1
            queue.waiting_weight += job.weight
            if hindrance is None:
                queue.add(job, self._autocluster(job))
            else:
                heapq.heappush(self.cooling, (place.readiness.cooled_at, next(self._sequence), job))
        elif place.is_local:
            queue.add(job, self._autocluster(job))

    def end_cool_downs(self) -> None:
        while self.cooling and self.cooling[0][0] <= self.env.now:
            job = heapq.heappop(self.cooling)[-1]
            if job.counted_as == IDLE and not (job.run or job.match):
                self.settle(job)

    def look_ahead(self, job: Job) -> None:
        """After any change to a job that has a match."""
        if self.altered is not None:
            self.altered[job] = None
        if job.match and job.match.stop:
            return
        self._schedule(job, self.policy.periodic(job, self.env)[1])

    def _schedule(self, job: Job, quiet: float) -> None:
        """The schedd has one timer for waiting jobs, and each running job's shadow has its own."""
        job.quiet_until = self.env.now + quiet
        if not self.shortcuts:
            quiet = 1
        if job.due:
            self.unschedule(job)
        if quiet == math.inf or self.interval <= 0:
            return
        match = job.match
        phase = match.attempt.started if match and match.attempt else self.started
        due = self.env.now + (int(quiet) or 1)
        reported = phase + self._first_report + 1  # the shadow also looks just after the starter's report
        tick = due + (phase - due) % self.interval
        job.due = due = reported if match and match.attempt and due <= reported < tick else tick
        if due not in self._due_at:
            self._due_at[due] = {}
            heapq.heappush(self.dues, due)
        self._due_at[due][job] = None

    def unschedule(self, job: Job) -> None:
        if job.due:
            del self._due_at[job.due][job]
            job.due = 0

    def fired(self) -> Iterator[tuple[Job, PolicyRule]]:
        """Evaluate the policy of each job that is due."""
        dues, now = self.dues, self.env.now
        while dues and (dues[0] <= now or not self._due_at[dues[0]]):
            due = heapq.heappop(dues)
            for job in sorted(self._due_at[due], key=_ID):
                if job.due == due:
                    self.unschedule(job)
                    rule, quiet = self.policy.periodic(job, self.env)
                    if rule:
                        yield job, rule
                    else:
                        self._schedule(job, quiet)
            del self._due_at[due]
