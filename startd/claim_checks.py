"""How a startd judges a claim, as functions of its own ad and the job's.

A match is only the negotiator's proposal. The startd evaluates the slot's Requirements again, in an ad of its
own that lacks what is added on the way to the collector: when the schedd claims the slot, and again before
each job. A partitionable slot does so with the job's requests rounded, and then the new dynamic slot does.

So with `START = Cpus >= 4`, a job of one core is matched with a free machine of eight and passes there, but
fails in its dynamic slot, whose Cpus is 1. It is refused in every cycle, and no ad shows why. A
`ClaimRefusal` keeps the two ads for whoever explains it.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import Final, NamedTuple

from attrs import frozen

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.match import accepts, rank
from classad.memo import Question
from classad.references import reads_through
from classad.syntax.nodes import Reference
from classad.values import Value, as_int, fold
from startd import publish
from startd.resources import STANDARD

REQUIREMENTS: Final = Reference("Requirements")
_ADDED_ON_THE_WAY_OUT: Final = frozenset(map(fold, publish.PUBLISHED_ONLY)) | {
    *("authenticatedidentity", "authenticationmethod", "updatesequencenumber"),
    *("updateshistory", "updateslost", "updatessequenced", "updatestotal"),
}
_OF_A_RESOURCE: Final = ("", "totalslot", "assigned", "available")
_OF_THE_FAMILY: Final = frozenset(fold(name) for attrs in publish.TYPE_ATTRS.values() for name in attrs) | {
    "name",
    "dslotid",
    "parentslotid",
    "numdynamicslots",
    "numdynamicslotstime",
}


class ClaimVerdict(NamedTuple):
    willing: bool
    rank: float
    vacate_time: int


def _rank(slot: Ad, job: Ad, env: Env) -> float:
    """Without RANK the startd finds the job's Rank in its place (dumps of a real pool show it)."""
    return rank(slot, job, env) if "rank" in slot else rank(job, slot, env)


def terms(slot: Ad, job: Ad, env: Env) -> ClaimVerdict:
    """What a slot says when it is claimed, and again when a job is to start."""
    vacate_time = as_int(attribute(slot, "machinemaxvacatetime", job, env))
    return ClaimVerdict(accepts(slot, job, env), _rank(slot, job, env), vacate_time)


TERMS: Final = Question(terms, [REQUIREMENTS, Reference("Rank"), Reference("MachineMaxVacateTime")])
RANK: Final = Question(_rank, [Reference("Rank")])
START: Final[Question[Value]] = Question(
    lambda slot, job, env: attribute(slot, "start", job, env), [Reference("Start")]
)


class FailedCheck(Enum):
    REQUIREMENTS = "Requirements is not true"
    DYNAMIC_SLOT = "Requirements is not true in the new dynamic slot"
    ROUNDING = "the rounded requests do not fit"
    RESOURCES = "the slot has too little left of what the job needs"
    OWNER = "IS_OWNER is true with this job"
    RANK = "the slot ranks another claim higher"
    PREEMPTING = "the slot is evicting its job"


@frozen
class ClaimRefusal:
    """`slot` and `job` are the ads that the startd judged."""

    why: FailedCheck
    slot: Ad
    job: Ad
    unseen: tuple[str, ...] = ()  # attributes that Requirements reads and only the published ad has
    stale: tuple[str, ...] = ()  # and those that are left over from other slots

    @property
    def reason(self) -> str:
        return self.why.value


def own_ad(published: Ad) -> Ad:
    """The ad in which the startd judges, as far as its published ad can tell."""
    attrs = {key: expr for key, expr in published.flat().items() if key not in _ADDED_ON_THE_WAY_OUT}
    return Ad(attrs, names=published.names)


def unseen_attributes(published: Ad, own: Ad, job: Ad) -> tuple[str, ...]:
    keys = reads_through([REQUIREMENTS], published, job).my
    return tuple(published.spelling(key) for key in sorted(keys) if key in published and key not in own)


def may_judge_otherwise(keys: Iterable[str], resources: Iterable[str], is_partitionable: bool) -> bool:
    """Whether a policy that reads these keys of a free slot may find other values in the startd's own ad.

    `resources` are the keys of the slot's custom resources. A dynamic slot has other amounts of those.
    """
    read = set(keys) - {"slotid"}
    if not read.isdisjoint(_ADDED_ON_THE_WAY_OUT | publish.MOVED_BY_CLAIMS):
        return True
    if any(key.startswith("slot") for key in read):  # SlotType, or a copy from another slot
        return True
    if not is_partitionable:
        return False
    amounts = {f"{prefix}{key}" for prefix in _OF_A_RESOURCE for key in (*map(fold, STANDARD), *resources)}
    return not read.isdisjoint(amounts | _OF_THE_FAMILY) or any(key.startswith("child") for key in read)
