"""The formats of `-format`: C's printf with one conversion, plus HTCondor's %v, %V, %r, %T and %Y."""

from __future__ import annotations

import re
import time
from functools import cache
from typing import Any, Final, NamedTuple

from classad.diagnostics import InputError
from classad.syntax.printer import unparse_old
from classad.values import to_bytes

MAX_WIDTH: Final = 10_000
INTEGER_LETTERS: Final = frozenset("diouxXcTY")
REAL_LETTERS: Final = frozenset("eEfFgG")

LAST_DATE: Final = 32_503_680_000  # the year 3000, after which localtime() fails on Windows
_CONVERSION: Final = r"(?s)((?>[^%]|%%)*+)%([-#0 +']*)(\d*)(?:\.(\d*))?[hlLqjzt]*([diouxXceEfFgGsvVrRTY])(.*)"
_ESCAPES: Final = dict(zip("abfnrtv\\'\"?", "\a\b\f\n\r\t\v\\'\"?", strict=True))


def bytewise(text: str) -> str:
    """The same bytes, one to a character, since the tools measure and cut text in bytes."""
    return text if text.isascii() else to_bytes(text).decode("ascii", "surrogateescape")


def unescape(text: str) -> str:
    """Text as typed on a command line, with C's backslash escapes replaced."""

    def character(found: re.Match[str]) -> str:
        if found[1] or found[2]:
            code = int(found[1], 8) if found[1] else int(found[2], 16)
            return bytes([code & 0xFF]).decode("ascii", "surrogateescape")
        return _ESCAPES.get(found[3], found[0])

    return re.sub(r"\\(?:([0-7]+)|[xX]([0-9a-fA-F]+)|(.))", character, text) if "\\" in text else text


def checked_width(width: int) -> int:
    if abs(width) > MAX_WIDTH:
        raise InputError(f"a field cannot be more than {MAX_WIDTH:,} characters wide")
    return width


def duration(seconds: float) -> str:
    """`days+hh:mm:ss`. As in C, each part of a negative time is negative."""
    sign = -1 if seconds < 0 else 1
    minutes, second = divmod(abs(int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return f"{sign * days:3d}+{sign * hour:02d}:{sign * minute:02d}:{sign * second:02d}"


def date(seconds: int, year: bool = False) -> str:
    """Month, day and time of day in the local time zone."""
    if not 0 <= seconds < LAST_DATE:
        return "    ???    "
    at = time.localtime(seconds)
    day = f"{at.tm_mday:02d}/{at.tm_year}" if year else f"{at.tm_mday:<2d}"
    return f"{at.tm_mon:2d}/{day} {at.tm_hour:02d}:{at.tm_min:02d}"


class Format(NamedTuple):
    """Text around one conversion. With no `letter` it is all text."""

    before: str
    flags: str = ""
    width: int = 0
    precision: int | None = None
    letter: str = ""
    after: str = ""

    def apply(self, value: Any) -> str:
        """The value must suit the letter: an integer for %d, a real for %f, a string for %s and %r."""
        if not self.letter:
            return self.before
        if self.letter in "TY":
            return duration(value) if self.letter == "T" else date(value)
        return self.before + self._converted(value) + self.after

    def _converted(self, value: Any) -> str:
        letter, flags = self.letter, self.flags
        if letter == "c":
            letter, value = "s", bytes([value & 0xFF]).decode("ascii", "surrogateescape")
        elif letter in "svVrR":
            quoted = letter == "V" or type(value) is not str
            letter, value = "s", bytewise(unparse_old(value) if quoted else value)
        elif letter in "ouxX" and value < 0:
            value %= 2**32 if value >= -(2**31) else 2**64
        precision = "" if self.precision is None else f".{self.precision}"
        return f"%{flags}{self.width or ''}{precision}{letter}" % value  # type: ignore[no-any-return]


@cache
def read_format(text: str) -> Format:
    text = bytewise(unescape(text))
    found = re.fullmatch(_CONVERSION, text)
    if found is None:
        return Format(text)
    before, flags, width, precision, letter, after = found.groups()
    if "%" in after.replace("%%", "").removesuffix("%"):
        raise InputError(f"the format {text!r} has more than one conversion; give each its own -format")
    return Format(
        before.replace("%%", "%"),
        flags.replace("'", ""),
        checked_width(int(width[:9] or 0)),
        None if precision is None else checked_width(int(precision[:9] or 0)),
        letter,
        after.replace("%%", "%"),
    )
