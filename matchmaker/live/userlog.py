"""Each job's own event log, written as its events happen. Times are local, as they are by default."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Final

from classad.ad import Ad
from classad.diagnostics import Diagnostic, Location
from classad.values import as_str, to_bytes
from schedd.eventlog import EVENTS
from schedd.records import JobEvent

_LOGS: Final = ("userlog", "dagmannodeslog")
_NOTES: Final = ("submiteventnotes", "submiteventusernotes")
_CLUSTER_SUBMIT, _CLUSTER_REMOVE = "035", "036"


def _entry(number: str, cluster: int, proc: int, now: int, body: str) -> str:
    stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(now))
    return f"{number} ({cluster:03}.{proc:03}.000) {stamp} {body}...\n"


def job_entry(event: JobEvent, job: Ad) -> str:
    number, text_of = EVENTS[event.event]
    body = text_of(event)
    if event.event == "submit":
        body += "".join(
            f"    {note}\n" for key in _NOTES if (note := " ".join(as_str(job.expr(key)).split()))
        )
    return _entry(number, event.cluster, event.proc, event.time, body)


def cluster_begins(first: JobEvent) -> str:
    """A cluster that is materialised late has two events of its own."""
    body = EVENTS["submit"][1](first).replace("Job", "Cluster", 1)
    return _entry(_CLUSTER_SUBMIT, first.cluster, -1, first.time, body)


def cluster_ends(cluster: int, now: int, made: int, wanted: int) -> str:
    outcome = "Complete" if made == wanted else "Incomplete"
    body = f"Cluster removed\n\tMaterialized {made} jobs from 0 items.\t{outcome}\n"
    return _entry(_CLUSTER_REMOVE, cluster, -1, now, body)


def write_entries(entries: Iterable[tuple[Ad, str]], warn: Callable[[Diagnostic], None]) -> None:
    """One write for each file, so that a reader never sees half of an entry."""
    texts = defaultdict(list)
    for job, entry in entries:
        for name in {as_str(job.expr(key)) for key in _LOGS} - {""}:
            texts[os.path.join(as_str(job.expr("iwd")), name)].append(entry)
    for path, own in texts.items():
        append_to(path, "".join(own), warn)


def append_to(path: str, text: str, warn: Callable[[Diagnostic], None]) -> None:
    try:
        with open(path, "ab", opener=without_waiting) as file:
            file.write(to_bytes(text))
    except OSError as error:  # HTCondor runs the job all the same
        warn(Diagnostic(f"cannot write this job log: {error.strerror}", Location(path), "warning"))


def without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK, 0o666)
