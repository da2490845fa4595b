"""What was submitted to a captured pool: the jobs of its history, and those still in its queues."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby

from attrs import frozen

from classad.ad import Ad
from classad.config import Config
from classad.values import as_int
from classad.vocabulary import HELD, schedd_name
from matchmaker.pool.behaviour import Behaviour
from matchmaker.pool.pool import FIRST_SCHEDD, Pool
from matchmaker.secrets import Secrets
from matchmaker.snapshot import Snapshot
from matchmaker.traces.ads import UNKNOWN_OWNER, submitted_ad
from matchmaker.traces.history import read_history
from matchmaker.traces.jobs import ImportCounts, TraceJob, TraceReading


@frozen(eq=False)
class PastJob:
    ad: Ad  # as the history or the queue has it
    trace: TraceJob
    schedd: str
    submitted: int  # or materialised

    @property
    def owner(self) -> str:
        return self.trace.owner or UNKNOWN_OWNER

    @property
    def first_start(self) -> int | None:
        return as_int(self.ad.expr("jobstartdate")) or self.trace.started

    @property
    def name(self) -> str:
        return f"{self.schedd}#{self.trace.id}"

    def behaviour(self, runtime: int) -> Behaviour:
        return Behaviour(max(0, runtime), self.trace.exit_code or 0, 0, self.trace.memory_used or 0)


class Past:
    """A job in both the history and the queue counts as the history has it."""

    def __init__(self, snapshot: Snapshot, history: Sequence[Ad], config: Config | None = None) -> None:
        """`config` is the one under which the jobs will be submitted again, if that is another."""
        self.snapshot, self.history = snapshot, history
        self.secrets = secrets = Secrets()  # it knows which attributes the pool's expressions read
        secrets.note_ads(snapshot.slots)
        for each in filter(None, (snapshot.config, config)):
            secrets.note_config(each)
        self.left_out = Counter[str]()
        ads = {_identity(ad): ad for ad in (*snapshot.jobs, *history) if type(ad.expr("qdate")) is int}
        known = [ad for ad in ads.values() if "clusterid" in ad]
        traced = read_history(known, TraceReading(ImportCounts(), None, False, secrets))
        self.everything = [
            PastJob(
                ad,
                job,
                schedd_name(ad) or FIRST_SCHEDD,
                as_int(ad.expr("jobmaterializedate") or ad.expr("qdate")),
            )
            for ad, job in zip(known, traced, strict=True)
        ]
        self.everything.sort(key=lambda job: (job.submitted, job.schedd, *_number(job.ad)))
        self.jobs = [job for job in self.everything if not job.trace.problem]  # those that use a slot

    @cached_property
    def played(self) -> list[PastJob]:
        """Those that ran, or still may. When the others were held or removed cannot be played."""
        jobs = []
        for job in self.jobs:
            if job.ad.expr("jobstatus") == HELD:
                self.left_out["held"] += 1
            elif job.trace.status != "unfinished" and job.trace.runtime is None:
                self.left_out["removed before they ran"] += 1
            else:
                jobs.append(job)
        return jobs

    @cached_property
    def end(self) -> int:
        return max([self.snapshot.now, *(job.trace.ended or 0 for job in self.jobs)])

    @cached_property
    def begin(self) -> int:
        """From when on no job is missing. A history keeps the jobs that ended last, so older ones may be."""
        by_schedd = defaultdict(list)
        for job in self.everything:
            by_schedd[job.schedd].append(job)
        first = self.everything[0].submitted if self.everything else self.snapshot.now
        return max([first, *filter(None, map(_cut_at, by_schedd.values()))])


def _identity(ad: Ad) -> object:
    return schedd_name(ad), *_number(ad), ad.expr("qdate")


def _number(ad: Ad) -> tuple[int, int]:
    return as_int(ad.expr("clusterid")), as_int(ad.expr("procid"))


def _cut_at(jobs: Sequence[PastJob]) -> int | None:
    """When one schedd's history begins, unless it holds every job from the first that it has."""
    first_end = min((job.trace.ended for job in jobs if job.trace.ended), default=None)
    if first_end is None:
        return None
    early = [job for job in jobs if job.submitted <= first_end]
    clusters = Counter(as_int(job.ad.expr("clusterid")) for job in early)
    sizes = {as_int(job.ad.expr("clusterid")): as_int(job.ad.expr("totalsubmitprocs")) for job in early}
    is_whole = sorted(clusters) == list(range(1, len(clusters) + 1)) and all(
        clusters[number] >= size for number, size in sizes.items()
    )
    return None if is_whole else first_end


def submissions(jobs: Iterable[PastJob]) -> Iterator[list[PastJob]]:
    """Neighbours that are alike in all but how they ran."""

    def alike(job: PastJob) -> object:
        trace = job.trace
        asked = trace.cpus, trace.memory, trace.disk, trace.gpus, trace.accounting_group, trace.attributes
        return job.submitted, job.schedd, job.ad.expr("clusterid"), trace.owner, asked

    return (list(same) for _, same in groupby(jobs, alike))


def as_submitted(job: PastJob) -> Ad:
    return submitted_ad(job.trace, job.owner)


def submit_again(pool: Pool, jobs: Sequence[PastJob], runtimes: Iterable[int]) -> int | None:
    """Jobs that are alike, as one cluster. Returns its number, or None if it is refused."""
    first, common = jobs[0], as_submitted(jobs[0])
    if first.schedd not in pool.wiring.schedds:
        pool.add_schedd(first.schedd)
    base = common.flat()
    behaviours = [job.behaviour(runtime) for job, runtime in zip(jobs, runtimes, strict=False)]
    ads = [Ad({}, base, common.names) for _ in behaviours]
    return pool.submit_ads(ads, first.owner, behaviours, first.schedd, "the pool's history")
