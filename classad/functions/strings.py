"""Functions of strings, which are bytes: only ASCII letters have a case."""

import re
from collections.abc import Iterable, Iterator

from classad.functions.arguments import (
    ANY,
    AS_STRING,
    INTEGER,
    LIST_OR_ANY,
    STRING,
    BadArgument,
    always_error,
    check_members,
    joined,
    list_of,
    to_string,
    undefined_first,
)
from classad.functions.registry import builtin
from classad.values import ERROR, UNDEFINED, Error, ListValue, Value, fold, from_bytes, to_bytes


def _texts(values: Iterable[Value]) -> Iterator[str]:
    for value in values:
        text = value if type(value) is str or value is ERROR else to_string(value)
        if isinstance(text, Error):
            raise BadArgument("an argument is error")
        yield text


@builtin(
    "strcat", [ANY], {'strcat("slot", 1, "@a")': '"slot1@a"', 'strcat("a", b)': "undefined"}, builds=True
)
def strcat(*values: Value) -> Value:
    """Convert the values to strings and put them together. The first undefined or error is the result."""
    for value in values:
        if value is UNDEFINED or value is ERROR:
            return value
    return joined(_texts(values))


@builtin(
    "join",
    [LIST_OR_ANY],
    {'join("-", "a", 1)': '"a-1"', 'join(", ", {"a", undefined, "b"})': '"a, b"', "join({1, 2})": '"12"'},
    builds=True,
)
def join(*values: Value) -> Value:
    """Put the first value between the others, or between the members of one list, skipping undefined ones.
    A list alone is joined with nothing between."""
    if not values:
        return ""
    separator, *parts = values
    if len(values) <= 2 and type(last := values[-1]) is ListValue:
        separator, parts = separator if parts else "", last.values()
    defined = [part for part in parts if part is not UNDEFINED]
    if separator is ERROR:
        return ERROR
    if not defined and (parts or separator is UNDEFINED):
        return UNDEFINED
    return joined(_texts(defined), "" if separator is UNDEFINED else next(_texts([separator])))


@builtin("toUpper", [AS_STRING], {'toUpper("gpu")': '"GPU"', "toUpper(true)": '"TRUE"'}, builds=True)
def to_upper(text: str) -> str:
    """Change ASCII letters to upper case and leave all others alone."""
    return from_bytes(to_bytes(text).upper())


@builtin("toLower", [AS_STRING], {'toLower("X86_64")': '"x86_64"'}, builds=True)
def to_lower(text: str) -> str:
    """Change ASCII letters to lower case and leave all others alone."""
    return fold(text)


@builtin(
    "substr",
    [STRING, INTEGER, INTEGER],
    {'substr("slot1_2", 4)': '"1_2"', 'substr("slot1_2", -3, 1)': '"1"', 'substr("abcd", 1, -1)': '"bc"'},
    strictness=undefined_first,
    builds=True,
)
def substr(text: str, offset: int, length: int | None = None) -> str:
    """The bytes from an offset, which starts at 0. A negative offset counts from the end, and a negative
    length leaves that many bytes off the end."""
    return from_bytes(to_bytes(text)[offset:][:length])


@builtin("strcmp", [AS_STRING, AS_STRING], {'strcmp("a", "B")': "1"}, strictness=undefined_first)
def strcmp(left: str, right: str) -> int:
    """-1, 0 or 1 as the left string comes before, with or after the right in the order of bytes."""
    first, second = to_bytes(left), to_bytes(right)
    return (first > second) - (first < second)


@builtin("stricmp", [AS_STRING, AS_STRING], {'stricmp("a", "B")': "-1"}, strictness=undefined_first)
def stricmp(left: str, right: str) -> int:
    """`strcmp` in lower case."""
    return strcmp(fold(left), fold(right))


@builtin(
    "split",
    [STRING, STRING],
    {'split("a, b c")': '{"a", "b", "c"}', 'split("a::b", ":")': '{"a", "", "b"}'},
    strictness=always_error,
    builds=True,
)
def split(text: str, separators: str = ", \t") -> Value:
    """Cut at each of the separators, by default commas, spaces and tabs. A separator that is repeated
    yields an empty string, unless it is white space."""
    data, marks = to_bytes(text), set(to_bytes(separators))
    check_members(sum(map(data.count, marks)))
    pieces = re.split(b"([%s])" % re.escape(bytes(marks)), data) if marks else [data]
    found, latest = [], b""
    for piece, mark in zip(pieces[::2], [*pieces[1::2], None], strict=True):
        if piece or mark == latest:
            found.append(from_bytes(piece))
        if mark and not mark.isspace():
            latest = mark
    return list_of(found)


@builtin(
    "splitUserName",
    [STRING],
    {'splitUserName("alice@example.org")': '{"alice", "example.org"}', 'splitUserName("bob")': '{"bob", ""}'},
    strictness=always_error,
    builds=True,
)
def split_user_name(name: str) -> Value:
    """The parts before and after the first `@`. With none, the name is the first part."""
    return list_of(name.partition("@")[::2])


@builtin(
    "splitSlotName",
    [STRING],
    {'splitSlotName("slot1@node")': '{"slot1", "node"}', 'splitSlotName("node")': '{"", "node"}'},
    strictness=always_error,
    builds=True,
)
def split_slot_name(name: str) -> Value:
    """The parts before and after the first `@`. With none, the name is the second part."""
    return split_user_name(name if "@" in name else "@" + name)
