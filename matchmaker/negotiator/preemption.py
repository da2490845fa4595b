"""Which claimed slots a job may take (manual: "Negotiation", "Preemption")."""

from __future__ import annotations

from typing import Final

from attrs import define

from classad.ad import Ad
from classad.columns import Column, Mask, Reals
from classad.syntax import nodes
from classad.syntax.nodes import Binary, Conditional, Expr, Parentheses, Reference, Select
from classad.values import UNDEFINED
from matchmaker.negotiator.plan import Preemption
from matchmaker.negotiator.slots import Slots
from matchmaker.negotiator.submitter_attributes import HOLDER

RANK, _CURRENT_RANK = (Select(Reference("MY"), name) for name in ("Rank", "CurrentRank"))
_IDLE: Final = Binary("=?=", HOLDER, UNDEFINED)

_RANKS_NO_LOWER: Final = Binary(">=", RANK, _CURRENT_RANK)
# The Preemption that a match would be.
_KIND: Final = Conditional(
    _IDLE,
    int(Preemption.NONE),
    Conditional(
        Binary("=?=", Binary(">", RANK, _CURRENT_RANK), True), int(Preemption.RANK), int(Preemption.PRIORITY)
    ),
)


@define
class Refusals:
    """Why claimed slots cannot be had. Only the rows of claimed slots mean anything."""

    own: Mask
    against_policy: Mask
    ranks_lower: Mask

    def any(self) -> Mask:
        return self.own | self.against_policy | self.ranks_lower


class PreemptionPolicy:
    """Each `job` here has the figures that preemption reads."""

    def __init__(self, slots: Slots) -> None:
        self._slots, self._holders = slots, slots.table.formula(HOLDER)
        self.requirements = _strictly(slots.settings.preemption_requirements)
        self._rank = Conditional(_IDLE, 0.0, slots.settings.preemption_rank)

    def kinds(self, job: Ad) -> Column:
        """The Preemption that a match with each row would be."""
        return self._slots.table.column(_KIND, target=job)

    def rank(self, job: Ad) -> Column:
        return self._slots.table.column(self._rank, target=job)

    def held_by(self, submitter: str) -> Mask:
        return self._holders.column().reals(-1.0) == self._slots.submitters.number(submitter)  # type: ignore[no-any-return]

    def allowed(self, job: Ad) -> Mask:
        """Where PREEMPTION_REQUIREMENTS hold."""
        return self._slots.table.where(self.requirements, target=job)

    def refusals(self, kinds: Reals, job: Ad, submitter: str) -> Refusals:
        by_priority = kinds == Preemption.PRIORITY.value
        own = by_priority & self.held_by(submitter)
        others = by_priority ^ own
        allowed = others & self.allowed(job)
        ranks_lower = ~self._slots.table.where(_RANKS_NO_LOWER, target=job)
        return Refusals(own, others ^ allowed, allowed & ranks_lower)


def _strictly(requirements: Expr) -> Expr:
    """PREEMPTION_REQUIREMENTS must be true; a number will not do."""
    if type(nodes.unwrap(requirements)) is nodes.Logical:
        return requirements
    return Binary("=?=", Parentheses(requirements), True)
