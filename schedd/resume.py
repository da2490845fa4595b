"""Putting the jobs of a real queue into a new schedd, with their ids, history and claims."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Final

from attrs import evolve, frozen

from classad.ad import Ad, Attributes
from classad.memo import LiveAd
from classad.values import as_int, as_str, fold
from classad.vocabulary import HELD, IDLE, ON_A_SLOT, RUNNING, SUSPENDED, VacateReason
from schedd.claims import MatchRecord
from schedd.intake import Hidden, JobFactory, QueueLimits, completed, is_plain
from schedd.job import KEPT, Job, JobAd
from schedd.records import Attempt
from schedd.schedd import Schedd
from schedd.submitted import NOT_SUBMITTED

_LARGE_CLUSTER: Final = 8  # jobs that are worth a base of their own


def was_running(ad: Ad) -> bool:
    return ad.expr("jobstatus") in ON_A_SLOT


class _Base:
    """What some jobs of a dump can share: that of `first` and its cluster, or the dump's own base."""

    def __init__(self, attrs: Attributes, first: Ad | None = None, cluster: int = 0) -> None:
        self._kept = {
            key: expr for key, expr in attrs.items() if key in KEPT
        }  # the schedd may take these away
        self.attrs = {key: expr for key, expr in attrs.items() if key not in KEPT}
        self.is_plain, self._first, self._cluster = is_plain(self.attrs), first, cluster

    def fits(self, ad: Ad, cluster: int) -> bool:
        first = self._first
        return (
            cluster == self._cluster
            and first is not None
            and ad.base is first.base
            and ad.attrs.keys() == first.attrs.keys()
        )

    def beyond(self, ad: Ad) -> Attributes:
        if not self.attrs:
            return ad.base | ad.attrs
        if self._first is None:
            return self._kept | ad.attrs
        shared = self.attrs.get
        return self._kept | {key: expr for key, expr in ad.attrs.items() if shared(key) is not expr}


def adopt(schedd: Schedd, ads: Iterable[Ad]) -> Iterator[Job]:
    """Each is queued as it is, with no transforms. One that was running needs `resume` or `run_elsewhere`."""
    names, known = dict(KEPT), None
    ads, jobs = list(ads), schedd.jobs
    sizes, bases = Counter(ad.expr("clusterid") for ad in ads), dict[int, _Base]()
    base: _Base | None = None  # of the latest large cluster
    for ad in ads:
        if ad.names is not known:
            names.update(known := ad.names)
        cluster, proc = as_int(ad.expr("clusterid")), as_int(ad.expr("procid"))
        if was_running(ad):
            shared = _Base({})
        elif base and base.fits(ad, cluster):
            shared = base
        elif sizes.pop(cluster, 0) >= _LARGE_CLUSTER:
            shared = base = _Base(ad.flat(), ad, cluster)
        else:
            shared = bases.get(id(ad.base)) or bases.setdefault(id(ad.base), _Base(ad.base))
        own = JobAd(shared.beyond(ad), shared.attrs, names)
        status = HELD if ad.expr("jobstatus") == HELD else RUNNING if was_running(ad) else IDLE
        job = Job(own, jobs.signature(own), cluster, proc, None, status)
        job.is_plain = jobs.shortcuts and shared.is_plain and is_plain(own.attrs)
        schedd.jobs.add(job)
        schedd.shadows.log(job, "submit")
        if status == HELD:
            codes = job.number("holdreasoncode"), job.number("holdreasonsubcode")
            schedd.shadows.log(job, "held", None, VacateReason(as_str(ad.expr("holdreason")), *codes))
        schedd.numbers.note(cluster)
        yield job
    schedd.begin_with_queue()


def keep_beat(schedd: Schedd, last_count: int | None) -> None:
    """After the count that `adopt` causes, the next is due when the real schedd's was."""
    schedd.jobs.ads.last_real_count = last_count


def adopt_users(schedd: Schedd, users: Iterable[Ad]) -> None:
    """The limits in what `condor_qusers -long` printed. A record with no ScheddName is every schedd's."""
    for ad in users:
        if "maxjobsrunning" in ad and ad.expr("scheddname") in (None, schedd.name):
            schedd.edit_user(
                as_str(ad.expr("user") or ad.expr("owner")), as_int(ad.expr("maxjobsrunning"), -1)
            )


