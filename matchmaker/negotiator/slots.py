"""The slots as the negotiator knows them: what each ad means for a cycle, and the table of all the ads."""

from __future__ import annotations

import math
from collections import Counter
from enum import IntEnum
from functools import lru_cache
from operator import mul
from typing import Any, Final, TypeAlias

import numpy as np
from attrs import define

from classad.ad import EMPTY, Ad
from classad.columns import Mask, Reals, Rows, Table
from classad.diagnostics import InputError
from classad.evaluate import Env, attribute, evaluate
from classad.values import NUMBER_TYPES, as_int, as_str, is_true
from matchmaker.accounting.accountant import Accountant
from matchmaker.accounting.limits import ConcurrencyLimits
from matchmaker.negotiator import consumption
from matchmaker.negotiator.settings import NegotiatorSettings
from matchmaker.negotiator.submitter_attributes import SubmitterAttributes

_HOLDER_KEYS: Final = ("preemptingaccountinggroup", "preemptinguser", "accountinggroup", "remoteuser")
_LIMIT_KEYS: Final = ("concurrencylimits", "preemptingconcurrencylimits")
_CLAIM_KEYS: Final = frozenset({*_HOLDER_KEYS, *_LIMIT_KEYS, "preemptingrank", "remotescheddname"})
_CLAIMED: Final = ("Claimed", "Preempting")


class Offer(IntEnum):
    """Whether a slot is among the candidates, and if not, why."""

    GONE = 0  # the row holds an ad that is out of date
    HIDDEN = 1
    NO_PREEMPTION = 2
    RETIRING = 3
    OFFERED = 4


# A slot's weight, and what it adds to the pool's: as a weight, and in slots where they have no weights.
Size: TypeAlias = tuple[float, float, int]


@define(eq=False)
class OfferedSlot:
    name: str  # empty for those with no ad, which share one Slot if they are alike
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
    awaited: bool = False  # in the Matched state, so that a match stays charged


