"""What every trace reader gives: jobs in one shape, and an account of what it could not use."""

from __future__ import annotations

from collections import Counter
from typing import Final, Literal, NamedTuple, TypeAlias

from attrs import Factory, define, evolve, frozen

from classad.diagnostics import InputError
from matchmaker.output.sqlite import SqlColumn, SqlTable
from matchmaker.secrets import Secrets

MemoryUnit: TypeAlias = Literal["KB", "MB", "GB"]
NumberedLine: TypeAlias = tuple[str, int, str]  # a file's name, and the number and text of one of its lines

LARGEST: Final = 10**15  # of any number in a trace
MEBIBYTES: Final = {"KB": 1 / 1024, "MB": 1, "GB": 1024, "TB": 1024**2}
LISTED_TWICE: Final = "a job that is listed twice"
_DAMAGED: Final = "a damaged record"
_SKIP: Final = "mend the record, or go on without it: -skip-damaged, or skip_damaged in a scenario"


class TraceJob(NamedTuple):
    """A row of `JOBS`. None means that the trace does not tell."""

    id: str
    owner: str = ""
    accounting_group: str = ""
    queue: str = ""
    submitted: int | None = None
    started: int | None = None
    ended: int | None = None
    runtime: int | None = None
    time_limit: int | None = None
    cpus: int | None = None
    memory: int | None = None
    disk: int | None = None
    gpus: int | None = None
    memory_used: int | None = None
    status: str = "unfinished"
    exit_code: int | None = None
    host: str = ""
    problem: str = ""
    attributes: str = ""
    holds: int | None = None
    hold_reason: str = ""
    hold_code: int | None = None


JOBS: Final = SqlTable(
    "jobs",
    "One row for each job. A number that the trace does not give is NULL, and such text is empty.",
    SqlColumn("id", "TEXT", "as in the trace; `12.3` for a proc or an array element"),
    SqlColumn("owner", "TEXT", "who submitted it"),
    SqlColumn("accounting_group", "TEXT", "its group or project"),
    SqlColumn("queue", "TEXT", "the queue that it was submitted to"),
    SqlColumn("submitted", "INTEGER", "seconds since 1970"),
    SqlColumn("started", "INTEGER", "its last start"),
    SqlColumn("ended", "INTEGER", "when it completed or was removed"),
    SqlColumn("runtime", "INTEGER", "seconds of its last run"),
    SqlColumn("time_limit", "INTEGER", "seconds requested"),
    SqlColumn("cpus", "INTEGER", "requested"),
    SqlColumn("memory", "INTEGER", "requested, in MiB"),
    SqlColumn("disk", "INTEGER", "requested, in KiB"),
    SqlColumn("gpus", "INTEGER", "requested"),
    SqlColumn("memory_used", "INTEGER", "MiB"),
    SqlColumn("status", "TEXT", "completed (whatever the exit code), removed or unfinished"),
    SqlColumn("exit_code", "INTEGER", "128 plus the signal, if one killed it"),
    SqlColumn("host", "TEXT", "where it last ran"),
    SqlColumn("problem", "TEXT", "why a scenario cannot play it; empty if it can"),
    SqlColumn("attributes", "TEXT", "from condor_history: what else it was submitted with, as `-long` lines"),
    SqlColumn("holds", "INTEGER", "how often it was held"),
    SqlColumn("hold_reason", "TEXT", "that of its last hold"),
    SqlColumn("hold_code", "INTEGER", "and its HoldReasonCode"),
)


@define
class ImportCounts:
    """Complete once the last job has been read."""

    format: str = ""
    jobs: int = 0
    problems: Counter[str] = Factory(Counter)  # jobs that a scenario cannot play, by cause
    skipped: Counter[str] = Factory(Counter)  # records, or parts of them, that gave no job, by cause
    left_out: set[str] = Factory(set)  # attributes that jobs were submitted with, and that are private
    warnings: list[str] = Factory(list)


@frozen
class TraceReading:
    """What one reading of a trace was asked for, and its account so far."""

    account: ImportCounts
    memory_unit: MemoryUnit | None  # None for the format's own
    skip_damaged: bool
    secrets: Secrets

    def damaged(self, error: InputError) -> None:
        if not self.skip_damaged:
            raise InputError(evolve(error.diagnostic, fix=error.diagnostic.fix or _SKIP)) from None
        if not self.account.skipped[_DAMAGED]:
            self.account.warnings.append(f"the first damaged record: {str(error).splitlines()[0]}")
        self.account.skipped[_DAMAGED] += 1


def problem_of(job: TraceJob) -> str:
    if job.problem:
        return job.problem
    if job.submitted is None:
        return "no time of submission"
    if job.status == "unfinished":
        return "had not ended"
    if job.runtime is None:
        return "never ran" if job.started is None else "no run time"
    if job.runtime < 0:
        return "ended before it started"
    return "no cores" if job.cpus is not None and job.cpus < 1 else ""
