"""Telling why a claim or a job was refused. Nothing here decides anything."""

from __future__ import annotations

from typing import TYPE_CHECKING

from classad.evaluate import Env
from classad.match import accepts
from classad.memo import Subject, keep
from startd import publish
from startd.claim_checks import REQUIREMENTS, ClaimRefusal, Refused, unseen_attributes
from startd.slot import Slot

if TYPE_CHECKING:
    from startd.machine import Machine


class Refusals:
    """It fills the outbox's `refusals`, and warns of one that the published ad gave no sign of."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._warned: dict[object, None] = {}

    def note_of_parent(self, slot: Slot, job: Subject, rounded: Subject) -> None:
        """Requirements failed in a partitionable slot, for the job as it was `rounded` last."""
        form = slot.slot_config.internal_ad
        is_rounding = self._machine.settings.sizing.must_modify and form.holds(
            REQUIREMENTS, slot, job, Env(self._machine.env.now)
        )
        self.note(Refused.ROUNDING if is_rounding else Refused.REQUIREMENTS, slot, rounded)

    def note(self, why: Refused, slot: Slot, job: Subject) -> None:
        heard = self._machine.outbox.refusals
        if heard is not None:
            heard.append(self._refusal(why, slot, job))
        occasion = (why, slot.slot_config, job.shape or id(job.ad.base), len(self._machine.cross.stale))
        if occasion not in self._warned:
            keep(self._warned, occasion, None)
            self._warn(why, slot, job)

    def _refusal(self, why: Refused, slot: Slot, job: Subject) -> ClaimRefusal:
        cross, own = self._machine.cross, slot.slot_config.internal_ad.ad(slot)
        stale = tuple(cross.names[key] for key in cross.stale_among(slot, [REQUIREMENTS], job.ad))
        unseen = unseen_attributes(publish.published(slot), own, job.ad)
        return ClaimRefusal(why, publish.with_numbers(slot, own), job.ad, unseen, stale)

    def _warn(self, why: Refused, slot: Slot, job: Subject) -> None:
        machine = self._machine
        if why is Refused.ROUNDING:
            machine.warn(f"a match is refused: {why.value}", "claim-refused", "MUST_MODIFY_REQUEST_EXPRS")
        if why not in (Refused.REQUIREMENTS, Refused.DYNAMIC_SLOT):
            return
        if not accepts(publish.published(slot), job.ad, Env(machine.env.now)):
            if why is Refused.DYNAMIC_SLOT:
                cause = "START is false in the new dynamic slot, whose Cpus and Memory are the job's own"
                machine.warn(f"a match is refused: {cause}", "claim-refused", "START")
        elif (refusal := self._refusal(why, slot, job)).stale:
            machine.cross.warn(refusal.stale, "a match is refused", "START")
        elif refusal.unseen:
            cause = f"START reads {', '.join(refusal.unseen)}, which only the published ad has"
            machine.warn(f"a match is refused: {cause}", "claim-refused", "START")
