"""The jobs of an lsb.events or lsb.acct file. Only jobs that have not yet ended are held in memory."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from typing import Final

from classad.diagnostics import InputError, Location
from matchmaker.traces.jobs import MEBIBYTES, NumberedLine, TraceJob, TraceReading
from matchmaker.traces.lsf_layout import LAYOUT, BadField, Record, is_lsf, read_record

TYPE: Final = re.compile(r'\s*"([A-Z][A-Z0-9_]{0,60})"\s+"')
_FAILED, _DONE, _POST_PROCESSED = 32, 64, 128 | 256
_LIMITS_IN_KB: Final = 0x80000000
_MOST_ELEMENTS: Final = 1_000_000


def read_lsf(lines: Iterable[NumberedLine], reading: TraceReading) -> Iterator[TraceJob]:
    jobs: dict[str, TraceJob] = {}
    account = reading.account
    for file, number, line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        found = TYPE.match(line)
        if not found:
            place = Location(file, number, source=line.rstrip("\n"))
            reading.damaged(InputError('expected a record such as "JOB_NEW" "10.108" ...', place))
            continue
        if found[1] not in LAYOUT:
            account.skipped[f"record type {found[1]}"] += 1
            continue
        try:
            record, has_more = read_record(found[1], line)
            yield from _take(record, jobs, reading)
        except BadField as fault:
            reading.damaged(InputError(f"this {found[1]} record {fault}", Location(file, number)))
            continue
        if has_more:
            account.skipped[f"trailing fields of {found[1]}"] += 1
    yield from jobs.values()


def _take(record: Record, jobs: dict[str, TraceJob], reading: TraceReading) -> Iterator[TraceJob]:
    account, unit = reading.account, reading.memory_unit or "MB"
    kind, id, now = record["type"], _id(record, int(record["idx"])), int(record["eventTime"])
    if kind == "JOB_NEW":
        for index in _elements(record):
            new = _submitted(record, _id(record, index), unit)
            if new.id in jobs:  # job numbers wrap around
                yield jobs[new.id]
            jobs[new.id] = new
    elif kind == "JOB_FINISH":
        job = jobs.pop(id, None) or _submitted(record, id, unit)
        yield _ended(_started(job, record, int(record["startTime"])), record, now)
    elif kind == "JOB_STATUS" and int(record["status"]) & _POST_PROCESSED and id not in jobs:
        account.skipped["status after post-processing"] += 1
    elif id not in jobs:
        account.skipped[f"{kind} of a job that has ended, or has no JOB_NEW"] += 1
    elif kind == "JOB_START":
        jobs[id] = _started(jobs[id], record, now)
    elif int(record["status"]) & (_FAILED | _DONE):
        yield _ended(jobs.pop(id), record, int(record["endTime"]) or now)


def _id(record: Record, index: int) -> str:
    return f"{int(record['jobId'])}.{index}" if index > 0 else str(int(record["jobId"]))


def _elements(record: Record) -> list[int]:
    """An array is one record, with its indices in its name: `sim[1-9:2,20]%4`."""
    listed = re.search(r"\[([-:,0-9 ]+)\]", record["jobName"])
    if record["idx"] > 0 or not listed:
        return [int(record["idx"])]
    spans = re.findall(r"(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)?", listed[1])
    ranges = [range(int(low), int(high or low) + 1, int(step or 1) or 1) for low, high, step in spans]
    if sum(map(len, ranges)) > _MOST_ELEMENTS:
        raise BadField(f"has an array of more than {_MOST_ELEMENTS:,} jobs")
    return [index for indices in ranges for index in indices] or [0]


def _submitted(record: Record, id: str, unit: str) -> TraceJob:
    limit = int(record.get("runLimit", -1))
    return TraceJob(
        id,
        owner=record["userName"],
        accounting_group="" if record["projectName"] == "default" else record["projectName"],
        queue=record["queue"],
        submitted=int(record["submitTime"]) or None,
        time_limit=limit if limit > 0 else None,
        cpus=int(record["numProcessors"]),
        memory=_memory(record, unit),
    )


def _memory(record: Record, unit: str) -> int | None:
    """What the job reserves, in the site's unit unless it names one, or else its limit."""
    if reserved := re.search(
        r"(?i)rusage\[[^\]]{0,999}?\bmem=(\d{1,9}(?:\.\d+)?)([KMGT]?)", record["resReq"]
    ):
        return math.ceil(float(reserved[1]) * MEBIBYTES[f"{reserved[2].upper()}B" if reserved[2] else unit])
    in_kibibytes = is_lsf(record["version"]) or int(record["options"]) & _LIMITS_IN_KB
    return _mebibytes(record.get("memoryLimit", -1)) if in_kibibytes else None


def _mebibytes(kibibytes: float) -> int | None:
    return math.ceil(kibibytes / 1024) if kibibytes > 0 else None


def _started(job: TraceJob, record: Record, t: int) -> TraceJob:
    hosts = record["execHosts"]
    return job._replace(started=t or None, host=hosts[0]["host"] if hosts else "")


def _ended(job: TraceJob, record: Record, t: int) -> TraceJob:
    wait_status, done = int(record["exitStatus"]), int(record["status"]) & _DONE
    signal, code = wait_status & 0x7F, wait_status >> 8 & 0xFF
    exited = job.started is not None and (done or wait_status)
    return job._replace(
        ended=t,
        runtime=None if job.started is None else t - job.started,
        memory_used=_mebibytes(max(record.get("maxRMem", 0), record.get("maxrss", 0))),
        status="completed" if exited else "removed",
        exit_code=(128 + signal if signal else code) if exited else None,
    )
