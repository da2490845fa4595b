"""HTCondor's job event log, in its text form. Only jobs that have not yet ended are held in memory."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, Final

from attrs import Factory, define

from classad.diagnostics import InputError, Location
from classad.times import seconds_since_1970
from matchmaker.traces.jobs import ImportCounts, TraceJob

HEADER: Final = re.compile(
    r"(?a)(\d{3}) \((\d{1,10})\.(-?\d{1,10})\.-?\d+\) (?:(\d{4})-)?(\d\d)[-/](\d\d)[ T](\d\d):(\d\d):(\d\d)"
)
_RESOURCE: Final = re.compile(
    r"(?am)^\s+(Cpus|Disk|Memory|G[Pp][Uu]s)\b[^:=\n]*([:=])((?: +\d{1,15}(?:\.\d+)?\b)+)"
)
_OUTCOME: Final = re.compile(r"(?a)\((return value|signal) (-?\d{1,10})\)")
_HOST: Final = re.compile(r"SlotName: (?:\S*@)?(\S+)|alias=([^&>\s]+)")
_SUBMIT, _EXECUTE, _EVICTED, _TERMINATED, _ABORTED, _SUSPENDED, _UNSUSPENDED, _HELD = (
    0,
    1,
    4,
    5,
    9,
    10,
    11,
    12,
)
_STOPS: Final = (_EVICTED, _TERMINATED, _ABORTED, _HELD)
_USED: Final = (_SUBMIT, _EXECUTE, _SUSPENDED, _UNSUSPENDED, *_STOPS)
_YEAR_IF_NONE: Final = 2000
_MOST_LINES: Final = 100_000  # in one entry


@define
class _Open:
    facts: dict[str, Any] = Factory(dict)  # fields of its TraceJob
    running_since: int | None = None


def read_joblog(lines: Iterable[str], file: str, account: ImportCounts) -> Iterator[TraceJob]:
    jobs: dict[str, _Open] = {}
    for kind, id, t, text in _entries(lines, file, account):
        if kind not in _USED:
            account.skipped[f"event {kind:03}"] += 1
            continue
        if kind == _SUBMIT and id in jobs:  # another schedd, or a new queue, has used the id again
            yield _unfinished(id, jobs.pop(id))
        job = jobs.get(id) or jobs.setdefault(id, _Open())
        _apply(job, kind, t, text)
        if kind in (_TERMINATED, _ABORTED):
            status = "completed" if kind == _TERMINATED else "removed"
            yield TraceJob(id, ended=t, status=status, **jobs.pop(id).facts)
    yield from (_unfinished(id, job) for id, job in jobs.items())


def _unfinished(id: str, job: _Open) -> TraceJob:
    return TraceJob(id, **job.facts)._replace(runtime=None)


def _apply(job: _Open, kind: int, t: int, text: str) -> None:
    facts = job.facts
    if kind == _SUBMIT:
        facts["submitted"] = t
    elif kind == _EXECUTE:
        hosts = _HOST.findall(text)
        facts.update(started=t, runtime=0, host="".join(hosts[-1]) if hosts else "")
        job.running_since = t
    elif kind == _UNSUSPENDED:
        job.running_since = t if "runtime" in facts else None
    elif job.running_since is not None:
        facts["runtime"] += t - job.running_since
        job.running_since = None
    if kind == _TERMINATED and (outcome := _OUTCOME.search(text)):
        facts["exit_code"] = int(outcome[2]) + 128 * (outcome[1] == "signal")
    if kind in (_EXECUTE, _EVICTED, _TERMINATED):
        _take_sizes(facts, text)


def _take_sizes(facts: dict[str, Any], text: str) -> None:
    """A table's row is usage (or blank), request and allocation. Failing that, the slot's size will do."""
    for name, mark, cells in _RESOURCE.findall(text):
        key, numbers = name.lower(), [round(float(cell)) for cell in cells.split()]
        if mark == "=":
            facts.setdefault(key, numbers[0])
        elif len(numbers) > 1:
            facts[key] = numbers[-2]
            if key == "memory" and len(numbers) > 2:
                facts["memory_used"] = numbers[0]


def _entries(lines: Iterable[str], file: str, account: ImportCounts) -> Iterator[tuple[int, str, int, str]]:
    header, body, year, last_month = None, [], _YEAR_IF_NONE, 0
    for number, line in enumerate(lines, 1):
        if header is None:
            header, body = HEADER.match(line), [line]
            if header is None and line.strip():
                place = Location(file, number, source=line.rstrip("\n"))
                raise InputError("expected the first line of an event, such as '000 (12.000.000) ...'", place)
        elif line.rstrip() == "...":
            kind, cluster, proc, stated_year, month, *rest = map(int, header.groups("0"))
            year = stated_year or year + (last_month - month > 6)  # the old form of date has no year
            yield kind, f"{cluster}.{proc}", seconds_since_1970(year, month, *rest), "".join(body)
            header, last_month = None, month
        elif len(body) > _MOST_LINES or (line[:1].isdigit() and HEADER.match(line)):
            raise InputError("the event before this line does not end with '...'", Location(file, number))
        else:
            body.append(line)
    if header is not None:
        account.skipped["the last event, which is cut short"] += 1
