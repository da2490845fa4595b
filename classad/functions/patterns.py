"""Searching and replacing with PCRE2 patterns, which match anywhere in a string unless anchored.

The options are `i` (any case), `m` (`^` and `$` at each line), `s` (`.` matches a newline) and `x` (white
space and comments in the pattern). Other letters are ignored. A bad pattern gives error.
"""

import re

from classad.functions import pcre
from classad.functions.arguments import LIST, STRING, BadArgument, always_error, check_length
from classad.functions.lists import members
from classad.functions.registry import builtin
from classad.functions.string_lists import COMMA_OR_SPACE, items
from classad.limits import MAX_REPLACEMENTS
from classad.values import ERROR, UNDEFINED, ListValue, Value, fold, from_bytes, to_bytes


@builtin("regexp", [STRING] * 3, {'regexp("^gpu", "GPU07", "i")': "true", 'regexp("(", "a")': "error"})
def regexp(pattern: str, text: str, options: str = "") -> bool:
    """Whether the pattern is found in the text."""
    return pcre.compiled(pattern, options).matches(text)


@builtin("regexpMember", [STRING, LIST, STRING], {'regexpMember("^b", {"ab", "bc"})': "true"})
def regexp_member(pattern: str, list: ListValue, options: str = "") -> Value:
    """Whether the pattern is found in any member. If in none, an undefined member makes the result
    undefined. Here a bad pattern is found nowhere."""
    result: Value = False
    for member in members(list):
        if member is UNDEFINED:
            result = UNDEFINED
        elif type(member) is not str:
            return ERROR
        elif _is_valid(pattern, options) and regexp(pattern, member, options):
            return True
    return result


def _is_valid(pattern: str, options: str) -> bool:
    try:
        pcre.compiled(pattern, options)
    except BadArgument:
        return False
    return True


@builtin(
    "stringList_regexpMember",
    [STRING] * 4,
    {
        'stringList_regexpMember("^B", "ab;bc", ";", "I")': "true",
        'stringList_regexpMember("a", "")': "undefined",
    },
    strictness=always_error,
)
def string_list_regexp_member(
    pattern: str, list: str, delimiters: str = COMMA_OR_SPACE, options: str = ""
) -> Value:
    """Whether the pattern is found in any item of a string list. Here the options may be capitals."""
    search, found = pcre.compiled(pattern, fold(options)), items(list, delimiters)
    return any(map(search.matches, found)) if found else UNDEFINED


@builtin(
    "regexps",
    [STRING] * 4,
    {r'regexps("slot([0-9]+)", "slot12@a", "\\1")': '"12"', 'regexps("x", "abc", "y")': '""'},
    builds=True,
)
def regexps(pattern: str, text: str, replacement: str, options: str = "") -> str:
    r"""The replacement, in which `\0` stands for the match and `\1` to `\9` for its groups. The option `f`
    keeps the text around the match, and `g` takes every match."""
    subject, keep, output, done = to_bytes(text), "f" in options, bytearray(), 0
    template = re.split(rb"\\([0-9])", to_bytes(replacement))
    most = MAX_REPLACEMENTS // max(len(template) // 2, 1)
    found = pcre.compiled(pattern, options).find(subject, most + 1 if "g" in options else 1)
    if len(found) > most:
        raise BadArgument(f"more than {MAX_REPLACEMENTS:,} replacements")
    for spans in found:
        if keep:
            output += subject[done : spans[0][0]]
        for place, piece in enumerate(template):
            if place % 2 and int(piece) >= len(spans):
                raise BadArgument(f"the match has no group {int(piece)}")
            output += subject[slice(*spans[int(piece)])] if place % 2 else piece
            check_length(len(output))
        done = spans[0][1]
    if keep:
        output += subject[done:]
    check_length(len(output))
    return from_bytes(bytes(output))


@builtin("replace", [STRING] * 4, {'replace("a", "banana", "o")': '"bonana"'}, builds=True)
def replace(pattern: str, text: str, replacement: str, options: str = "") -> str:
    """The text with its first match replaced: `regexps` with the option `f`."""
    return regexps(pattern, text, replacement, options + "f")


@builtin("replaceAll", [STRING] * 4, {'replaceAll("a", "banana", "o")': '"bonono"'}, builds=True)
def replace_all(pattern: str, text: str, replacement: str, options: str = "") -> str:
    """The text with every match replaced: `regexps` with the options `f` and `g`."""
    return regexps(pattern, text, replacement, options + "fg")
