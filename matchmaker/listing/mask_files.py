"""The files of `-print-format`: SELECT, WHERE, GROUP BY and SUMMARY (manual: "Print Formats")."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Final

from classad.diagnostics import ExpressionSyntaxError, InputError, Location, did_you_mean
from classad.syntax.parser import parse
from matchmaker.listing.masks import Mask, MaskColumn, MaskLayout, Renderer, column
from matchmaker.listing.printf import bytewise, checked_width, unescape

_WORD: Final = re.compile(r""""([^"]*)"?|'([^']*)'?|\S+""")
_WITH_VALUE: Final = ("AS", "PRINTF", "PRINTAS", "RENDERAS", "OR", "WIDTH")
_SWITCHES: Final = ("ALWAYS", "AUTO", "FIT", "LEFT", "RIGHT", "NOPREFIX", "NOSUFFIX", "TRUNCATE")
_SEPARATORS: Final = {
    "RECORDPREFIX": "row_prefix",
    "RECORDSUFFIX": "row_suffix",
    "FIELDPREFIX": "column_prefix",
    "FIELDSUFFIX": "column_suffix",
}


def read_layout(text: str, file: str, renderers: Mapping[str, Renderer], strict_widths: bool) -> MaskLayout:
    """`strict_widths` is the dialect of condor_q and condor_history, where WIDTH also truncates."""
    reader = _Reader(renderers, strict_widths)
    for number, line in _lines(text):
        try:
            reader.read(line)
        except InputError as error:
            raise InputError(error.diagnostic.message, Location(file, number, source=line)) from None
    if not reader.layout.mask.columns and reader.layout.summary is None:
        raise InputError("expected SELECT, and a line for each column", Location(file))
    return reader.layout


def _lines(text: str) -> Iterator[tuple[int, str]]:
    pending = ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = line.strip()
        if line.endswith("\\"):
            pending += line[:-1]
        elif not line.startswith("#") and pending + line:
            yield number, pending + line
            pending = ""


def _unquoted(word: re.Match[str]) -> str:
    return word[word.lastindex or 0]


def _value(words: Iterator[re.Match[str]], keyword: str) -> re.Match[str]:
    word = next(words, None)
    if word is None:
        raise InputError(f"expected a value after {keyword}")
    return word


def _split(line: str, keywords: tuple[str, ...]) -> tuple[str, Iterator[re.Match[str]]]:
    """The expression that starts a line, and the words from its first keyword on."""
    start = next((word.start() for word in _WORD.finditer(line) if word[0] in keywords), len(line))
    return _checked(line[:start].strip()), _WORD.finditer(line, start)


def _checked(expression: str) -> str:
    try:
        parse(expression)
    except ExpressionSyntaxError as error:
        raise InputError(f"{error.message} in {expression!r}") from None
    return expression


