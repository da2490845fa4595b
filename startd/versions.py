"""The slots' ads as `classad.versions`, for a stored run.

A slot gets a version at the end of each second in which it changed, with what its getters then give, so an
attribute that is added to `publish.py` needs nothing here. The formulas below stand in for those getters that
would be dear at every change, or that move with the clock or with other slots. Each is the twin of a getter,
and a test holds the stored ads to the published ones.

A few attributes can follow from anything, as an evaluated copy in STARTD_SLOT_ATTRS does. A machine that has
one is `sampled`: all its slots get a version at each change, and must be given one at each periodic update.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any, Final, TypeAlias

from attrs import Factory, define

from classad.ad import EMPTY, Attributes
from classad.memo import Getter, keep
from classad.syntax.nodes import Expr, Record
from classad.values import fold
from classad.versions import ANNEX, GONE, GROUP, MEMBER, Version, fields_of, formula
from startd import publish, states
from startd.claim import NO_CLAIM
from startd.machine import Machine
from startd.settings import Settings
from startd.slot import Slot
from startd.updates import last_sent

_Keys: TypeAlias = tuple[str, ...]
_PHASES: Final = tuple(filter(None, states.POLICY))
_TIMES: Final = tuple(fold("TotalTime" + phase.replace("/", "")) for phase in _PHASES)

_NO_TIMES: Final = (None,) * len(_PHASES)

# What stays as a partitionable slot gains and loses dynamic slots: fields of the slot, and getters' keys.
_STEADY_FIELDS: Final = (
    "name",
    "number",
    "size.",
    "entered_",
    "state",
    "activity",
    "facts.",
    "machine.facts.",
)
_STEADY_KEYS: Final = (
    "~totalslotdisk",
    "~drain",
    "~keyboardidle",
    "~consoleidle",
    "~loadavg",
    "~condorloadavg",
    "~jobid",
    "~preempting",
    "&",
)
# Whether a slot has these follows from what its layout is chosen by.
_OF_AN_OCCASION: Final = ("draining", "drainingrequestid", "drainreason", "preemptingrank")


def _total(seconds: str, counts_while: str) -> str:
    return f"{counts_while} ? {seconds} + time() - @claim.since : {seconds} != 0 ? {seconds} : undefined"


def _recent(*kinds: str) -> str:
    lists = [f"@machine.statistics.{kind}" for kind in kinds]
    terms = [
        f"(size({each}) > {n} && time() < {each}[{n}] ? {each}[{n + 1}] : 0)"
        for each in lists
        for n in range(0, 10, 2)
    ]
    return " + ".join(terms)


# `@claim.since` is that field of the slot. A name that is itself listed here is a step on the way.
_OF_A_SLOT: Final = {
    "@as_of": "max({@sent, @shared.@updated})",
    "totaljobruntime": _total("@claim.job_run_time", "@claim.running"),
    "totalclaimruntime": _total("@claim.run_time", "@claim.running"),
    "totaljobsuspendtime": _total("@claim.job_suspend_time", "@claim.suspended"),
    "totalclaimsuspendtime": _total("@claim.suspend_time", "@claim.suspended"),
    "retirementtimeremaining": "@left",
    "@age": "@claim.job_run_time + (@claim.running ? time() - @claim.since : 0)",
    "@left": "isUndefined(@claim.job_start) ? 0 : max({0, @claim.retirement - @age})",
    "@quick": "isUndefined(@claim.job_start) ? 0 : max({0, @claim.pledged_vacate_time})",
    "@graceful": "max({@left, @quick})",
    "@quick_badput": "@cpus * (@age + @quick)",
    "@graceful_badput": "@cpus * (@age + @graceful)",
    "@load": "@claim.running ? real(@cpus) : 0.0",
}
_OF_A_MACHINE: Final = {
    "@updated": "time() - (time() - @machine.timers.updates_from % @machine.timers.update_interval)"
    " % @machine.timers.update_interval",
    "mycurrenttime": "time()",
    "lastheardfrom": "time()",
    "totalslots": "size(@members.@load)",
    "totalloadavg": "sum(@members.@load)",
    "totalcondorloadavg": "sum(@members.@load)",
    "expectedmachinegracefuldrainingcompletion": "time() + max(@members.@graceful)",
    "expectedmachinequickdrainingcompletion": "time() + max(@members.@quick)",
    "expectedmachinegracefuldrainingbadput": "sum(@members.@graceful_badput)",
    "expectedmachinequickdrainingbadput": "sum(@members.@quick_badput)",
    "recentjobstarts": _recent("recent_starts"),
    "recentjobrankpreemptions": _recent("recent_by_rank"),
    "recentjobuserpriopreemptions": _recent("recent_by_priority"),
    "recentjobpreemptions": "recentjobrankpreemptions + recentjobuserpriopreemptions",
}


class _Layout:
    """Which values a version has, and its base."""

    def __init__(self, base: Attributes, names: Mapping[str, str]) -> None:
        self.base, self.names = dict(base), names
        self.paths: dict[str, str] = {}
        self.calls: dict[str, Callable[[Slot], Any]] = {}
        self.of_the_job: list[str] = []  # the keys of attributes that are copied from it
        self.is_sampled = False
        self.annex: _Layout | None = None
        self._with_copies: dict[tuple[_Keys, _Keys], _Keys] = {}

    def add_formula(self, key: str, text: str, steps: Mapping[str, str]) -> None:
        self.base[f"={key}"] = formula(text)
        for field in fields_of(text):
            if field not in steps and not field.startswith(("@shared.", "@members.", "@children.")):
                self.paths[field] = field[1:]

    def finish(self, more_keys: Iterable[str] = ()) -> None:
        self.keys = (*self.paths, *self.calls, *self.of_the_job, *more_keys)
        self.read, self.getters = attrgetter(*self.paths.values()), tuple(self.calls.values())

    def keys_with(self, copies: _Keys, clocks: _Keys, names: Mapping[str, str]) -> _Keys:
        """Followed by those of a slot's copies in STARTD_SLOT_ATTRS."""
        if keys := self._with_copies.get((copies, clocks)):
            return keys
        marked = [("*" if key in clocks else "+") + names[key] for key in copies]
        return keep(self._with_copies, (copies, clocks), (*self.keys, *marked))

    def own_values(self, slot: Slot) -> tuple[Any, ...]:
        values: tuple[Any, ...] = self.read(slot)
        return values + tuple([get(slot) for get in self.getters]) if self.getters else values

    def values(self, slot: Slot) -> tuple[Any, ...]:
        job = publish.shown_job(slot)
        own, base, times = job.attrs, job.base, slot.times
        return (
            *self.own_values(slot),
            *[own[key] if key in own else base.get(key) for key in self.of_the_job],
            *(map(times.get, _PHASES) if times else _NO_TIMES),
        )


