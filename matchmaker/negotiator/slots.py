"""The slots as the negotiator knows them: what each ad means for a cycle, and the table of all the ads."""

from __future__ import annotations

from collections import Counter
from enum import IntEnum
from typing import Any, Final

import numpy as np
from attrs import define

from classad.ad import EMPTY, Ad
from classad.columns import Mask, Reals, Rows, Table
from classad.diagnostics import InputError
from classad.evaluate import Env, attribute, evaluate
from classad.values import NUMBER_TYPES, as_float, as_int, as_str, is_true
from matchmaker.accountant import Accountant
from matchmaker.limits import Limits
from matchmaker.negotiator import consumption
from matchmaker.negotiator.settings import Settings
from matchmaker.negotiator.standing import Standing

_HOLDER_KEYS: Final = ("preemptingaccountinggroup", "preemptinguser", "accountinggroup", "remoteuser")
_LIMIT_KEYS: Final = ("concurrencylimits", "preemptingconcurrencylimits")
_CLAIM_KEYS: Final = frozenset({*_HOLDER_KEYS, *_LIMIT_KEYS, "preemptingrank", "remotescheddname"})
_CLAIMED: Final = ("Claimed", "Preempting")


class Offer(IntEnum):
    """Whether a slot is among the candidates, and if not, why."""

    GONE = 0  # a row to use again
    HIDDEN = 1
    NO_PREEMPTION = 2
    RETIRING = 3
    OFFERED = 4


_HIDDEN: Final = Offer.HIDDEN


@define(eq=False)
class Slot:
    name: str
    weight: float
    customer: str = ""  # who is charged for it
    limits: str = ""
    ad: Ad | None = None  # with what the negotiator adds to it
    offer: Offer = Offer.OFFERED
    holder: str = ""  # who would be preempted
    in_pool: bool = True  # whether it counts towards the size of the pool
    cores: int = 1  # how many slots it counts for where slots have no weights
    partitionable: bool = False
    assets: tuple[str, ...] = ()  # those that its consumption policy covers
    schedd: str = ""  # the only one that may have it
    awaited: bool = False  # in the Matched state, so that a match stays charged


class Clock(Env):
    """Counts how often the time is read, which shows whether a slot must be looked at in every cycle."""

    reads = 0

    @property
    def now(self) -> int:
        self.reads += 1
        return self._now

    @now.setter
    def now(self, now: int) -> None:
        self._now = now


