"""What a pool hands to its observer. Every time in a record counts from the epoch."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from attrs import Factory, define, frozen

from classad.ad import Ad
from classad.diagnostics import Diagnostic
from schedd.records import JobEvent, Refusal
from startd.records import SlotChange


@frozen
class MachineChange:
    """A machine joined the pool, or left it."""

    time: int
    machine: str
    joined: bool
    cpus: int
    memory: int
    disk: int
    gpus: int


@frozen
class Notice:
    """A warning about the run. Each is given once."""

    time: int
    diagnostic: Diagnostic


# A name; 1 for a group; the weight of the slots that it holds; its running and its idle jobs; a submitter's
# effective priority; a group's quota.
Standing: TypeAlias = tuple[str, int, float, int, int, float, float]


@frozen
class Sample:
    """Every submitter and group at one moment."""

    time: int
    standings: list[Standing]


@define
class Records:
    """One batch. Each list is in order of time, and the observer may keep it."""

    jobs: list[JobEvent] = Factory(list)
    slots: list[SlotChange] = Factory(list)
    machines: list[MachineChange] = Factory(list)
    refusals: list[Refusal] = Factory(list)
    notices: list[Notice] = Factory(list)
    finished: list[Ad] = Factory(list)  # the final ads of jobs that left the queue
    samples: list[Sample] = Factory(list)
    until: int = 0  # how far the pool had run


Observer: TypeAlias = Callable[[Records], None]
