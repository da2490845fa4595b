"""The order in which slots are offered: pre-job rank, job Rank, post-job rank, kind and rank of preemption.

Slots that tie in all of them go by name. The rows are sorted by one rank at a time, the least important
first, so that shapes of job which share a rank share that work.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from classad.ad import EMPTY, Ad
from classad.columns import Column, Reals, Rows
from classad.evaluate import evaluate
from classad.match import rank
from classad.values import as_float
from matchmaker.negotiator.slots import Slots

_MAX_CELLS: Final = 20_000_000
_FLOAT_MAX: Final = float(np.finfo(np.float32).max)


def keys(column: Column, exact: bool) -> Reals:
    """A job's Rank is `exact`, and 0 if no number. Other ranks have single precision, or else sort last."""
    return column.reals() if exact else _single(column.reals(-np.inf))


def _places(column: Column, exact: bool) -> NDArray[Any]:
    """Lowest for the best row. Small integers sort several times as fast as reals."""
    size = column.distinct.size
    if size * 4 > len(column) or size >= 2**16:
        return -keys(column, exact)
    each = -keys(Column(np.arange(size), column.distinct), exact)
    return np.sort(each).searchsorted(each).astype(np.uint16).take(column.codes)


def _single(reals: Reals) -> Reals:
    return np.maximum(np.minimum(reals, _FLOAT_MAX), -_FLOAT_MAX).astype(np.float32).astype(np.float64)


def keys_of(slot: Ad, job: Ad, slots: Slots) -> list[float]:
    """The pre-job rank, job Rank and post-job rank of one slot."""
    settings, env = slots.settings, slots.env
    job = EMPTY if settings.ignore_job_ranks else job
    ranks = (settings.pre_job_rank, settings.post_job_rank)
    pre, post = _single(np.array([as_float(evaluate(expr, slot, job, env), -np.inf) for expr in ranks]))
    return [pre, rank(job, slot, env), post]


class Orders:
    """Keeps the orders that this cycle and the one before have used."""

    def __init__(self) -> None:
        self._recent: dict[tuple[int, Column, bool], tuple[Rows, Rows]] = {}
        self._earlier = self._recent

    def age(self) -> None:
        self._earlier, self._recent = self._recent, {}

    def order(self, by_name: Rows, ranks: Sequence[tuple[Column, bool]]) -> Rows:
        """All rows, best first. Each rank comes with whether it is exact; the most important is the first."""
        if len(self._recent) * len(by_name) > _MAX_CELLS:
            self.age()
        rows = by_name
        for column, exact in reversed(ranks):
            if column.distinct.size > 1:
                step = (id(rows), column, exact)
                known = self._recent.get(step) or self._earlier.get(step)
                if known is None:  # holding `rows` keeps its id in use
                    known = (rows, rows.take(_places(column, exact).take(rows).argsort(kind="stable")))
                self._recent[step] = known
                rows = known[1]
        return rows
