"""The Standard Workload Format of the Parallel Workloads Archive: a job a line, in 18 numbers."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from typing import Final

from classad.diagnostics import InputError, Location
from matchmaker.traces.jobs import LARGEST, MEBIBYTES, NumberedLine, TraceJob, TraceReading

_FIELDS: Final = 18
_PART_OF_A_JOB: Final = (2, 3, 4)  # statuses of lines that come beside the whole job's own
_FAILED, _CANCELLED = 0, 5


def read_swf(lines: Iterable[NumberedLine], reading: TraceReading) -> Iterator[TraceJob]:
    start, account, unit = 0, reading.account, MEBIBYTES[reading.memory_unit or "KB"]
    for file, number, line in lines:
        words = line.split()
        if not words or words[0].startswith((";", "#")):
            found = re.match(r"(?ai)\s*;\s*UnixStartTime:\s*(\d{1,12})", line)
            start = int(found[1]) if found else start
            continue
        fields = _numbers(words[:_FIELDS])
        if len(fields) < _FIELDS:
            fault = "is missing" if len(fields) == len(words) else "is not a number"
            place = Location(file, number, source=line.rstrip("\n"))
            reading.damaged(InputError(f"field {len(fields) + 1} of {_FIELDS} {fault}", place))
            continue
        if len(words) > _FIELDS:
            account.skipped["fields after the 18th"] += 1
        if fields[10] in _PART_OF_A_JOB:
            account.skipped["a part of a job's run"] += 1
        else:
            yield _job(fields, start, unit)


def _numbers(words: list[str]) -> list[int | None]:
    """As far as they are numbers. A negative one means unknown."""
    numbers: list[int | None] = []
    try:
        for value in map(float, words):
            if not abs(value) < LARGEST:
                break
            numbers.append(round(value) if value >= 0 else None)
    except ValueError:
        pass
    return numbers


def _job(fields: list[int | None], start: int, unit: float) -> TraceJob:
    id, submit, wait, runtime, got, _, used, asked, limit, memory, status, user, group, _, queue, *_ = fields
    cpus = asked or got
    submitted = None if submit is None else start + submit
    started = None if submitted is None or wait is None or runtime is None else submitted + wait
    return TraceJob(
        id=str(id or 0),
        owner="" if user is None else f"user{user}",
        accounting_group="" if group is None else f"group{group}",
        queue="" if queue is None else str(queue),
        submitted=submitted,
        started=started,
        ended=None if started is None or runtime is None else started + runtime,
        runtime=runtime,
        time_limit=limit,
        cpus=cpus,
        memory=_mebibytes(memory, cpus, unit),
        memory_used=_mebibytes(used, cpus, MEBIBYTES["KB"]),
        status="removed" if status == _CANCELLED else "completed",
        exit_code=None if status in (None, _CANCELLED) else int(status == _FAILED),
        problem="no run time" if runtime is None else "" if cpus else "no cores",
    )


def _mebibytes(each: int | None, cpus: int | None, unit: float) -> int | None:
    return min(LARGEST, math.ceil(each * cpus * unit)) if each and cpus else None
