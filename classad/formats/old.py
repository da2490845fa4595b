"""The old (`-long`) form: one `Name = expression` a line, and a blank line or a banner between ads."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache, partial
from operator import length_hint
from typing import Final

from classad.ad import Ad
from classad.diagnostics import ClassAdParseError, Diagnostic, ExpressionSyntaxError, Location
from classad.formats.members import Irregular, Lines, Members
from classad.formats.source import BANNER, CHUNK, Source
from classad.syntax.nodes import Expr, Record
from classad.syntax.parser import is_identifier, parse
from classad.syntax.printer import quote, unparse_old
from classad.values import fold

# Wider than an identifier: pools publish `slot1.1_State` and `big-mem1_Cpus`.
_NAME: Final = r"""(?!\*\*\*|/[/*])[^\x00-\x20="'#;,!<>()\[\]{}\ufeff]+"""
_ASSIGNMENT: Final = rf"[\s\ufeff]*(?:({_NAME})|('(?:[^'\\]|\\.)+'))\s*=(?!=|[?!]=)"
_TABLE: Final = r"\S {2,}\S.* {2,}\S|^Last Priority Update"
_REMARK: Final = r"[\s\ufeff]*(?:#.*|//.*|/\*(?:(?!\*/).)*\*/\s*)"
_BREAK: Final = rf"(?m)^[ \t\r\ufeff]*(?:{BANNER})?$"
_NO_NAME: Final = ""  # a remark counts as an attribute of this name until its ad is made
_DUMPED: Final = 20  # an ad with this many attributes was not typed
_MISSED: Final = 10  # so many attributes do not go missing from the end of an ad by chance
_LONG: Final = 5_000  # lines, after which a dump is worth learning
_IDENTITY: Final = frozenset({"mytype", "name", "procid", "globaljobid"})
_REPEATED: Final = 2  # attributes
_MAX_SPARE_NAMES: Final = 5_000


class _Reader(Members):
    def __init__(self) -> None:
        self._nested = Members(_nested_member)
        super().__init__(partial(_attribute, self._nested))

    def __missing__(self, line: str) -> tuple[str, Expr]:
        """The commonest new lines, a known name with a count or a string, take this one call."""
        name, _, text = line.partition(" = ")
        key = self._keys.get(name)
        if not (key and text):
            if not line or re.match(_BREAK, line):
                raise StopIteration  # which ends the ad that is being filled
            return super().__missing__(line)
        value: Expr
        if text.isdigit() and text.isascii() and text[0] != "0" and len(text) < 19:
            value = int(text)
        elif text[0] == '"' == text[-1] and text.count('"') == 2 and "\0" not in text:
            value = text[1:-1]
        else:
            try:
                value = _value(self._nested, text)
            except ExpressionSyntaxError:
                return super().__missing__(line)
        self[line] = entry = (key, value)
        return entry

    def ads(
        self, lines: list[str], file: str = "", first_number: int = 1, apart: bool = False
    ) -> Iterator[Ad]:
        """With `apart`, two ads with no blank line between them are a fault."""
        unread = iter(lines)
        while left := length_hint(unread):
            try:
                ad = self.ad(unread)
            except (Irregular, ExpressionSyntaxError) as error:
                index = len(lines) - length_hint(unread) - 1
                raise _fault(error, lines[index], file, first_number + index) from None
            if apart and len(ad.attrs) < left - length_hint(unread) - (not lines[-length_hint(unread) - 1]):
                start = len(lines) - left
                _require_one_ad(lines[start : len(lines) - length_hint(unread)], file, first_number + start)
            ad.attrs.pop(_NO_NAME, None)
            if ad.attrs:
                yield ad


_spare: Final[list[_Reader]] = []  # for programs that parse a dump one ad's text at a time


def read_old(source: Source, keys: Collection[str] | None = None, from_file: bool = False) -> Iterator[Ad]:
    """The ads of a text. With `keys`, they may lack the attributes that those do not depend on."""
    try:
        reader = _Reader() if from_file else _spare.pop()
    except IndexError:
        reader = _Reader()
    try:
        yield from _read(source, reader, keys, from_file)
    finally:
        if not from_file and not _spare and len(reader.names) < _MAX_SPARE_NAMES:
            _spare.append(reader)


