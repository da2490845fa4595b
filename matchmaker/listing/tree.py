"""`status -tree`: each machine with its slots beneath it, and how much of it is in use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple

from classad.values import as_float, as_str, is_true
from matchmaker.listing.request import Page
from matchmaker.listing.table import AdTable

_BAR: Final = 10
_RESOURCES: Final = (("cores", 1, ""), ("memory", 1024, " GB"), ("GPUs", 1, ""))
_NEEDS: Final = (
    "name machine state activity remoteuser partitionableslot dynamicslot "
    "cpus memory gpus totalslotcpus totalslotmemory totalslotgpus"
)


class _Slot(NamedTuple):
    name: str
    machine: str
    state: str
    activity: str
    user: str
    partitionable: bool
    dynamic: bool
    has: list[float]
    whole: list[float]  # for a partitionable slot, with what it has given away

    @property
    def parent(self) -> str:
        prefix, at, host = self.name.partition("@")
        return prefix[: max(prefix.rfind("_"), prefix.rfind("."))] + at + host if self.dynamic else ""

    @property
    def used(self) -> list[float]:
        if self.partitionable:
            return [whole - free for whole, free in zip(self.whole, self.has, strict=True)]
        return self.has if self.state in ("Claimed", "Preempting") else [0.0] * len(self.has)


def _slot(row: Sequence[Any]) -> _Slot:
    name, machine, state, activity, user = map(as_str, row[:5])
    has = [as_float(amount) for amount in row[7:10]]
    whole = list(map(as_float, row[10:], has)) if is_true(row[5]) else has
    machine = machine or name.rpartition("@")[2]
    return _Slot(name, machine, state, activity, user, is_true(row[5]), is_true(row[6]), has, whole)


def _amount(amount: float, scale: int) -> str:
    return f"{amount / scale:.1f}".removesuffix(".0")


def _bars(slots: Sequence[_Slot]) -> str:
    bars = []
    for index, (label, scale, unit) in enumerate(_RESOURCES):
        used, whole = sum(slot.used[index] for slot in slots), sum(slot.whole[index] for slot in slots)
        if whole > 0:
            filled = "#" * round(_BAR * min(1, max(0, used / whole)))
            bars.append(f"{label} [{filled:.<{_BAR}}] {_amount(used, scale)}/{_amount(whole, scale)}{unit}")
    return "  ".join(bars)


def _line(branch: str, slot: _Slot) -> str:
    cores, memory, gpus = slot.has
    size = f"{cores:3g} cores {_amount(memory, 1024):>6} GB" + (f" {gpus:g} GPUs" if gpus > 0 else "")
    label, state = branch + slot.name.partition("@")[0], f"{slot.state}/{slot.activity}"
    return f"{label:17} {state:20} {size}  {'free' if slot.partitionable else slot.user}".rstrip() + "\n"


def _machine(name: str, slots: Sequence[_Slot]) -> Iterator[tuple[str, str]]:
    children: dict[str, list[_Slot]] = {slot.name: [] for slot in slots if slot.partitionable}
    top: list[_Slot] = []
    for slot in slots:
        children.get(slot.parent, top).append(slot)
    yield f"{name}  {_bars(top)}".rstrip() + "\n", ""
    for slot in top:
        last, below = slot is top[-1], children.get(slot.name, [])
        yield _line("`- " if last else "|- ", slot), slot.state
        for child in below:
            branch = ("   " if last else "|  ") + ("`- " if child is below[-1] else "|- ")
            yield _line(branch, child), child.state


def tree(table: AdTable) -> Page:
    machines: dict[str, list[_Slot]] = {}
    for slot in map(_slot, zip(*table.columns(_NEEDS), strict=True)):
        machines.setdefault(slot.machine, []).append(slot)
    lines = [line for name, slots in machines.items() for line in _machine(name, slots)]
    return Page(rows=[text for text, _ in lines], states=[state for _, state in lines])
