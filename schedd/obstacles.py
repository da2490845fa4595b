"""What keeps an idle job waiting on the schedd's own side, as data. `why` prints what it is told here."""

from __future__ import annotations

from typing import Final, Literal

from attrs import frozen

from classad.ad import Ad
from classad.vocabulary import GRID
from schedd.job import Job
from schedd.runnable import NotRunnable, why_not_runnable
from schedd.schedd import Schedd

_DEDICATED: Final = "needs dedicated slots, which the dedicated scheduler claims for parallel jobs"


@frozen
class Obstacle:
    kind: Literal[
        "limit",  # the schedd runs or offers no more jobs
        "timer",  # the job waits until a time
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
    reason = why_not_runnable(job.ad, schedd.env)
    if reason is NotRunnable.DEDICATED:
        return Obstacle("dedicated", _DEDICATED)
    if reason is NotRunnable.NO_OP:
        return Obstacle("elsewhere", "uses no slot: it is a no-op job, which ends without running")
    if reason is NotRunnable.NEEDS_NO_SLOT:
        if job.number("jobuniverse") == GRID:
            text = "a grid universe job goes to the system that its GridResource names"
        else:
            text = "local universe and scheduler universe jobs run on the access point"
        return Obstacle("elsewhere", f"uses no slot: {text}")
    if reason is NotRunnable.COOLING_DOWN:
        until = job.number("jobcooldownexpiration") + 1
        return Obstacle("cool-down", "is cooling down after its last attempt", until=until)
    if job.match is None and schedd.shadows.matches >= schedd.most_running:
        jobs = "1 job" if schedd.most_running == 1 else f"{schedd.most_running:,} jobs"
        return Obstacle("limit", f"waits: its schedd runs at most {jobs} at once", "MAX_JOBS_RUNNING")
    return None
