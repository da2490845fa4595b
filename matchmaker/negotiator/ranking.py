"""The order in which slots are offered: pre-job rank, job Rank, post-job rank, kind and rank of preemption.

Slots that tie in all of them go by name. The rows are sorted by one rank at a time, the least important
first, so that autoclusters which share a rank share that work.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from classad.ad import EMPTY, Ad
from classad.columns import Column, Mask, Reals, Rows, Table
from classad.evaluate import evaluate
from classad.match import rank
from classad.values import as_float
from matchmaker.negotiator.preemption import RANK
from matchmaker.negotiator.settings import NegotiatorSettings
from matchmaker.negotiator.slots import Slots

_MAX_CELLS: Final = 20_000_000
_FLOAT_MAX: Final = float(np.finfo(np.float32).max)
_JOB_RANK: Final = 1  # its place among the ranks


def ranks_of(table: Table, job: Ad, settings: NegotiatorSettings) -> list[Column]:
    """The pre-job rank, job Rank and post-job rank of each row."""
    job = EMPTY if settings.ignore_job_ranks else job
    return [
        table.column(settings.pre_job_rank, target=job),
        table.column(RANK, my=job),
        table.column(settings.post_job_rank, target=job),
    ]


def keys(ranks: Sequence[Column]) -> list[Reals]:
    """The ranks as the numbers that are compared."""
    return [_keys(column, index == _JOB_RANK) for index, column in enumerate(ranks)]


def _keys(column: Column, exact: bool) -> Reals:
    """A job's Rank is `exact`, and 0 if no number. Other ranks have single precision, or else sort last."""
    return column.reals() if exact else _single(column.reals(-np.inf))


def _places(column: Column, exact: bool) -> NDArray[Any]:
    """Lowest for the best row. Small integers sort several times as fast as reals."""
    size = column.distinct.size
    if size * 4 > len(column) or size >= 2**16:
        return -_keys(column, exact)
    each = -_keys(Column(np.arange(size), column.distinct), exact)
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

    def order(self, by_name: Rows, ranks: Sequence[Column], chosen: Mask) -> Rows:
        """The chosen rows, best first. The most important rank is the first."""
        if len(self._recent) * len(by_name) > _MAX_CELLS:
            self.age()
        rows = by_name
        for index in reversed(range(len(ranks))):
            column, exact = ranks[index], index == _JOB_RANK
            if column.distinct.size > 1:
                step = (id(rows), column, exact)
                known = self._recent.get(step) or self._earlier.get(step)
                if known is None:  # holding `rows` keeps its id in use
                    known = (rows, rows.take(_places(column, exact).take(rows).argsort(kind="stable")))
                self._recent[step] = known
                rows = known[1]
        return rows.compress(chosen.take(rows))
