"""Telling why a claim or a job was refused. Nothing here decides anything."""

from __future__ import annotations

from classad.evaluate import Env
from classad.memo import Subject, keep
from startd import publish
from startd.claim_checks import REQUIREMENTS, ClaimRefusal, FailedCheck, unseen_attributes
from startd.slot import Slot


def note_of_parent(slot: Slot, job: Subject, rounded: Subject) -> None:
    """Requirements failed in a partitionable slot, for the job as it was `rounded` last."""
    machine, form = slot.machine, slot.slot_config.internal_ad
    is_rounding = machine.settings.sizing.must_modify and form.holds(
        REQUIREMENTS, slot, job, Env(machine.env.now)
    )
    note(FailedCheck.ROUNDING if is_rounding else FailedCheck.REQUIREMENTS, slot, rounded)


def note(why: FailedCheck, slot: Slot, job: Subject) -> None:
    """Fill the outbox's `refusals`, and warn of one that the slot's published ad gave no sign of."""
    outbox, stale = slot.machine.outbox, slot.machine.cross.stale
    if outbox.refusals is not None:
        outbox.refusals.append(_refusal(why, slot, job))
    kind = (slot.slot_config, why, bool(stale))
    occasion = (kind, job.signature or id(job.ad.base), len(stale))
    if kind not in outbox.warned and occasion not in outbox.warned:
        keep(outbox.warned, kind if _warn(why, slot, job) else occasion, None)


def _refusal(why: FailedCheck, slot: Slot, job: Subject) -> ClaimRefusal:
    cross, own = slot.machine.cross, slot.slot_config.internal_ad.ad(slot)
    stale = tuple(cross.names[key] for key in cross.stale_among(slot, [REQUIREMENTS], job.ad))
    unseen = unseen_attributes(publish.published(slot), own, job.ad)
    return ClaimRefusal(why, publish.with_numbers(slot, own), job.ad, unseen, stale)


def _warn(why: FailedCheck, slot: Slot, job: Subject) -> bool:
    machine, knob = slot.machine, "START"
    if why is FailedCheck.ROUNDING:
        cause, knob = why.value, "MUST_MODIFY_REQUEST_EXPRS"
    elif why not in (FailedCheck.REQUIREMENTS, FailedCheck.DYNAMIC_SLOT):
        return False
    elif not slot.slot_config.published_ad.holds(REQUIREMENTS, slot, job, Env(machine.env.now)):
        if why is not FailedCheck.DYNAMIC_SLOT:
            return False
        cause = "START is false in the new dynamic slot, whose Cpus and Memory are the job's own"
    elif (refusal := _refusal(why, slot, job)).stale:
        machine.cross.warn(refusal.stale, "a match is refused", knob)
        return True
    elif refusal.unseen:
        cause = f"START reads {', '.join(refusal.unseen)}, which only the published ad has"
    else:
        return False
    machine.warn(f"a match is refused: {cause}", "claim-refused", knob)
    return True