def _machine_layout(getters: Mapping[str, Getter]) -> _Layout:
    layout = _Layout({}, {})
    for key, text in _OF_A_MACHINE.items():
        layout.add_formula(key, text, _OF_A_MACHINE)
    for key, getter in getters.items():
        if isinstance(getter, str) and getter.startswith("machine."):
            layout.paths[key] = getter
        elif callable(getter) and key in publish.MACHINE_WIDE and key not in _OF_A_MACHINE:
            layout.calls[key] = getter
    layout.finish()
    return layout


def _slot_layout(slot: Slot, shared: _Layout) -> _Layout:
    """For the slots that have this one's configuration and phase, and claims and a drain as it has."""
    form, job_attrs = slot.slot_config.published_ad, {"globaljobid", *slot.slot_config.settings.job_attrs}
    layout = _Layout(form.base.attrs, form.base.names)
    for key, text in _OF_A_SLOT.items():
        if key.startswith("@") or callable(form.getters.get(key)):
            layout.add_formula(key, text, _OF_A_SLOT)
    times = [key if callable(form.getters.get(key)) else f"@{key}" for key in _TIMES]
    if (counting := times[_PHASES.index(slot.phase)]) in form.getters:
        times[times.index(counting)] = "@earlier"
        layout.add_formula(counting, "(@earlier ?: 0) + time() - @entered_activity", {"@earlier": ""})
    for key, getter in form.getters.items():
        if isinstance(getter, str):
            if shared.paths.get(key) == getter:
                layout.add_formula(key, f"@shared.{key}", {})
            else:
                layout.paths[key] = getter
        elif key in _OF_A_MACHINE or key in shared.calls:
            layout.add_formula(key, f"@shared.{key}", {})
        elif isinstance(getter, partial) and getter.func is publish.from_job:
            if slot.is_claimed:
                layout.of_the_job.append(key)
        elif key == "numdynamicslots":
            layout.add_formula(key, "size(@children.@load)", {})
        elif key in _OF_AN_OCCASION and getter(slot) is None:
            continue
        elif key.startswith("child") and slot.family:
            of_each = key.removeprefix("child")
            if of_each in slot.slot_config.child.published_ad.getters and of_each not in job_attrs:
                layout.add_formula(key, f"@children.{of_each}", {})
            else:
                layout.calls[key], layout.is_sampled = getter, True
        elif key not in _OF_A_SLOT and key not in _TIMES:
            layout.calls[f"~{key}"] = getter
    for key, path in list(layout.paths.items()):
        if getattr(slot, path.partition(".")[0]) is NO_CLAIM:
            del layout.paths[key]
            if (value := attrgetter(path)(slot)) is not None:
                layout.base[key] = value
    if slot.state == "Preempting":
        layout.base["requirements"] = False
    if any(resource.devices for resource in slot.slot_config.settings.resources):
        layout.calls["&"] = _devices
    if slot.family:
        layout.annex = annex = _Layout({}, {})
        for key in [key for key, path in layout.paths.items() if not path.startswith(_STEADY_FIELDS)]:
            annex.paths[key] = layout.paths.pop(key)
        for key in [key for key in layout.calls if not key.startswith(_STEADY_KEYS)]:
            annex.calls[key] = layout.calls.pop(key)
        annex.finish()
    layout.finish(times)
    return layout


