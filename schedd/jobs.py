"""All the jobs of a schedd: where each waits, and when its periodic policy is next looked at."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Final, NamedTuple

from classad.ad import Ad, Attributes
from classad.evaluate import Env, attribute
from classad.memo import NO_AD, JobSignature, JobSignatures, Question, keep, own
from classad.references import reads_through
from classad.values import as_int, as_str
from classad.vocabulary import IDLE
from schedd import autocluster, runnable
from schedd.autocluster import AutoclusterTable
from schedd.claims import SUITS
from schedd.job import INSTANTS, KEPT, Job
from schedd.policy import JobPolicy, PolicyRule
from schedd.queue import Queue
from schedd.records import JobFacts

if TYPE_CHECKING:
    from classad.config import Config

_REQUESTS: Final = ("requestcpus", "requestmemory", "requestdisk", "requestgpus")
_PLACING: Final = (
    *_REQUESTS,
    *autocluster.PRIORITY_KEYS,
    *autocluster.SUBMITTER_KEYS,
    "acctgroup",
    *(key for key in runnable.KEYS if key != "jobstatus"),
)
_ID: Final = attrgetter("cluster", "proc")


class _Place(NamedTuple):
    facts: JobFacts
    queue: Queue
    priority: tuple[int, ...]
    uses_a_slot: bool


class Jobs:
    def __init__(self, name: str, config: Config, env: Env, shortcuts: bool) -> None:
        self.name, self.env, self.shortcuts = name, env, shortcuts
        self.domain = config.text("UID_DOMAIN") or "example.org"
        self.policy = JobPolicy(config)
        self.interval = config.integer("PERIODIC_EXPR_INTERVAL")
        self._first_report = config.integer("STARTER_INITIAL_UPDATE_INTERVAL")
        self.started = env.now
        self.clusters: dict[int, dict[int, Job]] = {}
        self.queues: dict[str, Queue] = {}  # by submitter
        self.count = 0
        self.owned: dict[str, int] = {}  # how many jobs each owner has
        self.dues: list[int] = []  # a heap of the times in `_due_at`
        self._due_at: dict[int, dict[Job, None]] = {}
        self.shapes = JobSignatures(KEPT, INSTANTS)
        self.shapes.watch([*_PLACING, *autocluster.ALWAYS_SIGNIFICANT])
        self.shapes.watch(reads_through([*self.policy.expressions(), SUITS], Ad({})).my)
        self.autoclusters = AutoclusterTable()
        self.slot_keys: set[str] | None = (
            set()
        )  # all that any job reads of slots; None if it could be anything
        self._groups: dict[str, str] = {}
        self._autocluster_of: dict[JobSignature | None, autocluster.Autocluster] = {}
        self._place = Question(self._work_out_place, (), own(*_PLACING))

    def __iter__(self) -> Iterator[Job]:
        return (job for cluster in self.clusters.values() for job in cluster.values())

    def shape(self, ad: Ad) -> JobSignature | None:
        return self.shapes.of(ad) if self.shortcuts else None

    def regroup(self, significant: Iterable[str]) -> None:
        """The negotiator's slots have come to read more of a job."""
        self.autoclusters, self._autocluster_of = AutoclusterTable(significant), {}
        self.shapes.watch(significant)
        for job in [job for queue in self.queues.values() for job in queue]:
            job.queue.discard(job)
            job.shape = self.shape(job.ad)
            job.queue.add(job, self._autocluster(job))

    def _work_out_place(self, _: Ad, job: Ad, env: Env) -> _Place:
        submitter = autocluster.submitter_name(job, self.domain, env)
        owner, group = (as_str(attribute(job, key, None, env)) for key in ("owner", "acctgroup"))
        group = group or as_str(attribute(job, "accountinggroup", None, env)).rpartition(".")[0]
        group = self._groups.setdefault(group.lower(), group)  # one group, however its jobs spell it
        facts = JobFacts(
            self.name, owner, submitter, group, *(as_int(attribute(job, key, None, env)) for key in _REQUESTS)
        )
        queue = self.queues.get(submitter) or self.queues.setdefault(submitter, Queue(submitter, self.name))
        is_runnable = runnable.why_not_runnable(job.updated({"JobStatus": IDLE}), env) is None
        return _Place(facts, queue, autocluster.job_priority(job, env), is_runnable)

    def _autocluster(self, job: Job) -> autocluster.Autocluster:
        found = self._autocluster_of.get(job.shape)
        if found is None:
            ad = job.ad
            found = self.autoclusters.shape(Ad(ad.attrs.copy(), ad.base, ad.names))
            if self.slot_keys is not None:
                self.slot_keys = None if found.reads_anything else self.slot_keys | found.slot_keys
            if job.shape and found.keys <= job.shape.schema.keys:
                keep(self._autocluster_of, job.shape, found)
        return found

    def add(self, job: Job) -> None:
        self.clusters.setdefault(job.cluster, {})[job.proc] = job
        self.settle(job)
        self.count += 1
        self.owned[job.facts.owner] = self.owned.get(job.facts.owner, 0) + 1

    def delete(self, job: Job) -> None:
        cluster = self.clusters[job.cluster]
        del cluster[job.proc]
        if not cluster:
            del self.clusters[job.cluster]
        if job.run:
            job.queue.discard(job)
        self.count -= 1
        self.owned[job.facts.owner] -= 1
        self.unschedule(job)

    def write(self, job: Job, attrs: Attributes) -> None:
        """Set attributes that may be among those that decide the job's shape."""
        job.ad.attrs.update(attrs)
        if job.shape and not job.shape.schema.keys.isdisjoint(attrs):
            job.shape = self.shapes.of(job.ad)

    def settle(self, job: Job) -> None:
        """After any change to a job that has no match: put it where it now waits."""
        if job.run:
            job.queue.discard(job)
        job.facts, job.queue, priority, uses_a_slot = NO_AD.ask(self._place, None, job, self.env)
        job.order = (priority, job.cluster, job.proc)
        if job.status == IDLE and uses_a_slot:
            job.queue.add(job, self._autocluster(job))
        self.look_ahead(job)

    def look_ahead(self, job: Job) -> None:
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
