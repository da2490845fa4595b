"""Print masks: how the tools lay values out in rows and columns (manual: "Print Formats").

A cell is a value, or None where the ad has nothing that suits its column. Work goes a column at a time,
so that each distinct cell is formatted once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, repeat
from typing import Any, NamedTuple, TypeAlias, TypeVar

from attrs import Factory, define

from classad.syntax.printer import real_text
from matchmaker.listing.printf import INTEGER_LETTERS, REAL_LETTERS, Format, bytewise, read_format

_T = TypeVar("_T")
Cells: TypeAlias = list[Any]


def each(function: Callable[..., _T], *columns: Sequence[Any]) -> list[_T]:
    """`map`, with one call for each distinct row of arguments."""
    if not any(map(_has_negative_zero, columns)):  # a cache takes -0.0 for 0.0
        function = lru_cache(None, typed=True)(function)
    return list(map(function, *columns))


def _has_negative_zero(column: Sequence[Any]) -> bool:
    if float not in set(map(type, column)):
        return False
    return "-0.0" in [repr(value) for value in column if type(value) is float and not value]


class Renderer(NamedTuple):
    """What `PRINTAS` names."""

    compute: Callable[..., Any]  # the cell, from the column's value and the values of `needs`
    needs: str = ""  # keys, separated by spaces
    form: str = ""
    show: Callable[[Any], str] | None = None  # a cell's text, in place of any format


@define
class MaskColumn:
    expression: str
    heading: str | None = None
    form: Format | None = None  # without one, only strings show
    width: int = 0
    left: bool = False
    grows: bool = False
    truncates: bool = False
    prefix: bool = True
    suffix: bool = True
    missing: str = ""  # one character stands alone, and a doubled one fills the column
    renderer: Renderer | None = None

    def fit(self, cells: Cells) -> None:
        """Make room for these cells before anything is printed."""
        if self.grows:
            self.width = max([self.width, *each(self._room, cells)])

    def _room(self, cell: Any) -> int:
        kind, letter = type(cell), self.form.letter if self.form else ""
        if kind is str:
            return len(bytewise(cell))
        if self.form is None or not letter or kind not in (int, float):
            return 0
        if letter in INTEGER_LETTERS or letter in REAL_LETTERS:
            return len(self.form.apply(cell))
        return len(str(cell) if kind is int else real_text(cell))  # longer than what %v goes on to print

    def texts(self, cells: Cells) -> list[str]:
        """Each cell, padded. A column that was not fitted first widens from row to row."""
        if self.grows:
            needs = each(lambda cell: max(self._room(cell), len(self._text(cell, 0))), cells)
            if max(needs, default=0) > self.width:
                return each(self._padded, cells, list(accumulate(needs, max, initial=self.width))[1:])
        return each(lambda cell: self._padded(cell, self.width), cells)

    def _padded(self, cell: Any, width: int) -> str:
        text = self._text(cell, width)
        if self.truncates and width:
            text = text[:width]
        return text.ljust(width) if self.left else text.rjust(width)

    def _text(self, cell: Any, width: int) -> str:
        if cell is None:
            mark = self.missing[:1]
            if len(self.missing) < 2:
                return mark.strip()
            return f"[{mark * (width - 2)}]" if width > 2 else (mark if width > 0 else "")
        if self.renderer and self.renderer.show:
            return self.renderer.show(cell)
        if self.form is None:
            return bytewise(cell) if type(cell) is str else ""
        text = self.form.apply(cell)
        numeric = self.form.letter in INTEGER_LETTERS or self.form.letter in REAL_LETTERS
        return text.rjust(width) if numeric else text


def column(
    expression: str,
    heading: str | None = None,
    width: int | None = None,
    form: str | None = None,
    renderer: Renderer | None = None,
    missing: str = "",
    **switches: bool,
) -> MaskColumn:
    """A column of a table. A negative width aligns left; with none it starts as wide as its heading."""
    heading = bytewise(expression if heading is None else heading)
    if form is None:
        form = renderer.form if renderer else "%v" if width is None else ""
    parsed = read_format(form) if form else None
    if width is None:
        width, switches = -len(heading), {"grows": True} | switches
    elif not width and parsed:
        width = -parsed.width if "-" in parsed.flags else parsed.width
    switches = {"left": width < 0} | switches
    return MaskColumn(expression, heading, parsed, abs(width), missing=missing, renderer=renderer, **switches)


@define
class Mask:
    columns: list[MaskColumn] = Factory(list)
    row_prefix: str = ""
    column_prefix: str = " "
    column_suffix: str = ""
    row_suffix: str = "\n"
    limit: int | None = None  # longer rows are cut

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns if column.heading is not None]

    def add_format(self, form: str, expression: str) -> None:
        """`-format FORM EXPRESSION`."""
        parsed = read_format(form)
        self.columns.append(MaskColumn(expression, None, parsed, parsed.width, left="-" in parsed.flags))

    def add_autoformat(self, modifiers: str, expressions: Sequence[str]) -> None:
        """`-af:MODIFIERS EXPRESSION...`."""
        self.row_prefix, self.column_prefix, self.column_suffix, self.row_suffix = "", " ", "", "\n"
        for letter in modifiers:
            if letter in ",n":
                self.column_suffix = "," if letter == "," else "\n"
            elif letter == "t":
                self.column_prefix = "\t"
            elif letter == "g":
                self.row_prefix, self.column_prefix = "\n", ""
        headed = "h" in modifiers or bool(self.headings)
        if "j" in modifiers:
            self._add_job_id("ID = " if "l" in modifiers else "", headed)
        letter = "r" if "r" in modifiers or "o" in modifiers else "V" if "V" in modifiers else "v"
        for expression in expressions:
            label = bytewise(f"{expression} = ") if "l" in modifiers and not headed else ""
            added = MaskColumn(expression, form=Format(label, letter=letter))
            if headed:
                added.heading = bytewise(expression) if "h" in modifiers else "(expr)"
                added.width, added.left, added.grows = len(added.heading), True, True
            self.columns.append(added)

    def _add_job_id(self, label: str, headed: bool) -> None:
        if headed:
            cluster = column("ClusterId", " ID", 5, f"{label}%4d.", grows=True, truncates=True)
            proc = column("ProcId", " ", 3, "%-3d", grows=True, truncates=True)
        else:
            cluster = MaskColumn("ClusterId", form=read_format(f"{label}%d."))
            proc = MaskColumn("ProcId", form=read_format("%d"))
        cluster.suffix = proc.prefix = False
        self.columns += [cluster, proc]

    def fit(self, cells: Sequence[Cells]) -> None:
        for column, own in zip(self.columns, cells, strict=True):
            column.fit(own)

    def heading(self) -> str:
        pairs = zip(self.columns, self.headings, strict=False)
        return "".join(self._joined([[heading.ljust(column.width)] for column, heading in pairs]))

    def rows(self, cells: Sequence[Cells]) -> list[str]:
        """The text of each row, from the cells of each column."""
        return self._joined([column.texts(own) for column, own in zip(self.columns, cells, strict=True)])

    def _joined(self, texts: Sequence[list[str]]) -> list[str]:
        if not texts:
            return []
        parts: list[Any] = [repeat(self.row_prefix)]
        for index, (column, own) in enumerate(zip(self.columns, texts, strict=False)):
            before = self.column_prefix if index and column.prefix else ""
            after = self.column_suffix if index + 1 < len(self.columns) and column.suffix else ""
            parts += ([repeat(before)] if before else []) + [own] + ([repeat(after)] if after else [])
        return [row[: self.limit] + self.row_suffix for row in map("".join, zip(*parts, strict=False))]


@define
class MaskLayout:
    """A mask, and what goes around its rows."""

    mask: Mask = Factory(Mask)
    where: str = ""
    group_by: list[str] = Factory(list)
    title: bool = True
    heading: bool = True
    summary: Mask | None = None  # one with no columns is the tool's standard summary
