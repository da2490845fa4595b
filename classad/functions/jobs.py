"""A job's arguments and environment, in HTCondor's two syntaxes (manual: condor_submit, "arguments").

In version 2 white space separates words, single quotes protect it, and two quotes inside quotes are one.
Version 1 has no quoting, and separates an environment's entries with semicolons.
"""

import re
from collections.abc import Iterable
from typing import Final

from classad.functions.arguments import (
    INTEGER,
    LIST,
    STRING,
    STRING_OR_UNDEFINED,
    BadArgument,
    always_error,
    check_members,
    joined,
    list_of,
)
from classad.functions.registry import builtin
from classad.functions.string_lists import items
from classad.values import ERROR, ListValue, Undefined, Value, to_bytes

_SPACE: Final = " \t\n\r"
_QUOTED: Final = r"'((?>[^']++|'')*+)'"
_WORD: Final = rf"(?>[^'{_SPACE}]++|'[^']*+')++"
_OTHER_DELIMITERS: Final = "!#$%&*+,-/:;<>?@^`|~\x1f"  # a version 1 environment may start with its own


def split_words(text: str) -> list[str]:
    """The words of a version 2 string."""
    check_members(sum(map(text.count, _SPACE + "'")))
    if text.count("'") % 2:
        raise BadArgument("a single quote is never closed")
    return [
        re.sub(_QUOTED, lambda part: part[1].replace("''", "'"), word) for word in re.findall(_WORD, text)
    ]


def join_words(words: Iterable[str]) -> str:
    """The version 2 string of these words, with no more inside quotes than has to be."""

    def protect(word: str) -> str:
        check_members(sum(map(word.count, _SPACE + "'")))
        return re.sub(f"['{_SPACE}]+", lambda run: "'" + run[0].replace("'", "''") + "'", word) or "''"

    return joined(map(protect, words), " ")


@builtin(
    "argsToList",
    [STRING, INTEGER],
    {"""argsToList("-n 'a b'")""": '{"-n", "a b"}'},
    strictness=always_error,
    builds=True,
)
def args_to_list(arguments: str, version: int = 2) -> Value:
    """The list of the arguments in a string."""
    if version == 1:
        return list_of(items(arguments, _SPACE, trim=False))
    return list_of(split_words(arguments)) if version == 2 else ERROR


@builtin(
    "listToArgs",
    [LIST, INTEGER],
    {'listToArgs({"-n", "a b"})': '''"-n a' 'b"''', 'listToArgs({"a b"}, 1)': "error"},
    strictness=always_error,
    builds=True,
)
def list_to_args(list: ListValue, version: int = 2) -> Value:
    """A list of strings as one string of arguments."""
    words = [word for word in list.values() if type(word) is str]
    if len(words) < len(list.items) or version not in (1, 2):
        return ERROR
    if version == 2:
        return join_words(words)
    return (
        ERROR if any(space in word for word in words for space in _SPACE) else joined(words, " ").lstrip(" ")
    )


def _environment(entries: Iterable[str]) -> str:
    """Sorted by name. A later entry replaces an earlier one."""
    named = {}
    for entry in entries:
        name, equals, _ = entry.partition("=")
        if not name or not (equals or "$$" in entry):  # a $$() macro stands for an entry yet to come
            raise BadArgument(f"{entry[:80]!r} is not of the form NAME=value")
        named[to_bytes(name)] = entry
    return join_words(named[name] for name in sorted(named))


@builtin("envV1ToV2", [STRING], {'envV1ToV2("B=x y;A=1")': '''"A=1 B=x' 'y"'''}, builds=True)
def env_v1_to_v2(environment: str) -> str:
    """A version 1 environment in the version 2 syntax."""
    delimiter = environment[0] if environment and environment[0] in _OTHER_DELIMITERS else ";"
    entries = (entry.lstrip(_SPACE) for entry in items(environment, delimiter + "\n", trim=False))
    return _environment(filter(None, entries))


@builtin(
    "mergeEnvironment",
    [STRING_OR_UNDEFINED],
    {'mergeEnvironment("A=1 B=2", undefined, "A=3")': '"A=3 B=2"'},
    builds=True,
)
def merge_environment(*environments: str | Undefined) -> str:
    """Merge version 2 environments, skipping undefined ones. The last value of a name wins."""
    return _environment(word for text in environments if type(text) is str for word in split_words(text))
