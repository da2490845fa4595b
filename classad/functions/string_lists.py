"""Lists written as one string, such as "a, b c".

Each byte of the delimiters ends a member. Members are trimmed, and empty ones do not count.
"""

from collections.abc import Callable
from functools import lru_cache, reduce
from operator import add
from typing import Any, Final

from classad.functions.arguments import (
    STRING,
    STRING_OR_UNDEFINED,
    BadArgument,
    always_error,
    check_members,
    to_integer,
    to_real,
)
from classad.functions.registry import builtin
from classad.values import UNDEFINED, Error, Undefined, Value, fold, from_bytes, to_bytes

COMMA_OR_SPACE: Final = ", "
_COMMA_OR_WHITE_SPACE: Final = ", \t\r\n"
_LONGEST_CACHED: Final = 16_384
_OPTIONAL_STRINGS: Final = [STRING_OR_UNDEFINED] * 3


def items(text: str, delimiters: str, trim: bool = True) -> list[str]:
    marks = to_bytes(delimiters)
    data = to_bytes(text).translate(bytes.maketrans(marks, bytes(len(marks))))  # no string holds a zero
    check_members(data.count(0))
    pieces = data.split(b"\0")
    return [from_bytes(piece) for piece in (map(bytes.strip, pieces) if trim else pieces) if piece]


def _item_set(text: Any, delimiters: Any, folded: bool) -> frozenset[str]:
    found = items(text or "", _COMMA_OR_WHITE_SPACE if delimiters is UNDEFINED else delimiters)
    return frozenset(map(fold, found) if folded else found)


_cached_item_set: Final = lru_cache(maxsize=512)(_item_set)


def _membership(name: str, folded: bool, doc: str, examples: dict[str, str]) -> None:
    @builtin(name, _OPTIONAL_STRINGS, examples, doc=doc)
    def member(item: Any, list: Any, delimiters: str | Undefined = UNDEFINED) -> Value:
        if list is UNDEFINED or item is UNDEFINED:
            return UNDEFINED if item is list else False
        item_set = _cached_item_set if len(list) <= _LONGEST_CACHED else _item_set
        return (fold(item) if folded else item) in item_set(list, delimiters, folded)


_membership(
    "stringListMember",
    False,
    "Whether the item is in the list. One undefined argument counts as an empty string.",
    {'stringListMember("b", "a, b")': "true", 'stringListMember(undefined, "a")': "false"},
)
_membership(
    "stringListIMember", True, "`stringListMember` in any case.", {'stringListIMember("B", "a,b")': "true"}
)


def _subset_test(name: str, folded: bool, doc: str, examples: dict[str, str]) -> None:
    @builtin(name, _OPTIONAL_STRINGS, examples, doc=doc)
    def subset_match(subset: Any, list: Any, delimiters: str | Undefined = UNDEFINED) -> Value:
        if not subset:
            return UNDEFINED if subset is UNDEFINED and list is UNDEFINED else True
        wanted = _item_set(subset, delimiters, folded)
        return bool(wanted) and wanted <= _item_set(list, delimiters, folded)


_subset_test(
    "stringListSubsetMatch",
    False,
    "Whether every item of the first list is in the second. One undefined argument counts as empty.",
    {'stringListSubsetMatch("a,c", "a,b,c")': "true"},
)
_subset_test(
    "stringListISubsetMatch",
    True,
    "`stringListSubsetMatch` in any case.",
    {'stringListISubsetMatch("A", "a,b")': "true"},
)


@builtin("stringListsIntersect", [STRING] * 3, {'stringListsIntersect("a,b", "b,c")': "true"})
def intersect(list: str, other: str, delimiters: str = "") -> bool:
    """Whether the lists share an item. This function alone does not trim the items."""
    first, second = (items(text, delimiters or COMMA_OR_SPACE, trim=False) for text in (list, other))
    return not set(first).isdisjoint(second)


@builtin("stringListSize", [STRING] * 2, {'stringListSize("a, b,,c")': "3"}, strictness=always_error)
def size(list: str, delimiters: str = COMMA_OR_SPACE) -> int:
    """The number of items."""
    return len(items(list, delimiters))


def _number(item: str) -> float:
    number = to_real(item)
    if isinstance(number, Error):
        raise BadArgument("an item of the list is not a number")
    return number


def _summary(
    name: str, summarise: Callable[[list[float]], float], empty: Value, noun: str, examples: dict[str, str]
) -> None:
    doc = f"The {noun} of the items: an integer if all are written as integers, otherwise a real."

    @builtin(name, [STRING] * 2, examples, strictness=always_error, doc=doc)
    def summary(list: str, delimiters: str = COMMA_OR_SPACE) -> Value:
        found = items(list, delimiters)
        if not found:
            return empty
        result = summarise([_number(item) for item in found])
        return result if any(item.strip("+-0123456789") for item in found) else to_integer(result)


def _sum(numbers: list[float]) -> float:
    return reduce(add, numbers, 0.0)  # Python's own sum compensates for rounding


_summary("stringListSum", _sum, 0.0, "sum", {'stringListSum("1, 2")': "3"})
_summary(
    "stringListAvg",
    lambda numbers: _sum(numbers) / len(numbers),
    0.0,
    "mean",
    {'stringListAvg("1,2")': "1", 'stringListAvg("1,2.0")': "1.5"},
)
_summary("stringListMin", min, UNDEFINED, "smallest", {'stringListMin("3,1.5")': "1.5"})
_summary("stringListMax", max, UNDEFINED, "largest", {'stringListMax("3,12")': "12"})
