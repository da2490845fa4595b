"""Text that remembers where each of its characters was written, through slicing and macro expansion."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Final, TypeAlias

from attrs import define, evolve, field, frozen

from classad.diagnostics import Diagnostic, ExpressionSyntaxError, InputError, Location
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse

SPACE: Final = " \t\n\r\f\v"  # `str.strip` alone would also take a no-break space
_MAX_NOTES: Final = 6


@frozen
class Use:
    """A reference such as `$(OwnerAway)`, written at `location` in the value of `within`."""

    reference: str
    location: Location
    within: str


@frozen
class Piece:
    """A run of an expanded value that was written in one place."""

    text: str
    offset: int  # in the value
    location: Location
    _path: _Path = field(default=None, eq=False, repr=False)

    @property
    def uses(self) -> tuple[Use, ...]:
        """The references that led here, outermost first."""
        uses, path = [], self._path
        while path:
            (reference, within), path = path
            uses.append(Use(reference.text, reference.location, within))
        return tuple(reversed(uses))


@frozen
class _Whole:
    """Text that a template or function made: all of it belongs to this one place."""

    place: Location | Text  # a text's place is worked out only if someone asks


# A length, then the origin and offset that it comes from, then the reference that brought it in.
_Span: TypeAlias = tuple[int, "_Origin", int, "tuple[Text, str] | None"]
_Origin: TypeAlias = Location | _Whole | tuple[_Span, ...]
# The innermost reference, and the path to that.
_Path: TypeAlias = "tuple[tuple[Text, str], _Path] | None"


@define(eq=False)
class Text:
    """Origins hold no text, so a value that grows by self-reference does not keep its old copies."""

    text: str
    origin: _Origin

    @classmethod
    def line(cls, file: str, number: int, source: str) -> Text:
        return cls(source, Location(file, number, 1, len(source), source))

    @classmethod
    def made(cls, text: str, place: Location | Text) -> Text:
        return cls(text, _Whole(place))

    @classmethod
    def join(cls, parts: Iterable[Text]) -> Text:
        parts = list(parts)
        spans = tuple([(len(part.text), part.origin, 0, None) for part in parts])
        return cls("".join([part.text for part in parts]), spans)

    def slice(self, start: int, end: int | None = None) -> Text:
        text = self.text[start:end]
        return self if len(text) == len(self.text) else Text(text, ((len(text), self.origin, start, None),))

    def strip(self) -> Text:
        start = len(self.text) - len(self.text.lstrip(SPACE))
        return self.slice(start, max(start, len(self.text.rstrip(SPACE))))

    def used(self, reference: Text, within: str) -> Text:
        """The same text, as what a reference in the value of `within` stands for."""
        return Text(self.text, ((len(self.text), self.origin, 0, (reference, within)),))

    def pieces(self, start: int = 0, end: int | None = None) -> Iterator[Piece]:
        """The runs between two offsets, in order."""
        length = len(self.text[start:end])
        pending: list[tuple[_Origin, int, int, _Path]]
        pending = [(self.origin, start, length, None)] if length else []
        while pending:
            origin, offset, length, references = pending.pop()
            if isinstance(origin, tuple):
                pending += reversed(list(_overlaps(origin, offset, length, references)))
                continue
            yield Piece(self.text[start : start + length], start, _place(origin, offset, length), references)
            start += length

    def piece_at(self, offset: int, length: int = 1) -> Piece:
        offset = max(0, min(offset, len(self.text) - 1))
        return next(self.pieces(offset, offset + max(length, 1)), None) or Piece("", 0, self._start())

    def _start(self) -> Location:
        origin, offset = self.origin, 0
        while isinstance(origin, tuple):
            _, origin, further, _ = origin[0]
            offset += further
        return _place(origin, offset, 1)

    @property
    def location(self) -> Location:
        """Where the text starts."""
        return self.piece_at(0, len(self.text)).location

    def diagnostic(self, message: str, offset: int = 0, length: int | None = None) -> Diagnostic:
        """An error at the line to edit, with a note for each reference that led there."""
        piece = self.piece_at(offset, len(self.text) if length is None else length)
        notes = [
            Diagnostic(f"used here, in {use.within}" if use.within else "used here", use.location, "note")
            for use in reversed(piece.uses)
        ]
        return Diagnostic(message, piece.location, notes=abridged(notes))

    def error(self, message: str, fix: str = "") -> InputError:
        return InputError(evolve(self.diagnostic(message), fix=fix))

    def expr(self) -> Expr:
        try:
            return parse(self.text, True)
        except ExpressionSyntaxError as error:
            raise InputError(self.diagnostic(error.message, error.offset, error.length)) from None


def abridged(notes: list[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Both ends of a long chain of notes."""
    if len(notes) <= _MAX_NOTES:
        return tuple(notes)
    half = _MAX_NOTES // 2
    return (*notes[:half], Diagnostic(f"and {len(notes) - 2 * half} more", None, "note"), *notes[-half:])


def split_list(text: str) -> list[str]:
    """The members of a list that commas or white space separate."""
    return re.findall(r"[^, \t\r\n]+", text)


def _place(origin: Location | _Whole, offset: int, length: int) -> Location:
    if isinstance(origin, _Whole):
        return origin.place.location if isinstance(origin.place, Text) else origin.place
    return Location(origin.file, origin.line, origin.column + offset, length, origin.source)


def _overlaps(
    spans: tuple[_Span, ...], offset: int, length: int, references: _Path
) -> Iterator[tuple[_Origin, int, int, _Path]]:
    position = 0
    for size, origin, start, reference in spans:
        first, last = max(offset, position), min(offset + length, position + size)
        if first < last:
            through = (reference, references) if reference else references
            yield origin, start + first - position, last - first, through
        position += size
