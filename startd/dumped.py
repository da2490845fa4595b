"""What the slot ads of a dump say of their machine: its slots, their sizes and their devices."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from attrs import Factory, define

from classad.ad import Ad, Attributes, spellings
from classad.evaluate import Env, attribute
from classad.syntax.nodes import Node, Record
from classad.values import as_int, as_str, fold
from startd import names
from startd.layout import PlannedSlot
from startd.resources import STANDARD, Device, Resource, Size
from startd.settings import DEFAULT_DISK
from startd.slot import Devices

_SECONDS: Final = ("mycurrenttime", "lastheardfrom", "keyboardidle", "consoleidle")
CLOCKS: Final = frozenset({*_SECONDS, "clockmin", "clockday"})


@define(eq=False)
class Found:
    """One slot of a dump."""

    ad: Ad
    label: str
    children: dict[int, Ad] = Factory(dict)  # dynamic slots, by number

    @property
    def is_partitionable(self) -> bool:
        return self.ad.expr("partitionableslot") is True


def number(ad: Ad, key: str, default: int = 0) -> int:
    value = ad.expr(key)
    if isinstance(value, Node):
        return as_int(attribute(ad, key, None, Env()), default)
    return value if type(value) is int else as_int(value, default)


def by_machine(slots: Iterable[Ad]) -> dict[str, list[Found]]:
    """A dynamic slot whose parent is missing stands alone."""
    labelled: defaultdict[str, dict[str, Found]] = defaultdict(dict)
    for ad in slots:
        label, startd = names.split_name(as_str(ad.expr("name")))
        labelled[startd][label] = Found(ad, label)
    for found in labelled.values():
        for label, slot in list(found.items()):
            parts = slot.ad.expr("dynamicslot") is True and names.parent_of(label)
            if parts and (parent := found.get(parts[0])) and parent.is_partitionable:
                parent.children[parts[1]] = found.pop(label).ad
    return {startd: list(found.values()) for startd, found in labelled.items()}


def size_of(ad: Ad, resources: Sequence[Resource]) -> Size:
    """What the slot offers now."""
    standard = (number(ad, "cpus", 1), number(ad, "memory", 1), number(ad, "disk", DEFAULT_DISK))
    return Size(*standard, tuple(number(ad, each.key) for each in resources))


def _ids(ad: Ad, key: str) -> list[str]:
    listed = ad.expr(f"assigned{key}")
    return re.findall(r"[^\s,]+", listed) if type(listed) is str else []


def devices_of(ads: Sequence[Ad], resources: Sequence[Resource]) -> Devices:
    held = [{id for ad in ads for id in _ids(ad, each.key)} for each in resources]
    return tuple(
        tuple(device for device in each.devices if device.id in ids)
        for each, ids in zip(resources, held, strict=True)
    )


def resources_of(ads: Sequence[Ad]) -> Iterator[Resource]:
    listed = spellings(*as_str(ads[0].expr("machineresources"), "GPUs" if "gpus" in ads[0] else "").split())
    for key, name in sorted(listed.items()):
        if key not in ("cpus", "memory", "disk", "swap"):
            devices: dict[str, Device] = {}
            for ad in ads:
                for id in _ids(ad, key):
                    nested = names.as_identifier(names.joined(name, id))
                    if type(properties := ad.expr(fold(nested))) is Record:
                        devices[id] = Device(id, nested, properties, True)
                    devices.setdefault(id, Device(id, nested, Record(("Id",), (id,))))
            yield Resource(name, number(ads[0], f"total{key}"), tuple(devices.values()))


def plan_of(slot: Found, place: int, resources: Sequence[Resource]) -> PlannedSlot:
    ad, family = slot.ad, [slot.ad, *slot.children.values()]
    amounts = [sum(each) for each in zip(*[size_of(ad, resources).amounts() for ad in family], strict=True)]
    if slot.is_partitionable:
        keys = [*map(fold, STANDARD), *(each.key for each in resources)]
        amounts = [max(seen, number(ad, f"totalslot{key}")) for seen, key in zip(amounts, keys, strict=True)]
    return PlannedSlot(
        slot.label, number(ad, "slotid", place), abs(number(ad, "slottypeid")), slot.is_partitionable,
        Size.of(amounts), devices_of(family, resources),
    )  # fmt: skip


def as_of(slot: Ad, now: int) -> Ad:
    """An ad with its clocks moved on from when it was sent. The same ad if it is no older."""
    sent = as_int(slot.expr("mycurrenttime"), now)
    if sent >= now:
        return slot
    attrs: Attributes = {key: count + now - sent for key in _SECONDS if type(count := slot.expr(key)) is int}
    if type(minute := slot.expr("clockmin")) is int:
        days, attrs["clockmin"] = divmod(minute + now // 60 - sent // 60, 24 * 60)
        attrs["clockday"] = (as_int(slot.expr("clockday")) + days) % 7
    return Ad(slot.attrs | attrs, slot.base, slot.names)
