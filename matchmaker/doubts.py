"""What we do not know about a pool. Where that bears on a job, `why` says "cannot tell" and names it."""

from __future__ import annotations

from enum import IntEnum

from attrs import frozen

from classad.diagnostics import Location


class StartStep(IntEnum):
    """The steps from the queue to a start. A doubt about one bears on the jobs that get that far."""

    OFFER = 1  # whether the schedd offers the job
    MATCH = 2  # which slots match it
    SHARE = 3  # who gets those slots: priorities, quotas, limits and other jobs
    CLAIM = 4  # whether the startd takes the job that it is matched to


@frozen
class Doubt:
    name: str  # of the setting, attribute, daemon or file
    text: str  # a whole sentence, such as "The queue of ap2 could not be read, and its jobs may come first."
    stage: StartStep = StartStep.OFFER
    location: Location | None = None
    schedd: str = ""  # if it bears only on the jobs of this schedd
    machine: str = ""  # if it bears only on the jobs that are given a slot of this machine
