"""HTCondor's job event log, in its text form. Only jobs that have not yet ended are held in memory."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, Final

from attrs import Factory, define

from classad.diagnostics import InputError, Location
from classad.times import seconds_since_1970
from matchmaker.traces.jobs import NumberedLine, TraceJob, TraceReading

HEADER: Final = re.compile(
    r"(?a)(\d{3}) \((\d{1,10})\.(-?\d{1,10})\.-?\d+\) (?:(\d{4})-)?(\d\d)[-/](\d\d)[ T](\d\d):(\d\d):(\d\d)"
)
_RESOURCE: Final = re.compile(
    r"(?am)^\s+(Cpus|Disk|Memory|G[Pp][Uu]s)\b[^:=\n]*([:=])((?: +\d{1,15}(?:\.\d+)?\b)+)"
)
_OUTCOME: Final = re.compile(r"(?a)\((return value|signal) (-?\d{1,10})\)")
_HOST: Final = re.compile(r"SlotName: (?:\S*@)?(\S+)|alias=([^&>\s]+)")
_HOLD: Final = re.compile(r"(?a)\n\s*(.*)\n(?:\s*Code (\d{1,9}) )?")
_MEMORY: Final = re.compile(r"(?a)(\d{1,15}) +- +MemoryUsage")
_SUBMIT, _EXECUTE, _EVICTED, _TERMINATED, _IMAGE_SIZE = 0, 1, 4, 5, 6
_ABORTED, _SUSPENDED, _UNSUSPENDED, _HELD = 9, 10, 11, 12
_STOPS: Final = (_EVICTED, _TERMINATED, _ABORTED, _HELD)
_USED: Final = (_SUBMIT, _EXECUTE, _IMAGE_SIZE, _SUSPENDED, _UNSUSPENDED, *_STOPS)
_YEAR_IF_NONE: Final = 2001  # no leap year
_DAY: Final = 86_400
_MOST_LINES: Final = 100_000  # in one entry


@define
class _Open:
    facts: dict[str, Any] = Factory(dict)  # fields of its TraceJob
    running_since: int | None = None


def read_joblog(lines: Iterable[NumberedLine], reading: TraceReading) -> Iterator[TraceJob]:
    jobs: dict[str, _Open] = {}
    for kind, id, t, text in _entries(lines, reading):
        if kind not in _USED:
            reading.account.skipped[f"event {kind:03}"] += 1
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
    elif kind == _IMAGE_SIZE:
        if used := _MEMORY.search(text):
            facts["memory_used"] = max(int(used[1]), facts.get("memory_used", 0))
    elif kind == _UNSUSPENDED:
        job.running_since = t if "runtime" in facts else None
    elif job.running_since is not None:
        facts["runtime"] += t - job.running_since
        job.running_since = None
    if kind == _HELD:
        reason, code = hold.groups() if (hold := _HOLD.search(text)) else ("", None)
        facts.update(holds=facts.get("holds", 0) + 1, hold_reason=reason, hold_code=code and int(code))
    if kind == _TERMINATED and (outcome := _OUTCOME.search(text)):
        facts["exit_code"] = int(outcome[2]) + (128 if outcome[1] == "signal" else 0)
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
                facts["memory_used"] = max(numbers[0], facts.get("memory_used", 0))


class _Calendar:
    """The old form of date has no year. One has 365 days here, unless the log shows its 29 February."""

    def __init__(self, warnings: list[str]) -> None:
        self._warnings = warnings
        self._days = 0  # that earlier years and leap days add
        self._month = 0
        self._is_leap = False

    def seconds(self, year: int, month: int, day: int, *time: int) -> int:
        if year:
            return seconds_since_1970(year, month, day, *time)
        if not self._month:
            self._warnings.append(f"the log gives no years, so it is taken to begin in {_YEAR_IF_NONE}")
        if self._month - month > 6:
            self._days, self._is_leap = self._days + 365 + self._is_leap, False
        self._month, self._is_leap = month, self._is_leap or (month, day) == (2, 29)
        days = self._days + (self._is_leap and month > 2)
        return seconds_since_1970(_YEAR_IF_NONE, month, day, *time) + days * _DAY


def _entries(lines: Iterable[NumberedLine], reading: TraceReading) -> Iterator[tuple[int, str, int, str]]:
    header, body, calendar = None, [], _Calendar(reading.account.warnings)
    is_lost = False  # in a damaged event, until the next one begins
    for file, number, line in lines:
        begins = HEADER.match(line) if line[:1].isdigit() else None
        if header and (begins or len(body) > _MOST_LINES):
            reading.damaged(
                InputError("the event before this line does not end with '...'", Location(file, number))
            )
            header, is_lost = None, True
        if begins:
            header, body, is_lost = begins, [line], False
        elif header is None:
            if line.strip() and not is_lost:
                place = Location(file, number, source=line.rstrip("\n"))
                reading.damaged(
                    InputError("expected the first line of an event, such as '000 (12.000.000) ...'", place)
                )
                is_lost = True
        elif line.rstrip() == "...":
            kind, cluster, proc, *date = map(int, header.groups("0"))
            yield kind, f"{cluster}.{proc}", calendar.seconds(*date), "".join(body)
            header = None
        else:
            body.append(line)
    if header is not None:
        reading.account.skipped["the last event, which is cut short"] += 1
