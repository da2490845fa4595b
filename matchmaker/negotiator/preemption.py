"""Which claimed slots a job may take (manual: "Negotiation", "Preemption"), one or several at once."""

from __future__ import annotations

import math
from typing import Any, Final

from attrs import frozen

from classad.ad import Ad, Attributes
from classad.evaluate import attribute, evaluate
from classad.match import rank, symmetric_match
from classad.syntax import nodes
from classad.syntax.nodes import Binary, Conditional, Expr, Parentheses, Reference, Select
from classad.values import UNDEFINED, as_float, as_int, as_str
from matchmaker.negotiator.consumption import resources
from matchmaker.negotiator.plan import Preemption
from matchmaker.negotiator.slots import Offer, Slots
from matchmaker.negotiator.submitter_attributes import HOLDER

RANK, _CURRENT_RANK = (Select(Reference("MY"), name) for name in ("Rank", "CurrentRank"))
_IDLE: Final = Binary("=?=", HOLDER, UNDEFINED)

RANKS_NO_LOWER: Final = Binary(">=", RANK, _CURRENT_RANK)
# The Preemption that a match would be.
KIND: Final = Conditional(
    _IDLE,
    int(Preemption.NONE),
    Conditional(
        Binary("=?=", Binary(">", RANK, _CURRENT_RANK), True), int(Preemption.RANK), int(Preemption.PRIORITY)
    ),
)


def only_if_claimed(preemption_rank: Expr) -> Expr:
    return Conditional(_IDLE, 0.0, preemption_rank)


def strictly(requirements: Expr) -> Expr:
    """PREEMPTION_REQUIREMENTS must be true; a number will not do."""
    if type(nodes.unwrap(requirements)) is nodes.Logical:
        return requirements
    return Binary("=?=", Parentheses(requirements), True)


@frozen
class Takeover:
    """A partitionable slot as it would be with some of its dynamic slots back."""

    ad: Ad
    kind: Preemption
    children: tuple[str, ...]
    holder: str | None  # of the first


def _child(slot: Ad, key: str, index: int) -> Any:
    members = slot.get(f"child{key}")
    return members.items[index] if type(members) is nodes.List and index < len(members.items) else UNDEFINED


def take_over(
    slots: Slots, slot: Ad, job: Ad, submitter: str, rank_only: bool, spent: set[str]
) -> Takeover | None:
    """Give back dynamic slots that are not `spent`, the lowest ranked first, until the job fits."""
    env = slots.env
    new_rank, kind = rank(slot, job, env), Preemption.RANK
    count = min(as_int(attribute(slot, "numdynamicslots", None, env)), len(slots.by_name) + 4096)
    keys = resources(slot, env) or ["cpus", "memory", "disk"]
    grown: Attributes = {}
    children: list[str] = []
    first = None
    for current, index in sorted((as_float(_child(slot, "currentrank", n)), n) for n in range(count)):
        name = as_str(_child(slot, "name", index))
        retiring = as_int(_child(slot, "retirementtimeremaining", index)) > 0
        if current > new_rank or retiring or _child(slot, "state", index) == "Preempting" or name in spent:
            continue
        if current == new_rank:
            if rank_only or not _yields_to_priority(slots, name, job, submitter):
                continue
            kind = Preemption.PRIORITY
        children.append(name)
        first = (
            first
            or as_str(_child(slot, "accountinggroup", index))
            or as_str(_child(slot, "remoteuser", index))
        )
        for key in keys:
            free: Any = grown.get(key, attribute(slot, key, None, env))
            freed = _child(slot, key, index)
            if type(free) in (int, float) and math.isfinite(free) and type(freed) in (int, float):
                grown[key] = math.floor(free) + freed
        if symmetric_match(job, ad := Ad(slot.attrs | grown, slot.base, slot.names), env):
            ad = Ad(ad.attrs | {"remoteuser": "various_dSlot_users"}, ad.base, ad.names)
            return Takeover(ad, kind, tuple(children), first or None)
    return None


def _yields_to_priority(slots: Slots, name: str, job: Ad, submitter: str) -> bool:
    child = slots.by_name.get(name)
    if child is None or child.ad is None or child.offer is Offer.HIDDEN or child.holder == submitter:
        return False
    return evaluate(slots.settings.preemption_requirements, child.ad, job, slots.env) is True
