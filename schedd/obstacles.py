"""What keeps an idle job waiting on the schedd's own side, as data. `why` prints what it is told here."""

from __future__ import annotations

from typing import Final, Literal

from attrs import frozen

from classad.ad import Ad
from classad.references import reads_through
from classad.syntax.nodes import Node, Reference
from classad.vocabulary import GRID, SCHEDULER
from schedd.deferral import deferral_of
from schedd.job import Job
from schedd.jobs import with_constraint
from schedd.local import START_KNOBS, LocalRefusal
from schedd.runnable import NotRunnable
from schedd.schedd import Schedd

_DEDICATED: Final = "needs dedicated slots, which the dedicated scheduler claims for parallel jobs"


@frozen
class Obstacle:
    kind: Literal[
        "limit",  # the schedd runs or offers no more jobs
        "timer",  # the job waits until a time
        "missed",  # that time has passed for good
        "cool-down",
        "requirements",  # the Requirements of the first of `ads` is not true of the second
        "dedicated",
        "elsewhere",  # it needs nothing from this pool
    ]
    text: str  # the rest of a sentence that starts "Job 1.0"
    knob: str = ""  # the setting that decides, which `why` shows with its value, file and line
    until: int | None = None  # when it ends by itself
    ads: tuple[Ad, Ad] | None = None


def obstacle(schedd: Schedd, job: Job) -> Obstacle | None:
    """For a job that has not started after a cycle. None leaves the answer to the negotiator and the startd.

    Of the jobs that the schedd offers, `why` asks only about the first that is left in each request.
    """
    if job.match:
        return _on_its_slot(schedd, job)
    reason = job.place.readiness.at(job.status, schedd.env.now)
    if reason is NotRunnable.NOT_IDLE:
        return None
    if reason is NotRunnable.DEDICATED:
        return Obstacle("dedicated", _DEDICATED)
    if reason is NotRunnable.NO_OP:
        return Obstacle("elsewhere", "uses no slot: it is a no-op job, which ends without running")
    if reason is NotRunnable.COOLING_DOWN:
        until = job.place.readiness.cooled_at
        return Obstacle("cool-down", "is cooling down after its last attempt", until=until)
    if job.place.is_local:
        return _deferred(schedd, job) or _on_the_access_point(schedd, job)
    if job.place.universe == GRID:
        text = "uses no slot: a grid universe job goes to the system that its GridResource names"
        return Obstacle("elsewhere", text)
    if reason is NotRunnable.NEEDS_NO_SLOT:
        return Obstacle("elsewhere", "uses no slot: the job router, or another program, manages it")
    return _deferred(schedd, job) or _not_offered(schedd, job)


def as_offered(schedd: Schedd, job: Job) -> Ad:
    """The job's ad, with any condition that the schedd sets on its slot."""
    constraint = schedd.shadows.restrictions.constraint(job)
    return (
        with_constraint(job.ad, constraint)
        if job.run and isinstance(constraint, Node) and not job.place.is_local
        else job.ad
    )


def _jobs(count: float) -> str:
    return "1 job" if count == 1 else f"{count:,} jobs"


def _on_its_slot(schedd: Schedd, job: Job) -> Obstacle | None:
    match, throttle = job.match, schedd.shadows.throttle
    assert match
    if match.is_throttled:
        text = f"has {match.slot.text('name')}, and waits for its turn: the schedd pauses between starts"
        return Obstacle("timer", text, "JOB_START_DELAY" if throttle.delay else "")
    if match.attempt and not match.has_executed and "deferraltime" in job.ad:
        text = f"has {match.attempt.slot or 'its starter'}, and waits there for its DeferralTime"
        return Obstacle("timer", text, until=deferral_of(job.ad, schedd.env).time)
    return None


def _deferred(schedd: Schedd, job: Job) -> Obstacle | None:
    """It is the job's own Requirements that keeps it from a slot, so one that leaves the time out is not."""
    if (
        "deferraltime" not in job.ad
        or "deferraltime" not in reads_through([Reference("Requirements")], job.ad).my
    ):
        return None
    times, now = deferral_of(job.ad, schedd.env), schedd.env.now
    if now < times.opens:
        source = "next cron time" if job.place.is_cron else "DeferralTime"
        text = f"is deferred: its {source} is in {times.time - now:,} s, and it is matched shortly before"
        return Obstacle("timer", text, until=times.opens)
    if now >= times.closes and not job.place.is_cron:
        text = f"never matches: its DeferralTime and DeferralWindow ended {now - times.closes:,} s ago"
        return Obstacle("missed", text)
    return None


def _user_limit(job: Job) -> Obstacle:
    most = _jobs(job.place.user.max_running)
    return Obstacle(
        "limit", f"waits: {job.facts.owner} may run {most} at once, by MaxJobsRunning in condor_qusers"
    )


def _on_the_access_point(schedd: Schedd, job: Job) -> Obstacle | None:
    point, universe = schedd.access_point, job.place.universe
    host = point.host_ad()
    match point.refusal(job, host):
        case LocalRefusal.USER_LIMIT:
            return _user_limit(job)
        case LocalRefusal.START:
            key = "totalschedulerjobsrunning" if universe == SCHEDULER else "totallocaljobsrunning"
            text = f"waits: the schedd, which runs {_jobs(host[key])} of that universe, does not start it"
            return Obstacle("limit", text, START_KNOBS[universe])
        case LocalRefusal.REQUIREMENTS:
            cpus, memory = host["Cpus"], host["Memory"]
            text = f"cannot start on the access point, taken to have Cpus = {cpus} and Memory = {memory}"
            return Obstacle("requirements", text, "DETECTED_CPUS", ads=(job.ad, host))
        case LocalRefusal.OWNER_LIMIT:
            most = _jobs(point.most_per_owner)
            text = f"waits: {job.facts.owner} may run {most} of the scheduler universe at once"
            return Obstacle("limit", text, "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER")
    return None


def _not_offered(schedd: Schedd, job: Job) -> Obstacle | None:
    offers, restrictions = schedd.offers, schedd.shadows.restrictions
    if offers.is_curbed:
        return Obstacle("limit", "waits: its schedd asks for no slots", "CURB_MATCHMAKING")
    if restrictions.is_ruled_out(restrictions.constraint(job)):
        return Obstacle("limit", "waits: its schedd does not offer it", "START_VANILLA_UNIVERSE")
    if job.place.user.room <= 0:
        return _user_limit(job)
    if schedd.room <= 0:
        text = f"waits: its schedd runs at most {_jobs(offers.most_running)} at once"
        return Obstacle("limit", text, "MAX_JOBS_RUNNING")
    if (cut := offers.cuts.get(job.queue)) and job.order > cut.last:
        _, cluster, proc = cut.last
        text = (
            f"is not offered to the negotiator: its schedd has room for {_jobs(cut.budget)}, and offers only "
            f"that many of its submitter's, up to job {cluster}.{proc}, whether or not they can match"
        )
        return Obstacle("limit", text, "MAX_JOBS_RUNNING")
    return None
