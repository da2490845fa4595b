"""What is remembered of the slots for one shape of job: which match it, and how they rank."""

from __future__ import annotations

import numpy as np

from classad.ad import EMPTY, Ad
from classad.columns import Formula, Mask, Reals, Rows, Table
from classad.columns.table import REQUIREMENTS
from matchmaker.negotiator import consumption, preemption
from matchmaker.negotiator.settings import NegotiatorSettings
from matchmaker.negotiator.slots import Slots


class AutoclusterView:
    """The slots as one job sees them. `refresh` brings the arrays up to date."""

    def __init__(self, job: Ad, supplied: frozenset[str], slots: Slots) -> None:
        settings, table = slots.settings, slots.table
        self.job, self.supplied, self._slots = job, supplied, slots
        self._sides = self._wanted, self._willing = (
            table.filter(REQUIREMENTS, my=job),
            table.filter(REQUIREMENTS, target=job),
        )
        self.ranks = ranks_of(table, job, settings)
        self.kind = table.formula(preemption.KIND, target=job)
        self.ranks_no_lower = table.filter(preemption.RANKS_NO_LOWER, target=job)
        self.wanted: Mask  # by the job
        self.matching: Mask
        self.costs: Reals
        self.rows: Rows | None = None  # the matching ones in order, less some that are no longer to be had
        self.random = False  # whether all this might come out otherwise when asked again
        self.found_nothing = False  # in its latest match list
        self._stamp = -1

    def kinds(self) -> Reals:
        """The Preemption that a match with each row would be."""
        return self.kind.column().reals()

    def may_match(self, rows: int) -> bool:
        """Whether any of these packed rows might. It is far quicker than `refresh`."""
        first, second = self._sides
        if rows := first.possible(rows):
            if second.possible(rows):
                return True
            self._sides = second, first
        return False

    def refresh(self) -> None:
        slots = self._slots
        if self._stamp == slots.stamp and not self.random:
            return
        self._stamp, self.rows, self.costs = slots.stamp, None, slots.weights
        self.wanted = self.matching = self._wanted.mask()
        self.random = self._wanted.random
        if not (slots.unusual or np.count_nonzero(self.wanted & slots.present)):
            return  # as in any full pool; what the slots want then makes no difference
        willing = self._willing.mask()
        self.random = self.random or self._willing.random or any(rank.random for rank in self.ranks)
        if slots.unusual:
            self.costs = self.costs.copy()
            for assets, rows in slots.by_assets().items():
                consumption.judge(
                    slots.table, self.job, assets, np.array(rows), self.wanted, willing, self.costs
                )
        self.matching = self.wanted & willing


def ranks_of(table: Table, job: Ad, settings: NegotiatorSettings) -> list[Formula]:
    job = EMPTY if settings.ignore_job_ranks else job
    return [
        table.formula(settings.pre_job_rank, target=job),
        table.formula(preemption.RANK, my=job),
        table.formula(settings.post_job_rank, target=job),
    ]
