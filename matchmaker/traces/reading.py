"""Opening a trace, telling its format, and keeping the account of its jobs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, groupby, repeat
from typing import Final, Literal, TypeAlias, get_args

from classad.ad import EMPTY, Ad
from classad.diagnostics import InputError, Location
from classad.formats.files import PROMPT, parse_ads, parse_chunks, read_chunks
from matchmaker.output.files import AnyPath
from matchmaker.secrets import Secrets
from matchmaker.traces import history, joblog, lsf, swf
from matchmaker.traces.jobs import (
    LISTED_TWICE,
    ImportCounts,
    MemoryUnit,
    NumberedLine,
    TraceJob,
    TraceReading,
    problem_of,
)

Format: TypeAlias = Literal["history", "eventlog", "swf", "lsf"]

FORMATS: Final[tuple[Format, ...]] = get_args(Format)
_BY_LINE: Final[dict[str, Callable[[Iterable[NumberedLine], TraceReading], Iterator[TraceJob]]]] = {
    "eventlog": joblog.read_joblog,
    "swf": swf.read_swf,
    "lsf": lsf.read_lsf,
}
_UNLIKELY: Final = 300  # times as much memory asked for as used, or as little


def read_trace(
    paths: AnyPath | Iterable[AnyPath],
    account: ImportCounts,
    format: Format | None = None,
    *,
    memory_unit: MemoryUnit | None = None,
    skip_damaged: bool = False,
    secrets: Secrets | None = None,
) -> Iterator[TraceJob]:
    """Every job of one file or many, gzipped or not, in the order of ending or as listed.

    `-` is standard input. A fault raises InputError when it is reached, so use nothing before the end.
    `secrets` knows what a pool's policy reads, if the jobs are to meet one.
    """
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not names:
        raise InputError("a trace needs a file")
    reading = TraceReading(account, memory_unit, skip_damaged, secrets or Secrets())
    account.format = format or ""
    files = _files(names, account, format)
    files = chain([next(files)], files)  # which tells the format
    if memory_unit and account.format not in ("lsf", "swf"):
        raise InputError("only LSF and SWF traces need a unit of memory", Location(names[0]))
    if account.format == "history":
        jobs = history.read_history((ad for file in files for ad in _ads(*file, reading)), reading)
    else:
        lines = (line for file in files for line in _lines(*file))
        jobs = _once_each(_BY_LINE[account.format](lines, reading), account)
    yield from _counted(jobs, reading)
    if not account.jobs:
        causes = "".join(f"; skipped {cause}: {n}" for cause, n in account.skipped.most_common(3))
        raise InputError(f"read as {account.format}, this holds no jobs{causes}", Location(names[0]))


def _files(
    names: list[str], account: ImportCounts, format: Format | None
) -> Iterator[tuple[str, Iterator[str]]]:
    """Each file's name and chunks. One is open at a time."""
    is_empty = True
    for name in names:
        rest = read_chunks(name)
        first = _without_prompt(next(rest, ""))
        if not first.strip():  # as a log is just after it was rotated
            account.skipped["an empty file"] += 1
            continue
        if "\0" in first[:100]:
            raise InputError("this is UTF-16 or binary data; save it as UTF-8", Location(name))
        found = format or _format_of(first)
        if account.format not in ("", found):
            raise InputError(
                f"this reads as {found}, and the files before it as {account.format}", Location(name)
            )
        account.format, is_empty = found, False
        yield name, chain([first], rest)
    if is_empty:
        raise InputError("this is empty, so it holds no jobs", Location(names[0]))


def _lines(name: str, chunks: Iterator[str]) -> Iterator[NumberedLine]:
    lines = (f"{line}\n" for chunk in chunks for line in chunk.removesuffix("\n").split("\n"))
    return zip(repeat(name), count(1), lines)


def _ads(name: str, chunks: Iterator[str], reading: TraceReading) -> Iterator[Ad]:
    first = next(chunks)
    chunks = chain([first], chunks)
    if not reading.skip_damaged or first.lstrip()[:1] in "[{<":  # only -long has a break to go on from
        yield from parse_chunks(chunks, name, from_file=True)
        return
    for is_break, group in groupby(
        _lines(name, chunks), lambda line: line[2].isspace() or line[2][:3] == "***"
    ):
        if not is_break:
            lines = list(group)
            try:
                yield from parse_ads("".join([text for _, _, text in lines]), name, "old")
            except InputError as error:
                place = error.diagnostic.location
                line = lines[0][1] + (place.line - 1 if place else 0)
                reading.damaged(InputError(error.diagnostic.message, Location(name, line)))


def _once_each(jobs: Iterable[TraceJob], account: ImportCounts) -> Iterator[TraceJob]:
    """Logs that overlap, such as lsb.events and lsb.acct, tell of a job twice."""
    listed: set[int] = set()
    for job in jobs:
        identity = hash((job.id, job.owner, job.submitted, job.host, job.status))
        if identity in listed:
            account.skipped[LISTED_TWICE] += 1
        else:
            listed.add(identity)
            yield job


def _counted(jobs: Iterable[TraceJob], reading: TraceReading) -> Iterator[TraceJob]:
    account, secrets = reading.account, reading.secrets
    measured = unlikely = 0
    for job in jobs:
        account.jobs += 1
        if job.memory and job.memory_used:
            measured += 1
            unlikely += not 1 / _UNLIKELY < job.memory / job.memory_used < _UNLIKELY
        if job.hold_reason:  # a failed transfer's names its URL
            job = job._replace(
                hold_reason=str(secrets.attributes({"holdreason": job.hold_reason}, EMPTY)["holdreason"])
            )
        if problem := problem_of(job):
            account.problems[problem] += 1
        yield job._replace(problem=problem) if problem else job
    if account.format in ("lsf", "swf") and unlikely > measured / 2:
        account.warnings.append(
            f"{unlikely:,} of {measured:,} jobs asked for over {_UNLIKELY} times the memory that they used,"
            " or the reverse. If the site counts in another unit, give it: -memory-unit KB, MB or GB,"
            " or memory_unit in a scenario"
        )
    account.left_out |= secrets.left_out
    if secrets.kept:
        account.warnings.append(secrets.warning())


def _without_prompt(start: str) -> str:
    """Its lines become empty, so that the others keep their numbers."""
    found = re.match(rf"(?:(?![;\d])(?:{PROMPT})\n)*", start)
    return "\n" * found[0].count("\n") + start[found.end() :] if found else start


def _format_of(start: str) -> Format:
    """By the first line that could only be of one of them."""
    for line in start[:100_000].split("\n"):
        if joblog.HEADER.match(line):
            return "eventlog"
        if lsf.TYPE.match(line):
            return "lsf"
        if re.match(r"\s*(?:;|\d+(?:\s+-?[\d.]+){3})", line):
            return "swf"
        if re.match(r"\s*(?:\w+ = |[\[{<])", line):
            break
    return "history"
