"""The settings of real machines, read back from their slot ads. `resume.py` restores their state.

An ad's attributes are kept, except those that the emulation works out. The configuration adds the policy that
no ad shows, and replaces what it changes.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from copy import copy
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Final, NamedTuple

from attrs import evolve

from classad.ad import EMPTY, Ad, Attributes, spellings
from classad.references import reads
from classad.syntax.nodes import Expr, Record, Reference
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from classad.values import UNDEFINED, fold, identity
from startd import names, publish
from startd.alike import DECISIVE, TYPE_KEYS, Alike, AlikeSlots
from startd.dumped import Found, number, plan_of, resources_of
from startd.layout import Layout, PlannedSlot
from startd.resources import Device, Resource, Size, published_devices
from startd.settings import POLICY, Settings, machine_view
from startd.sizing import Sizing

if TYPE_CHECKING:
    from classad.config import Config

PUBLISHED: Final = ("Start", "Rank", "MaxJobRetirementTime", "MachineMaxVacateTime", "SlotWeight", "CpuBusy")
_KNOBS: Final = {name: "SLOT_WEIGHT" if name == "SlotWeight" else name for name in (*PUBLISHED, *POLICY)}
_OF_A_CLAIM: Final = (
    "clientmachine",
    "publicclaimid",
    "claimendtime",
    "jobpid",
    "starterpid",
    "drainingrequestid",
)
_SOME_DEVICES: Final = (
    Device("", "", Record((), ())),
)  # a shared SlotConfig need only know that there are any
_OF_THE_LAYOUT: Final = re.compile(
    r"num_cpus|memory|disk|(reserved|machine_resource)_\w+|num_slots\w*|slot_type_\d+"
)
_PRIVATE: Final = frozenset(map(fold, POLICY.keys() - PUBLISHED))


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


class _Change(NamedTuple):
    """What a configuration does to some slots."""

    given: Attributes
    names: dict[str, str]
    private: frozenset[str]  # the keys that are not published
    assumed: list[tuple[str, Expr]]
    replaced: list[str]


class _Planned(NamedTuple):
    plan: PlannedSlot
    alike: Alike
    ad: Ad
    given: Attributes

    def completed(self, machine: str) -> PlannedSlot:
        return evolve(
            self.plan,
            facts=self.alike.row({"machine": machine, **self.ad.base, **self.ad.attrs, **self.given}),
        )


def _one_of(every: Callable[[Config], dict[str, Settings]], name: str, config: Config) -> Settings:
    return every(config)[name]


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
        self._by_view: dict[Config, _Configured] = {}
        self._by_kind: dict[Hashable, _Configured] = {}
        self._shared: dict[Hashable, tuple[Settings, frozenset[str]]] = {}
        self._changes: dict[Hashable, _Change] = {}
        self._alike = AlikeSlots()
        self._device_names: dict[str, str] = {}
        self._job_attrs: dict[str, str] = {}
        self.assumed = Counter[
            tuple[str, Expr]
        ]()  # slots by each policy that neither ad nor configuration gives
        self.replaced = Counter[str]()  # slots by each attribute that the configuration changes

    def settings(self, machines: dict[str, list[Found]]) -> dict[str, Settings]:
        """It may be called again with more machines, which then share what they can with these."""
        self._job_attrs |= _job_attributes(slot for slots in machines.values() for slot in slots)
        made = {name: self._machine(name, slots) for name, slots in machines.items()}
        for name, (settings, slots) in made.items():
            settings.slot_configs = [each.alike.slot_config for each in slots]
            settings.layout = Layout(tuple(each.completed(name) for each in slots), {}, ())
        before, like = self._before, self._like

        @lru_cache(maxsize=1)
        def again(config: Config) -> dict[str, Settings]:
            """For a reconfiguration. It needs the slots' ads, so those alone of the dumps stay in memory."""
            return CapturedMachineReader(config, before, like=like).settings(machines)

        for name, (settings, _) in made.items():
            settings.reread = partial(_one_of, again, name)
        return {name: settings for name, (settings, _) in made.items()}

    def _read(self, config: Config, name: str, cpus: int, memory: int) -> _Configured:
        view = machine_view(config, self._like.get(name, name), cpus, memory)
        if view not in self._by_view:
            kind = view.kind_of_startd(_OF_THE_LAYOUT.fullmatch)
            self._by_view[view] = self._by_kind[kind] = self._by_kind.get(kind) or _Configured(
                view, cpus, memory
            )
        return self._by_view[view]

    def _machine(self, name: str, slots: list[Found]) -> tuple[Settings, list[_Planned]]:
        first = slots[0].ad
        resources = tuple(resources_of([ad for slot in slots for ad in (slot.ad, *slot.children.values())]))
        plans = [plan_of(slot, place, resources) for place, slot in enumerate(slots, 1)]
        size = Size.of([sum(each) for each in zip(*[plan.size.amounts() for plan in plans], strict=True)])
        detected = (
            max(1, number(first, "detectedcpus", size.cpus)),
            max(1, number(first, "detectedmemory", size.memory)),
        )
        configured, before = (
            self._read(self._config, name, *detected),
            self._read(self._before, name, *detected),
        )
        labels = tuple(slot.label for slot in slots if slot.label.isidentifier())
        crossed = _cross_slot_keys(first, labels)
        slot_attrs = spellings(*crossed.values()) | configured.slot_attrs
        shared, worked_out = self._share(configured, resources, slot_attrs, labels if slot_attrs else ())
        self._device_names |= (devices := published_devices(resources))
        settings = copy(shared)
        settings.size = size
        settings.resources = tuple(
            Resource(each.name, count, each.devices)
            for each, count in zip(resources, size.custom, strict=True)
        )
        planned = []
        for slot, plan in zip(slots, plans, strict=True):
            facts = slot.ad.base | slot.ad.attrs
            for key in (*worked_out.intersection(facts), *crossed, *devices):
                facts.pop(key, None)
            if slot.ad.expr("draining") is True and not self._as_dumped:
                facts.pop("start", None)  # it is the drain's, and the machine's own comes back afterwards
            change = self._change(slot.ad, facts, plan, configured, before)
            self.assumed.update(change.assumed)
            self.replaced.update(change.replaced)
            facts.update(change.given)
            facts.setdefault("machine", name)
            spelling = partial(_spelling, slot.ad, change)
            alike = self._alike.add(facts, spelling, shared, plan.partitionable, change.private)
            planned.append(_Planned(plan, alike, slot.ad, change.given))
        return settings, planned

    def _share(
        self,
        configured: Settings,
        resources: tuple[Resource, ...],
        attrs: dict[str, str],
        labels: Sequence[str],
    ) -> tuple[Settings, frozenset[str]]:
        """The settings that slots see, and the keys that the emulation works out under them."""
        kinds = tuple([(each.name, bool(each.devices)) for each in resources])
        key = (configured, kinds, tuple(attrs), labels, len(self._job_attrs))
        if key not in self._shared:
            settings = copy(configured)
            settings.resources = tuple(
                Resource(name, 0, _SOME_DEVICES if named else ()) for name, named in kinds
            )
            settings.slot_attrs, settings.device_names = attrs, self._device_names
            settings.cross_names = names.cross_name_pattern(labels, attrs)
            settings.sizing = Sizing(settings.config, [each.name for each in resources])
            changing = publish.getters(settings, "Partitionable", EMPTY) | publish.PUBLISHED_ONLY
            known = {*map(fold, changing), *_OF_A_CLAIM} - {"machine"}
            copied = {key: name for key, name in self._job_attrs.items() if key not in known}
            settings.job_attrs = copied | settings.job_attrs
            self._shared[key] = settings, frozenset(known.union(copied))
        return self._shared[key]

    def _change(
        self, ad: Ad, facts: Attributes, plan: PlannedSlot, configured: _Configured, before: _Configured
    ) -> _Change:
        said, earlier = configured.says(plan), before.says(plan)
        seen = identity(tuple(map(facts.get, (*DECISIVE, *map(fold, said[1])))))
        requirements = _requirements(ad)
        key = (id(said), id(earlier), seen, ad.expr("state") == "Owner", *requirements.values())
        if key not in self._changes:
            self._changes[key] = self._work_out(ad, facts, plan, configured, before, requirements)
        return self._changes[key]

    def _work_out(
        self,
        ad: Ad,
        facts: Attributes,
        plan: PlannedSlot,
        configured: _Configured,
        before: _Configured,
        requirements: dict[str, Expr],
    ) -> _Change:
        (policy, attrs), (earlier_policy, earlier) = configured.says(plan), before.says(plan)
        assumed = []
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
                given[name] = True if name == "IS_OWNER" and ad.expr("state") == "Owner" else default
                if not before.is_known or given[name] is not default:
                    assumed.append((name.upper(), given[name]))
        private = _PRIVATE.difference(facts, map(fold, attrs))
        replaced = [
            name
            for name, expr in given.items()
            if fold(name) in facts and not _read_alike(facts[fold(name)], expr)
        ]
        given |= requirements
        return _Change(Ad.of(given).attrs, spellings("Machine", *given), private, assumed, replaced)


