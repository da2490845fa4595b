"""Every name of a setting that HTCondor knows or once knew, and who reads it.

The long lists are in names.toml. Only lint and the checks of spelling load them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum
from functools import cache
from typing import Final, NamedTuple

from classad.config import knobs
from classad.values import fold

# The daemon in DAEMON_LIST on whose host each reader runs. A schedd's host runs starters for local jobs.
HOSTS: Final = {
    "negotiator": ("negotiator",),
    "schedd": ("schedd",),
    "shadow": ("schedd",),
    "submit": ("schedd",),
    "startd": ("startd",),
    "starter": ("startd", "schedd"),
    "collector": ("collector",),
    "defrag": ("defrag",),
}


class KnobClass(Enum):
    MODELLED = "modelled"
    NOT_MODELLED = "not modelled"
    WITHOUT_BEARING = "without bearing on decisions"
    OTHERS = "of another daemon or tool"
    OBSOLETE = "read by nothing"


class KnownName(NamedTuple):
    name: str  # as listed, such as SLOT_TYPE_<n>
    kind: KnobClass
    reader: str = "general"  # a key of HOSTS, if daemons of only one role read it
    successor: str = ""


def _listed() -> Iterator[KnownName]:
    """The strongest claim to a name comes last."""
    tables = knobs.read_tables("names")
    for name in knobs.default_names().values():
        yield KnownName(name, KnobClass.OTHERS)
    for section, kind in (("others", KnobClass.OTHERS), ("without_bearing", KnobClass.WITHOUT_BEARING)):
        for reader, names in tables[section].items():
            yield from (KnownName(name, kind, reader) for name in names.split())
    for names in tables["details"].values():
        yield from (KnownName(name, KnobClass.NOT_MODELLED) for name in names.split())
    yield from (KnownName(name, KnobClass.OBSOLETE) for name in tables["obsolete"]["gone"].split())
    for name, successor in tables["replaced"].items():
        yield KnownName(name, KnobClass.OBSOLETE, successor=successor)
    yield from (KnownName(name, KnobClass.OTHERS) for name in tables["renamed"])
    shared = fold(tables["shared"]["general"]).split()
    for key, knob in knobs.knobs().items():
        kind = KnobClass.MODELLED if knob.modelled else KnobClass.NOT_MODELLED
        yield KnownName(knob.name, kind, "general" if key in shared else knob.daemon)


@cache
def known_names() -> dict[str, KnownName]:
    """By the name as listed, in lower case."""
    known = {fold(each.name): each for each in _listed()}
    for name, successor in knobs.read_tables("names")["renamed"].items():
        known[fold(name)] = known[fold(name)]._replace(successor=successor)
    return known


@cache
def words(name: str) -> list[str]:
    """All that `<daemon>` or `<level>` can stand for."""
    return str(knobs.read_tables("names")["words"][name]).split()


@cache
def _families() -> knobs.Families:
    patterns = {name: f"(?:{fold('|'.join(words(name)))})" for name in ("daemon", "level")}
    return knobs.Families(known_names(), patterns)


def find_name(name: str) -> KnownName | None:
    """What HTCondor makes of a setting, which may carry a prefix such as `STARTD.` or `SLOT_TYPE_1_`."""
    key = fold(name)
    bare = key.partition(".")[2] or key
    if found := known_names().get(bare):
        return found
    if (knob := knobs.find_knob(name)) and knob.name != "<name>_LIMIT":
        return known_names()[fold(knob.name)]
    for candidate in dict.fromkeys((bare, knobs.SLOT_PREFIX.sub("", bare))):
        if found := known_names().get(candidate) or known_names().get(_families().of(candidate)):
            return found
    return None


def spelt_out() -> list[str]:
    """The names in use, for a speller: a number is 1, and there is one for each daemon or level."""
    names = []
    for each in known_names().values():
        forms = [] if each.kind is KnobClass.OBSOLETE else [each.name.replace("<n>", "1")]
        if each.name.count("<") == 1 and (found := re.search("<(daemon|level)>", each.name)):
            forms = [form.replace(found[0], word) for form in forms for word in words(found[1])]
        names += [form for form in forms if "<" not in form]
    return names
