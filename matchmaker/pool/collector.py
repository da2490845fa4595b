"""The collector: it keeps the negotiator told of the slots that have changed since its last cycle."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Final

from classad.ad import EMPTY, Ad
from classad.evaluate import attribute
from classad.memo import Question
from classad.references import reads_through
from classad.syntax.nodes import Binary, Expr, Reference, Select
from classad.values import as_float
from matchmaker.negotiator import Negotiator
from startd import publish
from startd.machine import Machine
from startd.slot import Slot
from startd.slot_config import SlotConfig
from startd.statistics import NOW

if TYPE_CHECKING:
    from classad.config import Config

_WEIGHT: Final = Question(
    lambda slot, job, env: as_float(attribute(slot, "slotweight", None, env), 1.0), [Reference("SlotWeight")]
)
_MAX_KINDS: Final = 10_000
_ALWAYS_READ: Final = """name state activity requirements rank currentrank slotweight cpus memory disk
    remoteuser accountinggroup concurrencylimits preemptinguser preemptingaccountinggroup preemptingrank
    preemptingconcurrencylimits retirementtimeremaining negotiatorrequirements"""
_EXPRESSION_KNOBS: Final = """NEGOTIATOR_PRE_JOB_RANK NEGOTIATOR_POST_JOB_RANK NEGOTIATOR_SLOT_CONSTRAINT
    NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT GROUP_DYNAMIC_MACH_CONSTRAINT
    PREEMPTION_REQUIREMENTS PREEMPTION_RANK"""


class _Listing:
    """What the negotiator needs of one kind of slot."""

    def __init__(self, slot_config: SlotConfig, negotiator: Negotiator, wanted: Iterable[str] | None) -> None:
        form = slot_config.published_ad
        self.keys: list[str] | None = None  # the changing attributes that anyone reads; None for all
        self.unclaimed_keys: list[str] | None = None
        self.when_claimed = wanted is None or negotiator.needs_claimed_ads(form.base)
        self.sees_siblings = True
        self.sees_children = slot_config.slot_type == "Partitionable"
        if wanted is None:
            return
        resources = slot_config.settings.sizing.resources
        wanted = [*wanted, *resources, *(f"consumption{key}" for key in resources if slot_config.consumes)]
        if "childname" in wanted:
            wanted += [f"child{key}" for key in resources]
        found = reads_through(map(Reference, wanted), form.base)
        if not found.unknown:
            self.keys = sorted(filter(form.changes, found.my))
            self.unclaimed_keys = [key for key in self.keys if key not in publish.ONLY_IF_CLAIMED]
            self.sees_siblings = any(
                key in publish.MACHINE_WIDE or key not in form.getters for key in self.keys
            )
            self.sees_children = any(key.startswith("child") for key in self.keys)


class Collector:
    """With shortcuts an ad has only the attributes that are read, and most claimed slots send none."""

    def __init__(
        self, negotiator: Negotiator, config: Config, touched: dict[Slot, None], shortcuts: bool
    ) -> None:
        self._negotiator, self.touched = negotiator, touched
        exprs = [expr for knob in _EXPRESSION_KNOBS.split() if (expr := config.expr(knob)) is not None]
        found = reads_through(exprs, EMPTY)
        wanted = {*_ALWAYS_READ.split(), *found.my}
        if config.boolean("ALLOW_PSLOT_PREEMPTION"):
            wanted |= {"numdynamicslots", "childname", "childcurrentrank", "childretirementtimeremaining"}
        self._wanted = wanted if shortcuts and not found.unknown else None
        self._listings: dict[SlotConfig, _Listing] = {}
        self._spreads = False  # whether any listing sees more than its own slot
        self.stale: dict[str, dict[Slot, Ad]] = {}  # the last ads of each machine that has fallen silent

    def want(self, keys: set[str] | None) -> bool:
        """Name slot attributes that jobs read; None is all. If any is new, every slot must be sent again."""
        if self._wanted is None or (keys is not None and keys <= self._wanted):
            return False
        self._wanted = None if keys is None else self._wanted | keys
        self._listings.clear()
        return True

    def lose(self, machine: Machine, now: int) -> None:
        """No more is heard from it. Its ads are sent whole, since later jobs may read any of them."""
        self.update(now)
        machine.env.now, slots = now, list(machine.slots.values())
        for slot in slots:
            self._negotiator.update(publish.advertised(slot, None))
        self.stale[machine.name] = dict(zip(slots, publish.all_published(slots), strict=True))

    def forget(self, machine: str) -> None:
        """Drop a silent machine's ads."""
        for slot in self.stale[machine]:
            self._negotiator.remove(slot.name)
            self.touched[slot] = None  # so that a cycle follows
        self.stale[machine] = {}

    def regain(self, machine: str) -> None:
        self.forget(machine)
        del self.stale[machine]

    def _listing(self, slot_config: SlotConfig) -> _Listing:
        if slot_config not in self._listings:
            if len(self._listings) > _MAX_KINDS:
                self._listings.clear()
            self._listings[slot_config] = listing = _Listing(slot_config, self._negotiator, self._wanted)
            self._spreads |= listing.sees_siblings or listing.sees_children
        return self._listings[slot_config]

    def _spread(self) -> None:
        """Add the slots whose ads tell of those that changed."""
        touched = self.touched
        for machine in dict.fromkeys(slot.machine for slot in touched):
            for root in machine.roots:
                if self._listing(root.slot_config).sees_siblings:
                    touched.update(dict.fromkeys((root, *root.children())))
                elif self._listing(root.slot_config).sees_children:
                    touched[root] = None

    def update(self, now: int) -> None:
        negotiator, touched, known = self._negotiator, self.touched, self._listings
        if self._spreads:
            self._spread()
        if self.stale:
            for slot in [slot for slot in touched if slot.machine.name in self.stale]:
                del touched[slot]
        again = []
        for slot in touched:
            machine = slot.machine
            if not slot.phase:
                if slot.name not in machine.slots:
                    negotiator.remove(slot.name)
                continue
            machine.env.now = now
            listing = known.get(slot.slot_config) or self._listing(slot.slot_config)
            if not slot.is_claimed:
                negotiator.update(publish.advertised(slot, listing.unclaimed_keys))
                if listing.sees_children and any(each.claim.retirement_left(now) for each in slot.children()):
                    again.append(slot)  # ChildRetirementTimeRemaining holds numbers, which do not count down
            elif slot.state != "Claimed" or listing.when_claimed or slot.claim.rank < 0:
                ad = publish.advertised(slot, listing.keys)
                negotiator.update(ad if listing.keys is None else _with_instants_apart(ad))
            else:
                claim = slot.claim
                weight, client = (
                    slot.slot_config.internal_ad.ask(_WEIGHT, slot, claim.job, machine.env),
                    claim.client,
                )
                negotiator.occupy(
                    slot.name, client.accounting_group or client.user, weight, client.limits or ""
                )
        touched.clear()
        touched.update(dict.fromkeys(again))


def _with_instants_apart(ad: Ad) -> Ad:
    """`time() - 12345` becomes one expression for all slots and a number, so that its column can be kept."""
    for key, expr in list(ad.attrs.items()):
        if type(expr) is Binary and expr.left is NOW and expr.operator == "-" and type(expr.right) is int:
            ad.attrs[key], ad.attrs[f"_{key}"] = _since(f"_{key}"), expr.right
    return ad


@cache
def _since(key: str) -> Expr:
    return Binary("-", NOW, Select(Reference("MY"), key))