def _spelling(ad: Ad, change: _Change, key: str) -> str:
    return ad.spelling(key) if key in ad else change.names[key]


def _read_alike(one: Expr, other: Expr) -> bool:
    return one == other or fold(unparse(one)) == fold(unparse(other))


def _requirements(ad: Ad) -> dict[str, Expr]:
    """Where the published one will not do: it is false while a slot is closed for a passing reason."""
    if ad.expr("offline") is True:
        return {"Requirements": False}
    is_closed = ad.expr("state") in ("Matched", "Preempting", "Drained") or ad.expr("draining") is True
    if "requirements" in ad and not (is_closed and ad.expr("requirements") is False):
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
    return {key: name for key, name in found.items() if not (key in TYPE_KEYS or of_slots.search(key))}


@lru_cache(maxsize=256)
def _beginning_with(prefixes: tuple[str, ...], keys: tuple[str, ...]) -> list[str]:
    return [key for key in dict.fromkeys(keys) if key.startswith(prefixes)]


def _cross_slot_keys(ad: Ad, labels: Sequence[str]) -> dict[str, str]:
    """The keys that STARTD_SLOT_ATTRS made, each with the attribute that it copies."""
    keys = _beginning_with(
        tuple(f"{fold(label)}{mark}" for label in labels for mark in "_."), (*ad.base, *ad.attrs)
    )
    found = {key: names.copied_attribute(ad.spelling(key), labels) for key in keys}
    return {key: name for key, name in found.items() if name}
