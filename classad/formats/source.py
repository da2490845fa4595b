"""A text that arrives in chunks of whole lines, and the walk over the forms whose ads are in brackets."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Final

from attrs import frozen

from classad.ad import Ad
from classad.diagnostics import ClassAdParseError, ExpressionSyntaxError, Location
from classad.formats.members import Irregular, Members
from classad.limits import MAX_NESTING, TOO_DEEP, with_room
from classad.syntax.nodes import Expr, Node

CHUNK: Final = 2**16
BANNER: Final = r"(?:\*\*\*|-- )[^\n]*"  # `*** Offset = ...` in a history file, `-- Schedd: ...` from a tool


class Source:
    """`text[pos:]` is unread, and `text` starts at the start of line number `line`."""

    def __init__(self, chunks: Iterable[str], file: str) -> None:
        self._chunks = iter(chunks)
        self.file = file
        self.text, self.pos, self.line = "", 0, 1

    def more(self) -> bool:
        """Read on, unless at the end. A long unread part is doubled, so that rescanning it stays linear."""
        fresh, wanted = [], len(self.text) - self.pos
        for chunk in self._chunks:
            fresh.append(chunk)
            wanted -= len(chunk)
            if wanted < CHUNK:
                break
        if fresh:
            start = self.text.rfind("\n", 0, self.pos) + 1
            self.line += self.text.count("\n", 0, start)
            self.text, self.pos = "".join([self.text[start:], *fresh]), self.pos - start
        return bool(fresh)

    def skip(self, gap: re.Pattern[str]) -> bool:
        """Move past what the pattern matches, however long. False at the end of the text."""
        while True:
            if found := gap.match(self.text, self.pos):
                self.pos = found.end()
            in_comment = self.text.startswith(("/*", "<!--"), self.pos)
            if (self.pos < len(self.text) and not in_comment) or not self.more():
                return self.pos < len(self.text)

    def take(self, end: int) -> str:
        """Cut off the unread text up to the start of a line. The caller moves `line` past it."""
        self.line += self.text.count("\n", 0, self.pos)
        taken, self.text, self.pos = self.text[self.pos : end], self.text[end:], 0
        return taken

    def error(self, message: str, offset: int, length: int = 1) -> ClassAdParseError:
        return ClassAdParseError(message, Location.at(self.file, self.text, offset, length, self.line))


@frozen
class Brackets:
    """One of the new, JSON and XML forms. The patterns are compiled when a file needs them."""

    gap: str  # what may stand between ads
    start: str  # of an ad
    opening: str  # of a list of ads
    closing: str
    step: str  # reaches the next bracket; group 1 opens, group 2 closes
    whole: Callable[[str, Members], Ad]  # reads any ad, or raises ExpressionSyntaxError
    member: Callable[[str], tuple[str, Expr]]
    layout: tuple[str, str, str] | None = None  # what the tools print before, between and after attributes


def read_brackets(source: Source, form: Brackets) -> Iterator[Ad]:
    gap, start, opening, closing = map(re.compile, (form.gap, form.start, form.opening, form.closing))
    members, layout, in_list = Members(form.member), form.layout, False
    while source.skip(gap):
        if start.match(source.text, source.pos):
            ad = layout and _in_layout(source, layout, members)
            if not ad:
                end = _end_of_ad(source, form)
                ad = layout and _in_layout(source, layout, members)
                if not ad:
                    ad, layout = _in_any_layout(source, end, form, members), None
            yield ad
        elif found := (closing if in_list else opening).match(source.text, source.pos):
            source.pos, in_list = found.end(), not in_list
        else:
            raise source.error("expected the start of an ad", source.pos)
    if in_list:
        raise source.error("the list of ads is never closed; was the file cut short?", _last(source))


def _last(source: Source) -> int:
    return max(len(source.text.rstrip()) - 1, 0)


def _in_layout(source: Source, layout: tuple[str, str, str], members: Members) -> Ad | None:
    """Cutting at the separators is right if each piece then reads as one attribute."""
    before, between, after = layout
    text, start = source.text, source.pos + len(before)
    end = text.find(after, start) if text.startswith(before, source.pos) else -1
    if end < 0:
        return None
    try:
        ad = members.ad(text[start:end].split(between))
    except (Irregular, ExpressionSyntaxError):
        return None
    source.pos = end + len(after)
    return ad


def _end_of_ad(source: Source, form: Brackets) -> int:
    """Where the bracket that starts the unread text is closed, after reading as far as that."""
    step, depth, length = re.compile(form.step).match, 0, 0
    while True:
        while found := step(source.text, source.pos + length):
            length = found.end() - source.pos
            depth += bool(found[1]) - bool(found[2])
            if depth > MAX_NESTING:
                raise source.error(TOO_DEEP, found.end() - 1)
            if depth == 0:
                return found.end()
        if not source.more():
            raise source.error(
                "this ad, or a quote in it, is never closed; was the file cut short?", source.pos
            )


def _in_any_layout(source: Source, end: int, form: Brackets, members: Members) -> Ad:
    try:
        ad = form.whole(source.text[source.pos : end], members)
    except ExpressionSyntaxError as error:
        raise source.error(error.message, source.pos + error.offset, error.length) from None
    source.pos = end
    return ad


def converted(convert: Callable[[], Mapping[str, Expr]], text: str) -> Mapping[str, Expr]:
    """The attributes that a library's reading of the text gives, within our limit on nesting."""
    try:
        attributes = with_room(convert)
    except RecursionError:
        raise ExpressionSyntaxError(TOO_DEEP, text, 0) from None
    if any(isinstance(expr, Node) and expr.height > MAX_NESTING for expr in attributes.values()):
        raise ExpressionSyntaxError(TOO_DEEP, text, 0)
    return attributes
