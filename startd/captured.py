"""The settings of real machines, read back from their slot ads. `resume.py` restores their state.

An ad's attributes are kept, except those that the emulation works out. Slots that differ only in literals
share a SlotConfig, and read those from their own `facts`.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Final

from attrs import Factory, define, evolve

from classad.ad import EMPTY, Ad, Attributes, spellings
from classad.evaluate import Env, attribute
from classad.memo import Getter
from classad.references import reads
from classad.syntax.nodes import Expr, Node, Record, Reference
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from classad.values import UNDEFINED, as_int, as_str, fold, identity
from startd import names, publish
from startd.layout import Layout, PlannedSlot
from startd.resources import STANDARD, Device, Resource, Size
from startd.settings import DEFAULT_DISK, POLICY, Settings, machine_view
from startd.sizing import Sizing
from startd.slot import Devices, Slot
from startd.slot_config import SlotConfig

if TYPE_CHECKING:
    from classad.config import Config

PUBLISHED: Final = ("Start", "Rank", "MaxJobRetirementTime", "MachineMaxVacateTime", "SlotWeight", "CpuBusy")
_KNOBS: Final = {name: "SLOT_WEIGHT" if name == "SlotWeight" else name for name in (*PUBLISHED, *POLICY)}
_BY_VALUE: Final = (*map(fold, _KNOBS), "requirements", "machineresources")
_OF_A_CLAIM: Final = (
    "clientmachine",
    "publicclaimid",
    "claimendtime",
    "jobpid",
    "starterpid",
    "drainingrequestid",
)
_TYPE_KEYS: Final = frozenset(fold(name) for attrs in publish.TYPE_ATTRS.values() for name in attrs)
_MEASURED: Final = ("LoadAvg", "CondorLoadAvg")
_PRIVATE: Final = frozenset(map(fold, POLICY.keys() - PUBLISHED))


@define(eq=False)
class Found:
    """One slot of a dump."""

    ad: Ad
    label: str
    children: dict[int, Ad] = Factory(dict)  # dynamic slots, by number
    facts: Attributes = Factory(dict)

    @property
    def is_partitionable(self) -> bool:
        return self.ad.get("partitionableslot") is True


def number(ad: Ad, key: str, default: int = 0) -> int:
    value = ad.get(key)
    if isinstance(value, Node):
        return as_int(attribute(ad, key, None, Env()), default)
    return value if type(value) is int else as_int(value, default)


def facts_of(ad: Ad, attrs: Attributes) -> SimpleNamespace:
    """For `Slot.facts`. Capitals keep the ad, and the start of its activity, apart from keys."""
    return SimpleNamespace(**attrs, Ad=ad, Entered=None)


def by_machine(slots: Iterable[Ad]) -> dict[str, list[Found]]:
    """A dynamic slot whose parent is missing stands alone."""
    labelled: defaultdict[str, dict[str, Found]] = defaultdict(dict)
    for ad in slots:
        label, startd = names.split_name(as_str(ad.get("name")))
        labelled[startd][label] = Found(ad, label)
    for found in labelled.values():
        for label, slot in list(found.items()):
            parts = slot.ad.get("dynamicslot") is True and names.parent_of(label)
            if parts and (parent := found.get(parts[0])) and parent.is_partitionable:
                parent.children[parts[1]] = found.pop(label).ad
    return {startd: list(found.values()) for startd, found in labelled.items()}


def size_of(ad: Ad, resources: Sequence[Resource]) -> Size:
    """What the slot offers now."""
    standard = (number(ad, "cpus", 1), number(ad, "memory", 1), number(ad, "disk", DEFAULT_DISK))
    return Size(*standard, tuple(number(ad, each.key) for each in resources))


def _ids(ad: Ad, key: str) -> list[str]:
    return re.findall(r"[^\s,]+", as_str(ad.get(f"assigned{key}")))


def devices_of(ads: Sequence[Ad], resources: Sequence[Resource]) -> Devices:
    held = [{id for ad in ads for id in _ids(ad, each.key)} for each in resources]
    return tuple(
        tuple(device for device in each.devices if device.id in ids)
        for each, ids in zip(resources, held, strict=True)
    )


def _resources(ads: Sequence[Ad]) -> Iterator[Resource]:
    listed = spellings(*as_str(ads[0].get("machineresources"), "GPUs" if "gpus" in ads[0] else "").split())
    for key, name in sorted(listed.items()):
        if key not in ("cpus", "memory", "disk", "swap"):
            devices: dict[str, Device] = {}
            for ad in ads:
                for id in _ids(ad, key):
                    nested = names.as_identifier(names.joined(name, id))
                    if type(properties := ad.get(fold(nested))) is Record:
                        devices[id] = Device(id, nested, properties)
                    devices.setdefault(id, Device(id, nested, Record(("Id",), (id,))))
            yield Resource(name, number(ads[0], f"total{key}"), tuple(devices.values()))


def _plan(slot: Found, place: int, resources: Sequence[Resource]) -> PlannedSlot:
    ad, family = slot.ad, [slot.ad, *slot.children.values()]
    amounts = [sum(each) for each in zip(*[size_of(ad, resources).amounts() for ad in family], strict=True)]
    if slot.is_partitionable:
        keys = [*map(fold, STANDARD), *(each.key for each in resources)]
        amounts = [max(seen, number(ad, f"totalslot{key}")) for seen, key in zip(amounts, keys, strict=True)]
    return PlannedSlot(
        slot.label, number(ad, "slotid", place), abs(number(ad, "slottypeid")), slot.is_partitionable,
        Size.of(amounts), devices_of(family, resources),
    )  # fmt: skip


class _Configured(Settings):
    """What a configuration says to one size of machine, apart from how to divide it."""

    def __init__(self, config: Config, cpus: int, memory: int) -> None:
        self.is_known = bool(config.definitions)
        unset = dict.fromkeys(config.names("NUM_SLOTS"), "0")
        unset |= {"NUM_SLOTS": "1", "MACHINE_RESOURCE_NAMES": "none", "RESERVED_MEMORY": "0"}
        undivided = config.with_values({f"STARTD.{knob}": text for knob, text in unset.items()})
        # So that `START = $(START) && ...` adds to the machine's own.
        beneath = {_KNOBS[name]: f"Captured{name}" for name in PUBLISHED}
        super().__init__(undivided.above(beneath), cpus, memory)
        self._said: dict[tuple[int, str], tuple[dict[str, Expr], dict[str, Expr]]] = {}
        self._prefixes = {fold(knob.partition("_")[0]) for knob in self.config.names()}
        defaults = {name: None if name in PUBLISHED else self.config.expr(name) for name in _KNOBS}
        fallbacks = {**POLICY, "SlotWeight": Reference("Cpus")}
        self.defaults = {name: fallbacks[name] if expr is None else expr for name, expr in defaults.items()}

    def says(self, plan: PlannedSlot) -> tuple[dict[str, Expr], dict[str, Expr]]:
        """The policy that files set, and STARTD_ATTRS."""
        key = (plan.type, plan.label if fold(plan.label.partition("_")[0]) in self._prefixes else "")
        if key not in self._said:
            policy = {}
            for name, knob in _KNOBS.items():
                is_set = self.config.is_set(knob) or self.config.is_set(f"SLOT_TYPE_{plan.type}_{knob}")
                expr = self._of_type(plan, knob) if is_set else None
                if expr is not None and expr != Reference(f"Captured{name}"):
                    policy[name] = expr
            self._said[key] = policy, self._startd_attrs(plan)
        return self._said[key]


@define
class _Alike:
    """Slots that share a SlotConfig."""

    settings: Settings
    plan: PlannedSlot
    private: frozenset[str]
    first: Found
    same: list[str]  # the literals in which all agree so far
    added: tuple[str, ...]  # names that the ads may not spell
    members: list[tuple[Settings, int]] = Factory(list)

    def slot_config(self) -> SlotConfig:
        facts, same = self.first.facts, set(self.same) - {"machine", "slottype"}
        shared = {key: expr for key, expr in facts.items() if key in same or isinstance(expr, Node)}
        ad = self.first.ad  # its `names` has those of the whole dump
        spelt = spellings(*self.added) | {key: ad.spelling(key) for key in ad.flat()}
        settings = copy(self.settings)
        own = [key for key in facts if key not in shared and "." not in key]
        if self.plan.partitionable:
            shared = {key: expr for key, expr in shared.items() if key not in _TYPE_KEYS}
            own = [key for key in own if key not in _TYPE_KEYS]
        settings.captured = partial(_getters, {key: spelt.get(key, key) for key in own})
        slot_type = "Partitionable" if self.plan.partitionable else "Static"
        consumes = self.plan.partitionable and "consumptioncpus" in shared
        return SlotConfig(settings, Ad(shared, names=spelt), self.private, slot_type, consumes)


def _getters(own: dict[str, str], slot_type: str) -> dict[str, Getter]:
    root = "parent." if slot_type == "Dynamic" else ""
    measured: dict[str, Getter] = {name: partial(_load, fold(name)) for name in _MEASURED}
    return measured | {name: f"{root}facts.{key}" for key, name in own.items()}


def _load(key: str, slot: Slot) -> Expr | None:
    """As measured, until the slot's activity changes."""
    if slot.facts and slot.facts.Entered == slot.entered_activity:
        return slot.facts.Ad.get(key)  # type: ignore[no-any-return]
    return publish.load(slot)


