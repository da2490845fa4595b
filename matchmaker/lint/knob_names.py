"""The name of each setting: misspelt, obsolete, in no list that would make it count, or for another role."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Final

from classad.config import knobs
from classad.config.knobs.names import HOSTS, KnobClass, KnownName, find_name, spelt_out, words
from classad.config.macros import Definition
from classad.diagnostics import Diagnostic, did_you_mean, nearest
from classad.values import fold
from matchmaker.lint.codes import finding
from matchmaker.lint.site import Site
from matchmaker.lint.spelling import Speller

# Families of settings whose members count only if a list names them.
LISTS: Final = {
    r"group_(?:quota_dynamic|quota|prio_factor|accept_surplus|autoregroup)_(.+)": "GROUP_NAMES",
    r"job_transform_(.+)": "JOB_TRANSFORM_NAMES",
    r"submit_requirement_(.+?)(?:_reason|_is_warning)?": "SUBMIT_REQUIREMENT_NAMES",
    **{
        rf"system_periodic_{action}_(?!reason$|subcode$)(.+?)(?:_reason|_subcode)?": (
            f"SYSTEM_PERIODIC_{action.upper()}_NAMES"
        )
        for action in ("hold", "release", "remove", "vacate")
    },
}
_NUMBER: Final = re.compile(r"(?<=_)\d+(?=_|$)")
_FIRST_WORDS: Final = (
    "max",
    "num",
    "job",
    "system",
    "group",
    "negotiator",
    "schedd",
    "startd",
    "submit",
    "defrag",
)
_ROLES: Final = {"negotiator", "schedd", "startd"}


class _Spelling:
    """The long list of names is read only for a name that needs it."""

    def __init__(self, site: Site) -> None:
        self._groups = site.listed("NEGOTIATOR", "GROUP_NAMES").values()
        self._meant: dict[str, str | None] = {}

    @cached_property
    def _names(self) -> list[str]:
        of_groups = [knob.name for knob in knobs.knobs().values() if "<group>" in knob.name]
        return spelt_out() + [name.replace("<group>", group) for name in of_groups for group in self._groups]

    @cached_property
    def _speller(self) -> Speller:
        return Speller(self._names, long=12)

    def meant(self, name: str) -> str | None:
        plain, number = _NUMBER.sub("1", name), _NUMBER.search(name)
        if plain not in self._meant:
            self._meant[plain] = self._speller.meant(plain)
        meant = self._meant[plain]
        return _NUMBER.sub(number[0], meant) if meant and number else meant

    def alike(self, name: str) -> str | None:
        """For a name that starts as HTCondor's do, and is no slip of the fingers."""
        first = fold(name).partition("_")[0]
        if first not in _FIRST_WORDS or not name.isupper() or _NUMBER.search(name):
            return None
        return nearest(name, [known for known in self._names if fold(known).startswith(first)], 0.8)


def setting_names(site: Site) -> Iterator[Diagnostic]:
    spelling, own = _Spelling(site), _own_macros(site)
    for key, definition in site.macros.items():
        prefix, dot, bare = definition.name.partition(".")
        name = bare if dot and "_" not in prefix else definition.name
        if definition.template or key in own or fold(name) in own:
            continue
        known = find_name(name)
        if known and name != definition.name and (daemon := _daemon_meant(prefix, site)):
            message = f"no daemon is called {prefix}, so none reads this; did you mean {daemon}?"
            yield finding("misspelt", definition.location, message, f"write {daemon}.{name}")
        elif known is None:
            yield from _unknown(name, definition, spelling)
        elif "<" in known.name and (why := unlisted(name, site)):
            meant = spelling.meant(name)
            yield (
                _misspelt(name, meant, definition)
                if meant
                else finding("not-listed", definition.location, why)
            )
        elif _is_open_family(known, name) and (meant := spelling.meant(name)):
            yield _misspelt(name, meant, definition)
        elif definition.written.text:
            yield from _obsolete(name, known, definition)


def _daemon_meant(prefix: str, site: Site) -> str | None:
    """A prefix may also be the local name of a second daemon, such as SCHEDD2."""
    is_known = prefix.upper() in words("daemon") or fold(prefix) in site.listed("TOOL", "DAEMON_LIST")
    return None if is_known else Speller(words("daemon")).meant(prefix)


def _is_open_family(known: KnownName, name: str) -> bool:
    """Any word fits a family such as CONSUMPTION_<name>, so CONSUMPTION_POLCY does too."""
    bears = known.kind in (KnobClass.MODELLED, KnobClass.NOT_MODELLED)
    is_open = bears and "<" in known.name.replace("<n>", "") and not known.name.startswith("<")
    return is_open and not any(re.fullmatch(pattern, fold(name)) for pattern in LISTS)


