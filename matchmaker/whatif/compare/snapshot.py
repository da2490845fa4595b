"""One negotiation cycle under two configurations: which jobs gain or lose slots."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, Final

from attrs import Factory, asdict, evolve, frozen

from classad.ad import EMPTY, Ad
from classad.config import Audience, Config
from classad.diagnostics import Diagnostic
from classad.syntax.nodes import Expr
from classad.values import UNDEFINED, as_int, as_str, fold
from classad.vocabulary import job_id
from matchmaker.negotiator import Plan, negotiate
from matchmaker.scenario.settings import misspelt_settings
from matchmaker.snapshot import Snapshot
from startd.names import split_name
from startd.settings import Settings, machine_view

# Where the pool's configuration does not set one of these, `$(START)` stands for the slot's own.
_PUBLISHED: Final = {
    "START": "Start",
    "RANK": "Rank",
    "MAXJOBRETIREMENTTIME": "MaxJobRetirementTime",
    "SLOT_WEIGHT": "SlotWeight",
}
_OWN: Final = "AsCaptured"  # in front of their names
_OF_THE_LAYOUT: Final = ("total", "requirements", "slottypeid", "slotbrokenreason")
_INVENTORY: Final = "MACHINE_RESOURCE_INVENTORY_"


@frozen
class Overlay:
    """Files, and then settings, to read after a configuration."""

    config: tuple[str, ...] = ()
    settings: dict[str, str] = Factory(dict)
    audience: Audience = Factory(Audience)  # who reads them

    def over(self, config: Config) -> Config:
        return config.extended(self.config, self.audience).with_values(self.settings, self.audience)


@frozen
class Placement:
    slot: str | None  # that it was given
    reason: str | None = None  # otherwise, why it waits
    matching: int | None = None  # and how many slots match it, free or not


@frozen
class JobChange:
    job: str
    schedd: str
    submitter: str
    before: Placement
    after: Placement

    @property
    def kind(self) -> str:
        before, after = self.before, self.after
        if before.slot or after.slot:
            return "moves" if before.slot and after.slot else "gains" if after.slot else "loses"
        return "fits more" if (after.matching or 0) > (before.matching or 0) else "fits fewer"


@frozen
class CycleComparison:
    """Each pair is before and after."""

    jobs: list[JobChange]
    matches: dict[str, tuple[int, int]]  # by submitter
    preempted: dict[str, tuple[int, int]]  # running jobs, by submitter
    slots_changed: dict[str, int]  # by attribute
    warnings: tuple[Diagnostic, ...]

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "jobs": [{"change": job.kind, **asdict(job)} for job in self.jobs],
            "warnings": [warning.to_json() for warning in self.warnings],
        }


def compare_cycles(snapshot: Snapshot, before: Overlay, after: Overlay) -> CycleComparison:
    """Each layer lies over the snapshot's own configuration, under which its slots were published."""
    publishers = [_Publisher(snapshot.config, layer) for layer in (before, after)]
    sides = [list(map(publisher.publish, snapshot.slots)) for publisher in publishers]
    plans = [
        negotiate(evolve(snapshot, config=layer.over(snapshot.config), slots=slots))
        for layer, slots in zip((before, after), sides, strict=True)
    ]
    old, new = (dict(_fates(plan)) for plan in plans)
    unseen = Placement(None, "excluded")
    pairs = ((key, old.get(key, unseen), new.get(key, unseen)) for key in old | new)
    return CycleComparison(
        [JobChange(*key, a, b) for key, a, b in pairs if (a.slot, a.matching) != (b.slot, b.matching)],
        _paired([Counter(match.submitter.name for match in plan.matches) for plan in plans]),
        _paired([_preempted(plan) for plan in plans]),
        _slots_changed(*sides),
        tuple({w: None for each in publishers for w in each.warnings if w not in snapshot.config.warnings}),
    )


def _slots_changed(before: list[Ad], after: list[Ad]) -> dict[str, int]:
    names: dict[str, str] = {}
    return dict(
        Counter(
            names.setdefault(key, (new if key in new else old).spelling(key))
            for old, new in zip(before, after, strict=True)
            if old is not new
            for key in old.attrs | new.attrs
            if _differ(old.expr(key), new.expr(key)) and not key.startswith(fold(_OWN))
        )
    )


