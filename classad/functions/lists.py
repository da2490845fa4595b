"""Functions of lists. A member is evaluated only when a function comes to it."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, Final

from classad.ad import Ad
from classad.functions.arguments import (
    ANY,
    LIST,
    LIST_OR_ANY,
    STRING,
    ArgumentKind,
    BadArgument,
    undefined_first,
)
from classad.functions.registry import builtin
from classad.operators import BINARY
from classad.values import (
    ERROR,
    LITERAL_TYPES,
    NUMBER_TYPES,
    UNDEFINED,
    Error,
    ListValue,
    Undefined,
    Value,
    to_bytes,
)

_COMPARISONS: Final = {
    **{symbol: BINARY[symbol] for symbol in ("<", "<=", "==", "!=", ">", ">=")},
    **{"is": BINARY["=?="], "isnt": BINARY["=!="]},
}
_SIZED: Final = ArgumentKind(
    str, ListValue, Ad, convert=lambda value: value if isinstance(value, Ad) else ERROR
)


def members(values: ListValue) -> Iterator[Value]:
    if values.scope is None:
        return iter(values.items)  # type: ignore[arg-type]
    return map(values.value, range(len(values.items)))


@builtin("size", [_SIZED], {"size({1, 2, 3})": "3", 'size("gpu")': "3", "size([a = 1])": "1"})
def size(value: str | ListValue | Ad) -> int:
    """The number of members in a list, bytes in a string or attributes in an ad."""
    if isinstance(value, str):
        return len(value if value.isascii() else to_bytes(value))
    return len(value.items if isinstance(value, ListValue) else value.flat())


def _holds(values: ListValue, symbol: str, wanted: Value) -> bool:
    same = BINARY[symbol]
    return any(same(member, wanted) is True for member in members(values))


@builtin(
    "member",
    [ArgumentKind(*LITERAL_TYPES - {Undefined, Error}), LIST],
    {'member("A", {"a", "b"})': "true", "member(undefined, {1})": "undefined"},
    strictness=undefined_first,
)
def member(value: Value, list: ListValue) -> bool:
    """Whether any member is `==` the value."""
    return _holds(list, "==", value)


@builtin(
    "identicalMember",
    [ArgumentKind(*LITERAL_TYPES), LIST],
    {'identicalMember("A", {"a"})': "false", "identicalMember(undefined, {undefined})": "true"},
    strictness=undefined_first,
)
def identical_member(value: Value, list: ListValue) -> bool:
    """Whether any member is `=?=` the value."""
    return _holds(list, "=?=", value)


def _numbers(values: ListValue) -> list[Value]:
    numbers = []
    for value in members(values):
        if type(value) in NUMBER_TYPES:
            numbers.append(value)
        elif value is not UNDEFINED:
            raise BadArgument("a member of the list is not a number")
    return numbers


@builtin("sum", [LIST], {"sum({1, 2.5, undefined})": "3.5", "sum({})": "0"})
def total(list: ListValue) -> Value:
    """Add the members from left to right, skipping undefined ones."""
    return reduce(BINARY["+"], _numbers(list) or [0])


@builtin("avg", [LIST], {"avg({1, 2})": "1.5", "avg({})": "0"})
def average(list: ListValue) -> Value:
    """The mean of the members, skipping undefined ones."""
    numbers = _numbers(list)
    return BINARY["/"](reduce(BINARY["+"], numbers), float(len(numbers))) if numbers else 0


def _extreme(values: ListValue, symbol: str) -> Value:
    def better(best: Any, other: Any) -> Value:
        chosen = other if BINARY[symbol](other, best) else best
        return float(chosen) if float in (type(best), type(other)) else int(chosen)

    return reduce(better, _numbers(values) or [UNDEFINED])


@builtin("min", [LIST], {"min({3, 1.5, 2})": "1.5", "min({})": "undefined"})
def minimum(list: ListValue) -> Value:
    """The smallest member, skipping undefined ones. It is a real if any member is."""
    return _extreme(list, "<")


@builtin("max", [LIST], {"max({3, undefined, 7})": "7"})
def maximum(list: ListValue) -> Value:
    """The largest member, skipping undefined ones. It is a real if any member is."""
    return _extreme(list, ">")


def _compare_each(operator: str, values: Value, other: Value, decisive: bool) -> Value:
    """A comparison that is undefined counts as false."""
    compare = _COMPARISONS.get(operator)
    if compare is None or type(values) is not ListValue:
        return UNDEFINED if compare and values is UNDEFINED else ERROR
    for value in members(values):
        result = compare(value, other)
        if result is ERROR:
            return ERROR
        if (result is True) is decisive:
            return decisive
    return not decisive


@builtin("anyCompare", [STRING, LIST_OR_ANY, ANY], {'anyCompare("<", {5, 1}, 2)': "true"})
def any_compare(operator: str, list: Value, value: Value) -> Value:
    """Whether `member operator value` holds for any member. The operator is one of `<`, `<=`, `==`, `!=`,
    `>`, `>=`, `is` and `isnt`."""
    return _compare_each(operator, list, value, decisive=True)


@builtin("allCompare", [STRING, LIST_OR_ANY, ANY], {'allCompare("<", {5, 1}, 2)': "false"})
def all_compare(operator: str, list: Value, value: Value) -> Value:
    """Whether `member operator value` holds for every member. The operators are those of `anyCompare`."""
    return _compare_each(operator, list, value, decisive=False)
