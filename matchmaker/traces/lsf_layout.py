"""The records of lsb.events and lsb.acct (Lava, OpenLava, LSF), declared once.

A record has no fixed length: some fields are counted lists, and some depend on option bits or on the version.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Final, TypeAlias

from attrs import frozen

from matchmaker.traces.jobs import LARGEST

Record: TypeAlias = dict[str, Any]


@frozen
class Counted:
    """A count, then that many of `fields`."""

    name: str
    fields: str


@frozen
class When:
    holds: Callable[[Record], object]
    fields: str


@lru_cache(maxsize=64)
def is_lsf(version: str) -> bool:
    """Lava writes "1.0", OpenLava such as "2.0" or "40", and LSF such as "10.108"."""
    return bool(re.match(r"(?:[5-9]|[1-9][0-9])\.", version))


def _lsf(record: Record) -> bool:
    return is_lsf(record["version"])


def _not_lsf(record: Record) -> bool:
    return not _lsf(record)


def _openlava_4(record: Record) -> bool:
    return bool(re.fullmatch(r"[4-9][0-9]", record["version"]))


_USAGE: Final = (
    "utime stime maxrss ixrss ismrss idrss isrss minflt majflt nswap inblock oublock ioch msgsnd msgrcv "
    "nsignals nvcsw nivcsw exutime"
)
_HEAD: Final = '"type" "version" eventTime jobId '

# A name in quotes is a string, and the rest are numbers.
LAYOUT: Final[dict[str, tuple[str | Counted | When, ...]]] = {
    "JOB_NEW": (
        _HEAD + "userId options numProcessors submitTime beginTime termTime sigValue chkpntPeriod",
        'restartPid "userName" cpuLimit fileLimit dataLimit stackLimit coreLimit memoryLimit',
        "openFilesLimit limit7 swapLimit runLimit processLimit",
        '"hostSpec" hostFactor umask "queue" "resReq" "fromHost" "cwd" "chkpntDir"',
        '"inFile" "outFile" "errFile" "subHomeDir" "jobFile"',
        Counted("askedHosts", '"host"'),
        '"dependCond" "preExecCmd" "jobName" "command"',
        Counted("transfers", '"source" "destination" options'),
        '"mailUser" "projectName"',
        When(lambda record: int(record["options"]) & 0x4000000, "niosPort"),
        'maxNumProcessors "schedHostType" "loginShell"',
        When(_lsf, '"lsfText1" "lsfText2" "lsfText3"'),
        "options2 idx",
        When(lambda record: _not_lsf(record) and int(record["options2"]) & 0x4, "niosPort"),
        When(_not_lsf, '"inFileSpool" "commandSpool" "jobSpoolDir" userPriority'),
        When(_openlava_4, '"userGroup" absRunLimit "jobGroup"'),
        When(lambda record: int(record["options2"]) & 0x4000 and _not_lsf(record), '"description"'),
        When(_openlava_4, "priority"),
    ),
    "JOB_START": (
        _HEAD + "status pid pgid hostFactor",
        Counted("execHosts", '"host"'),
        '"queuePreCmd" "queuePostCmd" flags',
        When(_not_lsf, 'idx "userGroup"'),
        When(_lsf, '"userGroup" idx'),
    ),
    "JOB_STATUS": (
        _HEAD + "status reason subreasons cpuTime endTime hasUsage",
        When(lambda record: record["hasUsage"], _USAGE),
        "exitStatus idx",
    ),
    "JOB_FINISH": (
        _HEAD
        + 'userId options numProcessors submitTime beginTime termTime startTime "userName" "queue" "resReq"',
        '"dependCond" "preExecCmd" "fromHost" "cwd" "inFile" "outFile" "errFile" "jobFile"',
        Counted("askedHosts", '"host"'),
        Counted("execHosts", '"host"'),
        'status hostFactor "jobName" "command"',
        _USAGE,
        '"mailUser" "projectName" exitStatus maxNumProcessors "loginShell"',
        When(_lsf, '"lsfText1"'),
        'idx maxRMem maxRSwap "inFileSpool" "commandSpool"',
    ),
}

_TOKEN: Final = re.compile(r'"(?>[^"]++|"")*+"|\S+')


class BadField(Exception):
    """A record is too short, or one of its fields is of the wrong type."""


def read_record(kind: str, line: str) -> tuple[Record, bool]:
    """The fields by name, and whether more follow them."""
    record: Record = {}
    tokens = enumerate(_TOKEN.findall(line), 1)
    for part in LAYOUT[kind]:
        if isinstance(part, str):
            _read(part, tokens, record)
        elif isinstance(part, Counted):
            count = int(_read(part.name, tokens, {})[part.name])
            record[part.name] = [_read(part.fields, tokens, {}) for _ in range(count)]
        elif part.holds(record):
            _read(part.fields, tokens, record)
    return record, next(tokens, None) is not None


@lru_cache(maxsize=64)
def _fields(declared: str) -> list[tuple[str, bool]]:
    return [(word.strip('"'), word.startswith('"')) for word in declared.split()]


def _read(declared: str, tokens: Iterator[tuple[int, str]], record: Record) -> Record:
    for name, is_text in _fields(declared):
        place, token = next(tokens, (0, ""))
        if not place:
            raise BadField(f"ends before its field {name}")
        if is_text:
            if len(token) < 2 or token[0] != '"' or token[-1] != '"':
                raise BadField(f"needs text in quotes for {name}, field {place}, not {token[:40]}")
            record[name] = token[1:-1].replace('""', '"')
            continue
        try:
            record[name] = value = float(token)
        except ValueError:
            value = LARGEST
        if not abs(value) < LARGEST:
            raise BadField(f"needs a number for {name}, field {place}, not {token[:40]}")
    return record
