"""What a user can do to a queued job, and in which states (manual: "condor_hold" and "condor_rm")."""

from __future__ import annotations

from enum import IntEnum

from classad.vocabulary import COMPLETED, HELD, REMOVED, RUNNING, USER_REQUEST
from schedd.job import Job


class JobAction(IntEnum):
    HOLD = 1
    RELEASE = 2
    REMOVE = 3
    FORCE_REMOVAL = 4
    VACATE = 5
    VACATE_FAST = 6


class ActionResult(IntEnum):
    ERROR = 0
    SUCCESS = 1
    NOT_FOUND = 2
    BAD_STATUS = 3
    ALREADY_DONE = 4
    PERMISSION_DENIED = 5


def result_of(action: JobAction, job: Job) -> ActionResult:
    if action is JobAction.HOLD:
        if job.status in (REMOVED, COMPLETED):
            return ActionResult.PERMISSION_DENIED
        is_done = job.status == HELD and job.number("holdreasoncode") == USER_REQUEST
        return ActionResult.ALREADY_DONE if is_done else ActionResult.SUCCESS
    if action is JobAction.REMOVE:
        return ActionResult.ALREADY_DONE if job.status == REMOVED else ActionResult.SUCCESS
    needed = {JobAction.RELEASE: HELD, JobAction.FORCE_REMOVAL: REMOVED}.get(action, RUNNING)
    return ActionResult.SUCCESS if job.status == needed else ActionResult.BAD_STATUS
