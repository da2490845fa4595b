"""The commands that bear on when a job runs and leaves: rank, retries, limits, groups and deferral."""

from __future__ import annotations

import re
from typing import Final

from classad.config.functions import number
from classad.config.text import split_list
from classad.references import reads
from classad.syntax.nodes import Binary, Node, Parentheses
from classad.syntax.parser import parse
from classad.values import as_int, fold
from classad.vocabulary import HELD, IDLE, JAVA, PARALLEL, SCHEDULER, SUBMITTED_ON_HOLD, VANILLA
from schedd.deferral import CRON_FIELDS
from schedd.submit.job import JobBuilder
from schedd.submit.program import universe_of
from schedd.submit.resources import operand

DEFERRALS: Final = ("DeferralTime", *CRON_FIELDS)

_NOTIFICATIONS: Final = ("never", "always", "complete", "error", "start")
# By their numbers on Linux, from 1. HTCondor has no name for the one that `-` stands in for.
_SIGNALS: Final = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM - CHLD CONT STOP TSTP TTIN TTOU"
)


def status(job: JobBuilder) -> None:
    held = job.boolean("hold")
    job.set("JobStatus", HELD if held else IDLE)
    if held:
        job.set("HoldReasonCode", SUBMITTED_ON_HOLD)
        job.set("HoldReason", "submitted on hold at user's request")


def notification(job: JobBuilder) -> None:
    how = fold(
        job.text("notification", "JobNotification") or job.setting("JOB_DEFAULT_NOTIFICATION") or "never"
    )
    if how not in _NOTIFICATIONS:
        raise job.error("notification is Never, Always, Complete, Error or Start")
    job.set("JobNotification", _NOTIFICATIONS.index(how))


def rank(job: JobBuilder) -> None:
    suffix = "_VANILLA" if universe_of(job) == VANILLA else ""
    text = job.setting(f"APPEND_RANK{suffix}", "APPEND_RANK")
    appended = job.parse(text) if text else None
    text = job.text("rank", "preferences") or job.setting(f"DEFAULT_RANK{suffix}", "DEFAULT_RANK")
    if text and appended is not None:
        job.set("Rank", Binary("+", Parentheses(job.parse(text)), Parentheses(appended)))
    else:
        job.set("Rank", job.parse(text) if text else 0.0 if appended is None else appended)


def retries(job: JobBuilder) -> None:
    job.copy_expr("OnExitHold", "on_exit_hold")
    success = job.integer("success_exit_code", "JobSuccessExitCode")
    until = job.text("retry_until") and _retry_until(job, job.text("retry_until"))
    most = job.integer("max_retries", "JobMaxRetries")
    if most is None and success is None and not until:
        job.copy_expr("OnExitRemove", "on_exit_remove")
        return
    if most is not None or not job.has("JobMaxRetries"):
        job.set("JobMaxRetries", job.config.integer("DEFAULT_JOB_MAX_RETRIES") if most is None else most)
    job.default("OnExitHold", False)
    if job.has("OnExitRemove") and success is None and not until:
        return
    if success is not None:
        job.set("JobSuccessExitCode", success)
    own = job.text("on_exit_remove", "OnExitRemove")
    reasons = [
        "NumJobCompletions > JobMaxRetries",
        "ExitCode =?= 0" if success is None else "ExitCode =?= JobSuccessExitCode",
        until,
        own and operand(job.parse(own), "||"),
    ]
    job.set("OnExitRemove", job.parse(" || ".join(filter(None, reasons))))


def _retry_until(job: JobBuilder, text: str) -> str:
    """A constant is an exit code."""
    expr = job.parse(text)
    code = None if reads(expr).bare or reads(expr).my else number(text)
    return operand(expr, "||") if code is None else f"ExitCode =?= {as_int(code)}"


