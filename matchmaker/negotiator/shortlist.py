"""A shortcut: ruling out most slots for most jobs without looking at the jobs one by one.

A full pool has a few scraps of slots and thousands of different idle jobs. Three tests, each on packed rows:

1. A slot is *open* unless it refuses every job, as one with no core left does. With none, the cycle ends.
2. It must have the cores, memory and disk that the job's Requirements ask for.
3. It must pass the clauses that are the same for the job's whole family.

Say one slot is open, with 2 cores and 3,000 MB. A submitter has 900 idle jobs: a family of 4-core jobs, and
one of 1-core jobs whose least request is 3,100 MB. Two comparisons show that it has no hope.

Two more keep a backlog that passes those tests from being judged job by job. A turn notes the claimed slots
that it has found *closed* to a family. And a job that every slot's START refuses for its size is *parked*
until some slot's policy changes.

What is left out here never matches; what is left in may still fail. `shortcuts=False` does without.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Mapping
from typing import Final

import numpy as np

from classad.ad import EMPTY
from classad.columns import Mask, Reals
from classad.columns.column import packed, unpacked
from classad.columns.table import REQUIREMENTS
from classad.syntax.nodes import Reference, Select
from matchmaker.negotiator.filtering import FamilyView, Views
from matchmaker.negotiator.requests import RequestAds
from matchmaker.negotiator.slots import Slots
from schedd.autocluster import Autocluster, AutoclusterFamily, Needs, Submitter

ALL_ROWS: Final = -1
_NONE_CLOSED: Final[Mapping[AutoclusterFamily, int]] = {}
_PARKED_CYCLES: Final = 100  # after these all are looked at again, so that none is kept for ever


class _Ladder:
    """The rows that have at least some amount. All amounts between two rungs share one answer."""

    def __init__(self, amounts: Reals, rows: Mask) -> None:
        self._amounts, self._rungs = amounts, sorted(set(amounts[rows].tolist()))
        self._rows = {0: ALL_ROWS, len(self._rungs): 0}

    def at_least(self, amount: float) -> int:
        rung = bisect_left(self._rungs, amount)
        rows = self._rows.get(rung)
        if rows is None:
            rows = self._rows[rung] = packed(self._amounts >= amount)
        return rows


class Shortlist:
    def __init__(self, slots: Slots, views: Views, requests: RequestAds) -> None:
        self._slots, self._views, self._requests = slots, views, requests
        self._willing = slots.table.filter(REQUIREMENTS, target=EMPTY, varies=bool)
        self._amounts = [slots.table.formula(Select(Reference("MY"), key)) for key in Needs._fields]
        self.open = 0  # packed rows
        self.parked: set[Autocluster] = set()
        self._parked_since = self._cycles = 0
        self._generation = -1
        self._ladders: list[_Ladder] = []
        self._families: dict[AutoclusterFamily, int] = {}

    def begin_cycle(self, available: Mask) -> None:
        self.open = self._willing.possible(packed(available))
        self._families.clear()
        self._cycles += 1
        if (
            self._generation != self._willing.generation
            or self._slots.unusual
            or self._cycles - self._parked_since > _PARKED_CYCLES
        ):
            self._generation, self._parked_since = self._willing.generation, self._cycles
            self.parked.clear()
        if self.open:
            rows = unpacked(self.open, len(available))
            self._ladders = [_Ladder(self._amount(index), rows) for index in range(len(Needs._fields))]

    def _amount(self, index: int) -> Reals:
        """Endless wherever it is no plain number."""
        formula = self._amounts[index]
        found = formula.term().reads
        if self._slots.unusual or found.target or found.random or found.unknown:
            return np.full(len(self._slots.table), math.inf)
        return np.fmax(formula.column().reals(math.inf), -math.inf)  # NaN is never enough

    def take(self, row: int) -> None:
        self.open &= ~(1 << row)

    def _with_enough(self, needs: Needs, rows: int) -> int:
        cpus, memory, disk = self._ladders
        rows &= cpus.at_least(needs.cpus)
        return rows and rows & memory.at_least(needs.memory) & disk.at_least(needs.disk)

    def view(self, family: AutoclusterFamily) -> FamilyView | None:
        """None where the family's members must each be judged. A consumption policy changes what they ask."""
        if self._slots.unusual or self._requests.is_flattened(family):
            return None
        return self._views.family(family)

    def _of_family(self, family: AutoclusterFamily) -> int:
        rows = self._families.get(family)
        if rows is None:
            view = self.view(family)
            rows = self._families[family] = view.possible(self.open) if view else ALL_ROWS
        return rows

    def rows(self, autocluster: Autocluster, among: int = ALL_ROWS) -> int:
        """The packed rows that might match."""
        rows = self.open and self._with_enough(autocluster.needs, self.open & among)
        rows = rows and rows & self._of_family(autocluster.family)
        own = self._views.of_autoclusters.get(autocluster) if rows else None
        if own and not self._slots.unusual and self._requests.is_steady(autocluster.family):
            rows = own.possible(rows)
            if not rows and own.is_never_wanted():
                self.parked.add(autocluster)
        return rows

    def has_hope(
        self,
        submitter: Submitter,
        among: int = ALL_ROWS,
        closed: Mapping[AutoclusterFamily, int] = _NONE_CLOSED,
    ) -> bool:
        """Whether any of its jobs might match one of these packed rows that is not closed to it."""
        if among := among & self.open:
            for family, least in submitter.families().items():
                if (
                    rows := self._with_enough(least.needs, among & ~closed.get(family, 0))
                ) and rows & self._of_family(family):
                    return True
        return False
