"""The order of condor_status: keys as text, in which a run of digits counts as a number (slot2, slot10)."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

from classad.syntax.printer import unparse
from matchmaker.listing.masks import each
from matchmaker.listing.printf import bytewise

_DIGITS = re.compile(r"([0-9]+)")
_HIGH_BYTES = {code: "\0" + chr(code) for code in range(0xDC80, 0xDD00)}  # negative as C's char


@cache
def _number(digits: str) -> str:
    """More leading zeros come first, and such a run compares as a fraction."""
    zeros = min(len(digits) - len(digits.lstrip("0")), len(digits) - 1)
    return f"0{chr(0xFFFF - min(zeros, 0xFFFF))}{'' if zeros else chr(min(len(digits), 0xFFFF))}{digits}"


def natural_key(text: str) -> str:
    """Text that Python orders as the ClassAd function `versioncmp` orders the original."""
    parts = _DIGITS.split(text if text.isascii() else bytewise(text).translate(_HIGH_BYTES))
    parts[1::2] = map(_number, parts[1::2])
    return "".join(parts)


def key_text(value: Any) -> str:
    """A real sorts by its bits, which is right unless it is negative."""
    if type(value) is str:
        return value
    if type(value) is float:
        return str(struct.unpack("q", struct.pack("d", value))[0])
    return str(int(value)) if type(value) in (int, bool) else unparse(value)


def natural_order(columns: Sequence[Sequence[Any]], count: int) -> list[int]:
    """The rows in order of these columns. Ties go by the row's number, in hexadecimal."""
    parts = [each(lambda value: natural_key(key_text(value)) + "\n", column) for column in columns]
    keys = list(map("".join, zip(*parts, strict=True))) if parts else [""] * count
    if len(set(keys)) < count:
        keys = [key + natural_key(f"{number:08X}") for number, key in enumerate(keys, 1)]
    return sorted(range(count), key=keys.__getitem__)
