"""Which slots and a job accept each other. Ranks, claims and budgets play no part here."""

from __future__ import annotations

from typing import Final
from weakref import WeakKeyDictionary

import numpy as np

from classad.ad import Ad
from classad.columns import Mask, Reals
from classad.columns.table import REQUIREMENTS
from matchmaker.negotiator import consumption
from matchmaker.negotiator.slots import Slots
from matchmaker.negotiator.submitter_attributes import SUPPLIED
from schedd.autocluster import SIZE_KEYS, Autocluster, AutoclusterFamily

_VARYING: Final = SUPPLIED.union(SIZE_KEYS)


class _BothSides:
    def __init__(self, job: Ad, slots: Slots, for_family: bool) -> None:
        varies = (lambda keys: not keys.isdisjoint(_VARYING)) if for_family else None
        self._sides = self._wanted, self._willing = (
            slots.table.filter(REQUIREMENTS, my=job, varies=varies),
            slots.table.filter(REQUIREMENTS, target=job, varies=varies),
        )

    def possible(self, rows: int) -> int:
        """These packed rows, less those that are sure not to match. It draws no random number."""
        first, second = self._sides
        if rows := first.possible(rows):
            rows = second.possible(rows)
            if not rows:  # it may well settle the next call too
                self._sides = second, first
        return rows


class FamilyView(_BothSides):
    """The clauses that come out the same for a whole family of autoclusters, whoever submitted them."""

    def __init__(self, job: Ad, slots: Slots) -> None:
        super().__init__(job, slots, for_family=True)

    def rest_holds(self, row: int, job: Ad) -> bool:
        """Whether the other clauses hold too, for one row that is possible."""
        return self._willing.rest_holds(row, job) and self._wanted.rest_holds(row, job)


class AutoclusterView(_BothSides):
    """All the slots as one job sees them. `refresh` brings the arrays up to date."""

    def __init__(self, job: Ad, slots: Slots) -> None:
        super().__init__(job, slots, for_family=False)
        self.job, self._slots = job, slots
        self.wanted: Mask  # by the job
        self.matching: Mask
        self.costs: Reals
        self._stamp = -1

    def is_never_wanted(self) -> bool:
        """Whether every slot's policy refuses the job, whatever state the slot is in."""
        return self._willing.is_never_true()

    def refresh(self) -> None:
        slots = self._slots
        if self._stamp == slots.stamp and not (self._wanted.random or self._willing.random):
            return
        self._stamp, self.costs = slots.stamp, slots.weights
        self.wanted = self.matching = self._wanted.mask()
        if not (slots.unusual or np.count_nonzero(self.wanted & slots.present)):
            return  # as in any full pool; what the slots want then makes no difference
        willing = self._willing.mask()
        if slots.unusual:
            self.costs = self.costs.copy()
            for assets, rows in slots.by_assets().items():
                consumption.judge(
                    slots.table, self.job, assets, np.array(rows), self.wanted, willing, self.costs
                )
        self.matching = self.wanted & willing


class Views:
    """Keeps each view for as long as its family or autocluster lasts."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._of_families = WeakKeyDictionary[AutoclusterFamily, FamilyView]()
        self.of_autoclusters = WeakKeyDictionary[Autocluster, AutoclusterView]()

    def family(self, family: AutoclusterFamily) -> FamilyView:
        view = self._of_families.get(family)
        if view is None:
            view = self._of_families[family] = FamilyView(family.as_sent(family.ad), self._slots)
        return view

    def own(self, autocluster: Autocluster, job: Ad, lasts: bool) -> AutoclusterView:
        """It `lasts` if the job will be the same the next time."""
        view = self.of_autoclusters.get(autocluster) if lasts else None
        if view is None:
            view = AutoclusterView(job, self._slots)
            if lasts:
                self.of_autoclusters[autocluster] = view
        view.refresh()
        return view
