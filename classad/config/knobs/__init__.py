"""Every setting of HTCondor, and the attributes that its daemons act on, each in one class.

    modelled         `[modelled]` in the daemon's own file. Add a row there, and it wins over the other lists.
    not modelled     unmodelled.toml
    without bearing  names.toml, which also has the other daemons' settings. names.py reads it, for lint.

`[defaults]` holds values that others' macros often use. In a name, `<n>` stands for a number and any other
`<word>` for anything.

`default` is what `condor_config_val` prints when no file sets the knob. `fallback` is a value built into
the daemon: only the typed lookups give it.
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Final, NamedTuple

from classad.ad import spellings
from classad.values import fold

DAEMONS: Final = ("general", "negotiator", "startd", "schedd", "submit", "defrag", "dagman")
SLOT_PREFIX: Final = re.compile(r"^(?:slot_type_\d+_|slot\d+_)")
_WORD: Final = re.compile(r"<(\w+)>")


class Bearing(NamedTuple):
    """When something that is not modelled matters. classad/config/unmodelled.py describes the fields."""

    meaning: str
    stage: str = ""
    waiting: bool = False
    needs: str = ""
    where: str = ""
    reads: str = ""


class Knob(NamedTuple):
    name: str
    daemon: str
    meaning: str
    type: str = "text"  # or integer, real, boolean, expression, list; `knobs` is a list of other settings
    default: str = ""
    fallback: str = ""
    bearing: Bearing | None = None  # of one that is not modelled

    @property
    def modelled(self) -> bool:
        return self.bearing is None


class Families:
    """The keys with a `<word>` in them. A pattern is compiled only for a name that may fit it."""

    def __init__(self, keys: Iterable[str], words: Mapping[str, str] | None = None) -> None:
        """`words` gives a pattern for each word that does not stand for just anything."""
        self._words = {"n": r"\d+", **(words or {})}
        families = sorted((key for key in keys if "<" in key), key=lambda key: -len(_WORD.sub("", key)))
        self._ends = [(key.partition("<")[0], key.rpartition(">")[2], key) for key in families]
        self._starts = tuple(start for start, _, _ in self._ends if start)
        self._open = [each for each in self._ends if not each[0]]

    def of(self, key: str) -> str:
        """The family that spells out most of this key, or nothing."""
        for start, end, family in self._ends if key.startswith(self._starts) else self._open:
            if key.endswith(end) and key.startswith(start) and re.fullmatch(self._pattern(family), key):
                return family
        return ""

    def _pattern(self, family: str) -> str:
        return _WORD.sub(lambda found: self._words.get(found[1], ".+"), family)


class _Table(NamedTuple):
    knobs: dict[str, Knob]
    defaults: dict[str, str]
    spellings: dict[str, str]  # of the names that have a default


@cache
def read_tables(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def _not_modelled(name: str, daemon: str, row: dict[str, Any]) -> Knob:
    of_knob = {field: row[field] for field in ("type", "default", "fallback") if field in row}
    bearing = Bearing(**{field: value for field, value in row.items() if field not in of_knob})
    return Knob(name, daemon, bearing.meaning, **of_knob, bearing=bearing)


@cache
def _table() -> _Table:
    knobs: dict[str, Knob] = {}
    unmodelled = read_tables("unmodelled")
    defaults: dict[str, str] = dict(unmodelled["defaults"])
    for daemon in DAEMONS:
        tables = read_tables(daemon)
        defaults |= tables.get("defaults", {})
        knobs |= {fold(name): Knob(name, daemon, **row) for name, row in tables["modelled"].items()}
    for daemon in DAEMONS:
        for name, row in unmodelled.get(daemon, {}).items():
            knobs.setdefault(fold(name), _not_modelled(name, daemon, row))
    defaults |= {knob.name: knob.default for knob in knobs.values() if knob.default}
    return _Table(knobs, {fold(name): text for name, text in defaults.items()}, spellings(*defaults))


def knobs() -> dict[str, Knob]:
    """Every entry, by its name in lower case."""
    return _table().knobs


def bearings(kind: str) -> dict[str, Bearing]:
    """What is not modelled of each "universe", or of the attributes of a "job" or "slot"."""
    return {name: Bearing(**row) for name, row in read_tables("unmodelled")[kind].items()}


def defaults() -> dict[str, str]:
    return _table().defaults


def default_names() -> dict[str, str]:
    return _table().spellings


@cache
def _families() -> Families:
    return Families(knobs())


def find_knob(name: str) -> Knob | None:
    """The entry for a setting, which may carry a prefix such as `STARTD.` or `SLOT_TYPE_1_`."""
    key = fold(name)
    bare = key.partition(".")[2] or key
    for candidate in dict.fromkeys((key, bare, SLOT_PREFIX.sub("", bare))):
        if found := knobs().get(candidate) or knobs().get(_families().of(candidate)):
            return found
    return None