_GONE: Final = OfferedSlot("", 0.0, None, offer=Offer.GONE)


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
    """The arrays and lists have an entry for each row of `table`, and are as of the latest `lay_out`."""

    def __init__(
        self, settings: NegotiatorSettings, accountant: Accountant, limits: ConcurrencyLimits, env: Env
    ) -> None:
        self.settings, self.accountant, self.limits, self.env = settings, accountant, limits, env
        self.standing = SubmitterAttributes(accountant)
        self.table = Table([], env)
        self.by_name: dict[str, OfferedSlot] = {}
        self.by_row: list[OfferedSlot] = []
        self.weights: Reals = np.zeros(0)
        self.offers = np.zeros(0, np.int8)
        self.busy: Mask = np.zeros(0, np.bool_)
        self.present: Mask = np.zeros(0, np.bool_)
        self.name_order: Rows = np.zeros(0, np.intp)
        self.unusual: dict[int, OfferedSlot] = {}  # by row: with a consumption policy, or kept for one schedd
        self.stamp = 0  # moves with the time and with every change to the table
        self.pending: dict[str, Ad | OfferedSlot | None] = {}
        self.rows: dict[str, int] = {}
        self._spare_rows: list[int] = []
        self._clock = Clock(env.now, f"slots {env.seed}")
        self.reads_clock: dict[str, Ad] = {}  # those whose description read the clock
        self._moved: dict[str, None] = {}  # whose rows are out of date
        self._sizes: dict[Size, int] = {}  # how many slots have each
        self._limits_held = Counter[str]()
        self._unsettled: dict[str, None] = {}
        self._promised: dict[str, str] = {}  # the limits of matches that no ad shows yet
        self.lent: set[int] = set()
        self.without_ad = lru_cache(maxsize=4096)(self._without_ad)

    def _without_ad(self, customer: str, weight: float, limits: str) -> OfferedSlot:
        weight = self.weight(weight)
        return OfferedSlot("", weight, (weight, weight, 1), None, Offer.GONE, customer, limits)

    def _describe(self, name: str, ad: Ad) -> OfferedSlot:
        settings, env = self.settings, self._clock
        if (
            settings.force_slot_weight
            or type(weight := attribute(ad, "slotweight", None, env)) not in NUMBER_TYPES
        ):
            ad = Ad(ad.attrs | {"slotweight": settings.slot_weight}, ad.base, ad.names)
            weight = attribute(ad, "slotweight", None, env)
        if (requirements := ad.get("negotiatorrequirements")) is not None:
            ad = Ad(ad.attrs | {"requirements": requirements}, ad.base, ad.names)
        weight = self.weight(weight)
        if settings.slot_constraint is not True and not is_true(
            evaluate(settings.slot_constraint, ad, None, env)
        ):
            return OfferedSlot(name, weight, None, ad, Offer.HIDDEN)
        constraint = settings.poolsize_constraint
        in_pool = constraint is True or is_true(evaluate(constraint, ad, None, env))
        divisible = is_true(attribute(ad, "partitionableslot", None, env))
        cores = (
            as_int(attribute(ad, "cpus", None, env), 1) if divisible and not settings.use_slot_weights else 1
        )
        slot = OfferedSlot(name, weight, (weight, weight, cores) if in_pool else (weight, 0.0, 0), ad)
        if divisible:
            slot.partitionable, slot.assets = True, consumption.assets(ad, env)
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
        counts = type(value) in NUMBER_TYPES and value >= 0 and self.settings.use_slot_weights
        return float(value) if counts else 1.0

    def weight_of(self, ad: Ad) -> float:
        return self.weight(attribute(ad, "slotweight", None, self.env))

    def _describe_claim(self, slot: OfferedSlot, ad: Ad, claimed: bool) -> None:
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
        """Bring all but the table up to date with `pending`."""
        by_name, rows, reads_clock, sizes = self.by_name, self.rows, self.reads_clock, self._sizes
        for name, change in self.pending.items():
            if reads_clock:
                reads_clock.pop(name, None)
            slot = self._read(name, change) if isinstance(change, Ad) else change
            if old := by_name.pop(name, None):
                if (size := old.size) and (others := sizes.pop(size) - 1):
                    sizes[size] = others
                if old.limits:
                    self._limits_held[old.limits] -= 1
                if old.customer:
                    self._unsettled[name] = None
            if slot:
                by_name[name] = slot
                if size := slot.size:
                    sizes[size] = sizes.get(size, 0) + 1
                if slot.limits:
                    self._limits_held[slot.limits] += 1
                if slot.customer:
                    self._unsettled[name] = None
            if name in rows or slot is not change:
                self._moved[name] = None
        self.pending.clear()

    def _read(self, name: str, ad: Ad) -> OfferedSlot:
        clock = self._clock
        before = clock.reads + clock.draws
        slot = self._describe(name, ad)
        if clock.reads + clock.draws != before:
            self.reads_clock[name] = ad
        return slot

    def lay_out(self) -> None:
        """Bring the table up to date too. Names come back, so each keeps its row until most have gone."""
        self.take_in()
        changed, newcomers, size = [], False, len(self.by_row)
        for name in self._moved:
            slot, row = self.by_name.get(name), self.rows.get(name)
            if slot and slot.ad is not None:
                newcomers = newcomers or row is None
                changed.append(self._place(row, slot, slot.ad))
            elif row is not None:
                self.by_row[row] = _GONE
                changed.append(row)
        self._moved.clear()
        if len(self.rows) > 2 * len(self.by_name):
            self._spare_rows += [self.rows.pop(name) for name in list(self.rows) if name not in self.by_name]
        if len(self.by_row) > size:
            changed += self._add_spare_rows(size // 4)
        self._fill_arrays(changed)
        if newcomers:
            by_name = map(self.rows.__getitem__, sorted(self.rows))
            self.name_order = np.array([*by_name, *self._spare_rows], np.intp)

    def _add_spare_rows(self, count: int) -> range:
        """A table that grows builds all its columns again, so it should seldom have to."""
        rows = range(len(self.by_row), len(self.by_row) + count)
        for _ in rows:
            self.by_row.append(_GONE)
            self.table.append(self.table.ads[-1])
        self._spare_rows += rows
        return rows

    def _place(self, row: int | None, slot: OfferedSlot, ad: Ad) -> int:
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
        for row in rows:
            slot = self.by_row[row]
            self.weights[row], self.offers[row], self.busy[row] = (
                slot.weight,
                int(slot.offer),
                slot.holder != "",
            )
            if slot.assets or slot.schedd:
                self.unusual[row] = slot
            elif self.unusual:
                self.unusual.pop(row, None)
        self.present = self.offers.astype(np.bool_)  # all but those that are GONE

    def begin_cycle(self, now: int) -> None:
        """Move the clock, and tell the accountant what the slots now say."""
        self.env.now = self._clock.now = self.accountant.now = now
        self.stamp += 1
        if self.reads_clock:
            self.pending = self.reads_clock | self.pending
        self.take_in()
        self.standing.forget()
        self._settle_accounts()
        self.limits.counts.clear()
        for text in sorted(self._limits_held):
            self.limits.add(text, self._limits_held[text])
        for text in self._promised.values():
            self.limits.add(text)

    def _settle_accounts(self) -> None:
        accountant, by_name = self.accountant, self.by_name
        promised, self._promised = self._promised, {}
        for name in self._unsettled | promised:
            slot = by_name.get(name, _GONE)
            if slot.customer:
                accountant.hold(name, slot.customer, slot.weight)
            elif slot.awaited and accountant.holder(name):
                self._promised[name] = promised.get(name, "")
            else:
                accountant.release(name)
        self._unsettled.clear()

    def size(self) -> tuple[float, int, float]:
        """The pool's weight, its slots with each partitionable core as one, and a slot's least weight."""
        if not self._sizes:
            return 0.0, 0, 0.0
        (weights, in_pool, cores), counts = zip(*self._sizes, strict=True), self._sizes.values()
        return math.fsum(map(mul, in_pool, counts)), sum(map(mul, cores, counts)), min(weights)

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
