"""A match as a list of conditions, the job's and the slots', and the fewest of them that no slot meets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, islice
from operator import and_
from typing import Final, Literal, TypeAlias

import numpy as np
from attrs import frozen

from classad.ad import Ad
from classad.columns import Column, Mask
from classad.columns.term import named
from classad.explain import Explanation, explain
from classad.syntax.nodes import Expr, Logical, Reference, Select, clauses, unwrap
from matchmaker.analysis.slot_set import SlotSet

Party: TypeAlias = Literal["job", "slot"]

_MAX_SUBSETS: Final = 20_000  # tried in search of the smallest conflict; then one that is merely minimal


@frozen(eq=False)
class Condition:
    expr: Expr
    party: Party
    key: str  # of the attribute in which it is written
    holders: Mask | None = None  # the slots that have it; None for the job's

    def column(self, job: Ad, slots: SlotSet) -> Column:
        if self.party == "job":
            return slots.table.column(self.expr, my=job)
        return slots.table.column(self.expr, target=job)

    def met(self, job: Ad, slots: SlotSet) -> Mask:
        """A slot that does not have the condition meets it."""
        mask = self.column(job, slots).mask
        return mask if self.holders is None else mask | ~self.holders

    def explained(self, job: Ad, slots: SlotSet, row: int) -> Explanation:
        my, target = (job, slots.ads[row]) if self.party == "job" else (slots.ads[row], job)
        return explain(self.expr, my, target, slots.env)


def of_job(job: Ad) -> list[Condition]:
    """An attribute that holds a chain of `&&` counts as its clauses."""
    requirements = job.expr("requirements")
    expr = Select(Reference("MY"), "Requirements") if requirements is None else requirements
    found = dict(_clauses(job, expr, "requirements", {"requirements"}))
    return [Condition(clause, "job", key) for clause, key in found.items()]


def _clauses(job: Ad, expr: Expr, key: str, followed: set[str]) -> Iterator[tuple[Expr, str]]:
    for clause in clauses(expr):
        side, inner = named(clause) or ("target", "")
        stored = unwrap(job.expr(inner) or False)
        if side != "target" and inner not in followed and type(stored) is Logical and len(followed) < 50:
            followed.add(inner)
            yield from _clauses(job, stored, inner, followed)
        else:
            yield clause, key


def of_slots(slots: SlotSet) -> list[Condition]:
    return [Condition(expr, "slot", key, holders) for (expr, key), holders in slots.policy.items()]


def smallest_conflict(masks: Sequence[Mask]) -> list[int]:
    """The places of the fewest masks that have no row in common. All of them together must have none."""
    sets = [int.from_bytes(np.packbits(mask).tobytes()) for mask in masks]
    suspects = list({sets[at]: at for at in range(len(masks)) if not masks[at].all()}.values())

    def conflict(places: Sequence[int]) -> bool:
        return bool(places) and not reduce(and_, [sets[at] for at in places])

    subsets = (subset for size in range(1, len(suspects)) for subset in combinations(suspects, size))
    if found := next(filter(conflict, islice(subsets, _MAX_SUBSETS)), None):
        return sorted(found)
    for spare in suspects.copy():
        if conflict(rest := [at for at in suspects if at != spare]):
            suspects = rest
    return sorted(suspects)
