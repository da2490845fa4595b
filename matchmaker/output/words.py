"""Numbers, lists and times as a sentence needs them."""

from __future__ import annotations

from collections.abc import Sequence

from matchmaker.output.units import time_text


def all_of(count: int, noun: str) -> str:
    return {1: f"the only {noun}", 2: f"both {noun}s"}.get(count, f"all {count:,} {noun}s")


def number(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def listed(items: Sequence[str], most: int = 3, last: str = "and") -> str:
    shown = list(items) if len(items) <= most + 1 else [*items[:most], f"{len(items) - most:,} more"]
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def span(seconds: float) -> str:
    return time_text(seconds, 2)


def from_now(seconds: float) -> str:
    return f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago" if seconds else "now"
