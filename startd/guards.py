"""The questions that the rules of `states.py` ask of a slot. A guard changes nothing.

Each gives its answer, and the first second at which the clock alone could give another. The machine sleeps
until the earliest such second, so a guard that reads the clock must say when.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, TypeAlias

from classad.values import as_int, is_true
from startd.slot import NEVER, Slot

Answer: TypeAlias = tuple[bool, float]
Guard: TypeAlias = Callable[[Slot], Answer]

_YES: Final[Answer] = (True, NEVER)
_NO: Final[Answer] = (False, NEVER)


def better_claim_waits(slot: Slot) -> Answer:
    return slot.has_preempting_claim(), NEVER


def in_retirement(slot: Slot) -> Answer:
    return slot.in_retirement(), NEVER


def not_in_retirement(slot: Slot) -> Answer:
    return not slot.in_retirement(), NEVER


def not_yet_preempted(slot: Slot) -> Answer:
    return not slot.claim.preempt_was_true, NEVER


def draining(slot: Slot) -> Answer:
    return slot.is_draining, NEVER


def not_draining(slot: Slot) -> Answer:
    return not slot.is_draining, NEVER


def used_and_draining(slot: Slot) -> Answer:
    return slot.claim.activations > 0 and slot.is_draining, NEVER


def all_drained(slot: Slot) -> Answer:
    return all(other.state == "Drained" for other in slot.machine.slots.values()), NEVER


def worklife_is_over(slot: Slot) -> Answer:
    """A claim may always run its first job."""
    if not slot.claim.activations:
        return _NO
    value, until = slot.ask("CLAIM_WORKLIFE")
    if (worklife := as_int(value, -1)) < 0:
        return False, until
    last = slot.claim.began + worklife  # the last second in which it may start another
    return slot.machine.env.now > last, min(until, last + 1)


def retirement_is_over(slot: Slot) -> Answer:
    """Retirement includes the vacate time. Draining lets a job stay while it waits for another."""
    machine, claim = slot.machine, slot.claim
    now = machine.env.now
    own = left = claim.retirement_left(now)
    if not own:
        return _YES
    wanted, until = slot.wanted_vacate_time()
    if machine.drain:
        start, start_until = slot.ask("Start")
        until = min(until, start_until)
        if claim.accepted_while_draining or is_true(start):
            left = machine.drain_time_left()
    if claim.running or machine.drain:
        until = min(until, now + max(1, min(own, left - wanted)))
    return left <= max(0, slot.vacate_time()), until


def retired(slot: Slot) -> Answer:
    return retirement_is_over(slot) if slot.in_retirement() else _NO
