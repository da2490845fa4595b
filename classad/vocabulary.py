"""HTCondor's numbers and ids: job statuses, universes, hold and vacate codes, and `12.3`.

They are plain integers because they stand in ads (manual: "Job ClassAd Attributes").
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Final, NamedTuple, TypeAlias

from classad.values import as_int, as_str, fold

if TYPE_CHECKING:
    from classad.ad import Ad

# JobStatus
IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING_OUTPUT, SUSPENDED, FAILED, BLOCKED = range(1, 10)
ON_A_SLOT: Final = (RUNNING, TRANSFERRING_OUTPUT, SUSPENDED)
STATUS_NAMES: Final = {
    IDLE: "idle",
    RUNNING: "running",
    REMOVED: "removed",
    COMPLETED: "completed",
    HELD: "held",
    TRANSFERRING_OUTPUT: "transferring output",
    SUSPENDED: "suspended",
}

# JobUniverse. Docker and container jobs are vanilla jobs.
VANILLA, SCHEDULER, MPI, GRID, JAVA, PARALLEL, LOCAL, VM = 5, 7, 8, 9, 10, 11, 12, 13
UNIVERSE_NAMES: Final = {
    VANILLA: "vanilla",
    SCHEDULER: "scheduler",
    MPI: "mpi",
    GRID: "grid",
    JAVA: "java",
    PARALLEL: "parallel",
    LOCAL: "local",
    VM: "vm",
}
ON_NO_SLOT: Final = (SCHEDULER, GRID, LOCAL)

# HoldReasonCode and VacateReasonCode share one series.
USER_REQUEST: Final = 1
JOB_POLICY: Final = 3
FAILED_TO_CREATE_PROCESS: Final = 6
UNABLE_TO_OPEN_OUTPUT: Final = 7
UNABLE_TO_OPEN_INPUT: Final = 8
TRANSFER_OUTPUT_ERROR: Final = 12
TRANSFER_INPUT_ERROR: Final = 13
SUBMITTED_ON_HOLD: Final = 15
MISSED_DEFERRAL_TIME: Final = 20
STARTD_HELD_JOB: Final = 21
INVALID_CRON_SETTINGS: Final = 25
SYSTEM_POLICY: Final = 26
MAX_TRANSFER_INPUT_EXCEEDED: Final = 32
JOB_OUT_OF_RESOURCES: Final = 34
JOB_DURATION_EXCEEDED: Final = 46
JOB_EXECUTE_EXCEEDED: Final = 47
JOB_POLICY_VACATE: Final = 1000
SYSTEM_POLICY_VACATE: Final = 1001
JOB_SHOULD_REQUEUE: Final = 1005
RECONNECT_FAILED: Final = 1008
CLAIM_DEACTIVATED: Final = 1009
STARTD_PREEMPT_EXPRESSION: Final = 1011
STARTD_SHUTDOWN: Final = 1013
STARTD_DRAINING: Final = 1014
STARTD_RELEASE_COMMAND: Final = 1017
STARTD_PREEMPTING_CLAIM_RANK: Final = 1018
STARTD_PREEMPTING_CLAIM_USER_PRIO: Final = 1019
SCHEDD_VACATE: Final = 1022
JOB_REMOVED: Final = 1023
ACTIVATION_REFUSED_NO_MATCH: Final = 1027

# These name the members of NumHoldsByReason and NumVacatesByReason.
CODE_NAMES: Final = {
    USER_REQUEST: "UserRequest",
    JOB_POLICY: "JobPolicy",
    FAILED_TO_CREATE_PROCESS: "FailedToCreateProcess",
    UNABLE_TO_OPEN_OUTPUT: "UnableToOpenOutput",
    UNABLE_TO_OPEN_INPUT: "UnableToOpenInput",
    TRANSFER_OUTPUT_ERROR: "TransferOutputError",
    TRANSFER_INPUT_ERROR: "TransferInputError",
    SUBMITTED_ON_HOLD: "SubmittedOnHold",
    MISSED_DEFERRAL_TIME: "MissedDeferredExecutionTime",
    STARTD_HELD_JOB: "StartdHeldJob",
    INVALID_CRON_SETTINGS: "InvalidCronSettings",
    SYSTEM_POLICY: "SystemPolicy",
    MAX_TRANSFER_INPUT_EXCEEDED: "MaxTransferInputSizeExceeded",
    JOB_OUT_OF_RESOURCES: "JobOutOfResources",
    JOB_DURATION_EXCEEDED: "JobDurationExceeded",
    JOB_EXECUTE_EXCEEDED: "JobExecuteExceeded",
    JOB_POLICY_VACATE: "JobPolicyVacate",
    SYSTEM_POLICY_VACATE: "SystemPolicyVacate",
    JOB_SHOULD_REQUEUE: "JobShouldRequeue",
    RECONNECT_FAILED: "ReconnectFailed",
    CLAIM_DEACTIVATED: "ClaimDeactivated",
    STARTD_PREEMPT_EXPRESSION: "StartdPreemptExpression",
    STARTD_SHUTDOWN: "StartdShutdown",
    STARTD_DRAINING: "StartdDraining",
    STARTD_RELEASE_COMMAND: "StartdReleaseCommand",
    STARTD_PREEMPTING_CLAIM_RANK: "StartdPreemptingClaimRank",
    STARTD_PREEMPTING_CLAIM_USER_PRIO: "StartdPreemptingClaimUserPrio",
    SCHEDD_VACATE: "ScheddVacate",
    JOB_REMOVED: "JobRemoved",
    ACTIVATION_REFUSED_NO_MATCH: "ActivationRefusedNoMatch",
}


class VacateReason(NamedTuple):
    """Why a job must stop, as its VacateReason or HoldReason will say."""

    text: str
    code: int = 0
    subcode: int = 0

    @property
    def asks_for_hold(self) -> bool:
        """When it comes from the slot. A subcode of -1000 or less turns a hold into an eviction."""
        return 0 < self.code < JOB_POLICY_VACATE and self.subcode > -JOB_POLICY_VACATE


JobKey: TypeAlias = tuple[str, int, int]  # schedd, cluster and proc

_JOB_ID: Final = re.compile(r"([0-9]{1,18})(?:\.([0-9]{1,18})?)?")


def parse_job_id(word: str) -> tuple[int, int | None] | None:
    """The cluster and proc of `12.3`, or the cluster alone of `12`."""
    found = _JOB_ID.fullmatch(word.strip())
    return (int(found[1]), int(found[2]) if found[2] else None) if found else None


def job_id(job: Ad) -> str:
    return f"{as_int(job.expr('clusterid'))}.{as_int(job.expr('procid'))}"


def schedd_name(job: Ad) -> str:
    return as_str(job.expr("globaljobid")).partition("#")[0]


def names_schedd(typed: str, schedd: str) -> bool:
    """People name a schedd in full, or without its domain."""
    return fold(typed) in (fold(schedd), fold(schedd).partition(".")[0])


# Attributes that a daemon gives to no ordinary client, by key.
PRIVATE_ATTRIBUTES: Final = frozenset(
    {"capability", "childclaimids", "claimid", "claimidlist", "claimids", "transferkey"}
)
PRIVATE_PREFIX: Final = "_condor_priv"
