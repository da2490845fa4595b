"""Concurrency limits (manual: "Concurrency Limits"): pool-wide counts that a match may not pass."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Final

from attrs import frozen

from classad.values import fold

if TYPE_CHECKING:
    from classad.config import Config

_UNLIMITED: Final = 2308032.0  # HTCondor's own stand-in
_NAME: Final = re.compile(r"[a-z_]\w*(\.[a-z_]\w*)?", re.ASCII)
_NUMBER: Final = re.compile(r"\+?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII)


@frozen
class LimitReached:
    name: str
    in_use: float
    wanted: float
    maximum: float
    knob: str  # the one that sets the maximum


@lru_cache(maxsize=4096)
def increments(text: str) -> tuple[tuple[str, float], ...]:
    """`"DB:2, matlab"` as names and amounts. HTCondor skips a bad name, and counts a bad amount as 1."""
    found = []
    for item in fold(text).replace(",", " ").split():
        name, _, amount = item.partition(":")
        if _NAME.fullmatch(name):
            number = _NUMBER.match(amount)
            found.append((name, float(number[0]) or 1.0 if number else 1.0))
    return tuple(found)


class ConcurrencyLimits:
    def __init__(self, config: Config) -> None:
        self._config = config.view("NEGOTIATOR")
        self._maxima: dict[str, tuple[float, str]] = {}
        self.counts: dict[str, float] = {}

    def maximum(self, name: str) -> tuple[float, str]:
        """The limit, and the knob that sets it."""
        if name not in self._maxima:
            scope = name.rpartition(".")[0].upper()
            knobs = [f"{name.upper()}_LIMIT", *([f"CONCURRENCY_LIMIT_DEFAULT_{scope}"] if scope else [])]
            knob = next((knob for knob in knobs if self._config.text(knob)), "CONCURRENCY_LIMIT_DEFAULT")
            self._maxima[name] = (self._config.real(knob, _UNLIMITED), knob)
        return self._maxima[name]

    def add(self, text: str, times: int = 1) -> None:
        for name, amount in increments(text):
            self.counts[name] = self.counts.get(name, 0.0) + amount * times

    def reached(self, text: str) -> LimitReached | None:
        """The first of these limits that one more match would pass."""
        for name, amount in increments(text):
            in_use = self.counts.get(name, 0.0)
            maximum, knob = self.maximum(name)
            if in_use + amount > maximum:
                return LimitReached(name, in_use, amount, maximum, knob)
        return None
