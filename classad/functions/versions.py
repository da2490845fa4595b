"""Comparing version strings, in which a run of digits counts as a number."""

import operator
import re
from collections.abc import Callable
from itertools import takewhile

from classad.functions.arguments import ANY, AS_STRING, to_string, undefined_first
from classad.functions.registry import builtin
from classad.values import ERROR, UNDEFINED, Value, to_bytes


def _zeros_and_digits(data: bytes, start: int) -> tuple[int, int]:
    """How many leading zeros the number at `start` has, and how many digits in all."""
    digits = re.split(rb"\D", data[start:], maxsplit=1)[0]
    return len(digits[:-1]) - len(digits[:-1].lstrip(b"0")), len(digits)


def _signed_byte(data: bytes, place: int) -> int:
    return int.from_bytes(data[place : place + 1], signed=True)


@builtin(
    "versioncmp",
    [AS_STRING, AS_STRING],
    {'versioncmp("8.10", "8.9") > 0': "true"},
    strictness=undefined_first,
)
def versioncmp(left: str, right: str) -> int:
    """Negative, zero or positive as the left version is older than, the same as or newer than the right.
    A number with more leading zeros is the older."""
    first, second = to_bytes(left), to_bytes(right)
    shared = bytes(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
    start = len(shared.rstrip(b"0123456789"))
    zeros, digits = _zeros_and_digits(first, start)
    other_zeros, other_digits = _zeros_and_digits(second, start)
    if digits and other_digits:
        if zeros != other_zeros:
            return other_zeros - zeros
        if not zeros and digits != other_digits:
            return digits - other_digits
    return _signed_byte(first, len(shared)) - _signed_byte(second, len(shared))


def _comparison(name: str, holds: Callable[[int, int], bool], words: str, example: str) -> None:
    doc = f"Whether the left version is {words} the right."
    examples = {f'{name}("8.9", "8.10")': example}

    @builtin(name, [AS_STRING, AS_STRING], examples, strictness=undefined_first, doc=doc)
    def compare(left: str, right: str) -> bool:
        return holds(versioncmp(left, right), 0)


_comparison("versionLT", operator.lt, "older than", "true")
_comparison("versionLE", operator.le, "no newer than", "true")
_comparison("versionEQ", operator.eq, "the same as", "false")
_comparison("versionGE", operator.ge, "no older than", "false")
_comparison("versionGT", operator.gt, "newer than", "false")


@builtin(
    "version_in_range",
    [ANY, AS_STRING, AS_STRING],
    {'version_in_range("8.10", "8.9", "9.0")': "true", 'version_in_range(undefined, "1", "2")': "error"},
    strictness=undefined_first,
)
def version_in_range(version: Value, oldest: str, newest: str) -> Value:
    """Whether the version lies between the two, which are included. An undefined version gives error."""
    text = ERROR if version is UNDEFINED or version is ERROR else to_string(version)
    return versioncmp(oldest, text) <= 0 <= versioncmp(newest, text) if isinstance(text, str) else ERROR
