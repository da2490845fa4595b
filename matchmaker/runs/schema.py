"""The tables of a stored run. The same declarations make them, fill them and document them."""

from __future__ import annotations

from typing import Final

from matchmaker.output.sqlite import SqlColumn, SqlTable
from matchmaker.traces import jobs as traces

DATABASE: Final = "run.sqlite"
FIRST_SCHEDD: Final = "submit.example.org"  # its log is events.log
APPLICATION_ID: Final = int.from_bytes(b"CAmr")
# Later releases must open every earlier version. A new table or a new last column needs no new version.
FORMAT_VERSION: Final = 2

_T: Final = SqlColumn("t", "INTEGER", "seconds from the start")
_JOB: Final = (
    SqlColumn("schedd", "TEXT", "the schedd that has the job"),
    SqlColumn("cluster", "INTEGER", "`ClusterId`"),
    SqlColumn("proc", "INTEGER", "`ProcId`"),
)
_WHOSE: Final = (
    SqlColumn("owner", "TEXT", "who submitted it"),
    SqlColumn("submitter", "TEXT", "whom the negotiator charges: `user@domain` or `group.user@domain`"),
    SqlColumn("accounting_group", "TEXT", "as the job names it; empty if none"),
)

RUN: Final = SqlTable(
    "run",
    "One row.",
    SqlColumn("scenario", "TEXT", "the scenario file, as it was named"),
    SqlColumn("start", "INTEGER", "second 0, in seconds since 1970"),
    SqlColumn("until", "INTEGER", "the last second played"),
    SqlColumn("seed", "INTEGER", "the seed of every draw"),
    SqlColumn("release", "TEXT", "the version of classad-matchmaker that played it"),
)
JOBS: Final = SqlTable(
    "jobs",
    "One row for each job: first those that left the queue, in that order, then the rest.",
    *_JOB,
    *_WHOSE,
    SqlColumn("cpus", "INTEGER", "requested"),
    SqlColumn("memory", "INTEGER", "requested, in MiB"),
    SqlColumn("disk", "INTEGER", "requested, in KiB"),
    SqlColumn("gpus", "INTEGER", "requested"),
    SqlColumn("submitted", "INTEGER", "seconds from the start"),
    SqlColumn("started", "INTEGER", "its first start; NULL if it never started"),
    SqlColumn("ended", "INTEGER", "when it completed or was removed; otherwise NULL"),
    SqlColumn("starts", "INTEGER", "how often it started"),
    SqlColumn("status", "TEXT", "at the end: idle, running, suspended, held, completed or removed"),
    SqlColumn("exit_code", "INTEGER", "if it completed; otherwise NULL"),
)
ATTEMPTS: Final = SqlTable(
    "attempts",
    "One row for each time that a job ran, in order of ending.",
    *_JOB,
    *_WHOSE,
    SqlColumn("request_cpus", "INTEGER", "the cores that the job asked for"),
    SqlColumn("machine", "TEXT", "where it ran"),
    SqlColumn("slot", "TEXT", "the slot's name"),
    SqlColumn("cpus", "INTEGER", "of the slot"),
    SqlColumn("memory", "INTEGER", "of the slot, in MiB"),
    SqlColumn("gpus", "INTEGER", "of the slot"),
    SqlColumn("started", "INTEGER", "seconds from the start"),
    SqlColumn("ended", "INTEGER", "the end of the run, if it was still running"),
    SqlColumn("outcome", "TEXT", "terminated, evicted, held, aborted or running"),
    SqlColumn("exit_code", "INTEGER", "if the job exited by itself; otherwise NULL"),
)
JOB_EVENTS: Final = SqlTable(
    "job_events",
    "The job event log, in order of time.",
    _T,
    *_JOB,
    SqlColumn(
        "event",
        "TEXT",
        "submit, execute, suspended, unsuspended, evicted, held, released, aborted, terminated, "
        "disconnected, reconnected or reconnect_failed",
    ),
    SqlColumn("slot", "TEXT", "where the job was running; empty if it was not"),
    SqlColumn("exit_code", "INTEGER", "if the job exited by itself; otherwise NULL"),
    SqlColumn("reason", "TEXT", "why, if the event has a reason; otherwise empty"),
    SqlColumn("code", "INTEGER", "`HoldReasonCode` or `VacateReasonCode`; otherwise 0"),
    SqlColumn("subcode", "INTEGER", "the subcode of that"),
)
SLOT_CHANGES: Final = SqlTable(
    "slot_changes",
    "One row for each instant at which a slot changed, in order of time. `slot_events` spells it out.",
    _T,
    SqlColumn("slot", "TEXT", "the slot's name"),
    SqlColumn("path", "INTEGER", "the steps that it took, in `slot_paths`"),
)
_STEP: Final = (
    SqlColumn("state", "TEXT", "the `State` entered; NULL when the slot is deleted"),
    SqlColumn("activity", "TEXT", "the `Activity` entered; NULL when the slot is deleted"),
    SqlColumn("because", "TEXT", "why"),
    SqlColumn("expression", "TEXT", "the policy that decided it; empty if none did"),
)
SLOT_PATHS: Final = SqlTable(
    "slot_paths",
    "Each distinct series of steps that a slot took within one instant.",
    SqlColumn("path", "INTEGER", "its number"),
    SqlColumn("step", "INTEGER", "counts from 0"),
    *_STEP,
)
SLOT_EVENTS: Final = SqlTable(
    "slot_events",
    "A view: every state and activity that a slot entered, in order of time.",
    *SLOT_CHANGES.columns[:2],
    *_STEP,
    view="FROM slot_changes CROSS JOIN slot_paths USING (path) ORDER BY slot_changes.rowid, step",
)
MACHINE_EVENTS: Final = SqlTable(
    "machine_events",
    "Machines that joined or left the pool, in order of time.",
    _T,
    SqlColumn("machine", "TEXT", "its name"),
    SqlColumn("event", "TEXT", "joined or left"),
    SqlColumn("cpus", "INTEGER", "cores"),
    SqlColumn("memory", "INTEGER", "MiB"),
    SqlColumn("disk", "INTEGER", "KiB"),
    SqlColumn("gpus", "INTEGER", "devices"),
)
DRAIN_EVENTS: Final = SqlTable(
    "drain_events",
    "When machines had a slot in the state Drained, in order of time.",
    _T,
    SqlColumn("machine", "TEXT", "its name"),
    SqlColumn("event", "TEXT", "began or ended"),
)
IDLE_SAMPLES: Final = SqlTable(
    "idle_samples",
    "What ran no job, by cause, at some moments.",
    _T,
    SqlColumn("seconds", "INTEGER", "the stretch of time for which this moment stands"),
    SqlColumn("cause", "TEXT", "as `why -idle` names it"),
    SqlColumn("cpus", "REAL", "cores"),
    SqlColumn("memory", "REAL", "MiB"),
    SqlColumn("gpus", "REAL", "devices"),
)
REFUSALS: Final = SqlTable(
    "refusals",
    "Submissions that a schedd turned down, in order of time.",
    _T,
    SqlColumn("schedd", "TEXT", "which refused"),
    SqlColumn("owner", "TEXT", "who submitted"),
    SqlColumn("file", "TEXT", "the submit file or the trace"),
    SqlColumn("reason", "TEXT", "what the schedd said"),
)
SAMPLES: Final = SqlTable(
    "samples",
    "Each submitter and group, at about a thousand evenly spaced moments.",
    _T,
    SqlColumn("name", "TEXT", "of the submitter or group"),
    SqlColumn("is_group", "INTEGER", "1 for a group"),
    SqlColumn("usage", "REAL", "the weight of the slots that it holds; by default, cores"),
    SqlColumn("running", "INTEGER", "jobs"),
    SqlColumn("idle", "INTEGER", "jobs"),
    SqlColumn("priority", "REAL", "a submitter's effective priority"),
    SqlColumn("quota", "REAL", "a group's quota"),
)
WARNINGS: Final = SqlTable(
    "warnings",
    "Warnings about the inputs and the run.",
    _T,
    SqlColumn("code", "TEXT", "the kind of warning"),
    SqlColumn("message", "TEXT", "what is wrong"),
    SqlColumn("file", "TEXT", "empty if it is about no file"),
    SqlColumn("line", "INTEGER", "0 if not known"),
    SqlColumn("fix", "TEXT", "what to do; may be empty"),
)
EXPECTATIONS: Final = SqlTable(
    "expectations",
    "One row for each `[[expect]]`, in the order of the scenario.",
    _T,
    SqlColumn("file", "TEXT", "the scenario"),
    SqlColumn("line", "INTEGER", "where it is written"),
    SqlColumn("name", "TEXT", "its `name`, or else what it asks"),
    SqlColumn("holds", "INTEGER", "1 or 0"),
    SqlColumn("found", "TEXT", "the count or the figures"),
    SqlColumn("details", "TEXT", "of a failure: the ads at fault, and why jobs wait"),
)
DAGS: Final = SqlTable(
    "dags",
    "One row for each DAGMan job of a `[[dag]]`, those of sub-DAGs too.",
    *_JOB[:2],
    SqlColumn("parent", "INTEGER", "of a sub-DAG, the cluster of the DAGMan above it; otherwise NULL"),
    _WHOSE[0],
    SqlColumn("file", "TEXT", "the DAG file, as it was named"),
    SqlColumn("submitted", "INTEGER", "seconds from the start"),
    SqlColumn("ended", "INTEGER", "when the job left the queue; otherwise NULL"),
    SqlColumn("exit_code", "INTEGER", "of DAGMan, 0 for success; NULL if it is unfinished or was removed"),
    SqlColumn("nodes", "INTEGER", "`DAG_NodesTotal`"),
    SqlColumn("done", "INTEGER", "`DAG_NodesDone`"),
    SqlColumn("failed", "INTEGER", "`DAG_NodesFailed`"),
)
CRITICAL_PATHS: Final = SqlTable(
    "critical_paths",
    "For each of `dags`, in order: the node that ended last, and above each node the parent that ended last.",
    *_JOB[:2],
    SqlColumn("node", "TEXT", "its name"),
    SqlColumn("began", "INTEGER", "when DAGMan saw its last parent done"),
    SqlColumn("ended", "INTEGER", "when DAGMan saw it end; otherwise NULL"),
    SqlColumn("running", "INTEGER", "seconds in which a job or a script of it ran"),
)
_TRACE: Final = SqlColumn("trace", "INTEGER", "which `[[trace]]`, from 1")
_PLAYED: Final = (
    "id owner accounting_group queue submitted runtime time_limit cpus memory disk gpus memory_used exit_code"
)
TRACE_COUNTS: Final = SqlTable(
    "trace_counts",
    "What became of each trace's jobs and records.",
    _TRACE,
    SqlColumn("file", "TEXT", "as the scenario names it"),
    SqlColumn("fate", "TEXT", "played or not played, for jobs; skipped, for other records"),
    SqlColumn("cause", "TEXT", "empty if played"),
    SqlColumn("count", "INTEGER", "how many"),
)
TRACE_JOBS: Final = SqlTable(
    "trace_jobs",
    "The jobs of each trace that can be played.",
    _TRACE,
    *(column for column in traces.JOBS.columns if column.name in _PLAYED.split()),
    SqlColumn("attributes", "INTEGER", "its other attributes, in `trace_attributes`"),
)
TRACE_ATTRIBUTES: Final = SqlTable(
    "trace_attributes",
    "Each distinct set of other attributes in a trace.",
    _TRACE,
    SqlColumn("attributes", "INTEGER", "its number"),
    SqlColumn("text", "TEXT", "`-long` lines"),
)
ADS: Final = SqlTable(
    "ads",
    "The ads of the end and of each kept moment, packed.",
    SqlColumn("kind", "TEXT", "slots, jobs or userprio"),
    SqlColumn("t", "INTEGER", "seconds from the start"),
    SqlColumn("data", "BLOB", "zlib-compressed JSON"),
)
VERSIONS: Final = SqlTable(
    "versions",
    "Every change of every ad, packed, for all other moments and for `history`.",
    SqlColumn(
        "kind", "TEXT", "slots, silent (those of machines that are not heard), jobs, history or userprio"
    ),
    SqlColumn(
        "checkpoint", "INTEGER", "0 for changes; otherwise the number of a copy of all ads of this kind"
    ),
    SqlColumn("t", "INTEGER", "the first second that needs these changes, or that this checkpoint serves"),
    SqlColumn("data", "BLOB", "zlib-compressed JSON"),
)
INPUTS: Final = SqlTable(
    "inputs",
    "What the run was asked for, and what its daemons read of the configuration.",
    SqlColumn("name", "TEXT", "request or config"),
    SqlColumn("json", "TEXT", "its content"),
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
    DRAIN_EVENTS,
    REFUSALS,
    SAMPLES,
    IDLE_SAMPLES,
    WARNINGS,
    EXPECTATIONS,
    DAGS,
    CRITICAL_PATHS,
    TRACE_COUNTS,
    TRACE_JOBS,
    TRACE_ATTRIBUTES,
    ADS,
    VERSIONS,
    INPUTS,
)
