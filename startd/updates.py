"""The ads that a startd has sent to the collector.

A slot's ad is sent when its state or activity changes, and a partitionable slot's when it gains or loses a
dynamic slot. All are sent every UPDATE_INTERVAL, when draining starts or stops, and on a reconfiguration.
Between those the collector's copy stands still: its clocks, what it says of the other slots, a job's usage.

`sent_ads` builds those ads whole. A `Subscription` serves a reader who comes back in every cycle: it builds
only the attributes that are read, and says when an update will next change one of them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Final, NamedTuple
from weakref import WeakKeyDictionary

from classad.ad import Ad
from classad.evaluate import attribute
from classad.horizon import start_of
from classad.memo import MORE, Question
from classad.syntax.nodes import Binary, Expr, Node, Reference, Select, map_children
from classad.syntax.parser import parse
from classad.values import as_float, as_int
from startd import publish
from startd.slot import NEVER, Slot
from startd.slot_config import SlotConfig
from startd.statistics import NOW

if TYPE_CHECKING:
    from startd.machine import Machine

_RETIREMENT: Final = "retirementtimeremaining"
_WEIGHT: Final = Question(
    lambda slot, job, env: as_float(attribute(slot, "slotweight", None, env), 1.0), [Reference("SlotWeight")]
)
_LAST_UPDATE: Final = "time() - (time() - MY._updates_from) % MY._update_interval"
_HEARD: Final = parse(f"{_LAST_UPDATE} > MY._sent ? {_LAST_UPDATE} : MY._sent")


def last_sent(slot: Slot, now: int) -> int:
    return max(slot.sent, slot.machine.timers.last_update(now))


def sent_ads(machine: Machine, slots: Iterable[Slot], now: int, keys: frozenset[str] | None) -> list[Ad]:
    """With these attributes and what they read, or with all."""
    ads: dict[Slot, Ad] = {}
    by_second = defaultdict[int, list[Slot]](list)
    for slot in (slots := list(slots)):
        by_second[last_sent(slot, now)].append(slot)
    for second, sent in by_second.items():
        with machine.history.rewound(machine, second):
            if keys is None:
                ads.update(zip(sent, publish.all_published(sent), strict=True))
            else:
                ads.update({slot: publish.published(slot, slot.slot_config.changing(keys)) for slot in sent})
    return [ads[slot] for slot in slots]


class Occupant(NamedTuple):
    """All that is needed of a claimed slot that nobody can preempt."""

    submitter: str
    weight: float
    limits: str


class _Selection:
    """What a subscriber reads of the slots of one SlotConfig."""

    def __init__(self, slot_config: SlotConfig, wanted: frozenset[str] | None, when_claimed: bool) -> None:
        keys = None if wanted is None else slot_config.changing(wanted)
        self.counts_retirement = keys is None or _RETIREMENT in keys
        self.keys = None if keys is None else list(dict.fromkeys([*keys, _RETIREMENT]))
        self.unclaimed_keys = keys and [key for key in self.keys or () if key not in publish.ONLY_IF_CLAIMED]
        self.sees_others = keys is None or any(map(_tells_of_others, keys))
        self.sees_copies = keys is None or MORE in keys
        self.always_moves = keys is None or any(_moves_in_others(key, slot_config) for key in keys)
        self.clocks = [key for key in keys or () if key in publish.CLOCKED]
        self.unclaimed_clocks = [key for key in self.clocks if key not in publish.ONLY_IF_CLAIMED]
        weighed = slot_config.changing(frozenset({"slotweight"}))
        self.weight_moves = weighed is None or not all(map(slot_config.is_steady, weighed))
        self.when_claimed = when_claimed or keys is None or self.weight_moves


def _tells_of_others(key: str) -> bool:
    return key == MORE or key in publish.MACHINE_WIDE or key.startswith("child")


def _moves_in_others(key: str, slot_config: SlotConfig) -> bool:
    """Whether what it tells of them can change while none of them does."""
    if key.startswith("child"):
        return key == f"child{_RETIREMENT}" or key.removeprefix("child") in slot_config.settings.child_attrs
    return key in publish.MACHINE_WIDE and key.startswith(("expected", "recent"))


class Subscription:
    """`keys` are the attributes that are read, or None for all.

    RetirementTimeRemaining is always there, and unless it is among them only its reaching 0 counts as a
    change. `needs_claimed` says from the fixed part of a slot's ad whether an `Occupant` will not do.
    `further_keys` says what else is read of a slot, from that part and its resources.
    """

    def __init__(
        self,
        keys: Set[str] | None,
        needs_claimed: Callable[[Ad], bool],
        further_keys: Callable[[Ad, Iterable[str]], Iterable[str]] = lambda slot, resources: resources,
    ) -> None:
        self._further_keys = further_keys
        self.keys, self._needs_claimed = None if keys is None else frozenset(keys), needs_claimed
        self.weights_move = False  # whether an update can change some slot's SlotWeight
        self._selections = WeakKeyDictionary[SlotConfig, _Selection]()
        # Slots whose ads stand until another slot of their machine changes, and the first update since then.
        self._standing: dict[Machine, dict[Slot, int]] = {}

    def _selection(self, slot_config: SlotConfig) -> _Selection:
        if (selection := self._selections.get(slot_config)) is None:
            base, resources = slot_config.published_ad.base, slot_config.settings.sizing.resources
            keys = self.keys and self.keys.union(self._further_keys(base, resources))
            selection = _Selection(slot_config, keys, self._needs_claimed(base))
            self._selections[slot_config] = selection
            self.weights_move |= selection.weight_moves
        return selection

    def disturbed_by(self, changed: Iterable[Slot]) -> Iterator[tuple[Slot, int]]:
        """Other slots whose ads tell of these, each with the first update that can show the change."""
        for slot in changed if self._standing else ():
            yield from self._standing.pop(slot.machine, {}).items()

    def read(self, slot: Slot, now: int) -> tuple[Ad | Occupant, float]:
        """What was last sent, and the second of the first update that may change it."""
        machine, claim, selection = slot.machine, slot.claim, self._selection(slot.slot_config)
        if slot.state == "Claimed" and not selection.when_claimed and claim.rank >= 0:
            weight = slot.slot_config.internal_ad.ask(_WEIGHT, slot, claim.job, machine.env)
            client = claim.client
            return Occupant(client.accounting_group or client.user, weight, client.limits or ""), NEVER
        sent = last_sent(slot, now)
        if slot.changed > sent or (selection.sees_others and machine.history.latest > sent):
            with machine.history.rewound(machine, sent):
                ad, _ = _build(slot, selection, sent)
            return ad, machine.timers.next_update(now)
        present, machine.env.now = machine.env.now, sent
        ad, until = _build(slot, selection, sent)
        machine.env.now = present
        if selection.sees_others and until > (next_update := machine.timers.next_update(now)):
            self._standing.setdefault(machine, {})[slot] = next_update
        return ad, until


def _build(slot: Slot, selection: _Selection, sent: int) -> tuple[Ad, float]:
    timers = slot.machine.timers
    if slot.is_claimed:
        ad, clocks = publish.advertised(slot, selection.keys), selection.clocks
    else:
        ad, clocks = publish.advertised(slot, selection.unclaimed_keys), selection.unclaimed_clocks
    attrs = ad.attrs
    is_retiring = isinstance(attrs.get(_RETIREMENT), Node)
    if (
        selection.always_moves
        or (selection.sees_copies and slot.machine.cross.moves)
        or (is_retiring and selection.counts_retirement)
        or (clocks and not _follow_updates(slot, ad, clocks))
    ):
        return publish.with_numbers(slot, ad), timers.next_update(sent)
    if not is_retiring:
        return ad, NEVER
    attrs[_RETIREMENT] = left = as_int(attribute(ad, _RETIREMENT, None, slot.machine.env))
    return ad, timers.next_update(sent + left - 1) if left else NEVER


def _follow_updates(slot: Slot, ad: Ad, clocks: list[str]) -> bool:
    """Write each `time() - 12345` so that it steps on at each update, and needs no sending. False if not all.

    The expressions are the same in every slot, so that the negotiator keeps one column for each.
    """
    stepped: dict[str, Expr] = {}
    for key in clocks:
        expr = ad.attrs.get(key)
        if isinstance(expr, Node) and (expr is NOW or key in ("clockmin", "clockday")):
            stepped[key] = _as_heard(expr)
        elif (start := start_of(expr)) is not None:
            stepped[key], stepped[f"_{key}"] = _since(f"_{key}"), start
        elif isinstance(expr, Node):
            return False
    if stepped:
        timers = slot.machine.timers
        ad.attrs.update(
            stepped,
            _sent=slot.sent,
            _updates_from=timers.updates_from,
            _update_interval=timers.update_interval,
        )
    return True


@lru_cache(maxsize=256, typed=True)
def _as_heard(expr: Expr) -> Expr:
    return _HEARD if expr is NOW else map_children(expr, _as_heard)


@cache
def _since(key: str) -> Expr:
    return Binary("-", _HEARD, Select(Reference("MY"), key))
