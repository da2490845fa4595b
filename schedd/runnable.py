"""Whether a job wants a slot from the negotiator. The schedd, `negotiate` and `why` all ask here."""

from __future__ import annotations

from enum import Enum, auto
from typing import Final, NamedTuple

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.values import as_int, as_str, is_true
from classad.vocabulary import IDLE, MPI, ON_NO_SLOT, PARALLEL, SCHEDULER

LASTING_KEYS: Final = (
    "jobuniverse",
    "isnoopjob",
    "jobcooldownexpiration",
    "wantparallelscheduling",
    "managed",
)
KEYS: Final = ("jobstatus", *LASTING_KEYS)


class NotRunnable(Enum):
    NOT_IDLE = auto()
    NO_OP = auto()
    NEEDS_NO_SLOT = auto()  # it runs on the access point, or in another system
    DEDICATED = auto()  # the dedicated scheduler asks for its slots
    COOLING_DOWN = auto()


class Readiness(NamedTuple):
    """What a job's ad says whatever its status and the time, so that a running schedd may remember it."""

    hindrance: NotRunnable | None
    cooled_at: int  # the first second after its cool-down

    def at(self, status: int, now: int) -> NotRunnable | None:
        if status != IDLE:
            return NotRunnable.NOT_IDLE
        return self.hindrance or (NotRunnable.COOLING_DOWN if now < self.cooled_at else None)


def readiness(job: Ad, env: Env) -> Readiness:
    """Only `LASTING_KEYS` are read."""
    universe, no_op, cooling, parallel, managed = (attribute(job, key, None, env) for key in LASTING_KEYS)
    if is_true(no_op):
        hindrance = NotRunnable.NO_OP
    elif (
        as_int(universe) in ON_NO_SLOT or managed == "External"
    ):  # as the job router marks what it has routed
        hindrance = NotRunnable.NEEDS_NO_SLOT
    elif as_int(universe) in (MPI, PARALLEL) or is_true(parallel):
        hindrance = NotRunnable.DEDICATED
    else:
        hindrance = None
    return Readiness(hindrance, as_int(cooling, -1) + 1)


def why_not_runnable(job: Ad, env: Env) -> NotRunnable | None:
    """None if the job wants a slot now. Only `KEYS` are read."""
    return readiness(job, env).at(as_int(attribute(job, "jobstatus", None, env), IDLE), env.now)


def is_dagman(job: Ad) -> bool:
    """Such a job wants no slot itself, and submits those that do."""
    return job.expr("jobuniverse") == SCHEDULER and as_str(job.expr("cmd")).endswith(
        ("condor_dagman", "condor_dagman.exe")
    )
