"""A command's answer: with colour and ruled tables on a terminal, and the same words plainly anywhere else.

An answer is a series of blocks. A block is a `TextTable` or a line, and a line or a cell is a `str` or a
tuple of them. One that is `Styled` says what it means, and the terminal's colours for that stand here alone:

    show([(Styled("Loses: ", "bad"), "user bob"), "", TextTable(["user", "jobs"], [["bob", "12"]])])

Users' text stays text: no markup is read, and control characters are spelt out.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Final, Literal, TypeAlias

from attrs import frozen

from classad.diagnostics import printable
from matchmaker.output.text import aligned

if TYPE_CHECKING:
    from rich.text import Text

Meaning: TypeAlias = Literal["plain", "heading", "good", "bad", "caution", "aside"]
_STYLES: Final = {
    "plain": "",
    "heading": "bold",
    "good": "green",
    "bad": "red",
    "caution": "yellow",
    "aside": "dim",
}


@frozen
class Styled:
    text: str
    meaning: Meaning


Line: TypeAlias = str | Styled | tuple[str | Styled, ...]


@frozen
class TextTable:
    headings: Sequence[str]
    rows: Sequence[Sequence[Line]]
    sides: str = "<"  # as for `aligned`


Block: TypeAlias = Line | TextTable


def _parts(line: Line) -> list[Styled]:
    parts = line if isinstance(line, tuple) else (line,)
    return [Styled(part, "plain") if isinstance(part, str) else part for part in parts]


def words_of(line: Line) -> str:
    return printable("".join([part.text for part in _parts(line)]))


def plain(blocks: Iterable[Block]) -> str:
    lines = []
    for block in blocks:
        if isinstance(block, TextTable):
            lines += aligned([list(map(words_of, row)) for row in (block.headings, *block.rows)], block.sides)
        else:
            lines.append(words_of(block))
    return "\n".join(lines)


def show(blocks: Iterable[Block]) -> None:
    """Print them. A rich table costs a millisecond a row, so keep tables to what a person would read."""
    if not sys.stdout.isatty():
        print(plain(blocks), flush=True)
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(highlight=False)
    for block in blocks:
        if not isinstance(block, TextTable):
            console.print(_rich(block), soft_wrap=True)
            continue
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for at, heading in enumerate(block.headings):
            is_left = block.sides[at : at + 1] == "<"
            table.add_column(_rich(heading), justify="left" if is_left else "right", overflow="fold")
        for row in block.rows:
            table.add_row(*map(_rich, row))
        console.print(table)


def _rich(line: Line) -> Text:
    from rich.text import Text

    return Text.assemble(*[(printable(part.text), _STYLES[part.meaning]) for part in _parts(line)])
