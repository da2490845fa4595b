"""The tables of a stored run. The same declarations make them, fill them and document them."""

from __future__ import annotations

from typing import Final

from matchmaker.output.sqlite import Column, Table
from matchmaker.traces import jobs as traces

DATABASE: Final = "run.sqlite"
FIRST_SCHEDD: Final = "submit.example.org"  # its log is events.log
APPLICATION_ID: Final = int.from_bytes(b"CAmr")
# Later releases must open every earlier version. A new table or a new last column needs no new version.
FORMAT_VERSION: Final = 1

_T: Final = Column("t", "INTEGER", "seconds from the start")
_JOB: Final = (
    Column("schedd", "TEXT", "the schedd that has the job"),
    Column("cluster", "INTEGER", "`ClusterId`"),
    Column("proc", "INTEGER", "`ProcId`"),
)
_WHOSE: Final = (
    Column("owner", "TEXT", "who submitted it"),
    Column("submitter", "TEXT", "whom the negotiator charges: `user@domain` or `group.user@domain`"),
    Column("accounting_group", "TEXT", "as the job names it; empty if none"),
)

RUN: Final = Table(
    "run",
    "One row.",
    Column("scenario", "TEXT", "the scenario file, as it was named"),
    Column("start", "INTEGER", "second 0, in seconds since 1970"),
    Column("until", "INTEGER", "the last second played"),
    Column("seed", "INTEGER", "the seed of every draw"),
    Column("release", "TEXT", "the version of classad-matchmaker that played it"),
)
JOBS: Final = Table(
    "jobs",
    "One row for each job: first those that left the queue, in that order, then the rest.",
    *_JOB,
    *_WHOSE,
    Column("cpus", "INTEGER", "requested"),
    Column("memory", "INTEGER", "requested, in MiB"),
    Column("disk", "INTEGER", "requested, in KiB"),
    Column("gpus", "INTEGER", "requested"),
    Column("submitted", "INTEGER", "seconds from the start"),
    Column("started", "INTEGER", "its first start; NULL if it never started"),
    Column("ended", "INTEGER", "when it completed or was removed; otherwise NULL"),
    Column("starts", "INTEGER", "how often it started"),
    Column("status", "TEXT", "at the end: idle, running, suspended, held, completed or removed"),
    Column("exit_code", "INTEGER", "if it completed; otherwise NULL"),
)
ATTEMPTS: Final = Table(
    "attempts",
    "One row for each time that a job ran, in order of ending.",
    *_JOB,
    *_WHOSE,
    Column("request_cpus", "INTEGER", "the cores that the job asked for"),
    Column("machine", "TEXT", "where it ran"),
    Column("slot", "TEXT", "the slot's name"),
    Column("cpus", "INTEGER", "of the slot"),
    Column("memory", "INTEGER", "of the slot, in MiB"),
    Column("gpus", "INTEGER", "of the slot"),
    Column("started", "INTEGER", "seconds from the start"),
    Column("ended", "INTEGER", "the end of the run, if it was still running"),
    Column("outcome", "TEXT", "terminated, evicted, held, aborted or running"),
    Column("exit_code", "INTEGER", "if the job exited by itself; otherwise NULL"),
)
JOB_EVENTS: Final = Table(
    "job_events",
    "The job event log, in order of time.",
    _T,
    *_JOB,
    Column(
        "event",
        "TEXT",
        "submit, execute, suspended, unsuspended, evicted, held, released, aborted, terminated, "
        "disconnected, reconnected or reconnect_failed",
    ),
    Column("slot", "TEXT", "where the job was running; empty if it was not"),
    Column("exit_code", "INTEGER", "if the job exited by itself; otherwise NULL"),
    Column("reason", "TEXT", "why, if the event has a reason; otherwise empty"),
    Column("code", "INTEGER", "`HoldReasonCode` or `VacateReasonCode`; otherwise 0"),
    Column("subcode", "INTEGER", "the subcode of that"),
)
SLOT_CHANGES: Final = Table(
    "slot_changes",
    "One row for each instant at which a slot changed, in order of time. `slot_events` spells it out.",
    _T,
    Column("slot", "TEXT", "the slot's name"),
    Column("path", "INTEGER", "the steps that it took, in `slot_paths`"),
)
_STEP: Final = (
    Column("state", "TEXT", "the `State` entered; NULL when the slot is deleted"),
    Column("activity", "TEXT", "the `Activity` entered; NULL when the slot is deleted"),
    Column("because", "TEXT", "why"),
    Column("expression", "TEXT", "the policy that decided it; empty if none did"),
)
SLOT_PATHS: Final = Table(
    "slot_paths",
    "Each distinct series of steps that a slot took within one instant.",
    Column("path", "INTEGER", "its number"),
    Column("step", "INTEGER", "counts from 0"),
    *_STEP,
)
SLOT_EVENTS: Final = Table(
    "slot_events",
    "A view: every state and activity that a slot entered, in order of time.",
    *SLOT_CHANGES.columns[:2],
    *_STEP,
    view="FROM slot_changes CROSS JOIN slot_paths USING (path) ORDER BY slot_changes.rowid, step",
)
MACHINE_EVENTS: Final = Table(
    "machine_events",
    "Machines that joined or left the pool, in order of time.",
    _T,
    Column("machine", "TEXT", "its name"),
    Column("event", "TEXT", "joined or left"),
    Column("cpus", "INTEGER", "cores"),
    Column("memory", "INTEGER", "MiB"),
    Column("disk", "INTEGER", "KiB"),
    Column("gpus", "INTEGER", "devices"),
)
REFUSALS: Final = Table(
    "refusals",
    "Submissions that a schedd turned down, in order of time.",
    _T,
    Column("schedd", "TEXT", "which refused"),
    Column("owner", "TEXT", "who submitted"),
    Column("file", "TEXT", "the submit file or the trace"),
    Column("reason", "TEXT", "what the schedd said"),
)
SAMPLES: Final = Table(
    "samples",
    "Each submitter and group, at about a thousand evenly spaced moments.",
    _T,
    Column("name", "TEXT", "of the submitter or group"),
    Column("is_group", "INTEGER", "1 for a group"),
    Column("usage", "REAL", "the weight of the slots that it holds; by default, cores"),
    Column("running", "INTEGER", "jobs"),
    Column("idle", "INTEGER", "jobs"),
    Column("priority", "REAL", "a submitter's effective priority"),
    Column("quota", "REAL", "a group's quota"),
)
WARNINGS: Final = Table(
    "warnings",
    "Warnings about the inputs and the run.",
    _T,
    Column("code", "TEXT", "the kind of warning"),
    Column("message", "TEXT", "what is wrong"),
    Column("file", "TEXT", "empty if it is about no file"),
    Column("line", "INTEGER", "0 if not known"),
    Column("fix", "TEXT", "what to do; may be empty"),
)
EXPECTATIONS: Final = Table(
    "expectations",
    "One row for each `[[expect]]`, in the order of the scenario.",
    _T,
    Column("file", "TEXT", "the scenario"),
    Column("line", "INTEGER", "where it is written"),
    Column("name", "TEXT", "its `name`, or else what it asks"),
    Column("holds", "INTEGER", "1 or 0"),
    Column("found", "TEXT", "the count or the figures"),
    Column("details", "TEXT", "of a failure: the ads at fault, and why jobs wait"),
)
_TRACE: Final = Column("trace", "INTEGER", "which `[[trace]]`, from 1")
_PLAYED: Final = (
    "id owner accounting_group queue submitted runtime time_limit cpus memory disk gpus memory_used exit_code"
)
TRACE_COUNTS: Final = Table(
    "trace_counts",
    "What became of each trace's jobs and records.",
    _TRACE,
    Column("file", "TEXT", "as the scenario names it"),
    Column("fate", "TEXT", "played or not played, for jobs; skipped, for other records"),
    Column("cause", "TEXT", "empty if played"),
    Column("count", "INTEGER", "how many"),
)
TRACE_JOBS: Final = Table(
    "trace_jobs",
    "The jobs of each trace that can be played, for replays.",
    _TRACE,
    *(column for column in traces.JOBS.columns if column.name in _PLAYED.split()),
    Column("attributes", "INTEGER", "its other attributes, in `trace_attributes`"),
)
TRACE_ATTRIBUTES: Final = Table(
    "trace_attributes",
    "Each distinct set of other attributes in a trace.",
    _TRACE,
    Column("attributes", "INTEGER", "its number"),
    Column("text", "TEXT", "`-long` lines"),
)
ADS: Final = Table(
    "ads",
    "Whole ads, packed, for `status`, `q`, `userprio` and `history`.",
    Column("kind", "TEXT", "slots, jobs, userprio or history"),
    Column("t", "INTEGER", "the moment kept; for history, a time by which these jobs had left the queue"),
    Column("data", "BLOB", "zlib-compressed JSON"),
)
INPUTS: Final = Table(
    "inputs",
    "What the run read, for replays.",
    Column("name", "TEXT", "request, files, ads, config_files, configs or pool_config"),
    Column("json", "TEXT", "its content"),
)

TABLES: Final = (
    RUN,
    JOBS,
    ATTEMPTS,
    JOB_EVENTS,
    SLOT_EVENTS,
    SLOT_CHANGES,
    SLOT_PATHS,
    MACHINE_EVENTS,
    REFUSALS,
    SAMPLES,
    WARNINGS,
    EXPECTATIONS,
    TRACE_COUNTS,
    TRACE_JOBS,
    TRACE_ATTRIBUTES,
    ADS,
    INPUTS,
)
