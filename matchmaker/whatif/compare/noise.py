"""Which differences exceed the noise: a paired t-test, corrected for the number of figures tested.

Enough seeds make any systematic difference pass that test, even one that no two real runs could show. So it
must also be larger than what it varies by from one seed to the next.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, stdev, variance
from typing import Final

FALSE_DISCOVERY_RATE: Final = 0.05


def p_value(differences: Sequence[float], whole_numbers: bool) -> float:
    """The chance of a mean this far from 0, in either direction, if the change did nothing.

    A few counts easily agree by luck, so they are taken to vary at least as much as two roundings do.
    """
    count = len(differences)
    if count < 2 or not any(differences):
        return 1.0
    error = math.sqrt(max(variance(differences), 1 / 6 if whole_numbers else 0) / count)
    return student_tails(abs(fmean(differences)) / error, count - 1) if error else 0.0


def exceeds_scatter(differences: Sequence[float]) -> bool:
    return len(differences) > 1 and abs(fmean(differences)) > stdev(differences)


def student_tails(t: float, freedom: int) -> float:
    """P(|T| > t), by the finite series in the cosine of atan(t / sqrt(freedom))."""
    angle, odd = math.atan(t / math.sqrt(freedom)), freedom % 2
    term, series = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    inside = math.sin(angle) * series
    return max(0.0, 1 - ((angle + inside) * 2 / math.pi if odd else inside))


def largest_accepted(p_values: Sequence[float]) -> float:
    """The largest p-value that Benjamini and Hochberg's rule accepts among these, or -1."""
    step = FALSE_DISCOVERY_RATE / max(1, len(p_values))
    return max((p for rank, p in enumerate(sorted(p_values), 1) if p <= rank * step), default=-1)
