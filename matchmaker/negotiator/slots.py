"""The slots as the negotiator knows them: the table of their ads, and what the accountant is told."""

from __future__ import annotations

import math
from collections import Counter
from functools import lru_cache
from operator import mul
from typing import Final

import numpy as np

from classad.ad import EMPTY, Ad
from classad.columns import Mask, Reals, Rows, Table
from classad.columns.table import REQUIREMENTS
from classad.diagnostics import InputError
from classad.evaluate import Env, attribute
from matchmaker.accounting.accountant import Accountant
from matchmaker.accounting.limits import ConcurrencyLimits
from matchmaker.negotiator.flattening import is_affected
from matchmaker.negotiator.offered import Describer, Offer, OfferedSlot, Size
from matchmaker.negotiator.settings import NegotiatorSettings
from matchmaker.negotiator.submitter_attributes import SubmitterAttributes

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
        self.submitters = SubmitterAttributes(accountant)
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
        self._clock = Clock(env.now, f"slots {env.seed}", user_maps=env.user_maps)
        self._describer = Describer(settings, self.submitters, self._clock)
        self._checked_epoch = -1
        self.reads_clock: dict[str, Ad] = {}  # those whose description read the clock
        self._moved: dict[str, None] = {}  # whose rows are out of date
        self._sizes: dict[Size, int] = {}  # how many slots have each
        self._limits_held = Counter[str]()
        self._unsettled: dict[str, None] = {}
        self._promised: dict[str, str] = {}  # the limits of matches that no ad shows yet
        self.lent: set[int] = set()
        self.without_ad = lru_cache(maxsize=4096)(self._without_ad)

    def _without_ad(self, customer: str, weight: float, limits: str) -> OfferedSlot:
        weight = self._describer.weight(weight)
        return OfferedSlot("", weight, (weight, weight, 1), None, Offer.GONE, customer, limits)

    def weight_of(self, ad: Ad) -> float:
        return self._describer.weight(attribute(ad, "slotweight", None, self.env))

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
        slot = self._describer.describe(name, ad)
        if clock.reads + clock.draws != before:
            self.reads_clock[name] = ad
        return slot

    def lay_out(self) -> None:
        """Bring the table up to date too. Names come back, so each keeps its row until most have gone."""
        self.take_in()
        if not self._moved and self._checked_epoch == self.table.epoch:
            return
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
        if not self._describer.flattens and self._needs_flattening():
            self._describer.flattens = True
            self.pending = {name: slot.ad for name, slot in self.by_name.items() if slot.ad is not None}
            self.lay_out()

    def _needs_flattening(self) -> bool:
        """Few pools do, and the table can tell without a look at each slot."""
        if self._checked_epoch == self.table.epoch:
            return False
        self._checked_epoch = self.table.epoch
        return any(map(is_affected, self.table.expressions([REQUIREMENTS])))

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
        self.submitters.forget()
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
