"""The figures of one run. Times are in seconds, and work is in core-seconds."""

from __future__ import annotations

from typing import Any

from attrs import asdict, frozen

from classad.diagnostics import Diagnostic
from matchmaker.output.units import time_text
from matchmaker.runs.summary.dags import DagSummary


@frozen
class Waits:
    """From submission to first start. A job that never started waited until it left, or until the end."""

    mean: float
    median: int
    p95: int
    longest: int
    unfinished: int = 0  # jobs that were still waiting at the end
    exact_below: int | None = (
        None  # the shortest of their waits: a figure from there up is too low, if anything
    )

    def text(self, span: int) -> str:
        is_exact = self.exact_below is None or span < self.exact_below
        return time_text(span, 2) if is_exact else f">{time_text(span, 2)}"


@frozen
class Party:
    """The jobs of one user, of one group, of one size, or of the whole pool."""

    name: str
    jobs: int
    completed: int
    failed: int  # of those completed, with an exit code other than 0
    never_started: int
    waits: Waits | None  # None if there is no job
    work: int  # the cores of their slots, for as long as they ran
    evictions: int  # runs that were cut short, by an eviction, a hold or a removal
    work_lost: int  # in runs that did not complete their job, retries included
    quota: float | None = None  # of a group: the mean over the run, in slot weight


@frozen
class ResourceUse:
    """Means over the run: cores, MiB or devices."""

    name: str  # Cpus, Memory or GPUs
    total: float
    used: float  # in the slots of running jobs
    idle: dict[str, float]  # the rest, by cause, the largest first


@frozen
class DrainCost:
    count: int
    idle: int  # core-seconds of draining machines that ran no job
    evictions: int  # on draining machines
    work_lost: int


@frozen
class TraceSummary:
    file: str
    played: int
    not_played: dict[str, int]  # jobs, by cause
    skipped: dict[str, int]  # records that are no jobs, by cause


@frozen
class Expectation:
    """One `[[expect]]` of the scenario, as judged at second `t`."""

    t: int
    file: str
    line: int
    name: str
    holds: bool
    found: str
    details: str  # of a failure: the ads at fault, and why jobs wait


@frozen
class Summary:
    until: int
    seed: int
    machines: int  # all that were ever in the pool
    capacity: int  # the cores of each machine, for as long as it was in the pool
    utilisation: float  # all work, over capacity
    pool: Party
    statuses: dict[str, int]  # jobs at the end: idle, running, suspended, held, completed, removed
    users: tuple[Party, ...]
    groups: tuple[Party, ...]  # empty if no job names one
    sizes: tuple[Party, ...]  # by cores requested
    refusals: dict[str, int]  # submissions, by file and reason
    traces: tuple[TraceSummary, ...]
    warnings: tuple[Diagnostic, ...]
    expectations: tuple[Expectation, ...] = ()
    resources: tuple[ResourceUse, ...] = ()  # those that the pool has
    drains: DrainCost | None = None
    dags: tuple[DagSummary, ...] = ()

    def use_of(self, resource: str) -> float | None:
        """The share of it that was in the slots of running jobs."""
        return next((use.used / use.total for use in self.resources if use.name == resource), None)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"warnings": [warning.to_json() for warning in self.warnings]}
