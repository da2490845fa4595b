"""One record for every message about a user's input, and the exceptions that carry it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, Literal

from attrs import frozen

_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\udc80-\udc9f]"
_EXCERPT_WIDTH = 100


def printable(text: str) -> str:
    """Text that cannot drive a terminal: control characters other than tab and newline are spelt out."""
    return re.sub(_CONTROL, lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)


def nearest(word: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The known word that a misspelt one most likely meant, whatever the case."""
    import difflib

    spelt = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spelt, n=1, cutoff=cutoff)
    return spelt[close[0]] if close else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message that suggests the nearest known word, or nothing."""
    close = nearest(word, known)
    return f"; did you mean {close}?" if close else ""


@frozen
class Location:
    """A place in a file. Lines and columns count from 1, and 0 means not known."""

    file: str
    line: int = 0
    column: int = 0
    length: int = 1
    source: str = ""  # the text of that line

    @classmethod
    def at(cls, file: str, text: str, offset: int, length: int = 1, first_line: int = 1) -> Location:
        """The place of a character in a text that starts at `first_line` of the file."""
        start = text.rfind("\n", 0, offset) + 1
        source = text[start:].partition("\n")[0]
        return cls(file, first_line + text.count("\n", 0, offset), offset - start + 1, length, source)

    def __str__(self) -> str:
        numbers = (self.line, self.column) if self.line else ()
        return ":".join([self.file, *(str(number) for number in numbers if number)])

    def excerpt(self) -> list[str]:
        """The source line, with carets under the place."""
        if not self.source:
            return []
        start = max(0, self.column - _EXCERPT_WIDTH * 3 // 4)
        shown = self.source[start : start + _EXCERPT_WIDTH].replace("\t", " ")
        before, after = "..." if start > 0 else "", "..." if start + _EXCERPT_WIDTH < len(self.source) else ""
        lines = [f"{self.line or '':>5} | {before}{printable(shown)}{after}"]
        if self.column:
            index = self.column - 1 - start
            carets = "^" * max(1, min(self.length, len(shown) - index))
            lines.append(f"{'':>5} | {' ' * len(before + printable(shown[:index]))}{carets}")
        return lines


@frozen
class Diagnostic:
    message: str
    location: Location | None = None
    severity: Literal["error", "warning", "note"] = "error"
    code: str = ""  # stable, so that users can silence a finding
    fix: str = ""
    notes: tuple[Diagnostic, ...] = ()

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        code = f" [{self.code}]" if self.code else ""
        lines = [printable(f"{place}{self.severity}: {self.message}{code}")]
        if self.location:
            lines += self.location.excerpt()
        lines += map(str, self.notes)
        if self.fix:
            lines.append(printable(f"  fix: {self.fix}"))
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        place = self.location or Location("")
        return {
            "file": place.file or None,
            "line": place.line or None,
            "column": place.column or None,
            "severity": self.severity,
            "code": self.code,
            "message": self.message,
            "fix": self.fix,
            "notes": [note.to_json() for note in self.notes],
        }


class ClassAdException(Exception):
    """The base of every error that this project raises on purpose."""


class InputError(ClassAdException):
    """Bad input or usage. The commands print it and exit with status 2."""

    def __init__(self, problem: str | Diagnostic, location: Location | None = None) -> None:
        self.diagnostic = Diagnostic(problem, location) if isinstance(problem, str) else problem
        super().__init__(self.diagnostic)


class ClassAdParseError(InputError):
    """Text that is no expression or ad."""


class ExpressionSyntaxError(ClassAdParseError):
    """A fault at `offset` in an expression. Readers of files move it to its place in the file."""

    def __init__(self, message: str, text: str, offset: int, length: int = 1) -> None:
        super().__init__(message, Location.at("<expression>", text, offset, length))
        self.message, self.text, self.offset, self.length = message, text, offset, length

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message, self.text, self.offset, self.length)
