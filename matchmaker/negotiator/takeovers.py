"""ALLOW_PSLOT_PREEMPTION: a partitionable slot takes back dynamic slots until a job fits.

The slot's ad lists its children's names, ranks and resources. Those that it ranks lower than the job go
first, and then those that it ranks the same and that PREEMPTION_REQUIREMENTS give up.
"""

from __future__ import annotations

import math
from collections.abc import Sequence, Set
from typing import Any, Final

import numpy as np

from classad.ad import EMPTY, Ad, Attributes
from classad.columns import Mask, Table
from classad.evaluate import attribute
from classad.match import rank, symmetric_match
from classad.syntax import nodes
from classad.syntax.nodes import Reference, Select
from classad.values import UNDEFINED, as_float, as_int, as_str
from matchmaker.negotiator import ranking
from matchmaker.negotiator.consumption import resources
from matchmaker.negotiator.match_list import MatchList, Takeover
from matchmaker.negotiator.offered import Offer
from matchmaker.negotiator.plan import Preemption
from matchmaker.negotiator.preemption import PreemptionPolicy
from matchmaker.negotiator.slots import Slots

_CHILDREN: Final = Select(Reference("MY"), "NumDynamicSlots")


def _listed(slot: Ad, key: str) -> Sequence[Any]:
    members = slot.expr(f"child{key}")
    return members.items if type(members) is nodes.List else ()


def _child(slot: Ad, key: str, index: int) -> Any:
    members = _listed(slot, key)
    return members[index] if index < len(members) else UNDEFINED


def lowest_rank(slot: Ad) -> float:
    """No child of the slot ranks lower. One that is not listed counts as 0."""
    ranks = _listed(slot, "currentrank")
    lowest = min(map(as_float, set(ranks)), default=0.0)
    return lowest if slot.expr("numdynamicslots") == len(ranks) else min(lowest, 0.0)


class Takeovers:
    def __init__(self, slots: Slots, policy: PreemptionPolicy) -> None:
        self._slots, self._policy = slots, policy
        self._allowed_for_some = slots.table.filter(policy.requirements, target=EMPTY, varies=bool)
        self.parents: list[int] = []  # the rows that have children, in order of name
        self._spent: set[str] = set()  # children that a match list has counted on
        self._may_yield: Mask = np.zeros(0, np.bool_)  # the rows of the others, unless no job could have them

    def begin_cycle(self, available: Mask) -> None:
        slots = self._slots
        rows = slots.name_order[(available & slots.table.where(_CHILDREN))[slots.name_order]]
        self.parents = [row for row in rows.tolist() if slots.by_row[row].partitionable]
        self._spent.clear()
        self._may_yield = self._allowed_for_some.mask() & (slots.offers > Offer.HIDDEN.value)

    @property
    def any_may_yield(self) -> bool:
        """Whether any job could still take a child by priority."""
        return bool(self.parents and np.count_nonzero(self._may_yield))

    def yielding(self, job: Ad, submitter: str) -> set[str]:
        """The slots that this job could take by priority. It has the figures that preemption reads."""
        if not self.any_may_yield:
            return set()
        (rows,) = (self._may_yield & self._policy.allowed(job)).nonzero()
        claimed = map(self._slots.by_row.__getitem__, rows.tolist())
        return {slot.name for slot in claimed if slot.holder != submitter}

    def add(self, found: MatchList, rows: list[int], yielding: Set[str], by_rank: bool) -> None:
        """Put those of these parents that could make room among the list's candidates.

        Unless `by_rank`, no slot ranks any job above one that it runs.
        """
        slots, job = self._slots, found.job
        for row in rows:
            slot = slots.table.ads[row]
            if not by_rank and yielding.isdisjoint(_listed(slot, "name")):
                continue
            if takeover := self._take_over(slot, job, yielding):
                # HTCondor forgets these claims for the rest of the cycle, even if the slot is not chosen.
                self._spent.update(takeover.children)
                self._may_yield[[slots.rows[name] for name in takeover.children if name in slots.rows]] = (
                    False
                )
                found.takeovers[row] = takeover
        if not found.takeovers:
            return
        takeovers, settings = found.takeovers.values(), slots.settings
        grown = Table([takeover.ad for takeover in takeovers], slots.env)
        ranks = ranking.keys(
            [*ranking.ranks_of(grown, job, settings), grown.column(settings.preemption_rank, target=job)]
        )
        if len(found.rows):
            ours = ranking.keys(ranking.ranks_of(slots.table, job, settings))
            preempts = np.count_nonzero(slots.busy[found.rows])
            ours.append(ranking.keys([self._policy.rank(job)])[0] if preempts else np.zeros(len(slots.table)))
            ranks = [np.concatenate([a[found.rows], b]) for a, b in zip(ours, ranks, strict=True)]
        found.rows = np.concatenate([found.rows, list(found.takeovers)])
        found.costs = np.concatenate([found.costs, [slots.weight_of(each.ad) for each in takeovers]])
        found.kinds = np.concatenate([found.kinds, np.array([each.kind for each in takeovers], np.int8)])
        pre, job_rank, post, last = ranks
        found.keep(np.lexsort(-np.array([last, found.kinds, post, job_rank, pre])))

    def _take_over(self, slot: Ad, job: Ad, yielding: Set[str]) -> Takeover | None:
        env = self._slots.env
        new_rank, kind = rank(slot, job, env), Preemption.RANK
        keys = resources(slot, env) or ["cpus", "memory", "disk"]
        grown: Attributes = {}
        taken: list[int] = []
        for current, index in self._in_order(slot, new_rank, yielding):
            if as_int(_child(slot, "retirementtimeremaining", index)) > 0:
                continue
            if _child(slot, "state", index) == "Preempting":
                continue
            if current == new_rank:
                kind = Preemption.PRIORITY
            taken.append(index)
            for key in keys:
                free: Any = grown.get(key, attribute(slot, key, None, env))
                freed = _child(slot, key, index)
                if type(free) in (int, float) and math.isfinite(free) and type(freed) in (int, float):
                    grown[key] = math.floor(free) + freed
            if symmetric_match(job, ad := Ad(slot.attrs | grown, slot.base, slot.names), env):
                ad = Ad(ad.attrs | {"remoteuser": "various_dSlot_users"}, ad.base, ad.names)
                names = tuple([as_str(_child(slot, "name", index)) for index in taken])
                return Takeover(ad, kind, names, self._holder(slot, taken[0], names[0]))
        return None

    def _in_order(self, slot: Ad, new_rank: float, yielding: Set[str]) -> list[tuple[float, int]]:
        """The rank and place of each child that the job could take, lowest first."""
        count = as_int(attribute(slot, "numdynamicslots", None, self._slots.env))
        any_lower = lowest_rank(slot) < new_rank
        children = [
            (current, index)
            for index, name in enumerate(_listed(slot, "name")[:count])
            if (name in yielding or any_lower) and name not in self._spent
            if (current := as_float(_child(slot, "currentrank", index))) < new_rank
            or (current == new_rank and name in yielding)
        ]
        return sorted(children)

    def _holder(self, slot: Ad, index: int, name: str) -> str | None:
        child = self._slots.by_name.get(name)
        listed = as_str(_child(slot, "accountinggroup", index)) or as_str(_child(slot, "remoteuser", index))
        return (child and child.customer) or listed or None