class _Reader:
    def __init__(self, renderers: Mapping[str, Renderer], strict_widths: bool) -> None:
        self.renderers, self.strict_widths = renderers, strict_widths
        self.layout = MaskLayout()
        self.section = "SELECT"
        self.label_separator: str | None = None

    def read(self, line: str) -> None:
        first, rest = [*line.split(None, 1), ""][:2]
        if first in ("SELECT", "SUMMARY", "WHERE", "AND", "GROUP"):
            self.section, line = first, rest.removeprefix("BY").strip() if first == "GROUP" else rest
            if first == "SELECT":
                return self._select(_WORD.finditer(line))
            if first == "SUMMARY":
                return self._summary(line)
        if line and self.section == "WHERE":
            self.layout.where = _checked(line)
        elif line and self.section == "GROUP":
            self.layout.group_by.append(_split(line, ("AS", "ASCENDING", "DESCENDING"))[0])
        elif self.section == "SELECT":
            self.layout.mask.columns.append(self._column(line))
        elif self.section == "SUMMARY" and self.layout.summary:
            self.layout.summary.columns.append(self._column(line))
        return None  # the tools read past an AND section

    def _select(self, words: Iterator[re.Match[str]]) -> None:
        layout = self.layout
        for word in words:
            keyword = word[0]
            if keyword in _SEPARATORS:
                separator = bytewise(unescape(_unquoted(_value(words, keyword))))
                setattr(layout.mask, _SEPARATORS[keyword], separator)
            elif keyword in ("LABEL", "SEPARATOR"):
                self.label_separator = " = " if keyword == "LABEL" else _unquoted(_value(words, keyword))
            elif keyword in ("BARE", "NOTITLE", "NOHEADER", "NOSUMMARY"):
                layout.title &= keyword not in ("BARE", "NOTITLE")
                layout.heading &= keyword not in ("BARE", "NOHEADER")
            elif keyword == "UNIQUE" or (keyword == "FROM" and _value(words, keyword)[0] == "AUTOCLUSTER"):
                raise InputError("only a live schedd can aggregate jobs")
            elif keyword != "FROM":
                raise InputError(f"unknown word {keyword} after SELECT")

    def _summary(self, kind: str) -> None:
        if kind not in ("", "STANDARD", "NONE"):
            raise InputError(f"expected STANDARD or NONE after SUMMARY, not {kind}")
        self.layout.summary = None if kind == "NONE" else Mask(column_prefix="", row_suffix="")

    def _column(self, line: str) -> MaskColumn:
        expression, words = _split(line, _WITH_VALUE + _SWITCHES)
        given: dict[str, str] = {}
        for word in words:
            keyword = word[0]
            if keyword in _SWITCHES:
                given[keyword] = ""
            elif keyword in _WITH_VALUE:
                value = _value(words, keyword)
                given[keyword] = unescape(_unquoted(value)) if keyword == "AS" else _unquoted(value)
                if keyword == "PRINTAS":
                    given.pop("PRINTF", None)
        return self._build(expression, given)

    def _build(self, expression: str, given: dict[str, str]) -> MaskColumn:
        heading, width = given.get("AS") or expression, _width(given.get("WIDTH", "AUTO"))
        renderer = self._renderer(given.get("PRINTAS", given.get("RENDERAS")))
        truncates = "TRUNCATE" in given or (self.strict_widths and width is not None and "FIT" not in given)
        form = given.get("PRINTF")
        if form is None and renderer is None and width is not None and (self.strict_widths or not width):
            form = _conversion(width, truncates, "v")
        if form is None and "RENDERAS" in given and renderer and width is None:
            form = renderer.form or "%v"
        switches = {"prefix": "NOPREFIX" not in given, "suffix": "NOSUFFIX" not in given}
        switches |= {"truncates": truncates} | ({"left": True} if "LEFT" in given else {})
        mark = given.get("OR", "")
        if mark[:1] not in " ?*.-_#0":
            raise InputError(f"OR needs one of the characters ' ?*.-_#0', not {mark!r}")
        missing = mark[:2] if mark[:1] == mark[1:2] else mark[:1]
        if self.label_separator is None:
            return column(expression, heading, width, form, renderer, missing, **switches)
        form = form or (renderer and renderer.form) or _conversion(width or 0, truncates, "v")
        label = heading + self.label_separator
        made = column(expression, None, 0, label + form, renderer, missing, grows=width is None, **switches)
        made.heading = None
        return made

    def _renderer(self, name: str | None) -> Renderer | None:
        if name is not None and name not in self.renderers:
            raise InputError(f"unknown PRINTAS name {name}{did_you_mean(name, self.renderers)}")
        return None if name is None else self.renderers[name]


def _width(text: str) -> int | None:
    if not re.fullmatch(r"AUTO|[-+]?[0-9]{1,9}", text):
        raise InputError(f"expected a number or AUTO after WIDTH, not {text!r}")
    return None if text == "AUTO" else checked_width(int(text))


def _conversion(width: int, truncates: bool, letter: str) -> str:
    return f"%{width or ''}{f'.{abs(width)}' if width and truncates else ''}{letter}"