class CapturedMachineReader:
    """`config` is what the machines are to run under, and `before` what they ran under.

    With `as_dumped`, a policy that an ad shows stands even where the configuration has another.
    """

    def __init__(
        self, config: Config, before: Config, as_dumped: bool = False, like: Mapping[str, str] | None = None
    ) -> None:
        self._like = like or {}  # for a machine that the pool did not have, the one whose files it reads
        self._config, self._before, self._as_dumped = config, before, as_dumped
        self._of_each_kind = before.has_roles
        self._configured: dict[Config, _Configured] = {}
        self._shared: dict[Hashable, tuple[Settings, frozenset[str]]] = {}
        self._alike: dict[object, _Alike] = {}
        self._job_attrs: dict[str, str] = {}
        self.assumed = Counter[
            tuple[str, Expr]
        ]()  # slots by each policy that neither ad nor configuration gives
        self.replaced = Counter[str]()  # slots by each attribute that the configuration changes

    def settings(self, machines: dict[str, list[Found]]) -> dict[str, Settings]:
        self._job_attrs = _job_attributes(slot for slots in machines.values() for slot in slots)
        made = {name: self._machine(name, slots) for name, slots in machines.items()}
        for alike in self._alike.values():
            slot_config = alike.slot_config()
            for settings, place in alike.members:
                settings.slot_configs[place] = slot_config
        return made

    def _read(self, config: Config, name: str, ad: Ad, size: Size) -> _Configured:
        cpus, memory = number(ad, "detectedcpus", size.cpus), number(ad, "detectedmemory", size.memory)
        view = machine_view(config, self._like.get(name, name), max(1, cpus), max(1, memory))
        if view not in self._configured:
            self._configured[view] = _Configured(view, max(1, cpus), max(1, memory))
        return self._configured[view]

    def _machine(self, name: str, slots: list[Found]) -> Settings:
        resources = tuple(_resources([ad for slot in slots for ad in (slot.ad, *slot.children.values())]))
        plans = tuple(_plan(slot, place, resources) for place, slot in enumerate(slots, 1))
        size = Size.of([sum(each) for each in zip(*[plan.size.amounts() for plan in plans], strict=True)])
        configured, before = (
            self._read(each, name, slots[0].ad, size) for each in (self._config, self._before)
        )
        labels = tuple(slot.label for slot in slots if slot.label.isidentifier())
        crossed = _cross_slot_keys(slots[0].ad, labels)
        slot_attrs = spellings(*crossed.values()) | configured.slot_attrs
        shared, worked_out = self._share(configured, resources, slot_attrs, labels if slot_attrs else ())
        settings = copy(shared)
        settings.resources = tuple(
            Resource(each.name, count, each.devices)
            for each, count in zip(resources, size.custom, strict=True)
        )
        settings.slot_configs = configured.slot_configs[:1] * len(slots)
        for place, (slot, plan) in enumerate(zip(slots, plans, strict=True)):
            slot.facts = {
                key: expr
                for key, expr in slot.ad.flat().items()
                if key not in worked_out and key not in crossed
            }
            added, private = self._apply_policy(slot, plan, configured, before)
            slot.facts.setdefault("machine", name)
            self._join(_Alike(shared, plan, private, slot, [], added)).members.append((settings, place))
        plans = tuple(
            evolve(plan, facts=facts_of(slot.ad, slot.facts)) for slot, plan in zip(slots, plans, strict=True)
        )
        settings.size, settings.layout = size, Layout(plans, {}, ())
        return settings

    def _share(
        self,
        configured: Settings,
        resources: tuple[Resource, ...],
        attrs: dict[str, str],
        labels: Sequence[str],
    ) -> tuple[Settings, frozenset[str]]:
        """The settings that slots see, and the keys that the emulation works out under them."""
        key = (configured, resources, tuple(attrs), labels)
        if key not in self._shared:
            settings = copy(configured)
            settings.resources, settings.slot_attrs = resources, attrs
            settings.cross_names = names.cross_name_pattern(labels, attrs)
            settings.sizing = Sizing(settings.config, [each.name for each in resources])
            changing = publish.getters(settings, "Partitionable", EMPTY) | publish.PUBLISHED_ONLY
            known = {*map(fold, changing), *_OF_A_CLAIM} - {"machine"}
            copied = {key: name for key, name in self._job_attrs.items() if key not in known}
            settings.job_attrs = copied | settings.job_attrs
            self._shared[key] = settings, frozenset(known.union(copied))
        return self._shared[key]

    def _apply_policy(
        self, slot: Found, plan: PlannedSlot, configured: _Configured, before: _Configured
    ) -> tuple[tuple[str, ...], frozenset[str]]:
        """Returns the names of what it set, and the keys that are not published."""
        facts, (policy, attrs), (earlier_policy, earlier) = (
            slot.facts,
            configured.says(plan),
            before.says(plan),
        )
        if self._of_each_kind:  # what was saved may be from another machine, so only a change beats the ad
            policy = {
                name: expr
                for name, expr in policy.items()
                if fold(name) not in facts or expr != earlier_policy.get(name)
            }
        if self._as_dumped:
            policy = {name: expr for name, expr in policy.items() if fold(name) not in facts}
        given = {
            name: expr for name, expr in attrs.items() if fold(name) not in facts or expr != earlier.get(name)
        }
        given |= policy
        for name, default in configured.defaults.items():
            if name in policy:
                if name in PUBLISHED and fold(f"Captured{name}") in reads(policy[name]).bare:
                    given[f"Captured{name}"] = facts.get(
                        fold(name), UNDEFINED if default is None else default
                    )
            elif default is not None and fold(name) not in facts:
                given[name] = True if name == "IS_OWNER" and slot.ad.get("state") == "Owner" else default
                if not before.is_known or given[name] is not default:
                    self.assumed[name.upper(), given[name]] += 1
        private = _PRIVATE.difference(facts, map(fold, attrs))
        for name, expr in given.items():
            if fold(name) in facts and not _read_alike(facts[fold(name)], expr):
                self.replaced[name] += 1
        given |= _requirements(slot.ad)
        facts.update(zip(map(fold, given), given.values(), strict=True))
        return ("Machine", *given), private

    def _join(self, new: _Alike) -> _Alike:
        facts = new.first.facts
        pattern = tuple([expr if isinstance(expr, Node) else type(expr) for expr in facts.values()])
        decisive = identity(tuple(map(facts.get, _BY_VALUE)))
        signature = (
            new.settings,
            new.plan.partitionable,
            new.private,
            tuple(facts),
            pattern,
            decisive,
        )
        alike = self._alike.setdefault(signature, new)
        first = alike.first.facts
        if alike is new:
            alike.same = [key for key, expr in facts.items() if not isinstance(expr, Node)]
        else:
            alike.same = [key for key in alike.same if facts[key] == first[key]]
        return alike


