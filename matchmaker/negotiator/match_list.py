"""HTCondor's match list: the slots that one autocluster could have, best first, within a budget."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Final

import numpy as np
from attrs import Factory, define, frozen
from numpy.typing import NDArray

from classad.ad import Ad
from classad.columns import Mask, Reals, Rows
from matchmaker.accounting.limits import LimitReached
from matchmaker.negotiator.plan import Preemption
from schedd.autocluster import Autocluster

_NONE: Final = int(Preemption.NONE)


@define
class Budget:
    """The weight that a submitter may take in one turn: in all, and in slots that nobody holds."""

    limit: float
    idle_limit: float
    used: float = 0.0
    idle_used: float = 0.0

    def room(self) -> float:
        """The first slot of a turn may have any weight."""
        return math.inf if self.used <= 0 < self.limit else self.limit - self.used

    def idle_room(self) -> float:
        return math.inf if self.idle_used <= 0 < self.idle_limit else self.idle_limit - self.idle_used


@frozen
class Takeover:
    """A partitionable slot as it would be with some of its dynamic slots back."""

    ad: Ad
    kind: Preemption
    children: tuple[str, ...]
    holder: str | None  # of the first


@define(eq=False)
class MatchList:
    """The candidates for one submitter's jobs of one autocluster. The arrays run side by side."""

    autocluster: Autocluster
    job: Ad
    rank_only: bool
    rows: Rows
    costs: Reals
    kinds: NDArray[np.int8]
    over_limit: bool = False  # whether the budget has ruled one out
    limit: LimitReached | None = None  # a concurrency limit that has ruled one out
    takeovers: dict[int, Takeover] = Factory(dict)
    keys: list[Reals] = Factory(list)  # the three ranks by row, where a slot may be put back
    confirms: Callable[[int], bool] | None = None  # if rows are only shortlisted: whether one does match
    allowed: Mask | None = None  # by the rules of preemption, of all rows, if any that matched was claimed
    at: int = 0

    def keep(self, chosen: Mask | Rows) -> None:
        self.rows, self.costs, self.kinds = self.rows[chosen], self.costs[chosen], self.kinds[chosen]

    def advance(self, budget: Budget) -> bool:
        """Move on to the next that the budget allows. A preemption may now use either of its two parts."""
        while self._step(budget):
            if self.confirms is None or self.confirms(self.rows.item(self.at)):
                return True
        return False

    def _step(self, budget: Budget) -> bool:
        self.at = at = self.at + 1
        if at >= len(self.rows):
            return False
        room = budget.idle_room()
        if self.costs.item(at) <= room:
            return True
        costs = self.costs[at:]
        allowed = (costs <= room) | ((self.kinds[at:] != _NONE) & (costs <= budget.room()))
        self.at += int(allowed.argmax()) if np.count_nonzero(allowed) else len(allowed)
        self._note_too_heavy(self.rows[at : self.at])
        return self.at < len(self.rows)

    def keep_within(self, budget: Budget) -> None:
        """A preemption by rank needs no room."""
        if budget.room() == budget.idle_room() == math.inf:
            return
        rooms = np.array([budget.room(), math.inf, budget.idle_room()])  # by Preemption
        allowed = self.costs <= rooms[self.kinds]
        if np.count_nonzero(allowed) < len(allowed):
            self._note_too_heavy(self.rows[~allowed])
            self.keep(allowed)

    def _note_too_heavy(self, rows: Rows) -> None:
        if len(rows) and not self.over_limit:
            self.over_limit = self.confirms is None or any(map(self.confirms, map(int, rows)))

    def start(self) -> None:
        """Put `at` on the first row that matches."""
        while self.confirms and self.at < len(self.rows) and not self.confirms(self.rows.item(self.at)):
            self.at += 1
