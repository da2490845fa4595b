"""Dividing a machine into slots by NUM_SLOTS and SLOT_TYPE_N (manual: "Dividing System Resources")."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final

from attrs import Factory, define, frozen

from classad.diagnostics import Diagnostic, ExpressionSyntaxError, InputError, Location, did_you_mean
from classad.evaluate import Env
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.values import fold
from startd import names
from startd.resources import STANDARD, Device, Resource, Size

if TYPE_CHECKING:
    from classad.config import Config

MAX_SLOTS: Final = 10_000
_LEAST: Final = (1, 1, 1024)  # cores, MiB and KiB in a slot that names an amount
_UNITS: Final = ("", " MB", " KB")
_NATIVE_SCALE: Final = {1: 2, 2: 1}  # memory counts in 1024**2 bytes, and disk in 1024
_NUMBER: Final = r"([0-9]+\.?[0-9]*|\.[0-9]+)"
_WORDS: Final = (("cpus", 0), ("ram", 1), ("memory", 1), ("swap", None), ("virtualmemory", None), ("disk", 2))


@frozen
class PlannedSlot:
    label: str
    number: int
    type: int
    partitionable: bool
    size: Size
    devices: tuple[tuple[Device, ...], ...]  # for each custom resource
    broken: str = ""  # why it takes no jobs
    facts: object = None  # of a captured slot


@frozen
class Layout:
    slots: tuple[PlannedSlot, ...]
    shortfall: dict[str, int]  # how much more of each resource the configuration needs
    warnings: tuple[Diagnostic, ...]


@define
class _Wish:
    """What a slot type asks for. None is `auto`."""

    type: int
    amounts: list[int | None]
    constraints: dict[int, Expr] = Factory(dict)
    broken: str = ""


def lay_out(config: Config, machine: Size, resources: Sequence[Resource]) -> Layout:
    titles = [*STANDARD, *(resource.name for resource in resources)]
    wishes = [
        _Wish(wish.type, wish.amounts.copy(), wish.constraints)
        for type, count in _counts(config, machine.cpus).items()
        for wish in [_read_type(config, type, machine.amounts(), titles)] * count
    ]
    needs = [sum(wish.amounts[i] or 0 for wish in wishes) - has for i, has in enumerate(machine.amounts())]
    shortfall = {title: need for title, need in zip(titles, needs, strict=True) if need > 0}
    left = list(machine.amounts())
    made = _take_named_amounts(wishes, left, titles)
    _share_out_the_rest(made, left, titles)
    slots = _name_slots(config, made, resources)
    return Layout(slots, shortfall, _complaints(config, wishes, made, shortfall))


def _counts(config: Config, cpus: int) -> dict[int, int]:
    knobs = [knob for knob in config.names("NUM_SLOTS_TYPE_") if knob.rpartition("_")[2].isdigit()]
    counts = {int(knob.rpartition("_")[2]): config.integer(knob) for knob in knobs}
    counts = {type: count for type, count in sorted(counts.items()) if type and count > 0}
    counts = counts or {0: config.integer("NUM_SLOTS", 1 if _is_partitionable(config, 0) else cpus)}
    if not 0 < sum(counts.values()) <= MAX_SLOTS:
        most = max(counts, key=counts.__getitem__)
        place = config.location(f"NUM_SLOTS_TYPE_{most}" if most else "NUM_SLOTS")
        raise InputError(f"a machine needs 1 to {MAX_SLOTS:,} slots, not {sum(counts.values()):,}", place)
    return counts


def _is_partitionable(config: Config, type: int) -> bool:
    return config.boolean(f"SLOT_TYPE_{type}_PARTITIONABLE", type == 0)


def _read_type(config: Config, type: int, totals: Sequence[int], titles: Sequence[str]) -> _Wish:
    knob = f"SLOT_TYPE_{type}"
    text = (config.text(knob) or "") if type else ""
    shares: dict[int, str] = {}
    wish, default = _Wish(type, []), "auto"
    for item in re.finditer(r"[^\n]+" if "\n" in text else r"[^,]+" if "," in text else r"\S+", text):
        word, equals, value = (part.strip() for part in item[0].partition("="))
        share, _, constraint = (part.strip() for part in value.partition(":"))
        try:
            if word and not equals:
                default = _checked_default(word)
            elif word and (index := _resource_index(word, share, titles)) is not None:
                shares[index] = share
                _amount(share, index, totals[index])
                if constraint:
                    wish.constraints[index] = parse(constraint)
        except (ValueError, ExpressionSyntaxError) as fault:
            place = config.locate(knob, item.start(), len(item[0]))
            raise InputError(f"{knob}: {getattr(fault, 'message', fault)}", place) from None
    wish.amounts = [_amount(shares.get(index, default), index, total) for index, total in enumerate(totals)]
    return wish


def _checked_default(share: str) -> str:
    if share[0].isdigit() and not re.search("[%/]", share):
        raise ValueError(
            f"{share!r} needs a resource, as in cpus={share}, or must be a share such as 25% or 1/4"
        )
    if (_amount(share, len(STANDARD), 1000) or 0) > 1000:
        raise ValueError(f"{share} is more than the whole machine")
    return share


def _resource_index(word: str, share: str, titles: Sequence[str]) -> int | None:
    """Standard names may be cut short. None is for what is not divided here."""
    custom = [index for index, title in enumerate(titles) if fold(title) == fold(word)]
    known = [*custom, *(index for name, index in _WORDS if name.startswith(fold(word)))]
    if known:
        return known[0]
    if re.fullmatch(r"[0-9.]*[1-9][0-9.]*", share):
        raise ValueError(f"this machine has no resource {word}{did_you_mean(word, titles)}")
    return None


def _amount(share: str, index: int, total: int) -> int | None:
    least = _LEAST[index] if index < len(_LEAST) else 0
    if fold(share) in ("auto", "automatic"):
        return None
    if fold(share) in ("min", "minimal"):
        return least
    if found := re.fullmatch(rf"{_NUMBER}\s*(?:%|/\s*{_NUMBER})", share):
        if not (whole := float(found[2] or 100)):
            raise ValueError(f"{share} divides by zero")
        return max(least, int(float(found[1]) / whole * total))
    if found := re.fullmatch(rf"{_NUMBER}\s*(?:([kmgtp])i?b?)?", fold(share)):
        steps = " kmgtp".index(found[2] or " ") - _NATIVE_SCALE.get(index, 5)
        return max(least, int(float(found[1])) << 10 * max(0, steps))
    raise ValueError(f"{share!r} is not an amount, a fraction, a percentage or auto")


def _take_named_amounts(wishes: Sequence[_Wish], left: list[int], titles: Sequence[str]) -> list[_Wish]:
    """The first slot of a type that does not fit is made, smaller and broken. Later ones are left out."""
    made: list[_Wish] = []
    for wish in wishes:
        lacking = [index for index, amount in enumerate(wish.amounts) if (amount or 0) > left[index]]
        if lacking and made and made[-1].type == wish.type:
            continue
        if lacking:
            wish.broken = "Not enough " + ", ".join(titles[index] for index in lacking)
        for index, amount in enumerate(wish.amounts):
            if amount is not None:
                wish.amounts[index] = taken = min(amount, left[index])
                left[index] -= taken
        made.append(wish)
    return made


def _share_out_the_rest(wishes: Sequence[_Wish], left: Sequence[int], titles: Sequence[str]) -> None:
    """Standard resources are split evenly and rounded down. Odd custom units go to the first slots."""
    for index, rest in enumerate(left):
        takers = [wish for wish in wishes if wish.amounts[index] is None]
        for served, wish in enumerate(takers):
            if index < len(STANDARD):
                wish.amounts[index] = share = rest // len(takers)
                wish.broken = wish.broken or ("" if share else f"Not enough {titles[index]}")
            else:
                wish.amounts[index] = share = math.ceil(rest / (len(takers) - served))
                rest -= share


def _name_slots(
    config: Config, wishes: Sequence[_Wish], resources: Sequence[Resource]
) -> tuple[PlannedSlot, ...]:
    crossed = any(map(config.list, names.CROSS_SLOT_KNOBS))
    prefixes = {type: _prefix(config, type, crossed) for type in dict.fromkeys(wish.type for wish in wishes)}
    free = [list(resource.devices) for resource in resources]
    slots = []
    for number, wish in enumerate(wishes, start=1):
        devices = tuple(
            _bind(wish, index, unbound) for index, unbound in enumerate(free, start=len(STANDARD))
        )
        size = Size.of([amount or 0 for amount in wish.amounts])
        label, partitionable = f"{prefixes[wish.type][0]}{number}", _is_partitionable(config, wish.type)
        slots.append(PlannedSlot(label, number, wish.type, partitionable, size, devices, wish.broken))
    names.require_distinct(
        [(slot.label, slot.partitionable, prefixes[slot.type][1]) for slot in slots], crossed
    )
    return tuple(slots)


def _prefix(config: Config, type: int, crossed: bool) -> tuple[str, Location | None]:
    for knob in (f"SLOT_TYPE_{type}_NAME_PREFIX", "STARTD_RESOURCE_PREFIX"):
        if prefix := config.text(knob):
            place = config.locate(knob, 0, len(prefix))
            if crossed:
                names.require_identifier(prefix, "with STARTD_SLOT_ATTRS, the slot prefix", place)
            return prefix, place
    return "slot", None


def _bind(wish: _Wish, index: int, free: list[Device]) -> tuple[Device, ...]:
    if not free:
        return ()
    wanted = wish.amounts[index] or 0
    chosen = [device for device in free if device.suits(wish.constraints.get(index), None, Env())][:wanted]
    if len(chosen) < wanted:
        wish.amounts[index], wish.broken = len(chosen), "Not enough devices meet the constraint"
    for device in chosen:
        free.remove(device)
    return tuple(chosen)


def _complaints(
    config: Config, wishes: Sequence[_Wish], made: Sequence[_Wish], shortfall: dict[str, int]
) -> tuple[Diagnostic, ...]:
    units = dict(zip(STANDARD, _UNITS, strict=True))
    lacks = " and ".join(f"{amount}{units.get(title, '')} of {title}" for title, amount in shortfall.items())
    found = []
    for type in dict.fromkeys(wish.type for wish in wishes):
        wanted = sum(wish.type == type for wish in wishes)
        faults = [wish.broken for wish in made if wish.type == type]
        if (working := faults.count("")) < wanted:
            cause = f"the machine is short by {lacks}" if lacks else max(faults).lower()
            message = f"only {working} of {wanted} slots of type {type} can take jobs: {cause}"
            place = config.location(f"SLOT_TYPE_{type}" if type else "NUM_SLOTS")
            fix = "ask for less, or give one slot type `auto` of what is short"
            found.append(Diagnostic(message, place, "warning", "layout-does-not-fit", fix))
    return tuple(found)
