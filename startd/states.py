"""Every way in which a slot changes state (manual: "Machine States", "State and Activity Transitions").

The startd tries a phase's `POLICY` rules in order at each poll, and at once on becoming Idle or Retiring.
The first that applies wins. `EVENTS` holds what commands and jobs cause. `machine.py` carries out both.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from attrs import frozen

from startd.slot import Slot

ABSENT: Final = ""  # before a slot's birth and after its deletion
OWNER: Final = "Owner/Idle"
UNCLAIMED: Final = "Unclaimed/Idle"
IDLE: Final = "Claimed/Idle"
BUSY: Final = "Claimed/Busy"
SUSPENDED: Final = "Claimed/Suspended"
RETIRING: Final = "Claimed/Retiring"
VACATING: Final = "Preempting/Vacating"
KILLING: Final = "Preempting/Killing"
DRAINING: Final = "Drained/Retiring"
DRAINED: Final = "Drained/Idle"

CLAIMED: Final = (IDLE, BUSY, SUSPENDED, RETIRING)
PREEMPTING: Final = (VACATING, KILLING)


@frozen(eq=False)
class Rule:
    """It applies if `when` holds and `policy` evaluates to `wanted`."""

    to: str
    because: str
    when: Callable[[Slot], bool] | None = None
    policy: str = ""
    wanted: bool = True
    dynamic: bool | None = None  # True if only for dynamic slots, False if never for them


def _retired(slot: Slot) -> bool:
    return slot.in_retirement() and slot.retirement_is_over()


def _wants_suspend(slot: Slot) -> bool:
    return slot.holds("WANT_SUSPEND")


def _may_preempt(slot: Slot) -> bool:
    return not slot.claim.preempt_was_true and (slot.phase == SUSPENDED or not slot.holds("WANT_SUSPEND"))


def _unretired(slot: Slot) -> bool:
    return not slot.in_retirement()


def _draining(slot: Slot) -> bool:
    return slot.is_draining


def _idle_while_draining(slot: Slot) -> bool:
    return slot.claim.activations > 0 and slot.is_draining


def _not_draining(slot: Slot) -> bool:
    return not slot.is_draining


def _all_drained(slot: Slot) -> bool:
    return all(other.state == "Drained" for other in slot.machine.slots.values())


RETIREMENT_OVER: Final = Rule(VACATING, "retirement is over", _retired)
NO_VACATE: Final = Rule(
    KILLING, "retirement is over and WANT_VACATE is false", policy="WANT_VACATE", wanted=False
)
PREEMPT: Final = Rule(RETIRING, "PREEMPT is true", _may_preempt, "PREEMPT")
_SUSPEND: Final = Rule(SUSPENDED, "SUSPEND is true", _wants_suspend, "SUSPEND")
_DELETE: Final = Rule(ABSENT, "the dynamic slot has no claim", dynamic=True)
_DRAIN: Final = Rule(DRAINING, "the machine is draining", _draining, dynamic=False)
_RESUME: Final = Rule(OWNER, "draining has ended", _not_draining)

POLICY: Final[dict[str, tuple[Rule, ...]]] = {
    OWNER: (Rule(UNCLAIMED, "IS_OWNER is false", policy="IS_OWNER", wanted=False), _DELETE, _DRAIN),
    UNCLAIMED: (_DELETE, _DRAIN, Rule(OWNER, "IS_OWNER is true", policy="IS_OWNER")),
    IDLE: (
        Rule(VACATING, "a better claim is waiting", Slot.has_preempting_claim),
        Rule(VACATING, "IS_OWNER is true", policy="IS_OWNER"),
        Rule(VACATING, "CLAIM_WORKLIFE is over", Slot.worklife_is_over),
        Rule(VACATING, "the machine is draining", _idle_while_draining),
    ),
    BUSY: (
        RETIREMENT_OVER,  # which becomes NO_VACATE where that applies
        PREEMPT,
        _SUSPEND,
        Rule(RETIRING, "a better claim is waiting", Slot.has_preempting_claim),
    ),
    RETIRING: (
        RETIREMENT_OVER,
        PREEMPT,
        Rule(BUSY, "nothing waits for the slot any more", _unretired),
        _SUSPEND,
    ),
    SUSPENDED: (
        RETIREMENT_OVER,
        PREEMPT,
        Rule(BUSY, "CONTINUE is true", _unretired, "CONTINUE"),
        Rule(RETIRING, "CONTINUE is true", Slot.in_retirement, "CONTINUE"),
    ),
    VACATING: (Rule(KILLING, "KILL is true", policy="KILL"),),
    KILLING: (),
    DRAINING: (_RESUME, Rule(DRAINED, "draining is complete", _all_drained)),
    DRAINED: (_RESUME,),
    ABSENT: (),
}

BORN: Final = Rule(OWNER, "the slot is new")
CARVED: Final = Rule(IDLE, "a schedd claimed it")  # a dynamic slot's birth and its claim are one move
CLAIM: Final = Rule(IDLE, "a schedd claimed it")
HAND_OVER: Final = Rule(IDLE, "the preempting claim took over")
ACTIVATE: Final = Rule(BUSY, "a job started")
JOB_EXIT: Final = Rule(IDLE, "the job exited")
RETIRED_EXIT: Final = Rule(VACATING, "the job exited in retirement")
RELEASE: Final = Rule(KILLING, "the schedd released the claim")
CLAIM_END: Final = Rule(OWNER, "the claim ended")
RETIRE: Final = Rule(RETIRING, "graceful draining began")
VACATE: Final = Rule(VACATING, "draining began")
CLOSE: Final = Rule(VACATING, "the schedd stopped the last job of the claim")
KILL: Final = Rule(KILLING, "the claim must end at once")
SHUT_DOWN: Final = Rule(ABSENT, "the machine left the pool")

EVENTS: Final[dict[Rule, tuple[str, ...]]] = {  # each with the phases in which it can happen
    BORN: (ABSENT,),
    CARVED: (OWNER,),
    CLAIM: (OWNER, UNCLAIMED, DRAINING, DRAINED),
    HAND_OVER: PREEMPTING,
    ACTIVATE: (IDLE,),
    JOB_EXIT: (BUSY, SUSPENDED),
    RETIRED_EXIT: (RETIRING,),
    NO_VACATE: (BUSY, RETIRING, SUSPENDED),
    RELEASE: (*CLAIMED, VACATING),
    CLAIM_END: PREEMPTING,
    RETIRE: (BUSY, SUSPENDED),
    VACATE: CLAIMED,
    CLOSE: (BUSY, SUSPENDED, RETIRING),
    KILL: (*CLAIMED, VACATING),
    SHUT_DOWN: tuple(phase for phase in POLICY if phase),
}


def transitions() -> list[tuple[str, Rule]]:
    """Every phase with every rule that can end it."""
    by_policy = [(phase, rule) for phase, rules in POLICY.items() for rule in rules]
    return by_policy + [(phase, rule) for rule, phases in EVENTS.items() for phase in phases]
