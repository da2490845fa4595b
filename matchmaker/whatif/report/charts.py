"""The geometry of charts. The template draws them, and so every name passes its escaping."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Final, TypeAlias

from attrs import Factory, define, frozen

from matchmaker.output.units import time_text

Point: TypeAlias = tuple[float, float]

_MINUTE, _HOUR, _DAY = 60, 3_600, 86_400
_TIME_STEPS: Final = (1, 5, 10, 30, _MINUTE, 300, 600, 1800, _HOUR, 2 * _HOUR, 4 * _HOUR, 12 * _HOUR)
_WAIT_TICKS: Final = (0, 10, _MINUTE, 600, _HOUR, 6 * _HOUR, _DAY, 7 * _DAY, 60 * _DAY, 1000 * _DAY)


@frozen
class Axis:
    share: Callable[[float], float]  # how far along the axis a value lies, from 0 to 1
    ticks: list[tuple[float, str]]


def _round_step(least: float) -> int:
    power = 10 ** max(0, math.floor(math.log10(max(1, least))))
    return int(next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least))


def linear_axis(top: float, unit: str = "") -> Axis:
    step = _round_step(top / 5)
    end = max(1, top * 1.04)
    return Axis(lambda value: value / end, [(at, f"{at:,}{unit}") for at in range(0, int(end) + 1, step)])


def value_axis(least: float, most: float, text: Callable[[float], str], is_time: bool) -> Axis:
    """It takes in 0, so that a small difference looks small."""
    low, high = min(0, least), max(0, most)
    wanted = (high - low or 1) / 4
    power = 10.0 ** math.floor(math.log10(wanted))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= wanted)
    step = _time_step(wanted) if is_time else step
    first, last = math.floor(low / step), max(1, math.ceil(high / step))
    ticks = [(at * step, text(at * step)) for at in range(first, last + 1)]
    return Axis(lambda value: (value / step - first) / (last - first), ticks)


def _time_step(least: float) -> int:
    return next((step for step in _TIME_STEPS if step >= least), _round_step(least / _DAY) * _DAY)


def time_axis(until: int) -> Axis:
    step = _time_step(until / 8)
    return Axis(lambda t: t / max(1, until), [(t, time_text(t, 2)) for t in range(0, until + 1, step)])


def wait_axis(until: int) -> Axis:
    ticks = [(float(wait), time_text(wait)) for wait in _WAIT_TICKS if wait <= until]
    return Axis(lambda wait: math.log1p(wait) / math.log1p(max(1, until)), ticks)


def log_axis(values: Sequence[float]) -> Axis:
    low = math.floor(math.log10(min(values, default=1)))
    high = math.floor(math.log10(max(values, default=1))) + 1
    ticks = [(10.0**power, f"{10.0**power:,.10g}") for power in range(low, high + 1, 1 + (high - low) // 7)]
    return Axis(lambda value: (math.log10(value) - low) / (high - low), ticks)


@frozen
class Mark:
    name: str
    style: str  # classes of the style sheet
    path: str


@define
class Chart:
    """Inside its axes it is `width` by `height`, with 0,0 at the top left."""

    x: Axis
    y: Axis
    width: int
    height: float
    marks: list[Mark] = Factory(list)

    def left(self, x: float) -> float:
        return round(self.x.share(x) * self.width, 1)

    def top(self, y: float) -> float:
        return round((1 - self.y.share(y)) * self.height, 1)

    def _path(self, points: Iterable[Point]) -> str:
        """Points in the middle of a level stretch are left out."""
        at = [(self.left(x), self.top(y)) for x, y in points]
        kept = [
            p for i, p in enumerate(at) if not (0 < i < len(at) - 1 and at[i - 1][1] == p[1] == at[i + 1][1])
        ]
        return "M" + " ".join(f"{x:g},{y:g}" for x, y in kept) if kept else ""

    def line(self, name: str, style: str, points: Iterable[Point]) -> None:
        self.marks.append(Mark(name, f"line {style}", self._path(points)))

    def ranges(self, name: str, style: str, points: Sequence[tuple[float, float, float, float]]) -> None:
        """Each is a place, and the least, the mean and the most there. A line joins the means."""
        joined = (
            "M" + " ".join(f"{self.left(x):g},{self.top(mean):g}" for x, _, mean, _ in points)
            if points
            else ""
        )
        whiskers = [
            f"M{self.left(x) - 3:g},{self.top(least):g}h6m-3,0V{self.top(most):g}m-3,0h6"
            for x, least, _, most in points
        ]
        self.marks.append(Mark(name, f"line {style}", joined + "".join(whiskers)))

    def area(self, name: str, style: str, upper: Sequence[Point], lower: Sequence[Point]) -> None:
        self.marks.append(Mark(name, f"area {style}", self._path([*upper, *reversed(lower)])))

    def bars(self, name: str, style: str, spans: Iterable[tuple[float, float, float]]) -> None:
        """Each is a lane, a start and an end. Those that touch on the page are drawn as one."""
        joined: list[list[float]] = []
        for top, start, end in sorted((self.top(y), self.left(a), self.left(b)) for y, a, b in spans):
            if joined and joined[-1][0] == top and start <= joined[-1][2] + 0.5:
                joined[-1][2] = max(end, joined[-1][2])
            else:
                joined.append([top, start, end])
        thick = round((self.top(1) - self.top(0)) * 0.86, 1)
        boxes = [f"M{a:g},{top:g}h{max(1, b - a):.1f}v{thick:g}H{a:g}" for top, a, b in joined]
        if boxes:
            self.marks.append(Mark(name, f"area {style}", "".join(boxes)))
