"""The settings that bear on matching and policy: one TOML file for each daemon.

`[modelled]` lists those that we follow. `[unmodelled]` lists those that we do not, and setting one
gives a warning. `[defaults]` holds values that others' macros often use. In a name, `<n>` stands for
a number and any other `<word>` for anything.

`default` is what `condor_config_val` prints when no file sets the knob. `fallback` is a value built into
the daemon: only the typed lookups give it.
"""

from __future__ import annotations

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Final

from attrs import frozen

from classad.ad import spellings
from classad.values import fold

DAEMONS: Final = ("general", "negotiator", "startd", "schedd", "submit", "defrag")
SLOT_PREFIX: Final = re.compile(r"^(?:slot_type_\d+_|slot\d+_)")


@frozen
class Knob:
    name: str
    daemon: str
    modelled: bool
    meaning: str
    type: str = "text"  # or integer, real, boolean, expression, list; `knobs` is a list of other settings
    default: str = ""
    fallback: str = ""


@frozen
class _Table:
    knobs: dict[str, Knob]
    defaults: dict[str, str]
    spellings: dict[str, str]  # of the names that have a default


@cache
def _table() -> _Table:
    knobs: dict[str, Knob] = {}
    defaults: dict[str, str] = {}
    for daemon in DAEMONS:
        tables = tomllib.loads(Path(__file__).with_name(f"{daemon}.toml").read_text(encoding="utf-8"))
        defaults |= tables.get("defaults", {})
        for section in ("modelled", "unmodelled"):
            for name, fields in tables.get(section, {}).items():
                knobs[fold(name)] = Knob(name, daemon, section == "modelled", **fields)
    defaults |= {knob.name: knob.default for knob in knobs.values() if knob.default}
    return _Table(knobs, {fold(name): text for name, text in defaults.items()}, spellings(*defaults))


def knobs() -> dict[str, Knob]:
    """Every entry, by its name in lower case."""
    return _table().knobs


def defaults() -> dict[str, str]:
    return _table().defaults


def default_names() -> dict[str, str]:
    return _table().spellings


@cache
def _families() -> tuple[re.Pattern[str], list[Knob]]:
    """One pattern for all names with a `<word>`. The one that spells out most of a name wins."""
    keys = sorted((key for key in knobs() if "<" in key), key=lambda key: -len(re.sub(r"<\w+>", "", key)))
    patterns = [re.sub(r"<\w+>", ".+", re.escape(key).replace("<n>", r"\d+")) for key in keys]
    return re.compile("|".join(f"({pattern})" for pattern in patterns)), [knobs()[key] for key in keys]


def find_knob(name: str) -> Knob | None:
    """The entry for a setting, which may carry a prefix such as `STARTD.` or `SLOT_TYPE_1_`."""
    key = fold(name)
    pattern, families = _families()
    bare = key.partition(".")[2] or key
    for candidate in (key, bare, SLOT_PREFIX.sub("", bare)):
        if candidate in knobs():
            return knobs()[candidate]
        if found := pattern.fullmatch(candidate):
            return families[(found.lastindex or 1) - 1]
    return None
