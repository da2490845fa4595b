"""The old (`-long`) form: one `Name = expression` a line, and a blank line or a banner between ads."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import Final

from classad.ad import Ad
from classad.diagnostics import ClassAdParseError, ExpressionSyntaxError, Location
from classad.formats.members import Irregular, Lines, Members
from classad.formats.source import BANNER, Source
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import quote, unparse_old

# Wider than an identifier: pools publish `slot1.1_State` and `big-mem1_Cpus`.
_NAME: Final = r"""(?!\*\*\*|/[/*])[^\x00-\x20="'#;,!<>()\[\]{}\ufeff]+"""
_ASSIGNMENT: Final = rf"[\s\ufeff]*(?:({_NAME})|('(?:[^'\\]|\\.)+'))\s*=(?![=]|[?!]=)"
_REMARK: Final = r"[\s\ufeff]*(?:#.*|//.*|/\*(?:(?!\*/).)*\*/\s*)"
_BREAK: Final = rf"(?m)^[ \t\r\ufeff]*(?:{BANNER})?\n"
_DUMPED: Final = 20  # an ad with this many attributes was not typed
_MISSED: Final = 10  # so many attributes do not go missing from the end of an ad by chance


def read_old(source: Source, keys: Collection[str] | None = None, from_file: bool = False) -> Iterator[Ad]:
    """The ads of a text. With `keys`, they may lack the attributes that those do not depend on."""
    members, sieve, earlier = Members(_attribute), None, ""
    if keys is not None:
        from classad.formats.sieve import Sieve

        sieve = Sieve(keys)
    while True:
        start, end = source.pos, _end_of_whole_ads(source)
        if end > start:
            earlier, source.pos = source.text[start:end], end
            ads = sieve.read(earlier, lambda text: _ads(text, members)) if sieve else None
            yield from _located(earlier, members, source, start) if ads is None else ads
        if not source.more():
            break
    rest = source.text[source.pos :]
    last = list(_located(rest, members, source, source.pos))
    if from_file and last and _looks_cut(last[0], earlier, members, rest.endswith("\n")):
        raise source.error(
            "the file ends in the middle of an ad; if it is complete, add a blank line at its end",
            len(source.text.rstrip()) - 1,
        )
    yield from last


def _end_of_whole_ads(source: Source) -> int:
    end = source.text.rfind("\n\n", source.pos)
    end = source.pos if end < 0 else end + 2
    return max([end, *[found.end() for found in re.compile(_BREAK).finditer(source.text, end)]])


def _looks_cut(last: Ad, earlier: str, members: Members, whole_line: bool) -> bool:
    """The form has no end mark. But a dump's ads are alike, so the one before shows what should follow."""
    for before in list(_ads(earlier, members))[-1:]:
        keys, own = list(before.attrs), list(last.attrs)
        if len(keys) >= _DUMPED and keys[0] == own[0] and own[-1] in before:
            following = keys[keys.index(own[-1]) + 1 :]
            return len(following) >= (_MISSED if whole_line else 1) and last.attrs.keys().isdisjoint(
                following
            )
    return False


def _ads(text: str, members: Members) -> Iterator[Ad]:
    for block in text.split("\n\n"):
        if not block:
            continue
        try:
            yield members.ad(block.split("\n"))
        except Irregular:
            for part in re.split(_BREAK, block + "\n"):
                if part and (ad := _remarked(part.split("\n")[:-1], members)):
                    yield ad


def _remarked(lines: list[str], members: Members) -> Ad | None:
    try:
        return members.ad(lines)
    except Irregular:
        lines = [line for line in lines if not re.fullmatch(_REMARK, line)]
        return members.ad(lines) if lines else None


def _located(text: str, members: Members, source: Source, start: int) -> Iterator[Ad]:
    try:
        yield from _ads(text, members)
    except (Irregular, ExpressionSyntaxError):
        raise _first_fault(text, source.file, source.line + source.text.count("\n", 0, start)) from None


def _first_fault(text: str, file: str, first_number: int) -> ClassAdParseError:
    for number, line in enumerate(text.split("\n"), first_number):
        try:
            if not (re.fullmatch(_REMARK, line) or re.match(_BREAK, line + "\n")):
                _attribute(line)
        except Irregular:
            return ClassAdParseError("expected 'Name = value'", Location(file, number, 1, len(line), line))
        except ExpressionSyntaxError as error:
            column = line.rfind(error.text) + error.offset + 1
            return ClassAdParseError(error.message, Location(file, number, column, error.length, line))
    raise AssertionError("a text that failed to read has a bad line")


def _attribute(line: str) -> tuple[str, Expr]:
    name, _, text = line.partition(" = ")
    if text and name.isidentifier():
        try:
            return name, parse(text, True)
        except ExpressionSyntaxError:
            pass
    found = re.match(_ASSIGNMENT, line)
    if not found:
        raise Irregular
    if found[2]:
        name = parse(found[2]).name  # type: ignore[union-attr]
    return found[1] or name, parse(line[found.end() :].rstrip().removesuffix(";"), True)


@lru_cache(maxsize=4096)
def _written_name(name: str) -> str:
    return name if re.fullmatch(_NAME, name) and name != "--" else quote(name, "'")


def _line(name: str, expr: Expr) -> str:
    return f"{_written_name(name)} = {unparse_old(expr)}\n"


def write_old(ad: Ad, stored_order: bool = False) -> str:
    """The ad as the tools' `-long` prints it, without the blank line."""
    return "".join(Lines(_line).of(ad, stored_order))


def write_old_list(ads: Iterable[Ad]) -> Iterator[str]:
    lines = Lines(_line)
    return ("".join(lines.of(ad)) + "\n" for ad in ads)
