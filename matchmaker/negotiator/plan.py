"""What a cycle decided, and why. Every weight is in units of SLOT_WEIGHT, which by default are cores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum, StrEnum

from attrs import Factory, define, frozen

from classad.ad import Ad
from matchmaker.accounting.limits import LimitReached
from schedd.autocluster import Autocluster, ResourceRequest, Submitter


class Preemption(IntEnum):
    """What a match does to the slot's present job. Among slots of equal rank the highest wins."""

    PRIORITY = 0
    RANK = 1
    NONE = 2


@define(eq=False)
class Match:
    submitter: Submitter
    request: ResourceRequest
    index: int  # how many of the request's jobs had a slot before this one
    slot: str
    weight: float  # what the submitter is charged
    preemption: Preemption = Preemption.NONE
    preempting: str | None = None  # the submitter who loses the slot
    dynamic_slots: tuple[str, ...] = ()  # those that a partitionable slot takes back for this job
    offline: bool = False  # the slot is charged for this cycle, but nothing can be claimed there

    @property
    def job(self) -> Ad:
        return self.request.jobs[self.index]


class Reason(StrEnum):
    NO_MATCH = "no-match"  # no slot and the job accept each other
    BUSY = "busy"  # those that do are claimed, and cannot be preempted
    TAKEN = "taken"  # those that were to be had went to other jobs in this cycle
    SHARE = "share"  # the submitter's fair share has no room for any of them
    QUOTA = "quota"  # nor has its group's quota
    CEILING = "ceiling"
    CONCURRENCY_LIMIT = "concurrency-limit"
    DEPTH_FIRST = "depth-first"  # the schedd is expected to start them in what is left of its new slots
    EXCLUDED = "excluded"  # by NEGOTIATOR_JOB_CONSTRAINT or NEGOTIATOR_SUBMITTER_CONSTRAINT
    WITHHELD = "withheld"  # slots would match, but for an attribute that the negotiator is not sent
    OFFLINE = "offline"  # the slot that it was given is
    SHUTTING_DOWN = "shutting-down"  # those that match are about to
    NOT_ADVERTISED = "not-advertised"  # the submitter's last ad showed no idle job
    NOT_OFFERED = "not-offered"  # the schedd's budget of offers ran out before them


@frozen
class SlotCounts:
    """What became of the slots, as one autocluster sees it. Each slot is counted once."""

    hidden: int = 0  # by NEGOTIATOR_SLOT_CONSTRAINT
    rejected_by_job: int = 0
    rejecting_job: int = 0  # accepted by the job, but their own Requirements or consumption policy refuse it
    taken: Mapping[str, int] = Factory(dict)  # matched in this cycle, by submitter
    busy_own: int = 0  # running this submitter's jobs
    busy_no_preemption: int = 0  # NEGOTIATOR_CONSIDER_PREEMPTION is false, or another schedd has claimed them
    busy_retiring: int = 0  # their jobs have retirement time left
    busy_policy: int = 0  # PREEMPTION_REQUIREMENTS is not true
    busy_rank: int = 0  # they rank their present job higher
    shutting_down: int = 0  # within NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD
    preemptible: int = 0
    free: int = 0

    @property
    def busy(self) -> int:
        return (
            self.busy_own + self.busy_no_preemption + self.busy_retiring + self.busy_policy + self.busy_rank
        )

    @property
    def matching(self) -> int:
        return sum(self.taken.values()) + self.busy + self.shutting_down + self.preemptible + self.free


@frozen
class Waiting:
    """One submitter's jobs of one autocluster that got no slot."""

    submitter: Submitter
    ad: Ad  # stands for them all, less the attributes that slots read and the negotiator is not sent
    count: int
    jobs: Sequence[Ad]
    reason: Reason
    slots: SlotCounts
    room: float | None = None  # SHARE, QUOTA, CEILING: the weight that was left when the jobs were stopped
    lightest: float | None = None  # the least that one of the matching slots on offer would have cost
    limit: LimitReached | None = None  # CONCURRENCY_LIMIT
    autocluster: Autocluster | None = None
    text: str = ""  # for the last five reasons: the rest of a sentence that begins "Job 1.0"
    knob: str = ""  # the setting behind that, if any


@define
class Share:
    """One submitter in the cycle. `share` and `limit` are those of its first turn."""

    name: str
    group: str
    priority: float  # effective
    factor: float
    usage: float  # before the cycle
    ceiling: int | None
    floor: int
    idle: int = 0
    share: float = 0.0  # its fraction of the pool, or of its group's allocation
    limit: float = 0.0  # the weight that this fraction comes to, less its usage
    matches: int = 0
    matched_weight: float = 0.0


@frozen
class Quota:
    """One accounting group in the cycle."""

    name: str
    configured: float
    dynamic: bool  # whether `configured` is a fraction
    quota: float  # for its own submitters
    accepts_surplus: bool
    demand: float  # the weight of its idle and running jobs
    allocated: float  # the most that any round gave it, surplus included
    usage: float  # before the cycle
    usage_after: float
    capped_by: str | None = None  # the group above it whose quota was used up


@frozen
class Plan:
    """All but `matches` and `pool_weight` is empty if the cycle was not asked to explain."""

    now: int
    matches: Sequence[Match]  # in the order made
    pool_weight: float
    waiting: Sequence[Waiting] = ()
    shares: Mapping[str, Share] = Factory(dict)  # by submitter, best priority first
    quotas: Mapping[str, Quota] = Factory(dict)  # by group; empty without GROUP_NAMES
