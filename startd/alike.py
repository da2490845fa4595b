"""Captured slots that can share one SlotConfig.

Ten thousand real slots have a few dozen policies, but no two have the same ad. Slots are alike if their
policies are, and all their other expressions that read anything. The values in which they all agree go into
the SlotConfig. Each slot keeps the rest as a row, its `facts`, with None for an attribute that it lacks: a
machine with `Mips = 28274` and no HasMatlab has the row (28274, None), and its neighbour (18563, true).
"""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Hashable, Iterable
from copy import copy
from functools import cache, lru_cache, partial
from typing import Any, Final, NamedTuple

from classad.ad import Ad, Attributes
from classad.memo import Getter
from classad.references import reads
from classad.syntax.nodes import Expr, Node
from classad.values import NUMBER_TYPES, fold, identity
from startd import publish
from startd.settings import POLICY, Settings
from startd.slot import Slot
from startd.slot_config import SlotConfig

DECISIVE: Final = (*map(fold, POLICY), "slotweight", "requirements", "machineresources", "consumptioncpus")
TYPE_KEYS: Final = frozenset(fold(name) for attrs in publish.TYPE_ATTRS.values() for name in attrs)
_NEVER_SHARED: Final = ("machine", "slottype")
_MOST_ABSENT: Final = 100  # attributes that a slot lacks and the others have


class _Outline(NamedTuple):
    """What ads have in common if they have the same attributes, of the same types."""

    keys: frozenset[str]
    expressions: tuple[str, ...]
    numbers: frozenset[tuple[str, type]]


@lru_cache(maxsize=1024)
def _outline(keys: tuple[str, ...], types: tuple[type, ...]) -> _Outline:
    pairs = list(zip(keys, types, strict=True))
    expressions = tuple(key for key, kind in pairs if issubclass(kind, Node))
    return _Outline(
        frozenset(keys), expressions, frozenset(pair for pair in pairs if pair[1] in NUMBER_TYPES)
    )


def _is_a_value(expr: Expr) -> bool:
    """As `10 * 60` is, or a list of strings."""
    found = reads(expr)
    return not (found.every or found.clock or found.random or found.unknown)


@cache
def _row_type(length: int) -> Any:
    return namedtuple("Facts", [f"f{place}" for place in range(length)])


class Alike:
    """Add all the slots that are at hand, and then ask for `slot_config` and each one's `row`."""

    def __init__(
        self, settings: Settings, is_partitionable: bool, private: frozenset[str], first: Attributes
    ) -> None:
        self._settings, self._is_partitionable, self._private = settings, is_partitionable, private
        self._same = {key: expr for key, expr in first.items() if key not in _NEVER_SHARED}
        self._same_values = list(self._same.values())
        self._names: dict[str, str] = {}  # of every attribute that any has
        self._numbers: dict[str, type] = {}
        self._outlines: set[_Outline] = set()
        self._own: list[str] = []
        self._slot_config: SlotConfig | None = None

    def takes(self, outline: _Outline) -> bool:
        """Remembered answers do not tell 1 from 1.0 or true, so an attribute must keep to one of them."""
        return outline in self._outlines or (
            len(self._names.keys() - outline.keys) <= _MOST_ABSENT
            and all(self._numbers.get(key, kind) is kind for key, kind in outline.numbers)
        )

    def add(self, facts: Attributes, outline: _Outline, spelling: Callable[[str], str]) -> None:
        if outline not in self._outlines:
            self._outlines.add(outline)
            self._numbers.update(outline.numbers)
            if new := [key for key in facts if key not in self._names]:
                self._names.update({key: spelling(key) for key in new})
                self._slot_config = None
        if list(map(facts.get, self._same)) != self._same_values:
            self._same = {key: expr for key, expr in self._same.items() if facts.get(key) == expr}
            self._same_values, self._slot_config = list(self._same.values()), None

    @property
    def slot_config(self) -> SlotConfig:
        """The same object until a slot is added that it cannot describe."""
        if self._slot_config is None:
            of_type = TYPE_KEYS if self._is_partitionable else ()
            shared = {key: expr for key, expr in self._same.items() if key not in of_type}
            self._own = [key for key in self._names if key not in self._same and key not in of_type]
            settings = copy(self._settings)
            settings.captured = partial(_getters, [self._names[key] for key in self._own])
            self._slot_config = SlotConfig(
                settings,
                Ad(shared, names=dict(self._names)),
                self._private,
                "Partitionable" if self._is_partitionable else "Static",
                self._is_partitionable and "consumptioncpus" in shared,
            )
        return self._slot_config

    def row(self, facts: Attributes) -> object:
        return _row_type(len(self._own))._make(map(facts.get, self._own))


class AlikeSlots:
    def __init__(self) -> None:
        self._found: dict[Hashable, list[Alike]] = {}

    def add(
        self,
        facts: Attributes,
        spelling: Callable[[str], str],
        settings: Settings,
        is_partitionable: bool,
        private: frozenset[str],
    ) -> Alike:
        """`facts` are the slot's attributes, less those that the emulation works out."""
        outline = _outline(tuple(facts), tuple(map(type, facts.values())))
        expressions = frozenset(
            [(key, facts[key]) for key in outline.expressions if not _is_a_value(facts[key])]
        )
        decisive = identity(tuple(map(facts.get, DECISIVE)))
        candidates = self._found.setdefault((settings, is_partitionable, private, expressions, decisive), [])
        alike = next((each for each in reversed(candidates[-8:]) if each.takes(outline)), None)
        if alike is None:
            candidates.append(alike := Alike(settings, is_partitionable, private, facts))
        alike.add(facts, outline, spelling)
        return alike


def _getters(own: Iterable[str], slot_type: str) -> dict[str, Getter]:
    root = "parent." if slot_type == "Dynamic" else ""
    measured: dict[str, Getter] = {"LoadAvg": partial(_load, 1), "CondorLoadAvg": partial(_load, 2)}
    return measured | {name: f"{root}facts.f{place}" for place, name in enumerate(own)}


def _load(place: int, slot: Slot) -> Expr | None:
    """As measured, until the slot's activity changes."""
    if slot.measured and slot.measured[0] == slot.entered_activity:
        return slot.measured[place]
    return publish.load(slot)
