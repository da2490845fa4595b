"""STARTD_SLOT_ATTRS: every slot's chosen attributes in every slot's ad, as `slot1_1_State`.

A machine keeps them once, for all its slots. The collector gets fresh ones. The ad in which the startd judges
keeps those of a deleted slot (slotattrs-dead-slot-seen-inside), and with STARTD_EVAL_SLOT_ATTRS also a value
that has turned undefined (slotattrs-evaluated-value-lingers).
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import ItemsView, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from attrs import frozen

from classad.ad import EMPTY, Ad, Attributes, spellings
from classad.evaluate import Env, evaluate
from classad.horizon import horizon
from classad.references import reads_through
from classad.syntax.nodes import Expr, Node, Reference
from classad.values import ERROR, UNDEFINED, Value, fold, identity, is_true
from startd import publish
from startd.names import joined
from startd.slot import NEVER, Slot

if TYPE_CHECKING:
    from startd.machine import Machine


class CrossSlot:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.settings = machine, machine.settings
        self.names: dict[str, str] = {}
        self.seen: Attributes = {}
        self.stale: dict[str, int] = {}  # the last refresh at which each leftover was still real
        self.refreshes = 0
        self.due = NEVER  # when an evaluated attribute can next change
        self.dirty: dict[Slot, None] = {}  # changed or deleted since the last refresh
        self._restless: dict[Slot, None] = {}  # with evaluated attributes that others or the clock can change
        self._always_all = not machine.shortcuts or any(
            key in publish.MACHINE_WIDE or key.startswith("child") or self.settings.cross_names.fullmatch(key)
            for key in self.settings.slot_attrs
        )
        self._by_label: dict[str, dict[str, str]] = {}
        self._clocks: set[str] = set()  # keys that copy an attribute which the startd counts
        self.fresh: Mapping[str, Expr] = _Fresh(self)
        self._fresh: tuple[tuple[int, int], Attributes] | None = None

    def _copies(self, slot: Slot) -> Attributes:
        settings, copies = self.settings, {}
        for (key, name), own_key in zip(self._names_of(slot.label).items(), settings.slot_attrs, strict=True):
            if settings.evaluate_slot_attrs:
                value = publish.own_value(slot, own_key)
                left_out = value is ERROR or (value is UNDEFINED and not settings.publish_undefined)
                expr = None if left_out else publish.as_expr(value)
            else:
                expr = publish.own_expr(slot, own_key)
            if expr is not None:
                copies[key], self.names[key] = expr, name
                if self.copies_a_clock(slot, own_key):
                    self._clocks.add(key)
        return copies

    def _names_of(self, label: str) -> dict[str, str]:
        if label not in self._by_label:
            self._by_label[label] = spellings(
                *[joined(label, name) for name in self.settings.slot_attrs.values()]
            )
        return self._by_label[label]

    def copies_a_clock(self, slot: Slot, key: str) -> bool:
        """Whether an expression over `time()` under this key is the startd's, and not a user's."""
        return key in self._clocks or (
            key in slot.slot_config.published_ad.getters and key not in self.settings.job_attrs
        )

    def fresh_one(self, key: str) -> Expr | None:
        found = self.settings.cross_names.fullmatch(key)
        slot = found and next((root for root in self.machine.roots if fold(root.label) == found[1]), None)
        if found and slot and found[2]:
            slot = slot.family.children.get(int(found[2])) if slot.family else None
        return self._copies(slot).get(key) if slot else None

    def fresh_all(self) -> Attributes:
        machine = self.machine
        moment = (machine.version, machine.env.now)
        if self._fresh is None or self._fresh[0] != moment:
            self._fresh = (
                moment,
                {key: expr for slot in machine.slots.values() for key, expr in self._copies(slot).items()},
            )
        return self._fresh[1]

    def spelt(self, names: Mapping[str, str]) -> Mapping[str, str]:
        return ChainMap(self.names, names) if self.names else names  # type: ignore[arg-type]

    def seen_by(self, slot: Slot) -> Mapping[str, Expr]:
        return _View(self, slot.ad_age) if self.stale else self.seen

    def refresh(self) -> bool:
        """Overwrite what the slots see of each other, and say if anything changed."""
        live, changed = self.machine.slots, False
        if self._always_all:
            self.dirty |= dict.fromkeys(live.values())
        slots = [slot for slot in self.dirty | self._restless if live.get(slot.name, slot) is slot]
        self.dirty, self._restless = {}, {}
        for slot, copies in [(slot, self._copies(slot) if slot.name in live else {}) for slot in slots]:
            lingers = self.settings.evaluate_slot_attrs or slot.name not in live
            for key in self._names_of(slot.label):
                changed |= self._overwrite(key, copies.get(key), lingers)
            if self.settings.evaluate_slot_attrs and slot.name in live and self._has_expressions(slot):
                self._restless[slot] = None
        self.refreshes += 1
        self._fresh = None
        self.due = min(map(self._horizon, self._restless), default=NEVER)
        return changed

    def _overwrite(self, key: str, expr: Expr | None, lingers: bool) -> bool:
        old = self.seen.get(key)
        if expr is not None:
            self.seen[key] = expr
            return self.stale.pop(key, None) is not None or identity(old) != identity(expr)
        if old is None or (lingers and key in self.stale):
            return False
        if lingers:
            self.stale[key] = self.refreshes
            if key in self._clocks and publish.is_clocked(old):
                self.seen[key] = publish.as_expr(evaluate(old, EMPTY, None, self.machine.env))
        else:
            del self.seen[key]
            self.stale.pop(key, None)
        return True

    def _has_expressions(self, slot: Slot) -> bool:
        return any(isinstance(publish.own_expr(slot, key), Node) for key in self.settings.slot_attrs)

    def _horizon(self, slot: Slot) -> float:
        ad = slot.slot_config.internal_ad.ad(slot)
        return min(horizon(Reference(key), ad, None, self.machine.env) for key in self.settings.slot_attrs)

    def stale_among(self, slot: Slot, exprs: Iterable[Expr], job: Ad) -> list[str]:
        """The leftovers that these expressions may read in this slot."""
        ad = slot.slot_config.internal_ad.ad(slot)
        return sorted(key for key in reads_through(exprs, ad, job).my if key in self.stale and key in ad)

    def check(self, slot: Slot, policy: str, value: Value) -> None:
        """Warn if a policy has this value only because of a leftover."""
        (expr,), job = slot.slot_config.policies[policy].mine, slot.claim.job.ad
        if policy not in slot.slot_config.cross_slot_policies or not (
            keys := self.stale_among(slot, [expr], job)
        ):
            return
        ad = slot.slot_config.internal_ad.ad(slot)
        clean = Ad({key: each for key, each in ad.attrs.items() if key not in keys}, ad.base)
        if is_true(evaluate(expr, clean, job, Env(self.machine.env.now))) != is_true(value):
            self.warn(
                map(self.names.__getitem__, keys),
                f"{policy} is {'true' if is_true(value) else 'false'}",
                policy,
            )

    def warn(self, names: Iterable[str], outcome: str, knob: str) -> None:
        self.machine.warn(
            f"{outcome} only because the startd keeps the last value of {', '.join(names)}, "
            "which condor_status no longer shows",
            "stale-cross-slot",
            knob,
            "also test something that stays fresh, such as Cpus == TotalSlotCpus or the other slot's State",
        )


@frozen
class _View(Mapping[str, Expr]):
    """An ad that was built after a slot lost an attribute never had it."""

    cross: CrossSlot
    ad_age: int

    def __getitem__(self, key: str) -> Expr:
        if self.cross.stale.get(key, NEVER) <= self.ad_age:
            raise KeyError(key)
        return self.cross.seen[key]

    def __iter__(self) -> Iterator[str]:
        return (key for key in self.cross.seen if key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


@frozen
class _Fresh(Mapping[str, Expr]):
    """Looking up one attribute touches only the slot that has it."""

    cross: CrossSlot

    def __getitem__(self, key: str) -> Expr:
        if (expr := self.cross.fresh_one(key)) is None:
            raise KeyError(key)
        return expr

    def __iter__(self) -> Iterator[str]:
        return iter(self.cross.fresh_all())

    def __len__(self) -> int:
        return len(self.cross.fresh_all())

    def items(self) -> ItemsView[str, Expr]:
        return self.cross.fresh_all().items()
