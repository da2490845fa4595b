"""`-compact`: the slots of one type on one machine, folded into one row."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from classad.values import UNDEFINED, as_str, is_true
from matchmaker.listing import totals
from matchmaker.listing.masks import Cells, each
from matchmaker.listing.order import key_text
from matchmaker.listing.renderers import ACTIVITY_LETTERS, STATE_LETTERS, platform, strings
from matchmaker.listing.table import AdTable, real
from matchmaker.listing.totals import Share, Totals

if TYPE_CHECKING:
    from matchmaker.listing.gpus import Gpus

NEEDS: Final = (
    "machine name slottypeid partitionableslot dynamicslot backfillslot state cpus childstate childactivity "
    "opsys opsysshortname opsysandver arch"
)


class _Slot(NamedTuple):
    partitionable: bool
    dynamic: bool
    backfill: bool
    exhausted: bool
    state: Any


def _slots(table: AdTable) -> list[_Slot]:
    def slot(partitionable: Any, dynamic: Any, backfill: Any, cpus: Any, state: Any) -> _Slot:
        whole = is_true(partitionable)
        spent = whole and real(cpus) is not None and cpus < 0.1
        return _Slot(whole, is_true(dynamic) and not whole, is_true(backfill), spent, state)

    return each(slot, *table.columns("partitionableslot dynamicslot backfillslot cpus state"))


def row_keys(table: AdTable) -> list[str]:
    """`machine:type`. Slots with one key share a row."""

    def key(machine: Any, kind: Any) -> str:
        parts = (machine, abs(kind) if type(kind) is int else kind)
        return ":".join(key_text(part) for part in parts if part is not UNDEFINED)

    return each(key, table["machine"], table["slottypeid"])


def _counted_as(state: Any, backfill: bool) -> Any:
    return {"Unclaimed": totals.BACKFILL_IDLE, "Claimed": "Backfill"}.get(state, state) if backfill else state


def platforms(table: AdTable) -> list[str | None]:
    return each(platform, *table.columns("opsys opsys opsysshortname opsysandver arch"))


def entries(table: AdTable, kind: Totals, keys: Sequence[str | None]) -> Iterator[tuple[str | None, Share]]:
    """For the totals, a partitionable slot stands for its children, and for itself while it has cores."""
    by_state = kind.needs == "state"
    for key, slot, share, children in zip(
        keys, _slots(table), kind.shares(table), table["childstate"], strict=True
    ):
        if not by_state:
            yield key, share
        elif slot.partitionable or slot.dynamic:
            yield key, ((), True)
            for state in strings(children) if slot.partitionable else ():
                yield key, (kind.share(_counted_as(state, slot.backfill))[0], True)
        else:
            yield key, kind.share(_counted_as(slot.state, True)) if slot.backfill else share
        if slot.partitionable and not slot.exhausted and not slot.backfill:
            yield key, share


def gpu_entries(table: AdTable, gpus: Gpus) -> Iterator[tuple[str | None, Share]]:
    slots = _slots(table)
    for row, name in gpus.first_seen:
        if kind := gpus.kind(name):
            yield kind, totals.BY_ACTIVITY.share(_counted_as(slots[row].state, slots[row].backfill))


def _consensus(children: Any, letters: Mapping[str, str], overriding: str) -> str:
    """The children's one letter, or `#`. The overriding one wins wherever it follows another."""
    found = "".join(letters.get(name, "") for name in strings(children))
    if overriding in found.lstrip(overriding):
        return overriding
    return "#" if len(set(found)) > 1 else found[:1] or " "


def _with_children(code: str | None, slot: _Slot, states: Any, activities: Any) -> str | None:
    """A partitionable slot's two letters, with `*` where its children disagree with it."""
    if code is None or not slot.partitionable:
        return code
    theirs = _consensus(states, STATE_LETTERS, "P") + _consensus(activities, ACTIVITY_LETTERS, "v")
    if code == "Ui" and slot.exhausted:
        return theirs
    state = theirs[0] if theirs[0] == "P" or code[0] + theirs[0] == "DC" else code[0]
    activity = "v" if theirs[1] == "v" else code[1]
    return "".join(
        own if other in (own, " ") else "*" for own, other in zip(state + activity, theirs, strict=True)
    )


def _is_further_type(key: str, first: str) -> bool:
    """The real tool notices only when the types differ in their first digit alone."""
    (machine, _, kind), (other, _, other_kind) = key.rpartition(":"), first.rpartition(":")
    return bool(machine) and machine == other and kind[1:] == other_kind[1:]


def fold(table: AdTable, cells: dict[str, Cells]) -> list[int]:
    """The rows to keep of a sorted table. Their `cells`, listed by heading, take in those of the others."""
    slots, keys = _slots(table), row_keys(table)
    if "ST" in cells:
        cells["ST"][:] = each(_with_children, cells["ST"], slots, *table.columns("childstate childactivity"))
    kept: list[int] = []
    for row, key in enumerate(keys):
        if kept and key == keys[kept[-1]]:
            _merge(cells, kept[-1], row, slots[row])
            continue
        if kept and "Machine" in cells and _is_further_type(key, keys[kept[-1]]):
            label = as_str(table["name"][row]).partition("@")[0]
            cells["Machine"][row] = "   " + label if label else cells["Machine"][row]
        if not slots[row].partitionable and len(keys) > 1:
            _start(cells, row, slots[row])
        kept.append(row)
    return kept


def _is_busy(slot: _Slot) -> bool:
    return not slot.partitionable and slot.state in ("Matched", "Claimed", "Preempting")


def _start(cells: dict[str, Cells], row: int, slot: _Slot) -> None:
    if "Slot" in cells:
        cells["Slot"][row] = 1
    if "MaxSlotGb" in cells:
        cells["MaxSlotGb"][row] = cells["FreeGb"][row] or 0.0
        for free in (cells["FreCpu"], cells["FreeGb"]) if _is_busy(slot) else ():
            free[row] = free[row] and 0


def _merge(cells: dict[str, Cells], into: int, row: int, slot: _Slot) -> None:
    def add(heading: str, amount: float | None) -> None:
        if cells[heading][into] is not None:
            cells[heading][into] += amount or 0

    if "MaxSlotGb" in cells:
        largest = cells["MaxSlotGb"]
        memory = cells["MaxSlotGb" if slot.partitionable else "FreeGb"][row] or 0.0
        if largest[into] is not None:
            largest[into] = max(largest[into], memory)
        if not _is_busy(slot):
            add("FreeGb", memory)
            add("FreCpu", cells["FreCpu"][row])
    if "Slot" in cells:
        counts = cells["Slot"]
        counts[into] = 1 if counts[into] is None else counts[into]
        add("Slot", counts[row] if slot.partitionable else 1)
    if "Jobs/Min" in cells:
        add("Jobs/Min", cells["Jobs/Min"][row])
    if code := "ST" in cells and cells["ST"][into]:
        pairs = zip(code, cells["ST"][row] or "**", strict=True)
        cells["ST"][into] = "".join(own if own == other else "*" for own, other in pairs)
