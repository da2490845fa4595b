"""What functions accept, how other values are converted to it, and the bounds on what they build."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, TypeAlias

from classad import times
from classad.ad import Ad
from classad.limits import MAX_MEMBERS, MAX_STRING
from classad.syntax.printer import unparse
from classad.values import (
    ERROR,
    INT_MAX,
    INT_MIN,
    LITERAL_TYPES,
    NUMBER_TYPES,
    UNDEFINED,
    AbsTime,
    Error,
    ListValue,
    RelTime,
    Undefined,
    Value,
    from_bytes,
    to_bytes,
)


class BadArgument(Exception):
    """Why a function gives error although its arguments are of the right kinds."""


class ArgumentKind:
    """The types that an argument may have as it is, and what turns other values into one, or into error."""

    def __init__(
        self, *types: type, convert: Callable[[Any], Value] = lambda value: ERROR, opened: bool = False
    ) -> None:
        self.types = frozenset(types)
        self.convert = convert
        self.opened = opened  # whether the function evaluates the members of a list


# Strictness: the result of a call, given the arguments that are not of their kind.

Strictness: TypeAlias = Callable[[list[Value]], Value]


def error_first(refused: list[Value]) -> Value:
    """As in operators: error beats undefined, and undefined beats a wrong type."""
    return UNDEFINED if UNDEFINED in refused and ERROR not in refused else ERROR


def undefined_first(refused: list[Value]) -> Value:
    return UNDEFINED if UNDEFINED in refused else ERROR


def always_error(refused: list[Value]) -> Value:
    return ERROR


# Conversions

# What C's strtod() reads.
_LEADING_NUMBER: Final = (
    r"(?ai)\s*+([-+]?)(?:(0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p[-+]?\d+)?)"
    r"|((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan))"
)


def to_real(value: Any) -> float | Error:
    kind = type(value)
    if kind in NUMBER_TYPES:
        return float(value)
    if kind is AbsTime or kind is RelTime:
        return float(int(value.seconds)) if math.isfinite(value.seconds) else ERROR
    found = re.match(_LEADING_NUMBER, value) if kind is str else None
    if found is None:
        return ERROR
    sign, hexadecimal, decimal = found.groups()
    try:
        return float(sign + decimal) if decimal else float.fromhex(sign + hexadecimal)
    except OverflowError:
        return float(sign + "inf")


def to_integer(value: Any) -> int | Error:
    """Truncated towards zero. A number that does not fit in 64 bits is error."""
    number = (
        value if type(value) in NUMBER_TYPES else value.seconds if type(value) is AbsTime else to_real(value)
    )
    return ERROR if isinstance(number, Error) or not INT_MIN <= number <= INT_MAX else int(number)


def to_string(value: Any) -> str | Error:
    if type(value) is str or type(value) is int:
        return str(value)
    if type(value) is AbsTime:
        return times.absolute_text(value)
    if type(value) is RelTime:
        seconds = to_real(value)
        return seconds if isinstance(seconds, Error) else times.relative_text(RelTime(seconds))
    if type(value) is ListValue:
        _check_printable(value)
    return bounded(unparse(value))


def _check_printable(outermost: ListValue) -> None:
    """A list that a function built may hold one long list or string many times over."""
    pending, members, size = [outermost], 0, 0
    while pending:
        items = pending.pop().items
        members += len(items)
        size += sum(len(item) for item in items if type(item) is str)
        check_members(members)
        check_length(size)
        pending += [item for item in items if type(item) is ListValue]


ANY: Final = ArgumentKind(*LITERAL_TYPES, ListValue, Ad, convert=lambda ad: ad)  # an ad may be of a subclass
STRING: Final = ArgumentKind(str)
STRING_OR_UNDEFINED: Final = ArgumentKind(str, Undefined)
INTEGER: Final = ArgumentKind(int)
LIST: Final = ArgumentKind(ListValue, opened=True)
LIST_OR_ANY: Final = ArgumentKind(*ANY.types, convert=ANY.convert, opened=True)
AS_STRING: Final = ArgumentKind(str, convert=to_string)
AS_INTEGER: Final = ArgumentKind(int, convert=to_integer)
AS_REAL: Final = ArgumentKind(float, convert=to_real)
AS_NUMBER: Final = ArgumentKind(int, float, convert=to_real)


# Bounds


def check_length(length: int) -> None:
    if length > MAX_STRING:
        raise BadArgument(f"the result would be longer than {MAX_STRING:,} bytes")


def check_members(count: int) -> None:
    if count > MAX_MEMBERS:
        raise BadArgument(f"a list of more than {MAX_MEMBERS:,} members")


def bounded(text: str) -> str:
    """A string that a function built. Bytes that have come together as one character become it."""
    if text.isascii():
        check_length(len(text))
        return text
    data = to_bytes(text)
    check_length(len(data))
    return from_bytes(data)


def joined(pieces: Iterable[str], separator: str = "") -> str:
    """`separator.join(pieces)`, refused as soon as it is clear that the result is too long."""
    kept, length = [], -len(separator)
    for piece in pieces:
        length += len(piece) + len(separator)
        if length > MAX_STRING:
            check_length(length)
        kept.append(piece)
    return bounded(separator.join(kept))


def list_of(values: Sequence[Value]) -> ListValue:
    check_members(len(values))
    return ListValue.of(values)


def weight(value: Value) -> int:
    """How many of an evaluation's steps it costs to have built this value. Most cost none."""
    if type(value) is str:
        return len(value) // 512
    if type(value) is not ListValue:
        return 0
    return len(value.items) // 8 + sum([len(item) for item in value.items if type(item) is str]) // 512