class Slots:
    """The arrays and lists have an entry for each row of `table`."""

    def __init__(self, settings: Settings, accountant: Accountant, limits: Limits, env: Env) -> None:
        self.settings, self.accountant, self.limits, self.env = settings, accountant, limits, env
        self.standing = Standing(accountant)
        self.table = Table([], env)
        self.by_name: dict[str, Slot] = {}
        self.by_row: list[Slot] = []
        self.weights: Reals = np.zeros(0)
        self.offers = np.zeros(0, np.int8)
        self.busy: Mask = np.zeros(0, np.bool_)
        self.name_order: Rows = np.zeros(0, np.intp)
        self.unusual: dict[int, Slot] = {}  # by row: with a consumption policy, or kept for one schedd
        self.stamp = 0  # moves with the time and with every change to the table
        self.pending: dict[str, Ad | Slot | None] = {}
        self.rows: dict[str, int] = {}
        self._spare_rows: list[int] = []
        self._clock = Clock(env.now, f"slots {env.seed}")
        self._restless: dict[str, Ad] = {}
        self._sizes = Counter[tuple[float, bool, int]]()
        self._limits_held = Counter[str]()
        self._unsettled: dict[str, None] = {}
        self._promised: dict[str, str] = {}  # the limits of matches that no ad shows yet
        self.lent: set[int] = set()

    def _describe(self, name: str, ad: Ad) -> Slot:
        settings, env = self.settings, self._clock
        if (
            settings.force_slot_weight
            or type(weight := attribute(ad, "slotweight", None, env)) not in NUMBER_TYPES
        ):
            ad = Ad(ad.attrs | {"slotweight": settings.slot_weight}, ad.base, ad.names)
            weight = attribute(ad, "slotweight", None, env)
        if (requirements := ad.get("negotiatorrequirements")) is not None:
            ad = Ad(ad.attrs | {"requirements": requirements}, ad.base, ad.names)
        slot = Slot(name, self.weight(weight), ad=ad)
        if settings.slot_constraint is not True and not is_true(
            evaluate(settings.slot_constraint, ad, None, env)
        ):
            slot.offer = Offer.HIDDEN
            return slot
        if settings.poolsize_constraint is not True:
            slot.in_pool = is_true(evaluate(settings.poolsize_constraint, ad, None, env))
        if "partitionableslot" in ad and is_true(attribute(ad, "partitionableslot", None, env)):
            slot.partitionable, slot.assets = True, consumption.assets(ad, env)
            slot.cores = 1 if settings.use_slot_weights else as_int(attribute(ad, "cpus", None, env), 1)
        state = attribute(ad, "state", None, env)
        slot.awaited = state == "Matched"
        if state in _CLAIMED or not (
            ad.attrs.keys().isdisjoint(_CLAIM_KEYS) and ad.base.keys().isdisjoint(_CLAIM_KEYS)
        ):
            self._describe_claim(slot, ad, state in _CLAIMED)
        if settings.preemption and not settings.early_preemption:
            remaining = attribute(ad, "retirementtimeremaining", None, env)
            if remaining and as_int(remaining) > 0:
                slot.offer = Offer.RETIRING
        return slot

    def weight(self, value: Any) -> float:
        weight = as_float(value, 1.0)
        return weight if weight >= 0 and self.settings.use_slot_weights else 1.0

    def weight_of(self, ad: Ad) -> float:
        return self.weight(attribute(ad, "slotweight", None, self.env))

    def _describe_claim(self, slot: Slot, ad: Ad, claimed: bool) -> None:
        settings = self.settings

        def value(key: str) -> Any:
            return attribute(ad, key, None, self._clock)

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
            added = self.standing.of_holder(slot.holder)
            if type(rank := value("preemptingrank")) in NUMBER_TYPES:
                added = added | {"currentrank": float(rank)}
            slot.ad = Ad(ad.attrs | added, ad.base, ad.names) if ad.base else Ad(added, ad.attrs, ad.names)

    def take_in(self) -> None:
        """Bring the table up to date with `pending`."""
        if not self.pending:
            return
        pending, self.pending = self.pending, {}
        clock, rows, newcomers = self._clock, [], False
        for name, change in pending.items():
            self._restless.pop(name, None)
            if isinstance(change, Ad):
                before = clock.reads + clock.draws
                ad, change = change, self._describe(name, change)
                if clock.reads + clock.draws != before:
                    self._restless[name] = ad
            self._replace(name, change)
            row = self.rows.get(name)
            if change is not None and change.ad is not None:
                newcomers = newcomers or row is None
                rows.append(self._place(row, change, change.ad))
            elif row is not None:
                self._spare_rows.append(self.rows.pop(name))
                self.by_row[row] = Slot("", 0.0, offer=Offer.GONE)
                rows.append(row)
        self._fill_arrays(rows)
        if newcomers:
            names = [slot.name for slot in self.by_row]
            self.name_order = np.array(sorted(range(len(names)), key=names.__getitem__), np.intp)

    def _replace(self, name: str, slot: Slot | None) -> None:
        old = self.by_name.pop(name, None)
        if old is not None and old.offer is not _HIDDEN:
            self._sizes[old.weight, old.in_pool, old.cores] -= 1
            if old.limits:
                self._limits_held[old.limits] -= 1
        if slot is not None:
            self.by_name[name] = slot
            if slot.offer is not _HIDDEN:
                self._sizes[slot.weight, slot.in_pool, slot.cores] += 1
                if slot.limits:
                    self._limits_held[slot.limits] += 1
        if (old and old.customer) or (slot and slot.customer):
            self._unsettled[name] = None

    def _place(self, row: int | None, slot: Slot, ad: Ad) -> int:
        if row is None:
            row = self.rows[slot.name] = self._spare_rows.pop() if self._spare_rows else len(self.by_row)
        if row == len(self.by_row):
            self.by_row.append(slot)
            self.table.append(ad)
        else:
            self.by_row[row], self.table[row] = slot, ad
        return row

    def _fill_arrays(self, rows: list[int]) -> None:
        if not rows:
            return
        self.stamp += 1
        if len(self.weights) != (size := len(self.by_row)):
            self.weights, self.offers = np.resize(self.weights, size), np.resize(self.offers, size)
            self.busy = np.resize(self.busy, size)
        slots, index = [self.by_row[row] for row in rows], np.array(rows, np.intp)
        self.weights[index] = [slot.weight for slot in slots]
        self.offers[index] = np.frombuffer(bytes([slot.offer for slot in slots]), np.int8)
        self.busy[index] = [slot.holder != "" for slot in slots]
        for row, slot in zip(rows, slots, strict=True):
            if slot.assets or slot.schedd:
                self.unusual[row] = slot
            elif self.unusual:
                self.unusual.pop(row, None)

    def begin_cycle(self, now: int) -> None:
        """Move the clock, and tell the accountant what the slots now say."""
        self.env.now = self._clock.now = self.accountant.now = now
        self.stamp += 1
        self.pending = self._restless | self.pending
        self.take_in()
        self.standing.forget()
        promised, self._promised = self._promised, {}
        for name in self._unsettled | promised:
            slot = self.by_name.get(name)
            if slot is not None and slot.customer:
                self.accountant.hold(name, slot.customer, slot.weight)
            elif slot is not None and slot.awaited and self.accountant.holder(name):
                self._promised[name] = promised.get(name, "")
            else:
                self.accountant.release(name)
        self._unsettled.clear()
        self.limits.counts.clear()
        for text, times in sorted(self._limits_held.items()):
            self.limits.add(text, times)
        for text in self._promised.values():
            self.limits.add(text)

    def size(self) -> tuple[float, int, float]:
        """The pool's weight, its slots with each partitionable core as one, and a slot's least weight."""
        sizes = sorted([item for item in self._sizes.items() if item[1]])
        if len(self._sizes) > 2 * len(sizes) + 64:
            self._sizes = +self._sizes
        counted = [(weight * times, cores * times) for (weight, in_pool, cores), times in sizes if in_pool]
        weights, cores = zip(*counted, strict=True) if counted else ((), ())
        return sum(weights, 0.0), sum(cores), sizes[0][0][0] if sizes else 0.0

    def by_assets(self) -> dict[tuple[str, ...], list[int]]:
        """The rows that have a consumption policy."""
        rows: dict[tuple[str, ...], list[int]] = {}
        for row, slot in self.unusual.items():
            if slot.assets:
                rows.setdefault(slot.assets, []).append(row)
        return rows

    def promise(self, name: str, submitter: str, weight: float, limits: str) -> None:
        """Charge a match, until the next cycle sees what became of it."""
        if self.accountant.holder(name) != submitter:
            self.accountant.hold(name, submitter, weight)
            self._promised[name] = limits
            if limits:
                self.limits.add(limits)

    def lend(self, row: int, ad: Ad) -> None:
        """Put another ad in a slot's row for the rest of this cycle."""
        self.table[row] = ad
        self.lent.add(row)
        self.stamp += 1

    def end_cycle(self) -> None:
        while self.lent:
            row = self.lent.pop()
            self.table[row] = self.by_row[row].ad or EMPTY


def name_of(slot: Ad, env: Env) -> str:
    name = attribute(slot, "name", None, env)
    if type(name) is not str:
        raise InputError("a slot ad has no Name")
    return name
