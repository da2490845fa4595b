"""Putting the jobs of a real queue into a new schedd, with their ids, history and claims."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from attrs import evolve

from classad.ad import Ad, Attributes
from classad.memo import LiveAd
from classad.values import as_int, as_str, fold
from classad.vocabulary import HELD, IDLE, ON_A_SLOT, RUNNING, SUSPENDED, VacateReason
from schedd.claims import MatchRecord
from schedd.job import KEPT, Job, JobAd
from schedd.records import Attempt
from schedd.schedd import Schedd


def was_running(ad: Ad) -> bool:
    return ad.get("jobstatus") in ON_A_SLOT


def adopt(schedd: Schedd, ads: Iterable[Ad]) -> Iterator[Job]:
    """Each is queued as it is, with no transforms. One that was running needs `resume` or `run_elsewhere`."""
    names, known = dict(KEPT), None
    bases: dict[int, tuple[Attributes, Attributes]] = {}
    for ad in ads:
        if ad.names is not known:
            names.update(known := ad.names)
        cluster, proc = as_int(ad.get("clusterid")), as_int(ad.get("procid"))
        if was_running(ad):
            own = JobAd(ad.base | ad.attrs, names=names)
        else:
            shared, kept = bases.get(id(ad.base)) or bases.setdefault(id(ad.base), _apart(ad.base))
            own = JobAd(kept | ad.attrs, shared, names)
        status = HELD if ad.get("jobstatus") == HELD else RUNNING if was_running(ad) else IDLE
        job = Job(own, schedd.jobs.signature(own), cluster, proc, None, status)
        schedd.jobs.add(job)
        schedd.shadows.log(job, "submit")
        if status == HELD:
            codes = job.number("holdreasoncode"), job.number("holdreasonsubcode")
            schedd.shadows.log(job, "held", None, VacateReason(as_str(ad.get("holdreason")), *codes))
        schedd.numbers.note(cluster)
        yield job
    schedd.begin_with_queue()


def _apart(base: Attributes) -> tuple[Attributes, Attributes]:
    """What a dump's jobs can go on sharing, and what the schedd may take away from each."""
    kept = {key: expr for key, expr in base.items() if key in KEPT}
    return {key: expr for key, expr in base.items() if key not in kept}, kept


def keep_beat(schedd: Schedd, last_count: int | None) -> None:
    """After the count that `adopt` causes, the next is due when the real schedd's was."""
    schedd.jobs.ads.last_real_count = last_count


def adopt_users(schedd: Schedd, users: Iterable[Ad]) -> None:
    """The limits in what `condor_qusers -long` printed. A record with no ScheddName is every schedd's."""
    for ad in users:
        if "maxjobsrunning" in ad and ad.get("scheddname") in (None, schedd.name):
            schedd.edit_user(as_str(ad.get("user") or ad.get("owner")), as_int(ad.get("maxjobsrunning"), -1))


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
    slot, before = as_str(job.ad.get("remotehost")), job.ad.attrs.copy()
    attempt = Attempt(slot, slot.partition("@")[2], schedd.env.now, 0, 0, 0, 0)
    match = schedd.shadows.launch_without_slot(job, attempt, schedd.jobs.weight(job))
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
