"""Every way in which a slot changes state (manual: "Machine States", "State and Activity Transitions").

A slot is always in one phase, which is a state and an activity. It is born Owner, and becomes Unclaimed as
soon as IS_OWNER is false. A schedd's claim makes it Claimed/Idle, and each job Claimed/Busy. When a job
exits the claim stays, for the schedd's next job, until the schedd releases it or CLAIM_WORKLIFE is over.

Three things can want a running job gone: PREEMPT, a better claim, and draining. Each first moves the slot to
Claimed/Retiring, where the job has what is left of MaxJobRetirementTime. Only PREEMPT cannot be taken back.
In Preempting/Vacating the job has been asked to go, and in Preempting/Killing it is killed. Once it has gone
the better claim takes over, or else the slot is Owner again. From there a dynamic slot is deleted, and a slot
of a draining machine is Drained.

`POLICY` lists for each phase the rules that the startd tries by itself: at each poll, and at once on becoming
Idle or Retiring. The first that applies wins. `EVENTS` lists what commands and jobs cause. Choosing a rule
changes nothing (`guards.py`); `machine.py` carries it out.

With `PREEMPT = TotalJobRunTime > 3600` and no retirement, the first poll after a job's hour finds `PREEMPT`
in the rules of Busy. Retiring is tried at once and gives `RETIREMENT_OVER`, so the job is told to go in that
same second. Its exit brings `CLAIM_END`, and the rules of Owner do the rest.
"""

from __future__ import annotations

from typing import Final

from attrs import evolve, field, frozen

from startd import guards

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
    """It applies if its guard holds, and each of its policies has the wanted truth."""

    to: str
    because: str
    when: guards.Guard | None = None
    policies: tuple[tuple[str, bool], ...] = ()
    dynamic: bool | None = None  # True if only for dynamic slots, False if never for them
    decided_by: str = field()  # the policy whose text the log shows

    @decided_by.default
    def _last_policy(self) -> str:
        return self.policies[-1][0] if self.policies else ""


_IS_OWNER: Final = (("IS_OWNER", True),)
_CONTINUE: Final = (("CONTINUE", True),)

OWNER_LEAVES: Final = Rule(UNCLAIMED, "IS_OWNER is false", policies=(("IS_OWNER", False),))
OWNER_RETURNS: Final = Rule(OWNER, "IS_OWNER is true", policies=_IS_OWNER)
RETIREMENT_OVER: Final = Rule(VACATING, "retirement is over", guards.retired)
NO_VACATE: Final = Rule(KILLING, "retirement is over and WANT_VACATE is false", decided_by="WANT_VACATE")
PREEMPT: Final = Rule(
    RETIRING, "PREEMPT is true", guards.not_yet_preempted, (("WANT_SUSPEND", False), ("PREEMPT", True))
)
PREEMPT_SUSPENDED: Final = evolve(PREEMPT, policies=(("PREEMPT", True),))
SUSPEND: Final = Rule(SUSPENDED, "SUSPEND is true", policies=(("WANT_SUSPEND", True), ("SUSPEND", True)))
DELETE: Final = Rule(ABSENT, "the dynamic slot has no claim", dynamic=True)
DRAIN: Final = Rule(DRAINING, "the machine is draining", guards.draining, dynamic=False)
DRAIN_COMPLETE: Final = Rule(DRAINED, "draining is complete", guards.all_drained)
RESUME: Final = Rule(OWNER, "draining has ended", guards.not_draining)

POLICY: Final[dict[str, tuple[Rule, ...]]] = {
    OWNER: (OWNER_LEAVES, DELETE, DRAIN),
    UNCLAIMED: (DELETE, DRAIN, OWNER_RETURNS),
    IDLE: (
        Rule(VACATING, "a better claim is waiting", guards.better_claim_waits),
        Rule(VACATING, "IS_OWNER is true", policies=_IS_OWNER),
        Rule(VACATING, "CLAIM_WORKLIFE is over", guards.worklife_is_over, decided_by="CLAIM_WORKLIFE"),
        Rule(VACATING, "the machine is draining", guards.used_and_draining),
    ),
    BUSY: (
        RETIREMENT_OVER,  # which becomes NO_VACATE where that applies
        PREEMPT,
        SUSPEND,
        Rule(RETIRING, "a better claim is waiting", guards.better_claim_waits),
    ),
    RETIRING: (
        RETIREMENT_OVER,
        PREEMPT,
        Rule(BUSY, "nothing waits for the slot any more", guards.not_in_retirement),
        SUSPEND,
    ),
    SUSPENDED: (
        RETIREMENT_OVER,
        PREEMPT_SUSPENDED,
        Rule(BUSY, "CONTINUE is true", guards.not_in_retirement, _CONTINUE),
        Rule(RETIRING, "CONTINUE is true", guards.in_retirement, _CONTINUE),
    ),
    VACATING: (Rule(KILLING, "KILL is true", policies=(("KILL", True),)),),
    KILLING: (),
    DRAINING: (RESUME, DRAIN_COMPLETE),
    DRAINED: (RESUME,),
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