def _read(source: Source, reader: _Reader, keys: Collection[str] | None, from_file: bool) -> Iterator[Ad]:
    projecting, repeats, whole = None, None, ""
    ads_of = partial(reader.ads, apart=from_file)
    if keys is not None:
        from classad.formats.projecting import ProjectingReader

        projecting = ProjectingReader(keys)
    while True:
        if (end := _end_of_whole_ads(source)) > source.pos:
            whole = source.take(end)
            ads = projecting.read(whole, ads_of) if projecting else None
            if repeats and not ads:
                ads = repeats.read(whole)
            if ads:
                yield from ads
            else:
                yield from ads_of(whole.split("\n"), source.file, source.line)
                if repeats:
                    repeats.learn(whole)
                elif source.line > _LONG and len(whole) > CHUNK // 2:
                    from classad.formats.repeats import RepeatReader

                    repeats = RepeatReader(reader)
            source.line += whole.count("\n")
        if not source.more():
            break
    lines = source.take(len(source.text)).split("\n")
    for last in ads_of(lines, source.file, source.line):
        if from_file and _looks_cut(last, list(reader.ads(whole.split("\n"))), whole_line=not lines[-1]):
            raise ClassAdParseError(
                "the file ends in the middle of an ad; if it is complete, add a blank line at its end",
                Location(source.file, source.line + len(lines) - 1 - (not lines[-1])),
            )
        yield last


def _end_of_whole_ads(source: Source) -> int:
    end = source.text.rfind("\n\n", source.pos)
    end = source.pos if end < 0 else end + 2
    breaks = re.compile(rf"\n[ \t\r\ufeff]*(?:{BANNER})?(?=\n)").finditer(
        source.text, max(end - 1, source.pos)
    )
    return max([end, *[found.end() + 1 for found in breaks]])


def _looks_cut(last: Ad, earlier: list[Ad], whole_line: bool) -> bool:
    """The form has no end mark. But a dump's ads are alike, so the one before shows what should follow."""
    keys, own = list(earlier[-1].attrs if earlier else ()), list(last.attrs)
    if len(keys) < _DUMPED or keys[0] != own[0] or own[-1] not in keys:
        return False
    following = keys[keys.index(own[-1]) + 1 :]
    return len(following) >= (_MISSED if whole_line else 1) and last.attrs.keys().isdisjoint(following)


def _require_one_ad(lines: list[str], file: str, first_number: int) -> None:
    """An ad may set an attribute twice. But it has one type and one name, and repeats little."""
    seen: set[str] = set()
    again: list[tuple[int, str]] = []
    for index, line in enumerate(lines):
        if found := re.match(_ASSIGNMENT, line):
            if (key := fold(found[1] or found[2])) in seen:
                again.append((index, key))
            seen.add(key)
    if any(key in _IDENTITY for _, key in again) or len(again) >= max(_REPEATED, len(seen) / 2):
        line = lines[again[0][0]]
        place = Location(file, first_number + again[0][0], 1, len(line), line)
        message = "this attribute is given again, so two ads seem to run together"
        raise ClassAdParseError(Diagnostic(message, place, fix="put a blank line between the ads"))


def _fault(error: Exception, line: str, file: str, number: int) -> ClassAdParseError:
    if not isinstance(error, ExpressionSyntaxError):
        fix = "if this is a tool's table, run the tool again with -long" if re.search(_TABLE, line) else ""
        place = Location(file, number, 1, len(line), line)
        return ClassAdParseError(Diagnostic("expected 'Name = value'", place, fix=fix))
    column = line.rfind(error.text) + error.offset + 1
    return ClassAdParseError(error.message, Location(file, number, column, error.length, line))


def _attribute(nested: Members, line: str) -> tuple[str, Expr]:
    found = re.match(_ASSIGNMENT, line)
    if not found:
        if re.fullmatch(_REMARK, line):
            return _NO_NAME, False
        raise Irregular
    name = found[1] or parse(found[2]).name  # type: ignore[union-attr]
    return name, _value(nested, line[found.end() :].strip().removesuffix(";"))


def _value(nested: Members, text: str) -> Expr:
    """Each slot has its own address, a string full of quotes, and its own nested ad for each GPU."""
    if text[:1] == '"' == text[-1:] and "\0" not in text and text[1:-1].count('\\"') == text.count('"') - 2:
        return text[1:-1].replace('\\"', '"')
    if text.startswith("[ ") and text.endswith(" ]") and "\\" not in text:
        try:
            ad = nested.ad(text[2:-2].split("; "))
        except (Irregular, ExpressionSyntaxError):
            return parse(text, True)
        return Record(tuple(map(ad.spelling, ad.attrs)), tuple(ad.attrs.values()))
    return parse(text, True)


def _nested_member(piece: str) -> tuple[str, Expr]:
    name, _, text = piece.partition(" = ")
    if not is_identifier(name) or "//" in text:  # a comment would hide the pieces after it
        raise Irregular
    return name, parse(text, True)


@lru_cache(maxsize=4096)
def _written_name(name: str) -> str:
    return name if re.fullmatch(_NAME, name) and name != "--" else quote(name, "'")


def _line(name: str, expr: Expr) -> str:
    return f"{_written_name(name)} = {unparse_old(expr)}\n"


_LINES: Final = Lines(_line)


def write_old(ad: Ad, stored_order: bool = False) -> str:
    """The ad as the tools' `-long` prints it, without the blank line."""
    return "".join(_LINES.of(ad, stored_order))


def write_old_list(ads: Iterable[Ad]) -> Iterator[str]:
    return (write_old(ad) + "\n" for ad in ads)
