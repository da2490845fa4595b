"""Cores, memory, disk, and what MACHINE_RESOURCE_* adds (manual: "Dividing System Resources")."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from attrs import Factory, frozen

from classad.ad import Ad, Attributes, spellings
from classad.diagnostics import Diagnostic, InputError
from classad.evaluate import Env, evaluate
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Reference
from classad.values import as_int, as_str, fold, is_true
from startd.names import as_identifier, joined

if TYPE_CHECKING:
    from classad.config import Config

STANDARD: Final = ("Cpus", "Memory", "Disk")
_KNOB: Final = "MACHINE_RESOURCE_"
_INVENTORY: Final = "INVENTORY_"


class Size(NamedTuple):
    cpus: int
    memory: int  # MiB
    disk: int  # KiB
    custom: tuple[int, ...] = ()  # in the order of the machine's resources

    def amounts(self) -> tuple[int, ...]:
        return (self.cpus, self.memory, self.disk, *self.custom)

    @classmethod
    def of(cls, amounts: Sequence[int]) -> Size:
        return cls(amounts[0], amounts[1], amounts[2], tuple(amounts[3:]))


@frozen
class Device:
    id: str
    attribute: str  # the name of its nested ad: GPUs_GPU_a
    properties: nodes.Record
    is_published: bool = Factory(
        lambda self: len(self.properties.names) > 1, takes_self=True
    )  # as a nested ad

    def suits(self, constraint: Expr | None, job: Ad | None, env: Env) -> bool:
        """Whether RequireGPUs, or a slot type's constraint, holds for it."""
        if constraint is None:
            return True
        own = dict(zip(map(fold, self.properties.names), self.properties.values, strict=True))
        return is_true(evaluate(constraint, Ad(own, parent=job), Ad(own), env))


def published_devices(resources: Iterable[Resource]) -> dict[str, str]:
    """The keys and spellings of their nested ads."""
    return spellings(
        *[device.attribute for each in resources for device in each.devices if device.is_published]
    )


@frozen
class Resource:
    """A counted resource, or one with a name for each unit."""

    name: str
    count: int
    devices: tuple[Device, ...] = ()
    inventory: Ad | None = None  # what else its inventory says, for every slot's ad

    @property
    def key(self) -> str:
        return fold(self.name)


def read_resources(config: Config, inventories: Mapping[str, Ad]) -> tuple[Resource, ...]:
    """`inventories` holds what each MACHINE_RESOURCE_INVENTORY_* program prints, since none is run."""
    given = {fold(name): (name, ad) for name, ad in inventories.items()}
    found = {key: _inventoried(name, ad, config) for key, (name, ad) in given.items()}
    wanted = {fold(name) for name in config.list("MACHINE_RESOURCE_NAMES")}
    for knob in config.names(_KNOB):
        name, text = knob[len(_KNOB) :], config.text(knob)
        is_program = name.upper().startswith(_INVENTORY)
        name = name[len(_INVENTORY) :] if is_program else name
        if not text or fold(name) in ("names", *given) or (wanted and fold(name) not in wanted):
            continue
        if not is_program:
            found[fold(name)] = _listed(name, text, {}, config)
        elif config.is_set(knob) and not config.text(_KNOB + name):
            message = f"the slots depend on what {knob} prints, and no program is run"
            fix = f"save that in a file for -inventory or a machine's `inventory`, or set {_KNOB}{name}"
            raise InputError(Diagnostic(message, config.location(knob), fix=fix))
    return tuple(found[key] for key in sorted(found))


def _listed(name: str, text: str, properties: Mapping[str, Mapping[str, Expr]], config: Config) -> Resource:
    offline = config.list(f"OFFLINE_{_KNOB}{name}")
    count = _count(text, config)
    if count is not None:
        return Resource(name, max(0, count - (_count(" ".join(offline), config) or 0)))
    devices = []
    for id in re.findall(r"[^\s,]+", text):
        known = {"Id": id, **properties.get("common", {}), **properties.get(id, {})}
        record = nodes.Record(tuple(known), tuple(known.values()))
        if id not in offline:
            devices.append(Device(id, as_identifier(joined(name, id)), record))
    return Resource(name, len(devices), tuple(devices))


def _count(text: str, config: Config) -> int | None:
    """A number, or arithmetic that gives one."""
    if not re.fullmatch(r"[-+*/()0-9.\s]+", text) or re.search(r"[0-9]\s+[0-9]", text):
        return None
    return int(config.with_values({"COUNT": text}).real("COUNT"))


def _inventoried(name: str, ad: Ad, config: Config) -> Resource:
    """From an ad such as `condor_gpu_discovery -properties` prints."""
    properties: dict[str, dict[str, Expr]] = {}
    rest: dict[str, Expr] = {}
    for spelt, expr in ad.spelt_items():
        if type(expr) is nodes.Record:
            fields = dict(zip(expr.names, expr.values, strict=True))
            ids = [as_str(fields.pop(field)) for field in expr.names if fold(field) == "id"]
            properties[ids[0] if ids else "common" if fold(spelt) == "common" else spelt] = fields
        elif fold(spelt) != fold(name):
            rest[spelt] = expr
    detected = ad.expr(fold(f"Detected{name}"))
    if detected is None:
        raise InputError(f"the inventory of {name} has no Detected{name}")
    listed = _listed(name, as_str(detected) or str(as_int(detected)), properties, config)
    return Resource(name, listed.count, listed.devices, Ad.of(rest))


def custom_resources(slot: Ad) -> list[str]:
    """Those of a published ad, such as GPUs."""
    return [name for name in as_str(slot.expr("machineresources")).split() if name not in (*STANDARD, "Swap")]


def whole_again(slot: Ad) -> Ad:
    """A partitionable slot's published ad as it would be with no dynamic slot; the same ad if it has none."""
    keys = [fold(name) for name in (*STANDARD, *custom_resources(slot))]
    totals = {key: as_int(slot.expr(f"totalslot{key}")) for key in keys}
    attrs: Attributes = {key: total for key, total in totals.items() if total > as_int(slot.expr(key))}
    if not attrs:
        return slot
    for key in keys[len(STANDARD) :]:
        if key in attrs and f"available{key}" in slot:
            devices = [
                Reference(slot.spelling(name))
                for name, expr in slot.flat().items()
                if name.startswith(f"{key}_") and type(expr) is nodes.Record
            ]
            attrs[f"available{key}"] = nodes.List(tuple(devices))
    return Ad(slot.attrs | attrs | {"numdynamicslots": 0}, slot.base, slot.names)
