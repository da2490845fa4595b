"""STARTD_SLOT_ATTRS: every slot's chosen attributes in every slot's ad, as `slot1_1_State`.

A machine keeps them once, for all its slots. An ad that is sent out gets `fresh` ones. The ad in which the
startd judges has them as of the last `refresh`, and is only ever overwritten: it keeps those of a deleted
slot (slotattrs-dead-slot-seen-inside), and with STARTD_EVAL_SLOT_ATTRS also a value that has turned undefined
(slotattrs-evaluated-value-lingers). Such a leftover is called stale.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Final

from classad.ad import EMPTY, Ad, Attributes, as_expr
from classad.evaluate import Env, evaluate
from classad.horizon import horizon
from classad.references import reads_through
from classad.syntax.nodes import Expr, Node, Reference
from classad.values import ERROR, UNDEFINED, Value, is_true
from startd import names, publish
from startd.slot import NEVER, Slot

if TYPE_CHECKING:
    from startd.machine import Machine

_MOST_NAMES: Final = 3  # in a warning


class CrossSlot:
    """Only the slots that have changed are copied again, and those whose copies move by themselves."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.settings = machine, machine.settings
        self.names = machine.names
        self.seen: Attributes = {}
        self._real: Attributes = {}  # those of them that are not stale
        self.stale: dict[str, int] = {}  # the last refresh at which each leftover was still real
        self.refreshes = 0
        self.seen_version = self._fresh_version = object()  # a new one with each change
        self.due = NEVER  # when a refresh can next change something, if no slot changes
        self.unseen: dict[str, None] = {}  # the names of slots that have changed since the last refresh
        self._unpublished: dict[str, None] = {}  # and since `_fresh` was brought up to date
        self._fresh: Attributes = {}
        self._fresh_at = -1
        self._moving: dict[str, None] = {}  # slots whose copies other slots or the clock can change
        self._all_move = not machine.shortcuts or any(
            key in publish.MACHINE_WIDE or key.startswith("child") or self.settings.cross_names.fullmatch(key)
            for key in self.settings.slot_attrs
        )
        self._keys: dict[str, dict[str, str]] = {}  # by slot name: each copy's key, and that of its original
        self._clocks: set[str] = set()  # keys that copy an attribute which the startd counts

    def note(self, slot: Slot) -> None:
        """The slot has changed, or gone."""
        self.unseen[slot.name] = self._unpublished[slot.name] = None
        self._fresh_at = -1

    def forget(self, slots: Iterable[Slot]) -> None:
        """The machine has been taken to another second, in which these slots differ."""
        if self.settings.slot_attrs:
            self._unpublished.update(dict.fromkeys([slot.name for slot in slots]))
            self._fresh_at = -1

    def _keys_of(self, name: str) -> dict[str, str]:
        if name not in self._keys:
            spelt = names.cross_names(names.split_name(name)[0], self.settings.slot_attrs.values())
            self.names.update(spelt)
            self._keys[name] = dict(zip(spelt, self.settings.slot_attrs, strict=True))
        return self._keys[name]

    def _copy(self, slot: Slot, copies: Attributes) -> bool:
        """Add the slot's, and say whether they can change while the slot does not."""
        settings, moves, form = self.settings, self._all_move, slot.slot_config.internal_ad
        for key, own_key in self._keys_of(slot.name).items():
            expr = form.get(slot, own_key)
            if not settings.evaluate_slot_attrs:
                if isinstance(expr, Node) and self.copies_a_clock(slot, own_key):
                    self._clocks.add(key)
            elif isinstance(expr, Node) or expr is None or expr is UNDEFINED or expr is ERROR:
                moves = moves or isinstance(expr, Node)
                value = publish.value_in(slot, expr)
                left_out = value is ERROR or (value is UNDEFINED and not settings.publish_undefined)
                expr = None if left_out else as_expr(value)
            if expr is not None:
                copies[key] = expr
        return moves

    def copies_of(self, slot: Slot) -> tuple[Attributes, tuple[str, ...], bool]:
        """One slot's; the keys of those that are the startd's clocks; and whether any moves."""
        copies: Attributes = {}
        moves = bool(self.settings.slot_attrs) and self._copy(slot, copies)
        return copies, tuple(filter(self._clocks.__contains__, copies)) if self._clocks else (), moves

    def copies_a_clock(self, slot: Slot, key: str) -> bool:
        """Whether an expression over `time()` under this key is the startd's, and not a user's."""
        return key in self._clocks or (
            key in slot.slot_config.published_ad.getters and key not in self.settings.job_attrs
        )

    def fresh(self) -> Attributes:
        """The caller must not change it."""
        now, fresh, live = self.machine.env.now, self._fresh, self.machine.slots
        if self._fresh_at != now:
            changed, moving = self._unpublished | self._moving, dict[str, None]()
            for name in changed:
                for key in self._keys_of(name):
                    fresh.pop(key, None)
                if name in live and self._copy(live[name], fresh):
                    moving[name] = None
            self._unpublished, self._moving, self._fresh_at = {}, moving, now
            if changed:
                self._fresh_version = object()
        return fresh

    @property
    def moves(self) -> bool:
        """Whether some of `fresh` can change while no slot does."""
        return bool(self._clocks or self._moving)

    @property
    def fresh_version(self) -> object:
        self.fresh()
        return self._fresh_version

    def seen_by(self, slot: Slot) -> Attributes:
        """An ad that was built after a slot lost an attribute never had it."""
        if not (self.stale and slot.ad_age):
            return self.seen
        if next(reversed(self.stale.values())) <= slot.ad_age:  # as for every new slot
            return self._real
        seen = self.seen.copy()
        for key, last_real in self.stale.items():
            if last_real > slot.ad_age:
                break  # they stand in the order in which they turned stale
            del seen[key]
        return seen

    def refresh(self) -> bool:
        """Overwrite what the slots see of each other, and say if anything changed."""
        live, fresh, changed = self.machine.slots, self.fresh(), False
        for name in self.unseen | self._moving:
            lingers = self.settings.evaluate_slot_attrs or name not in live
            for key in self._keys[name]:
                changed |= self._overwrite(key, fresh.get(key), lingers)
        self.unseen, self.due = {}, NEVER
        self.refreshes += 1
        if changed:
            self.seen_version = object()
        if self._moving and changed:  # copies may read copies
            self._fresh_at, self.due = -1, self.machine.env.now + 1
        elif self._moving and self.settings.evaluate_slot_attrs:
            self.due = min(self._horizon(live[name]) for name in self._moving)
        return changed

    def _overwrite(self, key: str, expr: Expr | None, lingers: bool) -> bool:
        old = self.seen.get(key)
        if expr is not None:
            self.seen[key] = self._real[key] = expr
            return self.stale.pop(key, None) is not None or type(old) is not type(expr) or old != expr
        if old is None or (lingers and key in self.stale):
            return False
        self._real.pop(key, None)
        if lingers:
            self.stale[key] = self.refreshes
            if key in self._clocks and publish.is_clocked(old):
                self.seen[key] = as_expr(evaluate(old, EMPTY, None, self.machine.env))
        else:
            del self.seen[key]
            self.stale.pop(key, None)
        return True

    def _horizon(self, slot: Slot) -> float:
        ad = slot.slot_config.internal_ad.ad(slot)
        return min(horizon(Reference(key), ad, None, self.machine.env) for key in self.settings.slot_attrs)

    def stale_among(self, slot: Slot, exprs: Iterable[Expr], job: Ad) -> list[str]:
        """The leftovers that these expressions may read in this slot."""
        ad = slot.slot_config.internal_ad.ad(slot)
        return sorted(key for key in reads_through(exprs, ad, job).my if key in self.stale and key in ad)

    def check(self, slot: Slot, policy: str, value: Value) -> None:
        """Warn if a policy has this value only because of a leftover."""
        kind, warned = (slot.slot_config, policy), self.machine.outbox.warned
        if policy not in slot.slot_config.cross_slot_policies or kind in warned:
            return
        (expr,), job = slot.slot_config.policies[policy].mine, slot.claim.job.ad
        if not (keys := self.stale_among(slot, [expr], job)):
            return
        ad = slot.slot_config.internal_ad.ad(slot)
        clean = Ad({key: each for key, each in ad.attrs.items() if key not in keys}, ad.base)
        if is_true(evaluate(expr, clean, job, Env(self.machine.env.now))) != is_true(value):
            outcome = f"{policy} is {'true' if is_true(value) else 'false'}"
            self.warn([self.names[key] for key in keys], outcome, policy)
            warned[kind] = None

    def warn(self, stale: Iterable[str], outcome: str, knob: str) -> None:
        stale = list(stale)
        listed = ", ".join(stale[:_MOST_NAMES]) + (" and others" if len(stale) > _MOST_NAMES else "")
        self.machine.warn(
            f"{outcome} only because the startd keeps the last value of {listed}, "
            "which condor_status no longer shows",
            "stale-cross-slot",
            knob,
            "also test something that stays fresh, such as Cpus == TotalSlotCpus or the other slot's State",
        )
