"""What a setting does to an earlier one of the same name, in its own file or in what lies beneath it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Final

from attrs import evolve

from classad.config import Config, knobs
from classad.config.config import DAEMONS
from classad.config.macros import Definition, MacroSet, names_used
from classad.config.text import Text, split_list
from classad.diagnostics import Diagnostic, InputError
from classad.values import fold
from matchmaker.lint.codes import finding
from matchmaker.lint.knob_names import hosts_of
from matchmaker.lint.site import Site
from matchmaker.lint.written import brief

# Lists that several files each add to. DAEMON_LIST and the like are restated whole as often as not.
_LIST: Final = re.compile(r"\w+_(?:names|attrs|exprs|joblist)|\w*flock_to|statistics_to_publish_list")
_FIRST: Final = "put the use line first"
_RESTATED: Final = ("local_config_dir", "local_config_file", "config_root")


def overwritten(site: Site) -> Iterator[Diagnostic]:
    for config in site.views:
        prefixes = config.macros.prefixes
        by_key: dict[str, list[Definition]] = {}
        for definition in config.definitions:
            key = fold(definition.name)
            by_key.setdefault(key.partition(".")[2] if key.startswith(prefixes) else key, []).append(
                definition
            )
        for key, definitions in by_key.items():
            if len(definitions) > 1 and key not in _RESTATED and not _is_for_another(key, config, site):
                yield from _in_turn(key, definitions, config, site)


def _is_for_another(key: str, config: Config, site: Site) -> bool:
    """Whether another of the site's views is the one to ask."""
    prefix, dot, _ = key.partition(".")
    if dot:
        return site.by_daemon and prefix.upper() in DAEMONS
    hosts = hosts_of(key) if site.has_roles else ()
    return bool(hosts) and fold(config.subsystem) not in hosts


def _in_turn(key: str, definitions: Sequence[Definition], config: Config, site: Site) -> Iterator[Diagnostic]:
    """Plays one setting's assignments again, to have its value before each."""
    macros = MacroSet(config.macros.beneath, config.macros.prefixes)
    for definition in definitions:
        before = macros.macro(key)
        macros.define(definition)
        after = macros.macro(key)
        if before is None or after is None:
            continue
        if after.definition is not definition:
            yield from _hidden(definition, before.definition)
        elif not _extends(definition, key) and definition.location != before.definition.location:
            old, new = _expanded(config, before.value), _expanded(config, after.value)
            if old and fold(old).split() != fold(new).split():
                yield from _replaced(key, definition, before.definition, old, config, site)


def _extends(definition: Definition, key: str) -> bool:
    return not {key, fold(definition.name)}.isdisjoint(names_used(definition.written.text))


def _expanded(config: Config, value: Text) -> str:
    try:
        return config.macros.expand(value).text.strip()
    except InputError:  # reported with the setting
        return value.text


def _hidden(definition: Definition, winner: Definition) -> Iterator[Diagnostic]:
    """A plain name, where the one daemon that reads it has a value of its own."""
    prefix = fold(winner.name).partition(".")[0]
    is_limit = fold(definition.name).endswith("_limit") and prefix == "negotiator"
    is_only_reader = is_limit or hosts_of(definition.name) == (prefix,)
    if is_only_reader and definition.location.file != winner.location.file and not definition.template:
        message = f"this has no effect, because {winner.name} is set and wins"
        yield _noting(finding("overridden", definition.location, message, f"write {winner.name}"), winner)


def _replaced(
    key: str, later: Definition, earlier: Definition, old: str, config: Config, site: Site
) -> Iterator[Diagnostic]:
    name = later.name.rpartition(".")[2] if "." not in key else later.name
    source = f"use {earlier.template}" if earlier.template else "an earlier line"
    actor = f"use {later.template}" if later.template else "this"
    is_list = bool(_LIST.fullmatch(knobs.SLOT_PREFIX.sub("", key)))
    kept = split_list(fold(_expanded(config, config.raw(key) or later.written)))
    dropped = (
        [entry for entry in dict.fromkeys(split_list(old)) if fold(entry) not in kept] if is_list else []
    )
    is_chosen = not later.written.text or site.is_in_branch(later.location)
    if dropped and later.written.text:
        message = f"{actor} drops {brief(', '.join(dropped))} from {name}, which {source} put there"
        fix = _FIRST if later.template else f"write {later.name} = $({name}) {brief(later.written.text)}"
        yield _noting(finding("drops-entries", later.location, message, fix), earlier)
    elif (
        earlier.template and _extends(earlier, key) and key != "daemon_list" and not is_list and not is_chosen
    ):
        message = f"{actor} replaces {name}, and with it what {source} added"
        fix = _FIRST if later.template else f"build on $({name})"
        yield _noting(finding("drops-entries", later.location, message, fix), earlier)
    elif later.location.file == earlier.location.file:
        if not (is_chosen or is_list or earlier.template) and fold(later.name) == fold(earlier.name):
            message = f"{actor} sets {name} again, so its value on line {earlier.location.line} is lost"
            yield _noting(
                finding("set-twice", later.location, message, _FIRST if later.template else ""), earlier
            )
    elif site.is_new(later.location) and not site.is_new(earlier.location):
        message = f"{actor} replaces {name}, which {earlier.location.file} sets"
        yield _noting(finding("overwrites", later.location, message), earlier)


def _noting(found: Diagnostic, other: Definition) -> Diagnostic:
    return evolve(found, notes=(Diagnostic(f"{other.name} is set here", other.location, "note"),))
