"""The steps that build a job ad, in condor_submit's order: a later one sees and overrides an earlier one."""

from __future__ import annotations

from functools import partial
from typing import Final

from classad.config import Config
from classad.syntax.nodes import Expr
from classad.values import UNDEFINED, fold
from schedd.submit import policy, program, quoting, requirements, resources, transfer
from schedd.submit.commands import Commands
from schedd.submit.job import JobBuilder, Step
from schedd.submit.simple import SIMPLE, extended_commands, simple

_COUNTERS: Final = """CommittedSlotTime CommittedSuspensionTime CommittedTime CumulativeSlotTime
    CumulativeSuspensionTime ExitStatus JobSubmitMethod LastSuspensionTime NumCkpts NumJobCompletions
    NumJobStarts NumRestarts NumSystemHolds TotalSuspensions"""
_TIMES: Final = (
    "CumulativeRemoteSysCpu CumulativeRemoteUserCpu RemoteSysCpu RemoteUserCpu RemoteWallClockTime"
)

# What every new job starts with.
FRESH: Final[dict[str, Expr]] = {
    "MyType": "Job",
    "TargetType": "Machine",
    "ExitBySignal": False,
    "CondorVersion": "$CondorVersion: 25.7.2 2026-03-16 $",
    "CondorPlatform": "$CondorPlatform: X86_64-AlmaLinux_9 $",
    **dict.fromkeys(_COUNTERS.split(), 0),
    **dict.fromkeys(_TIMES.split(), 0.0),
}

SIMPLE_COMMANDS: Final = {
    fold(spelling): partial(simple, kind, name, (*spellings.split(), name))
    for kind, commands in SIMPLE.items()
    for name, spellings in commands.items()
    for spelling in (*spellings.split(), name)
}


def steps(commands: Commands, config: Config) -> list[Step]:
    given = {key: commands.spelt[key] for key in sorted(commands.spelt)}
    known = (*resources.STANDARD, *resources.MISSPELT)
    custom = [name for key, name in given.items() if key.startswith("request_") and key not in known]
    extended = extended_commands(config).items()
    return [
        _fresh,
        partial(_site_attributes, False),
        program.universe,
        program.folder,
        program.image,
        program.executable,
        quoting.arguments,
        quoting.java_arguments,
        program.parallel,
        quoting.environment,
        policy.status,
        *program.stream("input", "In"),
        *program.stream("output", "Out"),
        *program.stream("error", "Err"),
        program.credentials,
        policy.notification,
        policy.rank,
        policy.retries,
        resources.own_evict_checks,
        policy.signals,
        *[partial(resources.custom, name) for name in custom if len(name) > 9 and name[8] != "_"],
        resources.cpus,
        resources.gpus,
        resources.disk,
        resources.memory,
        policy.concurrency_limits,
        policy.accounting,
        *[SIMPLE_COMMANDS[key] for key in given if key in SIMPLE_COMMANDS],
        *[partial(simple, kind, name, (name,)) for name, kind in extended],
        policy.deferral,
        transfer.image_size,
        transfer.mode,
        transfer.inputs,
        transfer.outputs,
        policy.remaining_defaults,
        partial(_site_attributes, True),
        *[partial(_custom_attribute, name) for key, name in given.items() if key.startswith("my.")],
        _identity,
        resources.gpu_constraint,
        requirements.plugin_methods,
        requirements.requirements,
    ]


def _fresh(job: JobBuilder) -> None:
    if not job.base:
        for name, value in FRESH.items():
            job.set(name, value)


def _site_attributes(forced: bool, job: JobBuilder) -> None:
    """SUBMIT_ATTRS. A name after `+` or `MY.` is forced: it beats the commands, though not a `+Name` line."""
    for knob in ("SUBMIT_ATTRS", "SUBMIT_EXPRS", "SYSTEM_SUBMIT_ATTRS"):
        for entry in job.config.list(knob):
            name = entry[3:] if fold(entry).startswith("my.") else entry.removeprefix("+")
            if (name != entry) == forced and (forced or not job.base) and (text := job.setting(name)):
                job.set(name, job.parse(text))


def _custom_attribute(command: str, job: JobBuilder) -> None:
    text = job.text(command)
    name = command[len("MY.") :]
    if not name.isidentifier():
        raise job.error(f"{name!r} is not an attribute's name")
    if fold(name) != "procid":
        job.set(name, job.parse(text) if text else UNDEFINED)


def _identity(job: JobBuilder) -> None:
    if not job.base:
        job.set("Owner", job.get("Owner") or job.submission.owner)  # the schedd fills in an undefined one
        job.set("ClusterId", job.variable("cluster"))
        job.default("QDate", job.variable("submit_time"))
        job.default("EnteredCurrentStatus", job.variable("submit_time"))