def resume(schedd: Schedd, job: Job, slot: LiveAd, started: int) -> MatchRecord:
    """The job has run on this slot since `started`. Its events tell only of the time from now."""
    shadows, before = schedd.shadows, job.ad.attrs.copy()
    match = MatchRecord(job.queue, None, slot, fold(slot.text("concurrencylimits")))
    match.keep_idle = job.number("keepclaimidle")
    shadows.launch(shadows.assign(match, job))
    _carry_on(schedd, job, match, before)
    assert match.attempt
    match.attempt = evolve(match.attempt, started=started)
    if before.get("jobstatus") == SUSPENDED:
        job.status = SUSPENDED
        shadows.log(job, "suspended", match)
    schedd.jobs.look_ahead(job)
    return match


def run_elsewhere(schedd: Schedd, job: Job) -> None:
    """A job whose slot is unknown, or that needs none, holds no cores of the pool. Its schedd counts it."""
    slot, before = as_str(job.ad.expr("remotehost")), job.ad.attrs.copy()
    attempt = Attempt(slot, slot.partition("@")[2], schedd.env.now, 0, 0, 0, 0)
    match = schedd.shadows.launch_without_slot(job, attempt, job.place.weight)
    match.has_starter = False
    _carry_on(schedd, job, match, before)
    schedd.jobs.look_ahead(job)


def _carry_on(schedd: Schedd, job: Job, match: MatchRecord, before: Attributes) -> None:
    """The launch was no new one: nothing is started, and the ad stays as it was."""
    schedd.outbox.messages.pop()
    match.has_executed = True
    schedd.shadows.log(job, "execute", match)
    job.ad.attrs.pop("joblaststartdate", None)
    schedd.jobs.write(job, before)


def end_elsewhere(schedd: Schedd, job: Job, now: int) -> None:
    if job.match and not job.match.has_starter:
        schedd.exited(job.match, 0, now)


@frozen
class _Alike(Sequence[Ad]):
    """A cluster's jobs, each made only when it is asked for."""

    first: Ad
    total: int

    def __len__(self) -> int:
        return self.total

    def __getitem__(self, proc: Any) -> Any:
        return Ad({"procid": proc, "jobstatus": IDLE}, self.first.base, self.first.names)


def resume_factories(schedd: Schedd, jobs: Iterable[Job], hidden: Hidden) -> Iterator[int]:
    """Call it before the running jobs are resumed. Yields how many more jobs each is to make.

    The items that a factory has yet to use are in no ad, so its jobs are made like its latest.
    """
    clusters = defaultdict(list)
    for job in jobs:
        if "jobmaterializenextprocid" in job.ad and not job.number("jobmaterializepaused"):
            clusters[job.cluster].append(job)
    limits = QueueLimits(schedd.config)
    for number, members in clusters.items():
        latest = max(members, key=lambda job: job.proc).ad
        made, total = as_int(latest.expr("jobmaterializenextprocid")), as_int(latest.expr("totalsubmitprocs"))
        if made >= total:
            continue
        submitted = {key: expr for key, expr in latest.flat().items() if not NOT_SUBMITTED.fullmatch(key)}
        owner = as_str(latest.expr("owner"))
        (first,) = completed([Ad(submitted, names=latest.names)], number, owner, as_int(latest.expr("qdate")))
        factory = JobFactory(
            schedd.jobs, schedd.shadows.rounding, schedd.spellings, number, _Alike(first, total),
            hidden, schedd.jobs.users[owner], is_late=True,
            most=min(_limit(latest, "jobmaterializelimit"), limits.per_late_cluster),
            most_idle=_limit(latest, "jobmaterializemaxidle"), most_owned=limits.per_owner, made=made,
        )  # fmt: skip
        for job in members:
            job.factory = factory
        yield total - made


def _limit(ad: Ad, key: str) -> float:
    return limit if (limit := as_int(ad.expr(key))) > 0 else math.inf
