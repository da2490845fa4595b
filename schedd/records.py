"""What a schedd reports of its jobs."""

from __future__ import annotations

from typing import Final, Literal, TypeAlias

from attrs import define, frozen

EventName: TypeAlias = Literal[
    "submit", "execute", "suspended", "unsuspended", "evicted", "held", "released", "aborted", "terminated",
    "disconnected", "reconnected", "reconnect_failed",
]  # fmt: skip
# The events that neither begin nor end a run.
MID_RUN: Final = frozenset({"suspended", "unsuspended", "disconnected", "reconnected", "reconnect_failed"})


@define(unsafe_hash=True)
class JobFacts:
    """Whose a job is and what it asks for. Jobs that are alike share one, and nobody changes it."""

    schedd: str
    owner: str
    submitter: str  # user@domain, or group.user@domain
    group: str  # as the job names it; empty if none
    cpus: int
    memory: int  # MiB
    disk: int  # KiB
    gpus: int


@define
class Attempt:
    """One run of a job, and the size of the slot that it got. On the access point it has neither."""

    slot: str
    machine: str
    started: int
    cpus: int
    memory: int
    disk: int
    gpus: int


@define
class JobEvent:
    """One entry of the job event log. Whichever event ends a run carries its attempt."""

    time: int  # since the epoch
    event: EventName
    cluster: int
    proc: int
    facts: JobFacts
    attempt: Attempt | None = None  # None if the job was not running
    exit_code: int | None = None  # terminated, a retry's evicted or a hold on exit; -9 for signal 9
    memory_used: int = 0  # MiB
    reason: str = ""  # of evicted, held, released and aborted
    code: int = 0  # HoldReasonCode, or VacateReasonCode
    subcode: int = 0


@frozen
class Refusal:
    """A submission that the schedd turned down."""

    time: int
    schedd: str
    owner: str
    file: str
    reason: str
