"""Counts and tables as plain text. A rich table costs a millisecond a row."""

from collections.abc import Sequence


def many(count: int, noun: str, ending: str = "s") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}{ending}"


def aligned(rows: Sequence[Sequence[str]], sides: str = "<") -> list[str]:
    """`sides` sets each column to the left (`<`) or the right (`>`). Further columns go to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{sides[at : at + 1] or '>'}{width}}}" for at, width in enumerate(widths))
    return [layout.format(*row).rstrip() for row in rows]
