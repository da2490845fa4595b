"""A schedd's hold on a slot, and the job that runs under it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final, NamedTuple

from attrs import define

from classad.ad import EMPTY, Attributes
from classad.memo import NO_AD, Form, JobSignatures, SignedJob, Subject
from classad.vocabulary import (
    CLAIM_DEACTIVATED,
    JOB_SHOULD_REQUEUE,
    STARTD_DRAINING,
    STARTD_PREEMPT_EXPRESSION,
    STARTD_PREEMPTING_CLAIM_RANK,
    STARTD_PREEMPTING_CLAIM_USER_PRIO,
    STARTD_RELEASE_COMMAND,
    STARTD_SHUTDOWN,
    VacateReason,
)

if TYPE_CHECKING:
    from startd.slot import Slot

NO_JOB: Final = SignedJob(EMPTY, JobSignatures((), ()).of(EMPTY))


class Client(NamedTuple):
    """Whom a claim serves, and what the negotiator said of the match."""

    user: str
    schedd: str = "submit.example.org"
    accounting_group: str | None = None  # group.user@domain
    group: str | None = None
    negotiating_group: str | None = None
    autoregroup: bool | None = None
    limits: str | None = None
    project: str | None = None

    @property
    def owner(self) -> str | None:
        return self.user and self.user.partition("@")[0]


PREEMPTED: Final = VacateReason("PREEMPT expression evaluated to True", STARTD_PREEMPT_EXPRESSION)
OUTRANKED: Final = VacateReason("Preempted for a higher Ranked job", STARTD_PREEMPTING_CLAIM_RANK)
OUTPRIORITISED: Final = VacateReason("Preempted for a Priority user", STARTD_PREEMPTING_CLAIM_USER_PRIO)
DRAINED: Final = VacateReason("Startd was draining", STARTD_DRAINING)
SHUT_DOWN: Final = VacateReason("Startd was shutdown", STARTD_SHUTDOWN)
DEACTIVATED: Final = VacateReason("Claim deactivated", CLAIM_DEACTIVATED)
UNEXPLAINED: Final = VacateReason("Unspecified job interruption", JOB_SHOULD_REQUEUE)
RELEASED: Final = VacateReason("Startd received RELEASE_CLAIM command", STARTD_RELEASE_COMMAND)


@define(eq=False)
class Claim:
    slot: Slot
    client: Client
    job: Subject  # the one that asked for the claim, and then each one that runs
    rank: float
    began: int = 0
    ended: bool = False
    is_preempting: bool = False  # whether it had to wait
    first_form: Form = NO_AD  # this and the next three give the slot's ad as the schedd got it with the claim
    first_attrs: Attributes = EMPTY.attrs
    first_facts: object = None
    first_rank: float = 0.0
    activations: int = 0
    job_start: int | None = None  # None between jobs
    since: int = 0  # when the job last started, stopped or went on
    running: bool = False
    suspended: bool = False
    job_run_time: int = 0  # this and the next three count up to `since`
    job_suspend_time: int = 0
    run_time: int = 0
    suspend_time: int = 0
    retirement: int = 0  # seconds of running that the job is promised
    pledged_vacate_time: int = 0
    may_unretire: bool = True
    preempt_was_true: bool = False
    accepted_while_draining: bool = False
    cause: VacateReason | None = None

    def account(self, now: int, running: bool, suspended: bool = False) -> None:
        """Add up the time since the job last started, stopped or went on."""
        passed = now - self.since
        if self.running:
            self.job_run_time += passed
            self.run_time += passed
        elif self.suspended:
            self.job_suspend_time += passed
            self.suspend_time += passed
        self.since, self.running, self.suspended = now, running, suspended

    def job_age(self, now: int) -> int:
        return self.job_run_time + (now - self.since if self.running else 0)

    def retirement_left(self, now: int) -> int:
        return 0 if self.job_start is None else max(0, self.retirement - self.job_age(now))


NO_CLAIM: Final = Claim(None, Client(None, None), NO_JOB, 0.0, ended=True)  # type: ignore[arg-type]
