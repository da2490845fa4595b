"""The negotiator as a long-lived object, whose cost in each cycle follows what has changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from classad.ad import Ad
from matchmaker.accountant import Accountant
from matchmaker.negotiator.plan import Plan
from schedd.autocluster import Submitter

if TYPE_CHECKING:
    from classad.config import Config


class Negotiator:
    """Tell it which slots changed, and then run a cycle on the idle jobs.

        negotiator = Negotiator(config, Accountant(config, now))
        negotiator.update(slot_ad)
        shapes = Autoclusters(negotiator.significant)  # again whenever `significant` differs
        waiting = Submitter("ada@example.org", "ap1", [Request(shapes.shape(job_ad), 100)])
        plan = negotiator.cycle(now, [waiting])

    Changes are noted at once and take effect at the next cycle, where the accountant learns of them.
    A match changes no slot here: the slot is offered again unless its ad has been updated by then.
    A cycle may be left out if nothing changed, no job is idle and the one before made no match.
    """

    def __init__(self, config: Config, accountant: Accountant, seed: int | str = 0) -> None:
        raise NotImplementedError

    def update(self, slot: Ad) -> None:
        """A new slot, or a new ad for the one of that Name. The ad must not change afterwards."""

    def remove(self, name: str) -> None:
        """The slot has gone. An unknown name is ignored."""

    def needs_claimed_ads(self, slot: Ad) -> bool:
        """Whether it needs the ads of claimed slots that have this one's Rank, or `occupy` will do."""
        raise NotImplementedError

    def occupy(self, name: str, submitter: str, weight: float, limits: str = "") -> None:
        """In place of `update` for a claimed slot: who is charged, its SlotWeight, its ConcurrencyLimits."""

    @property
    def significant(self) -> frozenset[str]:
        """The keys of the job attributes that the slots and the configuration read. It only grows."""
        raise NotImplementedError

    def cycle(self, now: int, submitters: Sequence[Submitter], explain: bool = False) -> Plan:
        """Nothing passed in is changed. With `explain` the plan has its reasons, shares and quotas."""
        raise NotImplementedError