def _fates(plan: Plan) -> Iterator[tuple[tuple[str, str, str], Placement]]:
    for match in plan.matches:
        yield (job_id(match.job), match.submitter.schedd, match.submitter.name), Placement(match.slot)
    for waiting in plan.waiting:
        fate = Placement(None, waiting.reason.value, waiting.slots.matching)
        for job in waiting.jobs:
            yield (job_id(job), waiting.submitter.schedd, waiting.submitter.name), fate


def _preempted(plan: Plan) -> Counter[str]:
    return Counter(m.preempting for m in plan.matches if m.preempting for _ in m.dynamic_slots or [m.slot])


def _paired(counts: list[Counter[str]]) -> dict[str, tuple[int, int]]:
    before, after = counts
    return {name: (before[name], after[name]) for name in sorted(before | after)}


class _Publisher:
    """Slot ads as they would be after a reconfiguration. The startd's model says which attributes change."""

    def __init__(self, original: Config, layer: Overlay) -> None:
        self._original, self._layer = original, layer
        self._kept, self._configs = cache(self._kept_of), cache(self._configs_of)
        self._settings, self._changes = cache(self._settings_of), cache(self._changes_of)
        self.warnings = dict.fromkeys([*layer.over(original).warnings, *misspelt_settings(layer.settings)])

    def publish(self, slot: Ad) -> Ad:
        startd = split_name(as_str(slot.expr("name")))[1]
        cpus, memory = (
            max(1, as_int(slot.expr(f"total{key}") or slot.expr(key))) for key in ("cpus", "memory")
        )
        kept = self._kept(machine_view(self._original, startd, cpus, memory))
        old, new = (machine_view(config, startd, cpus, memory) for config in self._configs(kept))
        changes = self._changes(old, new, cpus, memory, as_int(slot.expr("slotid")))
        own = {
            _OWN + name: expr
            for name in map(_PUBLISHED.__getitem__, kept)
            if name in changes and (expr := slot.expr(fold(name))) is not None
        }
        return slot.updated(own | changes) if changes else slot

    def _kept_of(self, view: Config) -> tuple[str, ...]:
        return tuple([knob for knob in _PUBLISHED if not view.is_set(knob)])

    def _configs_of(self, kept: tuple[str, ...]) -> tuple[Config, Config]:
        original = self._original.with_values({knob: _OWN + _PUBLISHED[knob] for knob in kept})
        return original, self._layer.over(original)

    def _settings_of(self, before: Config, after: Config, cpus: int, memory: int) -> list[Settings]:
        old, new = (Settings(view, cpus, memory, inventories=_no_devices(view)) for view in (before, after))
        if old.layout.slots != new.layout.slots:
            message = "the change lays out other slots, which a snapshot cannot show; compare on a scenario"
            self.warnings[Diagnostic(message, None, "warning", "layout-changed")] = None
        return [old, new]

    def _changes_of(
        self, before: Config, after: Config, cpus: int, memory: int, number: int
    ) -> dict[str, Expr]:
        old, new = (_published(settings, number) for settings in self._settings(before, after, cpus, memory))
        gone = {old.spelling(key): UNDEFINED for key in old.flat() if key not in new}
        changed = {name: expr for name, expr in new.spelt_items() if _differ(expr, old.expr(fold(name)))}
        return {name: e for name, e in (gone | changed).items() if not fold(name).startswith(_OF_THE_LAYOUT)}


def _published(settings: Settings, number: int) -> Ad:
    kinds = {
        slot.number: kind for slot, kind in zip(settings.layout.slots, settings.slot_configs, strict=True)
    }
    return kinds.get(number, settings.slot_configs[0]).published_ad.base if kinds else EMPTY


def _differ(one: Expr | None, other: Expr | None) -> bool:
    return type(one) is not type(other) or one != other


def _no_devices(config: Config) -> dict[str, Ad]:
    """The slots have their devices already, so no inventory is needed."""
    names = [knob[len(_INVENTORY) :] for knob in config.names(_INVENTORY) if config.is_set(knob)]
    return {name: Ad.of({f"Detected{name}": 0}) for name in names}