def _devices(slot: Slot) -> Expr | None:
    devices = [device for some in slot.devices for device in some if device.is_published]
    names, ads = tuple(each.attribute for each in devices), tuple(each.properties for each in devices)
    return Record(names, ads) if devices else None


@define
class _Group:
    """What is remembered of one machine."""

    id: int
    settings: Settings
    layout: _Layout
    members: dict[str, int]  # the id of each slot that is not dynamic
    shared: tuple[Any, ...] = ()  # the values last taken
    steady: dict[int, object] = Factory(dict)  # by id: what a slot with an annex was last taken under
    moving: set[str] = Factory(set)  # the slots for whose sake it is sampled


class SlotVersions:
    """Give `note` to the startds' outbox as its watcher. `sample` hears of each sampled machine."""

    def __init__(self, sample: Callable[[Machine], object]) -> None:
        self.versions: list[Version] = []  # its reader takes them
        self.reach = 0  # for how many seconds an ad that was sent may stand
        self._sample = sample
        self._ids: dict[str, int] = {}
        self._groups: dict[Machine, _Group] = {}
        self._layouts: dict[object, _Layout] = {}

    def id_of(self, machine: str) -> int:
        return self._ids.setdefault(machine, len(self._ids) * GROUP)

    def next_sample(self, machine: Machine, now: int) -> int:
        return machine.timers.next_update(now)

    def take_sample(self, machine: Machine, now: int) -> bool:
        """False, and nothing is noted, if the machine needs no more samples."""
        machine.advance(now)
        if not (machine in self._groups and self._groups[machine].moving and machine.roots):
            return False
        self.note(now, machine.roots[:1])
        return True

    def _add_group(self, machine: Machine) -> None:
        id = self.id_of(machine.name)
        members = {root.name: id + number * MEMBER for number, root in enumerate(machine.roots, 1)}
        self._groups[machine] = _Group(id, machine.settings, self._layout_of(machine), members)

    def _layout_of(self, machine: Machine) -> _Layout:
        self.reach = max(self.reach, machine.timers.update_interval)
        if (probes := tuple(machine.settings.probes)) not in self._layouts:
            getters = publish.getters(machine.settings, "Static", EMPTY) | publish.PUBLISHED_ONLY
            self._layouts[probes] = _machine_layout({fold(name): how for name, how in getters.items()})
        return self._layouts[probes]

    def _note_as_captured(self, machine: Machine, second: int) -> None:
        """A captured slot was sent before the pool began, so what is sampled must be taken for then too."""
        if machine.settings.slot_attrs or machine.settings.child_attrs:
            slots = machine.slots.values()
            for sent in sorted({last_sent(slot, second) for slot in slots} - {second}):
                with machine.history.rewound(machine, sent):
                    self.note(sent, slots)

    def note(self, second: int, slots: Iterable[Slot]) -> None:
        """These slots of one machine changed in that second, and are still as it left them."""
        first = next(iter(slots))
        machine, add = first.machine, self.versions.append
        if not (machine.roots or machine in self._groups):
            return  # it came and went within the second
        if machine not in self._groups:
            self._add_group(machine)
            self._note_as_captured(machine, second)
        group = self._groups[machine]
        if group.settings is not machine.settings:
            group.settings, group.layout, group.shared = machine.settings, self._layout_of(machine), ()
        was_sampled = bool(group.moving)
        for slot in [*slots, *machine.slots.values()] if was_sampled else slots:
            id = (
                group.members[slot.parent.name] + (slot.sub_number or 0)
                if slot.parent
                else group.members[slot.name]
            )
            if slot.phase:
                self._add_slot(second, id, slot, group)
            elif slot.name not in machine.slots:
                group.moving.discard(slot.name)
                add((second, id, *GONE))
                if slot.family:
                    add((second, id + ANNEX, *GONE))
        layout = group.layout
        if not machine.roots:
            add((second, group.id, *GONE))
            del self._groups[machine]
        elif (shared := layout.own_values(first)) != group.shared:
            group.shared = shared
            add((second, group.id, layout.keys, shared, layout.base, layout.names))
        if group.moving and not was_sampled:
            self._sample(machine)

    def _add_slot(self, second: int, id: int, slot: Slot, group: _Group) -> None:
        machine = slot.machine
        alike = (
            slot.slot_config,
            slot.phase,
            slot.claim is NO_CLAIM,
            slot.waiting is NO_CLAIM,
            not machine.drain,
        )
        layout = self._layouts.get(alike) or keep(self._layouts, alike, _slot_layout(slot, group.layout))
        is_sampled, annex = layout.is_sampled, layout.annex
        if annex is None:
            values = layout.values(slot)
        else:
            if group.steady.get(id) != (
                under := (layout, slot.entered_activity, slot.entered_state, machine.reconfigurations)
            ):
                group.steady[id] = under
                self.versions.append(
                    (second, id, layout.keys, layout.values(slot), layout.base, layout.names)
                )
            id, layout = id + ANNEX, annex
            values = annex.own_values(slot)
        keys = layout.keys
        if is_sampled or slot.slot_config.settings.slot_attrs:
            copies, clocks, moves = machine.cross.copies_of(slot)
            keys = layout.keys_with(tuple(copies), clocks, machine.names)
            values += tuple(copies.values())
            if moves or is_sampled:
                group.moving.add(slot.name)
        self.versions.append((second, id, keys, values, layout.base, layout.names))
