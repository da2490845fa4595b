"""What one slot's ad means to the negotiator: its weight, who is charged, and whether it is offered."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, Final, TypeAlias

from attrs import define

from classad.ad import EMPTY, Ad, Attributes
from classad.evaluate import Env, attribute, evaluate
from classad.references import reads_through
from classad.syntax.nodes import Reference
from classad.values import NUMBER_TYPES, as_int, as_str, is_true
from matchmaker.negotiator import consumption
from matchmaker.negotiator.flattening import flattened
from matchmaker.negotiator.settings import NegotiatorSettings
from matchmaker.negotiator.submitter_attributes import SubmitterAttributes

_HOLDER_KEYS: Final = ("preemptingaccountinggroup", "preemptinguser", "accountinggroup", "remoteuser")
_LIMIT_KEYS: Final = ("concurrencylimits", "preemptingconcurrencylimits")
_CLAIM_KEYS: Final = frozenset({*_HOLDER_KEYS, *_LIMIT_KEYS, "preemptingrank", "remotescheddname"})
_SHUTDOWN_KEYS: Final = ("daemonshutdown", "daemonshutdownfast")
_SELDOM: Final = _CLAIM_KEYS.union(_SHUTDOWN_KEYS, ["negotiatorrequirements", "offline", "consumptioncpus"])
_CLAIMED: Final = ("Claimed", "Preempting")
_READ_BY_NAME: Final = _CLAIM_KEYS.union(
    ["name", "state", "activity", "requirements", "negotiatorrequirements", "rank", "currentrank", "offline"],
    ["slotweight", "cpus", "memory", "disk", "machineresources", "partitionableslot", "wantmatching"],
    ["workingcm"],
)
_READ_FOR_TAKEOVERS: Final = frozenset().union(
    [
        "dynamicslot",
        "pslotrollupinformation",
        "numdynamicslots",
        "childname",
        "childstate",
        "childcurrentrank",
    ],
    ["childretirementtimeremaining"],
)
# Without preemption, only these are fetched of a claimed slot, with what they read (poolsize_no_preemption).
_FETCHED_IF_CLAIMED: Final = (
    *("Name", "MyType", "State", "Activity", "StartdIpAddr", "AccountingGroup", "Owner", "RemoteUser"),
    *("Requirements", "SlotWeight", "ConcurrencyLimits"),
)


def slot_keys(settings: NegotiatorSettings) -> frozenset[str] | None:
    """The attributes that a cycle reads of a slot, whatever the jobs. None if it could be any."""
    found = reads_through(settings.slot_expressions(), EMPTY)
    keys = _READ_BY_NAME | found.my
    if settings.pslot_preemption:
        keys |= _READ_FOR_TAKEOVERS
    if settings.shutdown_threshold > 0:
        keys |= set(_SHUTDOWN_KEYS)
    return None if found.unknown else keys


def further_keys(settings: NegotiatorSettings, slot: Ad, resources: Iterable[str]) -> list[str]:
    """What it also reads of a slot with these fixed attributes and these resources, such as `gpus`."""
    prefixes = ("", "consumption", "child") if settings.pslot_preemption else ("", "consumption")
    keys = [prefix + key for key in resources for prefix in prefixes]
    return [*keys, "mycurrenttime"] if any(key in slot for key in _SHUTDOWN_KEYS) else keys


class Offer(IntEnum):
    """Whether a slot is among the candidates, and if not, why."""

    GONE = 0  # the row holds an ad that is out of date
    HIDDEN = 1
    NO_PREEMPTION = 2
    RETIRING = 3
    SHUTTING_DOWN = 4
    OFFERED = 5


# A slot's weight, and what it adds to the pool's: as a weight, and in slots where they have no weights.
Size: TypeAlias = tuple[float, float, int]


@define(eq=False)
class OfferedSlot:
    name: str  # empty for those with no ad, which share one object if they are alike
    weight: float
    size: Size | None  # None if it does not count at all
    ad: Ad | None = None  # with what the negotiator adds to it
    offer: Offer = Offer.OFFERED
    customer: str = ""  # who is charged for it
    limits: str = ""
    holder: str = ""  # who would be preempted
    partitionable: bool = False
    assets: tuple[str, ...] = ()  # those that its consumption policy covers
    schedd: str = ""  # the only one that may have it
    offline: bool = False
    awaited: bool = False  # in the Matched state, so that a match stays charged


class Describer:
    def __init__(self, settings: NegotiatorSettings, submitters: SubmitterAttributes, env: Env) -> None:
        self._settings, self._submitters, self._env = settings, submitters, env
        self.flattens = False  # until some slot's Requirements are seen to need it
        is_read_further = settings.force_slot_weight or settings.poolsize_constraint is not True
        self._plain_base: Attributes | None = None  # the latest that had none of `_SELDOM`
        self._misses_attributes = is_read_further and not settings.preemption

    def weight(self, value: Any) -> float:
        counts = type(value) in NUMBER_TYPES and value >= 0 and self._settings.use_slot_weights
        return float(value) if counts else 1.0

    def describe(self, name: str, ad: Ad) -> OfferedSlot:
        settings, env = self._settings, self._env
        constraint = settings.slot_constraint
        is_hidden = constraint is not True and not is_true(evaluate(constraint, ad, None, env))
        state = attribute(ad, "state", None, env)
        divisible = is_true(attribute(ad, "partitionableslot", None, env))
        weighed = _fetched(ad) if self._misses_attributes and state == "Claimed" and not divisible else ad
        weight = None if settings.force_slot_weight else attribute(ad, "slotweight", None, env)
        if type(weight) not in NUMBER_TYPES:
            ad, weighed = (_with(each, {"slotweight": settings.slot_weight}) for each in (ad, weighed))
            weight = attribute(weighed, "slotweight", None, env)
        weight, is_plain = self.weight(weight), self._is_plain(ad)
        if not is_plain and (requirements := ad.expr("negotiatorrequirements")) is not None:
            ad = _with(ad, {"requirements": requirements})
        if self.flattens:
            ad = flattened(ad, env)
        if is_hidden:
            return OfferedSlot(name, weight, None, ad, Offer.HIDDEN)
        constraint = settings.poolsize_constraint
        in_pool = constraint is True or is_true(evaluate(constraint, weighed, None, env))
        cores = (
            as_int(attribute(ad, "cpus", None, env), 1) if divisible and not settings.use_slot_weights else 1
        )
        slot = OfferedSlot(name, weight, (weight, weight, cores) if in_pool else (weight, 0.0, 0), ad)
        slot.partitionable, slot.awaited = divisible, state == "Matched"
        if not is_plain:
            slot.assets = consumption.assets(ad, env) if divisible else ()
            slot.offline = is_true(attribute(ad, "offline", None, env))
        if state in _CLAIMED or not (is_plain or _lacks(ad, _CLAIM_KEYS)):
            self._describe_claim(slot, ad, state in _CLAIMED)
        if settings.preemption and not settings.early_preemption:
            remaining = attribute(ad, "retirementtimeremaining", None, env)
            if remaining and as_int(remaining) > 0:
                slot.offer = Offer.RETIRING
        if not is_plain and settings.shutdown_threshold > 0 and self._shuts_down_soon(ad):
            slot.offer = Offer.SHUTTING_DOWN
        return slot

    def _is_plain(self, ad: Ad) -> bool:
        """Whether it has none of the attributes that few free slots have."""
        if ad.base is not self._plain_base:
            if not ad.base.keys().isdisjoint(_SELDOM):
                return False
            self._plain_base = ad.base
        return ad.attrs.keys().isdisjoint(_SELDOM)

    def _describe_claim(self, slot: OfferedSlot, ad: Ad, claimed: bool) -> None:
        settings = self._settings

        def value(key: str) -> Any:
            return attribute(ad, key, None, self._env)

        users = [as_str(value(key)) for key in _HOLDER_KEYS]
        slot.limits = " ".join([as_str(value(key)) for key in _LIMIT_KEYS]).strip()
        if claimed and not (settings.discount_suspended and value("activity") == "Suspended"):
            slot.customer = users[2] or users[3]
        if slot.partitionable:
            slot.schedd = as_str(value("remotescheddname"))
            withheld = claimed and (value("wantmatching") is False or bool(as_str(value("workingcm"))))
        else:
            rolled_up = settings.pslot_preemption and is_true(value("dynamicslot"))
            withheld = (claimed and not settings.preemption) or (
                rolled_up and is_true(value("pslotrollupinformation"))
            )
        if withheld:
            slot.offer = Offer.NO_PREEMPTION
        if settings.preemption and any(users):
            slot.holder = next(filter(None, users))
            added = self._submitters.of_holder(slot.holder)
            if type(rank := value("preemptingrank")) in NUMBER_TYPES:
                added = added | {"currentrank": float(rank)}
            slot.ad = _with(ad, added)

    def _shuts_down_soon(self, ad: Ad) -> bool:
        """Only `CurrentTime` is moved on, not `time()`. Where both say yes or no, the fast one counts."""
        if not any(key in ad for key in _SHUTDOWN_KEYS):
            return False
        env = self._env
        then = as_int(attribute(ad, "mycurrenttime", None, env), env.now) + self._settings.shutdown_threshold
        later = _with(ad, {"currenttime": then})
        answers = [attribute(later, key, None, env) for key in _SHUTDOWN_KEYS]
        return is_true(next((each for each in reversed(answers) if type(each) in NUMBER_TYPES), False))


def _lacks(ad: Ad, keys: frozenset[str]) -> bool:
    return ad.attrs.keys().isdisjoint(keys) and ad.base.keys().isdisjoint(keys)


def _with(ad: Ad, attrs: Attributes) -> Ad:
    if ad.base or not attrs.keys().isdisjoint(ad.attrs):
        return Ad(ad.attrs | attrs, ad.base, ad.names)
    return Ad(attrs, ad.attrs, ad.names)


def _fetched(ad: Ad) -> Ad:
    keys = reads_through(map(Reference, _FETCHED_IF_CLAIMED), ad).my
    return Ad(ad.exprs(keys))