def signals(job: JobBuilder) -> None:
    by_number = {str(code): f"SIG{name}" for code, name in enumerate(_SIGNALS.split(), 1) if name != "-"}
    if universe_of(job) != VANILLA:
        job.set("KillSig", "SIGTERM")
    for command, name in (
        ("kill_sig", "KillSig"),
        ("remove_kill_sig", "RemoveKillSig"),
        ("hold_kill_sig", "HoldKillSig"),
    ):
        if text := job.text(command, name).upper():
            if by_number.get(text, text) not in by_number.values():
                raise job.error(f"there is no signal {text[:80]}")
            job.set(name, by_number.get(text, text))


def concurrency_limits(job: JobBuilder) -> None:
    computed, limits = job.text("concurrency_limits_expr"), split_list(fold(job.text("concurrency_limits")))
    if limits and computed:
        raise job.error("concurrency_limits cannot go with concurrency_limits_expr")
    for limit in limits:
        if not re.fullmatch(r"(?a)[a-z_]\w*(\.[a-z_]\w*)?(:.*)?", limit):
            raise job.error(f"a concurrency limit is name, set.name or name:amount, not {limit[:80]!r}")
    if limits or computed:
        job.set("ConcurrencyLimits", job.parse(computed) if computed else ",".join(sorted(limits)))


def accounting(job: JobBuilder) -> None:
    nice = job.boolean("nice_user", "NiceUser")
    if nice:
        job.set("MaxJobRetirementTime", 0)
    user = _submitter_name(job, "accounting_group_user", "AcctGroupUser")
    group = _submitter_name(job, "accounting_group", "AccountingGroup")
    if nice and group:
        job.warn("nice-user-ignored", "nice_user has no effect on a job that names its accounting_group")
    elif nice:
        group = job.config.text("NICE_USER_ACCOUNTING_GROUP_NAME") or ""
    if group or user:
        user = user or job.submission.owner
        job.set("AcctGroupUser", user)
        job.set("AccountingGroup", f"{group}.{user}" if group else user)
    if group:
        job.set("AcctGroup", group)


def _submitter_name(job: JobBuilder, *commands: str) -> str:
    name = job.text(*commands)
    if re.search(r"(?a)\s", name):
        raise job.error(f"{commands[0]} cannot have a space in it")
    return name


def deferral(job: JobBuilder) -> None:
    _seconds(job, "DeferralTime", "deferral_time")
    if not job.has(*DEFERRALS):
        return
    if universe_of(job) == SCHEDULER and job.has("DeferralTime"):
        raise job.error("a scheduler universe job cannot be deferred")
    job.default("DeferralWindow", 0)
    job.default("DeferralPrepTime", 300)
    _seconds(job, "DeferralWindow", "cron_window", "CronWindow", "deferral_window")
    _seconds(job, "DeferralPrepTime", "cron_prep_time", "CronPrepTime", "deferral_prep_time")


def _seconds(job: JobBuilder, name: str, *commands: str) -> None:
    job.copy_expr(name, *commands)
    value = job.get(name)
    if value is not None and not isinstance(value, Node) and (type(value) is not int or value < 0):
        raise job.error("expected a number of seconds, or an expression")


def remaining_defaults(job: JobBuilder) -> None:
    for name, value in (
        ("MinHosts", 1),
        ("MaxHosts", 1),
        ("CurrentHosts", 0),
        ("JobPrio", 0),
        ("LeaveJobInQueue", False),
    ):
        job.default(name, value)
    if job.has("SuccessCheckpointExitCode"):
        job.set("WantFTOnCheckpoint", True)
    if job.has("JobStarterLog"):
        job.default("JobStarterDebug", True)
    if universe_of(job) in (VANILLA, JAVA, PARALLEL) and (text := job.setting("JOB_DEFAULT_LEASE_DURATION")):
        job.default("JobLeaseDuration", job.parse(text))
    if 0 < as_int(job.get("JobLeaseDuration")) < 20:
        job.text("job_lease_duration")
        job.warn("short-lease", "a lease cannot be shorter than 20 seconds, so it is 20")
        job.set("JobLeaseDuration", parse("20"))