def _read_alike(one: Expr, other: Expr) -> bool:
    return one == other or fold(unparse(one)) == fold(unparse(other))


def _requirements(ad: Ad) -> dict[str, Expr]:
    """Where the published one will not do: it is false while a slot is closed for a passing reason."""
    if ad.get("offline") is True:
        return {"Requirements": False}
    is_closed = ad.get("state") in ("Matched", "Preempting", "Drained") or ad.get("draining") is True
    if "requirements" in ad and not (is_closed and ad.get("requirements") is False):
        return {}
    return {
        "Requirements": parse("Start && (WithinResourceLimits)" if "withinresourcelimits" in ad else "Start")
    }


def _job_attributes(slots: Iterable[Found]) -> dict[str, str]:
    """STARTD_JOB_ATTRS, as far as they show: what a dynamic slot has and its parent lacks."""
    found: dict[str, str] = {}
    for slot in slots:
        for child in slot.children.values():
            found |= {key: child.spelling(key) for key in sorted(child.flat().keys() - slot.ad.flat().keys())}
    of_slots = re.compile(r"^assigned|^available|^gpus_|\d_|slotid$")
    return {key: name for key, name in found.items() if not (key in _TYPE_KEYS or of_slots.search(key))}


def _cross_slot_keys(ad: Ad, labels: Sequence[str]) -> dict[str, str]:
    """The keys that STARTD_SLOT_ATTRS made, each with the attribute that it copies."""
    prefixes = tuple(f"{fold(label)}{mark}" for label in labels for mark in "_.")
    found = {
        key: names.copied_attribute(ad.spelling(key), labels) for key in ad.flat() if key.startswith(prefixes)
    }
    return {key: name for key, name in found.items() if name}
