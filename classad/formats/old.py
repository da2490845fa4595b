"""The old (`-long`) form: one `Name = expression` a line, and a blank line between ads.

A dump repeats most of its lines, so each distinct line is parsed once and its value shared.
"""

from collections.abc import Iterable, Iterator
from typing import Final

from classad.ad import Ad, Attributes
from classad.diagnostics import ClassAdParseError, ExpressionSyntaxError, Location
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import unparse_old
from classad.values import fold

_BANNERS: Final = ("***", "-- ")
_MAX_CACHED_LINES: Final = 200_000


class _Irregular(Exception):
    """The line is not a plain attribute in this dump's usual spelling."""


class _Lines(dict[str, tuple[str, Expr]]):
    """A line's key and expression, parsed on first sight."""

    def __init__(self) -> None:
        self.keys_by_name: dict[str, str] = {}
        self.names: dict[str, str] = {}

    def __missing__(self, line: str) -> tuple[str, Expr]:
        name, _, text = line.partition(" = ")
        key = self.keys_by_name.get(name)
        if key is None:
            key = fold(name)
            if not name.isidentifier() or self.names.setdefault(key, name) != name:
                raise _Irregular
            self.keys_by_name[name] = key
        self[line] = entry = (key, parse(text, True))
        return entry


def read_old(chunks: Iterable[str], file: str = "<string>") -> Iterator[Ad]:
    """The ads in a text that arrives in pieces of any size."""
    known = _Lines()
    number = 1
    for block in _blocks(chunks):
        lines = block.split("\n")
        try:
            attrs = dict(map(known.__getitem__, lines))
        except (_Irregular, ExpressionSyntaxError):
            yield from _read_irregular(lines, known, file, number)
        else:
            yield Ad(attrs, names=known.names)
        number += len(lines) + 1
        if len(known) > _MAX_CACHED_LINES:
            known.clear()


def _blocks(chunks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        *blocks, rest = (rest + chunk).split("\n\n")
        yield from blocks
    yield rest


def _read_irregular(lines: list[str], known: _Lines, file: str, first_number: int) -> Iterator[Ad]:
    attrs: Attributes = {}
    respelt: dict[str, str] = {}
    for number, line in enumerate([*lines, ""], first_number):
        stripped = line.strip()
        if not stripped or stripped.startswith(_BANNERS):
            if attrs:
                yield Ad(attrs, names=known.names | respelt if respelt else known.names)
            attrs, respelt = {}, {}
        elif not stripped.startswith("#"):
            try:
                key, expr = known[line]
            except (_Irregular, ExpressionSyntaxError):
                name, expr = _attribute(line, file, number)
                respelt[key := fold(name)] = name
            attrs[key] = expr


def _attribute(line: str, file: str, number: int) -> tuple[str, Expr]:
    name, equals, text = line.partition("=")
    if not equals or len(name.split()) != 1:
        raise ClassAdParseError("expected 'Name = value'", Location(file, number, 1, len(line), line))
    try:
        return name.strip(), parse(text.rstrip(), True)
    except ExpressionSyntaxError as error:
        column = len(name) + 2 + error.offset
        raise ClassAdParseError(error.message, Location(file, number, column, error.length, line)) from None


def write_old(ad: Ad) -> str:
    """The ad as the tools' `-long` prints it, without the blank line."""
    flat = ad.flat()
    return "".join([f"{ad.spelling(key)} = {unparse_old(flat[key])}\n" for key in sorted(flat)])
