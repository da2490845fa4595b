"""Opening a trace, telling its format, and keeping the account of its jobs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Final, Literal, TypeAlias, get_args

from classad.diagnostics import InputError, Location
from classad.formats.files import PROMPT, parse_chunks, read_chunks
from matchmaker.traces import history, joblog, lsf, swf
from matchmaker.traces.jobs import ImportCounts, TraceJob, problem_of

Format: TypeAlias = Literal["history", "eventlog", "swf", "lsf"]

FORMATS: Final[tuple[Format, ...]] = get_args(Format)
_BY_LINE: Final[dict[str, Callable[[Iterable[str], str, ImportCounts], Iterator[TraceJob]]]] = {
    "eventlog": joblog.read_joblog,
    "swf": swf.read_swf,
    "lsf": lsf.read_lsf,
}


def read_trace(
    path: str | os.PathLike[str], account: ImportCounts, format: Format | None = None
) -> Iterator[TraceJob]:
    """Every job of a file, gzipped or not, in the order of ending or as listed. `-` is standard input.

    A fault raises InputError when it is reached, so use nothing before the end.
    """
    file = os.fspath(path)
    rest = read_chunks(file)
    first = _without_prompt(next(rest, ""))
    if not first.strip():
        raise InputError("this is empty, so it holds no jobs", Location(file))
    if "\0" in first[:100]:
        raise InputError("this is UTF-16 or binary data; save it as UTF-8", Location(file))
    chunks = chain([first], rest)
    account.format = format or _format_of(first)
    if account.format == "history":
        jobs = history.read_history(parse_chunks(chunks, file, from_file=True), account)
    else:
        lines = (f"{line}\n" for chunk in chunks for line in chunk.removesuffix("\n").split("\n"))
        jobs = _BY_LINE[account.format](lines, file, account)
    for job in jobs:
        account.jobs += 1
        if problem := problem_of(job):
            account.problems[problem] += 1
        yield job._replace(problem=problem) if problem else job
    if not account.jobs:
        causes = "".join(f"; skipped {cause}: {count}" for cause, count in account.skipped.most_common(3))
        raise InputError(f"read as {account.format}, this holds no jobs{causes}", Location(file))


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