def _own_macros(site: Site) -> set[str]:
    """The keys that the site itself gives a use, such as an attribute or a daemon's local name."""
    published = site.published | site.startd_attrs.keys()
    of_slots = {key for key in site.macros if knobs.SLOT_PREFIX.sub("", key) in published}
    daemons = site.listed("TOOL", "DAEMON_LIST").keys()
    local = tuple(name for name in daemons if find_name(name) is None)
    return site.macros_used | published | of_slots | {key for key in site.macros if key.startswith(local)}


def _misspelt(name: str, meant: str, definition: Definition) -> Diagnostic:
    message = f"HTCondor has no setting {name}, and nothing uses it; did you mean {meant}?"
    return finding("misspelt", definition.location, message, f"write {meant}")


def _unknown(name: str, definition: Definition, spelling: _Spelling) -> Iterator[Diagnostic]:
    if meant := spelling.meant(name):
        yield _misspelt(name, meant, definition)
    elif (slot := knobs.SLOT_PREFIX.match(fold(name))) and (meant := spelling.meant(name[slot.end() :])):
        yield _misspelt(name, name[: slot.end()] + meant, definition)
    elif alike := spelling.alike(name):
        message = f"HTCondor has no setting {name}, and these files do not use it; the nearest is {alike}"
        yield finding("unknown-setting", definition.location, message)


def _obsolete(name: str, known: KnownName, definition: Definition) -> Iterator[Diagnostic]:
    parts = re.fullmatch(re.sub(r"<\w+>", "(.+)", known.name), name, re.IGNORECASE)
    given = iter(parts.groups() if parts else ())
    successor = re.sub(r"<\w+>", lambda found: next(given, found[0]), known.successor)
    fix = f"write {successor}" if successor else ""
    if known.kind is KnobClass.OBSOLETE:
        yield finding("obsolete", definition.location, f"HTCondor 25.7.2 does not read {name}", fix)
    elif successor:
        yield finding("old-name", definition.location, f"{name} is the old name of {successor}", fix)


def unlisted(name: str, site: Site) -> str | None:
    for pattern, knob in LISTS.items():
        found = re.fullmatch(pattern, name, re.IGNORECASE)
        if found and not fold(name).endswith("_names") and fold(name) not in knobs.knobs():
            listed = site.listed("NEGOTIATOR" if knob == "GROUP_NAMES" else "SCHEDD", knob)
            if fold(found[1]) not in listed and site.whole and (listed or knob != "GROUP_NAMES"):
                hint = did_you_mean(found[1], listed.values())
                return f"{name} has no effect, because {knob} does not list {found[1]}{hint}"
    return None


def hosts_of(name: str) -> tuple[str, ...]:
    """The daemons on whose hosts a setting is read. None are named if any daemon may read it."""
    known = find_name(name)
    if known and known.name == "<name>_LIMIT":
        return ()  # or a macro of the site's own
    return HOSTS.get(known.reader, ()) if known else ()


def wrong_daemons(site: Site) -> Iterator[Diagnostic]:
    for key, definition in site.macros.items():
        prefix, dot, name = key.partition(".")
        if dot and (prefix in HOSTS or prefix == "master") and not definition.template:
            hosts = _hosts_unless_own(name, site)
            if hosts and set(hosts).isdisjoint(HOSTS.get(prefix, ())):
                spelt = definition.name.partition(".")[2]
                message = f"the {prefix} does not read {spelt}, which is a setting of the {hosts[0]}"
                yield finding("wrong-daemon", definition.location, message, f"write {spelt}")


def wrong_roles(site: Site) -> Iterator[Diagnostic]:
    """One note for each file and missing daemon, since hosts often share files."""
    for view in site.views if site.has_roles else [site.config]:
        running = set(site.listed(view.subsystem, "DAEMON_LIST"))
        if running.isdisjoint(_ROLES):
            continue
        idle: dict[tuple[str, str], list[Definition]] = {}
        for definition in view.definitions:
            is_for_all = site.has_roles and site.is_new(definition.location)
            hosts = (
                () if definition.template or is_for_all else _hosts_unless_own(fold(definition.name), site)
            )
            if hosts and running.isdisjoint(hosts):
                idle.setdefault((definition.location.file, hosts[0]), []).append(definition)
        for (_, daemon), (first, *others) in idle.items():
            names = f"{first.name} and {len(others)} more here decide" if others else f"{first.name} decides"
            message = f"DAEMON_LIST has no {daemon.upper()}, so on this host {names} nothing"
            yield finding("wrong-role", first.location, message)


def _hosts_unless_own(key: str, site: Site) -> tuple[str, ...]:
    return () if key in site.macros_used or key in site.published else hosts_of(key)
