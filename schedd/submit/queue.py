"""The `queue` statement: a count, and items `in` a list, `from` a file or `matching` wildcards."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Final

from attrs import evolve, frozen

from classad.config.files import BYTE_ORDER_MARK
from classad.config.functions import number
from classad.config.reader import NAME, Reader, program_refusal
from classad.config.text import SPACE, Text, split_list
from classad.values import as_int, fold

_KEYWORD: Final = re.compile(r"(?ai)(?<![^\s(])(in|from|matching)(?:\s+|(?=\())")
_QUALIFIER: Final = re.compile(r"(?ai)(?:(files|dirs|any)\s|(table)(?:\(([^)]*)\)|\s)|\[([^]]*)\]?)\s*")
_VARIABLES: Final = re.compile(r"(?a)(?<![\w.])[A-Za-z_][\w.]*+(?>[\s,]++[A-Za-z_][\w.]*+){0,999}+[\s,]*+$")


@frozen
class ItemLayout:
    """How a row parts into fields."""

    header: int = -1  # the row that names the variables
    skip: int = 0
    separators: str = ", \t"
    trim: str = " \t"

    def fields(self, row: str, count: int) -> list[str]:
        """The last field takes the rest of the row."""
        separators = "\x1f" if "\x1f" in row else self.separators
        rest, fields = row.strip(self.trim), list[str]()
        while (
            len(fields) < count - 1
            and separators
            and (found := re.search(f"[{re.escape(separators)}]", rest))
        ):
            fields.append(rest[: found.start()].rstrip(self.trim))
            rest = rest[found.end() :].lstrip(self.trim)
        return [*fields, rest]


@frozen
class QueueStatement:
    statement: Text
    count: int = 1  # jobs for each item
    variables: tuple[str, ...] = ()
    rows: Sequence[str] = ("",)
    chosen: Sequence[int] = (0,)  # the rows that the slice leaves
    layout: ItemLayout = ItemLayout()

    @property
    def size(self) -> int:
        return self.count * len(self.chosen)

    @cached_property
    def fields(self) -> list[str]:
        """The variables' keys in `values`, which cannot clash with a built-in macro's."""
        return [f"item {key}" for key in self.variables]

    def values(self, index: int) -> dict[str, str]:
        """What the statement gives its job of that index, by key."""
        place, step = divmod(index, self.count)
        row = self.chosen[place]
        values = {"step": str(step), "row": str(row)}
        if self.variables:
            fields = self.layout.fields(self.rows[row], len(self.variables))
            values |= zip(self.fields, fields + [""] * len(self.variables), strict=False)
        return values


def read_queue(line: Text, arguments: Text, rest: Iterator[Text], reader: Reader) -> QueueStatement:
    text = reader.macros.expand(arguments).text.strip(SPACE)
    keyword = _KEYWORD.search(text)
    if not keyword:
        return QueueStatement(line, _count(line, text, reader))
    before, mode = text[: keyword.start()], fold(keyword[1])
    named = _VARIABLES.search(before)
    count = _count(line, before[: named.start()] if named else before, reader)
    source, kind, layout, chosen = _qualifiers(line, text[keyword.end() :], mode)
    rows = _rows(line, source, mode, rest, reader)
    if mode == "matching":
        rows = _matching(line, rows, kind, reader)
    variables = split_list(named[0]) if named else ["Item"]
    if layout.header >= 0:
        variables = layout.fields(rows[layout.header], 1000) if layout.header < len(rows) else [""]
        if not all(map(NAME.fullmatch, variables)):
            raise line.error("the table needs a heading row whose fields are names")
        rows = rows[layout.header + 1 + layout.skip :]
    return QueueStatement(line, count, tuple(map(fold, variables)), rows, range(len(rows))[chosen], layout)


def _count(line: Text, text: str, reader: Reader) -> int:
    count = number(text) if text.strip(SPACE) else 1
    if count is None or count < 0:
        raise line.error(f"expected a number of jobs, or in, from or matching, not {text[:80]!r}")
    if count < 1:
        reader.warn(line, "queue-zero", "condor_submit takes a count of 0 as 1", "put the statement in an if")
    return max(as_int(count, 2**63), 1)


def _qualifiers(line: Text, text: str, mode: str) -> tuple[str, str, ItemLayout, slice]:
    kind, layout, chosen = "any", ItemLayout(), slice(None)
    while found := _QUALIFIER.match(text):
        if found[4] is not None:
            chosen = _slice(line, found[4])
        elif mode != ("matching" if found[1] else "from"):
            raise line.error(f"'{found[1] or found[2]}' cannot follow '{mode}'")
        elif found[1]:
            kind = fold(found[1])
        else:
            layout = _table_layout(found[3] or "")
        text = text[found.end() :]
    return text, kind, layout, chosen


def _slice(line: Text, text: str) -> slice:
    if not re.fullmatch(r"(?a)(-?\d{1,9})?(:(-?\d{1,9})?(:([1-9]\d{0,8})?)?)?", text):
        raise line.error("a slice is [start:end:step], with a step above 0")
    return slice(*[int(part) if part else None for part in [*text.split(":"), ""][:3]])


def _table_layout(options: str) -> ItemLayout:
    layout = ItemLayout(0, separators=",")
    for option in options.split(","):
        name, _, value = (part.strip(SPACE) for part in option.partition("="))
        amount = as_int(number(value), -1)
        layout = {
            "standard": ItemLayout(),
            "csv": ItemLayout(separators=","),
            "header": evolve(layout, header=amount),
            "skip": evolve(layout, skip=max(amount, 0)),
            "trim": evolve(layout, trim=" \t" if amount else ""),
            "sep": evolve(layout, separators=value[:1]),
        }.get(fold(name), layout)
    return layout


def _rows(line: Text, source: str, mode: str, rest: Iterator[Text], reader: Reader) -> list[str]:
    if source.startswith("(") and source.endswith(")"):
        lines = [source[1:-1]]
    elif source.startswith("("):
        lines = ([source[1:]] if source[1:] else []) + _inline(line, rest)
    else:
        lines = _file(line, source, reader) if mode == "from" else [source]
    if mode != "from":
        return [item for text in lines for item in split_list(text)]
    rows = [text for text in lines if text.strip(SPACE)]
    if len(rows) < len(lines):
        message = "condor_submit makes a job of each blank line among these items; they are passed over here"
        reader.warn(line, "blank-item", message, "remove the blank lines")
    return rows


def _inline(line: Text, rest: Iterator[Text]) -> list[str]:
    lines: list[str] = []
    for item in rest:
        if item.text.startswith(")"):
            return lines
        if not item.text.startswith("#"):
            lines.append(item.text)
    raise line.error("the list of items needs a ')' at the start of a line")


def _file(line: Text, name: str, reader: Reader) -> list[str]:
    if name.endswith("|"):
        raise program_refusal(line, "queue from that file")
    path = reader.resolve(name)
    text = None if name == "-" else reader.files.text(path)
    if text is None:
        raise line.error(f"cannot read the items: there is no file {name}")
    reader.note_byte_order_mark(text, path)
    lines = text.removeprefix(BYTE_ORDER_MARK).split("\n")
    return [row.strip(SPACE) for row in (lines if lines[-1] else lines[:-1])]


def _matching(line: Text, patterns: list[str], kind: str, reader: Reader) -> list[str]:
    found: dict[str, None] = {}
    for pattern in patterns:
        folder = "" if os.path.isabs(pattern) else os.path.join(reader.folder, "")
        paths = reader.files.matching(glob.escape(folder) + pattern) or reader.files.matching(pattern)
        paths = [path for path in paths if kind == "any" or path.endswith("/") == (kind == "dirs")]
        if not paths:
            reader.warn(line, "no-match", f"nothing matches {pattern}")
        found |= dict.fromkeys(path.removeprefix(folder) for path in paths)
    return list(found)
