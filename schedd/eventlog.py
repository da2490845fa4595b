"""The job event log, as HTCondor writes it with ISO dates in UTC (manual: "In the Job Event Log File")."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Final

from schedd.records import JobEvent

_NO_USAGE: Final = "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  "
_RUN_USAGE: Final = f"{_NO_USAGE}Run Remote Usage\n{_NO_USAGE}Run Local Usage\n"
_TOTAL_USAGE: Final = _RUN_USAGE.replace("Run", "Total")
_RUN_BYTES: Final = "\t0  -  Run Bytes Sent By Job\n\t0  -  Run Bytes Received By Job\n"
_TOTAL_BYTES: Final = _RUN_BYTES.replace("Run", "Total")
_TWO_DIGITS: Final = [f"{number:02}" for number in range(60)]


def log_text(events: Iterable[JobEvent]) -> str:
    entries, now, stamp = [], None, ""
    for event in events:
        if event.time != now:
            now = event.time
            stamp = _day(now // 86_400) + _time_of_day(now % 86_400)
        number, body = EVENTS[event.event]
        entries.append(
            f"{number} ({_padded(event.cluster)}.{_padded(event.proc)}.000) {stamp}{body(event)}...\n"
        )
    return "".join(entries)


@lru_cache(maxsize=1)
def _day(days: int) -> str:
    return time.strftime("%Y-%m-%d ", time.gmtime(days * 86_400))


def _time_of_day(seconds: int) -> str:
    return f"{_TWO_DIGITS[seconds // 3600]}:{_TWO_DIGITS[seconds // 60 % 60]}:{_TWO_DIGITS[seconds % 60]}Z "


@lru_cache(maxsize=4096)
def _padded(number: int) -> str:
    return f"{number:03}"


def _reason(event: JobEvent, prefix: str = "") -> str:
    """On one line, so that a user's text cannot pass for the end of the entry."""
    return f"\t{prefix}{' '.join(event.reason.split())}\n" if event.reason.strip() else ""


def _execute(event: JobEvent) -> str:
    run = event.attempt
    assert run
    # 192.0.2.0/24 is set aside for documentation, so no tool that reads the log is led to a real host.
    if not run.slot:
        return f"Job executing on host: <192.0.2.1:9618?alias={event.facts.schedd}>\n"
    return f"Job executing on host: <192.0.2.2:9618?alias={run.machine}>\n\tSlotName: {run.slot}\n"


def _evicted(event: JobEvent) -> str:
    codes = f" Code {event.code} Subcode {event.subcode}" if event.code and event.exit_code is None else ""
    if event.exit_code is None:
        how, after = "CPU times", _reason(event, "Reason: ")
    else:
        how, after = "Job terminated and was requeued", _exit(event.exit_code) + _reason(event)
    return f"Job was evicted.{codes}\n\t(0) {how}\n{_RUN_USAGE}{_RUN_BYTES}{after}"


def _exit(code: int) -> str:
    if code < 0:
        return f"\t(0) Abnormal termination (signal {-code})\n\t(0) No core file\n"
    return f"\t(1) Normal termination (return value {code})\n"


def _terminated(event: JobEvent) -> str:
    asked, got = event.facts, event.attempt or event.facts
    return _terminated_text(
        event.exit_code or 0, event.memory_used, asked.cpus, got.cpus, asked.disk, got.disk,
        asked.gpus, got.gpus, asked.memory, got.memory,
    )  # fmt: skip


@lru_cache(maxsize=1024)
def _terminated_text(exit_code: int, memory_used: int, *sizes: int) -> str:
    """`sizes` are the request and the allocation of each resource."""
    names, used = ("Cpus", "Disk (KB)", "GPUs", "Memory (MB)"), ("", "", "", memory_used)
    width = max(len(str(size)) for size in (memory_used, *sizes, 10**7))
    rows: list[tuple[object, ...]] = [("Partitionable Resources", "Usage", "Request", "Allocated")]
    rows += zip([f"   {name}" for name in names], used, sizes[::2], sizes[1::2], strict=True)
    table = "".join(f"\t{name:23} : {a:>{width}} {b:>{width}} {c:>{width + 1}} \n" for name, a, b, c in rows)
    return f"Job terminated.\n{_exit(exit_code)}{_RUN_USAGE}{_TOTAL_USAGE}{_RUN_BYTES}{_TOTAL_BYTES}{table}"


def _held(event: JobEvent) -> str:
    reason = _reason(event) or "\tReason unspecified\n"
    return f"Job was held.\n{reason}\tCode {event.code} Subcode {event.subcode}\n"


def _connection(text: str, event: JobEvent) -> str:
    run = event.attempt
    assert run
    return text.format(slot=run.slot, address=f"<192.0.2.2:9618?alias={run.machine}>", reason=event.reason)


_DISCONNECTED: Final = (
    "Job disconnected, attempting to reconnect\n    {reason}\n    Trying to reconnect to {slot} {address}\n"
)
_RECONNECTED: Final = (
    "Job reconnected to {slot}\n    startd address: {address}\n    starter address: {address}\n"
)
_RECONNECT_FAILED: Final = (
    "Job reconnection failed\n    {reason}\n    Can not reconnect to {slot}, rescheduling job\n"
)

# Each event's number in the log, and its text.
EVENTS: Final[dict[str, tuple[str, Callable[[JobEvent], str]]]] = {
    "submit": (
        "000",
        lambda event: f"Job submitted from host: <192.0.2.1:9618?alias={event.facts.schedd}>\n",
    ),
    "execute": ("001", _execute),
    "evicted": ("004", _evicted),
    "terminated": ("005", _terminated),
    "aborted": ("009", lambda event: f"Job was aborted.\n{_reason(event)}"),
    "suspended": ("010", lambda _: "Job was suspended.\n\tNumber of processes actually suspended: 1\n"),
    "unsuspended": ("011", lambda _: "Job was unsuspended.\n"),
    "held": ("012", _held),
    "released": ("013", lambda event: f"Job was released.\n{_reason(event)}"),
    "disconnected": ("022", partial(_connection, _DISCONNECTED)),
    "reconnected": ("023", partial(_connection, _RECONNECTED)),
    "reconnect_failed": ("024", partial(_connection, _RECONNECT_FAILED)),
}
