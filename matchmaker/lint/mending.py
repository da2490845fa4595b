"""Reading past a fault. The readers stop at the first, so its line is taken out and they start again."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Final, TypeVar

from attrs import evolve

from classad.config.files import Files
from classad.diagnostics import Diagnostic, InputError
from matchmaker.lint.codes import CODES, coded, finding

MAX_FAULTS: Final = 50
QUEUE: Final = r"(?i)[ \t]*queue(?:[ \t]++(?![=:])|$)"

_T = TypeVar("_T")


def mended(read: Callable[[], _T], files: Files, faults: list[Diagnostic]) -> _T | None:
    """The result once the lines at fault are out of the way. It changes the texts that `files` holds."""
    for _ in range(MAX_FAULTS):
        try:
            return read()
        except InputError as error:
            fault = in_users_file(error.diagnostic)
        if fault.location is None or files.text(fault.location.file) is None:
            raise InputError(fault)
        if not any(fault.message == earlier.message and _line(fault) == _line(earlier) for earlier in faults):
            faults.append(_refusal(fault))
        text = files.text(fault.location.file) or ""
        files.answers[f"text:{fault.location.file}"] = rest = _without(fault, text)
        if rest == text:
            return None
    faults.append(
        finding("not-checked", fault.location, f"{MAX_FAULTS} faults; the rest is not read", "mend them")
    )
    return None


def in_users_file(fault: Diagnostic) -> Diagnostic:
    """A fault in a default's text is shown where the user's text refers to that default."""
    places = (fault.location, *(note.location for note in fault.notes))
    index = next((index for index, place in enumerate(places) if place and place.line), 0)
    return evolve(fault, location=places[index], notes=fault.notes[index:])


def _line(fault: Diagnostic) -> tuple[str, int] | None:
    return (fault.location.file, fault.location.line) if fault.location else None


def _refusal(fault: Diagnostic) -> Diagnostic:
    """A program or an installed file may well be there on the real machine."""
    elsewhere = "no such file" in fault.message and re.search(r"(?:include|names) [/\\]", fault.message)
    return coded("not-checked" if elsewhere or "program's output" in fault.message else "refused", fault)


def _without(fault: Diagnostic, text: str) -> str:
    assert fault.location
    lines = text.split("\n")
    if not fault.location.line:
        return text + ("\nqueue" if "no queue" in fault.message else "")
    span = statement(lines, fault.location.line - 1)
    first, stand_in = lines[span.start], ""
    if branch := re.match(r"(?i)\s*(if|elif)\s", first):
        stand_in = f"{branch[1]} false"
    elif re.match(QUEUE, first):
        stand_in = "executable = /bin/true\nqueue"
        if first == "queue" and lines[span.start - 1] == "executable = /bin/true":
            return text
        span = range(span.start, len(lines))
    lines[span.start : span.stop] = [(stand_in if stand_in != first else ""), *[""] * (len(span) - 1)]
    return "\n".join(lines)


def statement(lines: list[str], index: int) -> range:
    """The indexes of a line, of those that backslashes join to it, and of the block that it opens."""
    first = last = min(index, len(lines) - 1)
    while (
        first and lines[first - 1].rstrip().endswith("\\") and not lines[first - 1].lstrip().startswith("#")
    ):
        first -= 1
    while last + 1 < len(lines) and lines[last].rstrip().endswith("\\"):
        last += 1
    if block := re.search(r"@=\s*(\S*)\s*$", lines[last]):
        ends = (end for end in range(last + 1, len(lines)) if lines[end].strip() == f"@{block[1]}")
        last = next(ends, len(lines) - 1)
    return range(first, last + 1)


def from_reader(warnings: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
    """The readers' own warnings, less those about what we do not model."""
    for warning in warnings:
        if warning.code == "missing-folder":
            yield coded("not-checked", warning)
        elif warning.code not in ("unmodelled", "one-cluster"):
            yield coded(warning.code if warning.code in CODES else "submit-warning", warning)
