"""What a user can do to a queued job, and in which states (manual: "condor_hold" and "condor_rm")."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Final

from classad.vocabulary import (
    COMPLETED,
    HELD,
    IDLE,
    REMOVED,
    RUNNING,
    SCHEDD_VACATE,
    USER_REQUEST,
    VacateReason,
)
from schedd.claims import ScheddMessage
from schedd.job import Job
from schedd.shadow import Shadows

_VACATED_BY_USER: Final = VacateReason("Job vacated by schedd", SCHEDD_VACATE)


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


class Actions:
    """Carries them out, for a user or for the periodic policy of a job that has no shadow."""

    def __init__(self, shadows: Shadows, on_release: Callable[[], None]) -> None:
        self._shadows, self._jobs, self._on_release = shadows, shadows.jobs, on_release

    def act(self, action: JobAction, job: Job, reason: str, subcode: int = 0) -> ActionResult:
        if (result := result_of(action, job)) is not ActionResult.SUCCESS:
            return result
        if action is JobAction.HOLD:
            self.hold(job, VacateReason(reason, USER_REQUEST, subcode))
        elif action is JobAction.RELEASE:
            self.release(job, VacateReason(reason))
        elif action is JobAction.REMOVE:
            self.remove(job, VacateReason(reason))
        elif action is JobAction.FORCE_REMOVAL:
            self._jobs.write(job, {"leavejobinqueue": False})
            if not job.match:
                self._shadows.retire(job)
        elif job.match and not job.match.stop:
            self._shadows.stop(job.match, "vacate", _VACATED_BY_USER)
        if job.match and action in (JobAction.FORCE_REMOVAL, JobAction.VACATE_FAST):
            self._shadows.outbox.messages.append(ScheddMessage("kill", job.match))
        return result

    def _is_running(self, job: Job, reason: VacateReason) -> bool:
        """Take the job from its match. If it runs that takes a while, and its event is logged afterwards."""
        match = job.match
        if match and match.attempt:
            self._shadows.stop(match, "user", reason)
            return True
        if match:
            self._shadows.detach(match)
            self._shadows.outbox.messages.append(ScheddMessage("release", match))
        return False

    def hold(self, job: Job, reason: VacateReason) -> None:
        job.note_hold(reason, self._jobs.env.now)
        if not self._is_running(job, reason):
            self._shadows.hold(job, reason)

    def release(self, job: Job, reason: VacateReason) -> None:
        if job.match and job.match.stop:  # it is still on its way out
            self._shadows.log(job, "held", None, job.match.stop[1])
        job.note_end_of_hold()
        job.set_status(IDLE, self._jobs.env.now)
        job.ad.attrs["releasereason"] = reason.text
        self._shadows.log(job, "released", None, reason)
        if not job.match:
            self._jobs.settle(job)
            self._on_release()

    def remove(self, job: Job, reason: VacateReason) -> None:
        self._shadows.note_removal(job, reason)
        if not self._is_running(job, reason):
            self._shadows.log(job, "aborted", None, reason)
            self._shadows.retire(job)
