"""Whether a job wants a slot from the negotiator. The schedd, `negotiate` and `why` all ask here."""

from __future__ import annotations

from enum import Enum, auto
from typing import Final

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.values import as_int, is_true
from classad.vocabulary import IDLE, MPI, ON_NO_SLOT, PARALLEL

KEYS: Final = ("jobstatus", "jobuniverse", "isnoopjob", "jobcooldownexpiration", "wantparallelscheduling")


class NotRunnable(Enum):
    NOT_IDLE = auto()
    NEEDS_NO_SLOT = auto()  # it runs on the access point, or in another system
    DEDICATED = auto()  # the dedicated scheduler asks for its slots
    NO_OP = auto()
    COOLING_DOWN = auto()


def why_not_runnable(job: Ad, env: Env) -> NotRunnable | None:
    """None if the schedd offers this job to the negotiator. Only `KEYS` are read."""
    status, universe, no_op, cooling, parallel = (attribute(job, key, None, env) for key in KEYS)
    if as_int(status, IDLE) != IDLE:
        return NotRunnable.NOT_IDLE
    if as_int(universe) in ON_NO_SLOT:
        return NotRunnable.NEEDS_NO_SLOT
    if as_int(universe) in (MPI, PARALLEL) or is_true(parallel):
        return NotRunnable.DEDICATED
    if is_true(no_op):
        return NotRunnable.NO_OP
    if as_int(cooling, env.now - 1) >= env.now:
        return NotRunnable.COOLING_DOWN
    return None
