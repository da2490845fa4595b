"""Slots as the analysis sees them: as they are, and as they would be with no job."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Final

import numpy as np

from classad.ad import Ad
from classad.columns import Mask, Rows, Table
from classad.columns.table import REQUIREMENTS
from classad.columns.term import named
from classad.evaluate import Env, attribute
from classad.references import Reads
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node, Reference, Select
from classad.values import as_str
from startd.names import parent_of
from startd.resources import whole_again

_MAX_CLAUSES: Final = 200  # where the slots differ more than this in an attribute, it counts as one clause
_MAX_DEPTH: Final = 8


class SlotSet:
    def __init__(self, ads: Iterable[Ad], env: Env) -> None:
        self.env, self.table = env, Table(ads, env)
        self.ads = self.table.ads

    def __len__(self) -> int:
        return len(self.ads)

    def name(self, row: int) -> str:
        return as_str(attribute(self.ads[row], "name", None, self.env))

    @cached_property
    def read(self) -> Reads:
        """What their Requirements read."""
        return self.table.reads([REQUIREMENTS])

    @cached_property
    def policy(self) -> dict[tuple[Expr, str], Mask]:
        """The clauses of the slots' Requirements, each with the key where it is written, and who has it."""
        found: dict[tuple[Expr, str], Mask] = {}
        self._spread(Select(Reference("MY"), "Requirements"), np.arange(len(self)), ("requirements",), found)
        return found

    def _spread(
        self, clause: Expr, rows: Rows, path: tuple[str, ...], found: dict[tuple[Expr, str], Mask]
    ) -> None:
        side, key = named(clause) or ("target", "")
        holders: dict[Expr | None, list[int]] = {}
        if side != "target" and key not in path[1:] and len(path) < _MAX_DEPTH:
            ads, whole = self.ads, key in ("requirements", "start")
            for row in rows.tolist():
                stored = ads[row].expr(key)
                holders.setdefault(stored if whole or isinstance(stored, Node) else None, []).append(row)
        parts = {part for stored in holders if stored is not None for part in nodes.clauses(stored)}
        if not 0 < len(parts) <= _MAX_CLAUSES:
            found.setdefault((clause, path[-1]), np.zeros(len(self), np.bool_))[rows] = True
            return
        for stored, its_rows in holders.items():
            if stored is None:
                found.setdefault((clause, path[-1]), np.zeros(len(self), np.bool_))[its_rows] = True
            else:
                for part in nodes.clauses(stored):
                    self._spread(part, np.array(its_rows), (*path, key), found)

    @cached_property
    def attribute_names(self) -> list[str]:
        tables = {id(ad.names): ad.names for ad in self.ads}
        return sorted({name for names in tables.values() for name in names.values()})


def is_partitionable(slot: Ad) -> bool:
    return slot.expr("partitionableslot") is True


def as_negotiated(slot: Ad) -> Ad:
    requirements = slot.expr("negotiatorrequirements")
    return (
        slot
        if requirements is None
        else Ad(slot.attrs | {"requirements": requirements}, slot.base, slot.names)
    )


def emptied(slots: Mapping[str, Ad]) -> dict[str, Ad]:
    """By name. Partitionable slots are whole again, and only orphans remain of the dynamic ones."""
    return {
        name: whole_again(slot) if is_partitionable(slot) else slot
        for name, slot in slots.items()
        if slot.expr("dynamicslot") is not True or not (parent := parent_of(name)) or parent[0] not in slots
    }
