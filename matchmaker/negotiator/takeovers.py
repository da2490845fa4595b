"""ALLOW_PSLOT_PREEMPTION: a partitionable slot takes back dynamic slots until a job fits."""

from __future__ import annotations

import math
from collections.abc import Set
from itertools import repeat
from typing import Any

from attrs import frozen

from classad.ad import Ad, Attributes
from classad.evaluate import attribute
from classad.match import rank, symmetric_match
from classad.syntax import nodes
from classad.values import UNDEFINED, as_float, as_int, as_str
from matchmaker.negotiator.consumption import resources
from matchmaker.negotiator.offered import Child, OfferedSlot
from matchmaker.negotiator.plan import Preemption
from matchmaker.negotiator.slots import Slots


@frozen
class Takeover:
    """A partitionable slot as it would be with some of its dynamic slots back."""

    ad: Ad
    kind: Preemption
    children: tuple[str, ...]
    holder: str | None  # of the first


def children_of(slot: OfferedSlot, slots: Slots) -> list[Child]:
    """Those that could be taken back, the lowest ranked first."""
    if slot.children is None and slot.ad is not None:
        ad, env = slot.ad, slots.env
        count = min(as_int(attribute(ad, "numdynamicslots", None, env)), len(slots.by_name) + 4096)
        keys = resources(ad, env) or ["cpus", "memory", "disk"]

        def listed(key: str) -> list[Any]:
            members = ad.get(f"child{key}")
            return [*(members.items if type(members) is nodes.List else ()), *repeat(UNDEFINED, count)][
                :count
            ]

        facts = ("currentrank", "name", "accountinggroup", "remoteuser", "retirementtimeremaining", "state")
        children = [
            Child(
                as_float(current),
                as_str(name),
                as_str(group) or as_str(user),
                dict(zip(keys, has, strict=True)),
            )
            for current, name, group, user, retirement, state, *has in zip(
                *map(listed, (*facts, *keys)), strict=True
            )
            if as_int(retirement) <= 0 and state != "Preempting"
        ]
        slot.children = sorted(children, key=lambda child: child.rank)
    return slot.children or []


def take_over(slots: Slots, row: int, job: Ad, yielding: Set[str], spent: Set[str]) -> Takeover | None:
    """Give back children that are not `spent`: those that rank lower than the job, then those `yielding`."""
    slot, env = slots.table.ads[row], slots.env
    new_rank, kind = rank(slot, job, env), Preemption.RANK
    grown: Attributes = {}
    taken: list[Child] = []
    for child in children_of(slots.by_row[row], slots):
        if child.rank > new_rank or child.name in spent:
            continue
        if child.rank == new_rank:
            if child.name not in yielding:
                continue
            kind = Preemption.PRIORITY
        taken.append(child)
        for key, freed in child.resources.items():
            free: Any = grown.get(key, attribute(slot, key, None, env))
            if type(free) in (int, float) and math.isfinite(free) and type(freed) in (int, float):
                grown[key] = math.floor(free) + freed  # type: ignore[operator]
        if symmetric_match(job, ad := Ad(slot.attrs | grown, slot.base, slot.names), env):
            ad = Ad(ad.attrs | {"remoteuser": "various_dSlot_users"}, ad.base, ad.names)
            holder = next((each.holder for each in taken if each.holder), None)
            return Takeover(ad, kind, tuple([each.name for each in taken]), holder)
    return None
