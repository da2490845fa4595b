"""A pool's configuration, as one daemon or tool sees it (manual: "Introduction to Configuration")."""

from __future__ import annotations

import builtins
import contextlib
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final

from attrs import evolve

from classad.config import knobs
from classad.config.files import BYTE_ORDER_MARK, Files
from classad.config.functions import number
from classad.config.layers import (
    EVERYONE,
    HOST_FACTS,
    HOST_NAMES,
    ROLES,
    Audience,
    Layer,
    LayerContents,
    Reading,
    ReadStep,
)
from classad.config.loading import ConfigReader
from classad.config.macros import Definition, Expander, MacroSet
from classad.config.policy import known_keys, policy_text, reached
from classad.config.text import Piece, Text, split_list
from classad.config.unmodelled import setting_warnings
from classad.diagnostics import Diagnostic, InputError, Location
from classad.syntax.nodes import Expr
from classad.values import as_int, fold

if TYPE_CHECKING:
    from classad.config.recorded import Assignment
    from classad.functions.users import UserMap

DAEMONS: Final = ("NEGOTIATOR", "STARTD", "SCHEDD", "SUBMIT", "DEFRAG")


class Config:
    """Immutable. Knob names are case-blind, and HTCondor's defaults lie beneath what the files set.

    What is set can depend on who reads it, so each daemon takes its own `view`. That of a captured pool is
    the configuration which that daemon had.
    """

    def __init__(self, reading: Reading, layer: Layer, views: dict[Hashable, Config] | None = None) -> None:
        self._reading, self._layer, self._outcome = reading, layer, layer.read(reading)
        self._views = {} if views is None else views  # all views of one layer share this
        self._expansions: dict[str, Text | None] = {}
        self.findings = self._outcome.findings  # for lint alone
        self.paths = self._outcome.paths  # of the files read, in order

    def __reduce__(self) -> tuple[Any, ...]:
        return _of_steps, (self._reading, self._layer.all_steps())

    def _then(self, steps: Iterable[ReadStep], reading: Reading | None = None) -> Config:
        reading = reading or self._reading
        return Config(reading, Layer(self._layer, steps, reading.files))

    def extended(self, paths: Iterable[str | os.PathLike[str]], audience: Audience = EVERYONE) -> Config:
        """With more files, read last. Lay a change for some hosts on the pool's Config, not on a view."""
        reading = self._reading
        if reading.files.sealed:
            reading = evolve(reading, files=Files(dict(reading.files.answers)))
        return self._then([ReadStep("path", os.fspath(path), "", audience) for path in paths], reading)

    def with_text(self, text: str, name: str = "<text>", audience: Audience = EVERYONE) -> Config:
        return self._then([ReadStep("text", name, text, audience)])

    def with_values(self, values: Mapping[str, str], audience: Audience = EVERYONE) -> Config:
        return self._then([ReadStep("value", knob, text, audience) for knob, text in values.items()])

    def with_steps(self, steps: Iterable[ReadStep]) -> Config:
        return self._then(steps)

    def seeded(self, seed: int) -> Config:
        """With other draws for `$RANDOM_CHOICE` and `$RANDOM_INTEGER`."""
        return self if seed == self._reading.seed else Config(evolve(self._reading, seed=seed), self._layer)

    def kind_of_startd(self, is_ignored: Callable[[str], object]) -> Hashable:
        """Equal for two machines' views if the startd's settings are, leaving some keys aside."""
        own = [key for key in known_keys(self.macros, ("startd",)) if not is_ignored(key.rpartition(".")[2])]
        return self._outcome if HOST_FACTS.isdisjoint(reached(self.macros, own)) else self

    def above(self, values: Mapping[str, str]) -> Config:
        """As if these had been set before the first file was read."""
        first = [ReadStep("value", knob, text) for knob, text in values.items()]
        return _of_steps(self._reading, [*first, *self._layer.all_steps()])

    def on_host(self, facts: Mapping[str, str]) -> Config:
        """As read where DETECTED_CPUS, HOSTNAME and the like are these, so that each `if` sees them."""
        return self.view(self.subsystem, self._reading.local_name, facts=facts)

    def view(
        self, subsystem: str, local_name: str = "", *, host: str = "", facts: Mapping[str, str] | None = None
    ) -> Config:
        """As a daemon such as STARTD reads it. `host` is that daemon's name; `facts` are as for `on_host`.

        Machines get one and the same view if nothing that a startd reads differs between them.
        """
        own = self._reading
        known = {**own.facts, **{fold(name): text for name, text in facts.items()}} if facts else own.facts
        subsystem, host = subsystem.upper(), host or own.name
        if (subsystem, local_name, host, known) == (own.subsystem, own.local_name, own.name, own.facts):
            return self
        who = (subsystem, local_name, *known.items())
        if (host, who) not in self._views:
            reading = evolve(own, subsystem=subsystem, local_name=local_name, name=host, facts=known)
            outcome = self._layer.read(reading)
            is_shared = host and subsystem in ROLES["startd"] and not _reads_host_name(outcome, reading)
            alike = (outcome if is_shared else host, who)
            if alike not in self._views:
                self._views[alike] = Config(reading, self._layer, self._views)
            self._views[host, who] = self._views[alike]
        return self._views[host, who]

    @property
    def subsystem(self) -> str:
        return self._reading.subsystem

    @property
    def host(self) -> str:
        """The name of a daemon that has this view; empty if it is no host's in particular."""
        return self._reading.name

    @property
    def has_roles(self) -> bool:
        """Whether some of it is for some daemons only, as in a capture."""
        return any(step.audience != EVERYONE for step in self._layer.all_steps())

    def views(self, subsystem: str) -> builtins.list[Config]:
        """The subsystem's view on no host in particular, and on a host of each set that has its own files."""
        audiences = [step.audience for step in self._layer.all_steps()]
        hosts = [who.hosts[0] for who in audiences if who.hosts and who.includes(subsystem, who.hosts[0])]
        return builtins.list(dict.fromkeys([self.view(subsystem, host=host) for host in ("", *hosts)]))

    def embedded(self) -> dict[str, Any]:
        """Data, fit for JSON, from which `from_embedded` gives this again with no file at hand."""
        for view in [view for daemon in DAEMONS for view in self.views(daemon)]:
            view._map_texts()
        reading = self._reading
        return {
            "files": dict(reading.files.answers),
            "environ": dict(reading.environ),
            "host": dict(reading.facts),
            "steps": [step.to_json() for step in self._layer.all_steps()],
        }

    @classmethod
    def from_embedded(cls, data: Mapping[str, Any]) -> Config:
        reading = Reading(Files(data["files"], sealed=True), data["environ"], data["host"])
        return _of_steps(reading, [ReadStep.from_json(*step) for step in data["steps"]])

    def as_read(self, change: Callable[[str, str], str] = lambda name, value: value) -> Config:
        """Just what has been read of this so far, as each daemon and host read it. It needs no files.

        `change` is given each name and value, and returns the value to keep.
        """
        from classad.config.recorded import steps_for

        return _of_steps(Reading(Files(sealed=True), {}, {}), steps_for(self._read_by_each(), change))

    def settings_read(self) -> Iterator[tuple[str, str]]:
        """The names and values that `as_read` would keep."""
        distinct = {id(found): found[1] for found in self._read_by_each().values()}
        return ((name, value) for assignments in distinct.values() for name, value, *_ in assignments)

    def _read_by_each(self) -> dict[tuple[str, str], tuple[tuple[str, ...], builtins.list[Assignment]]]:
        from classad.config.recorded import assignments_read, map_assignments

        for subsystem in [subsystem for subsystems in ROLES.values() for subsystem in subsystems]:
            self.views(subsystem)
        readers, found = dict(self._layer.readers), {}
        for (subsystem, host), outcome in readers.items():
            if outcome not in found:
                reading = evolve(self._reading, subsystem=subsystem, name=host)
                view, macros = self.view(subsystem, host=host), _in_force(outcome, reading)
                assignments = assignments_read(outcome, macros, {*reading.looked_up, *known_keys(macros)})
                found[outcome] = outcome.paths, [*assignments, *map_assignments(view._map_texts())]
        return {who: found[outcome] for who, outcome in readers.items()}

    def policy_text(self) -> str:
        """A configuration of just what bears on matching and policy, with the macros that it uses."""
        tool, *daemons = (view._outcome.macros(view._reading) for view in (self, *map(self.view, DAEMONS)))
        return policy_text(tool, daemons)

    @property
    def files(self) -> Files:
        """Read a file that a setting names through this, and `embedded` will hold it."""
        return self._reading.files

    @cached_property
    def macros(self) -> MacroSet:
        """The macros in force, which the caller must not change."""
        return _in_force(self._outcome, self._reading)

    @cached_property
    def _expander(self) -> Expander:
        return Expander(self.macros)

    @property
    def readers(self) -> builtins.list[Config]:
        """This, and each daemon's view if that may differ by more than a prefix."""
        if not self._outcome.conditional:
            return [self]
        return [self, *(view for daemon in DAEMONS for view in self.views(daemon))]

    @cached_property
    def warnings(self) -> tuple[Diagnostic, ...]:
        found = [
            each for config in self.readers for each in (*config._outcome.warnings, *setting_warnings(config))
        ]
        if not self.has_roles:
            return tuple(dict.fromkeys(found))
        # Hosts share most of their files, and a capture has a copy for each.
        return tuple(
            {(each.message, each.location and each.location.source): each for each in found[::-1]}.values()
        )[::-1]

    @property
    def definitions(self) -> tuple[Definition, ...]:
        """Every assignment as written, in the order read, overridden ones too."""
        return tuple(definition for definition in self.macros.definitions if definition.source != "default")

    def definition(self, knob: str) -> Definition | None:
        """The assignment in force, if there is one."""
        self._reading.looked_up.add(key := fold(knob))
        macro = self.macros.macro(key)
        return macro.definition if macro and macro.definition.source != "default" else None

    def is_set(self, knob: str) -> bool:
        return self.definition(knob) is not None

    def location(self, knob: str) -> Location | None:
        definition = self.definition(knob)
        return definition.location if definition else None

    def names(self, prefix: str = "") -> builtins.list[str]:
        """The knobs that are set, as spelt, and without this view's own prefix."""
        found: dict[str, str] = {}
        for key, macro in self.macros.table.items():
            own = next((len(own) for own in self.macros.prefixes if key.startswith(own)), 0)
            if key.startswith(fold(prefix), own) and macro.definition.source != "default":
                found.setdefault(key[own:], macro.definition.name[own:])
        return builtins.list(found.values())

    def raw(self, knob: str) -> Text | None:
        """The value with its macros not expanded."""
        self._reading.looked_up.add(key := fold(knob))
        return self.macros.lookup(key)

    def expansion(self, knob: str) -> Text | None:
        """The expanded value, which knows where its pieces were written. An empty one is None."""
        if knob not in self._expansions:
            raw = self.raw(knob)
            value = raw and self._expander.expand(raw, knob)
            self._expansions[knob] = value if value and value.text else None
        return self._expansions[knob]

    def expand(self, text: str) -> str:
        return self._expander.expand(Text.line("<text>", 0, text)).text

    def pieces(self, knob: str) -> builtins.list[Piece]:
        value = self.expansion(knob)
        return builtins.list(value.pieces()) if value else []

    def locate(self, knob: str, offset: int, length: int = 1) -> Location | None:
        """Where a part of the expanded value was written."""
        value = self.expansion(knob)
        return value.piece_at(offset, length).location if value else None

    def text(self, knob: str) -> str | None:
        value = self.expansion(knob)
        return value.text if value else None

    @cached_property
    def user_maps(self) -> dict[str, UserMap]:
        """The maps that this daemon gives to `userMap()`, for an `Env`."""
        from classad.functions.users import UserMap

        return {name: UserMap(self._map_text(name)) for name in self.map_names}

    @property
    def map_names(self) -> builtins.list[str]:
        return self.list(f"{self.subsystem}_CLASSAD_USER_MAP_NAMES")

    def _map_texts(self) -> dict[str, str]:
        texts = {}
        with contextlib.suppress(InputError):  # a run that needs the map reports that
            for name in self.map_names:
                texts[name] = self._map_text(name)
        return texts

    def _map_text(self, name: str) -> str:
        file = self.expansion(f"CLASSAD_USER_MAPFILE_{name}")
        if file is None:
            return self.text(f"CLASSAD_USER_MAPDATA_{name}") or ""
        folder = os.path.dirname(self.paths[0]) if self.paths else ""
        beside = os.path.join(folder, os.path.basename(file.text))
        for path in (self.files.find(file.text, folder), beside):
            if (text := self.files.text(path)) is not None:
                return text.removeprefix(BYTE_ORDER_MARK)
        raise file.error(f"there is no file {file.text} for the map {name}", f"copy it to {beside}")

    def _typed(self, knob: str, or_default: bool = False) -> Text | None:
        value = self.expansion(knob)
        if value and value.text.strip():
            return value
        entry = knobs.knobs().get(fold(knob))
        built_in = entry and (entry.fallback or (entry.default if or_default else ""))
        return self._expander.expand(Text.line("<default>", 0, built_in)) if built_in else None

    def expr(self, knob: str) -> Expr | None:
        value = self._typed(knob)
        return value.expr() if value else None

    def list(self, knob: str) -> builtins.list[str]:
        value = self._typed(knob)
        return split_list(value.text) if value else []

    def _number(self, knob: str, wanted: str, default: float) -> float:
        value = self._typed(knob, or_default=True)
        result = number(value.text) if value else default
        if result is None:
            assert value
            raise value.error(f"{knob} must be {wanted}, not {value.text[:80]!r}")
        return result

    def integer(self, knob: str, default: int = 0) -> int:
        return as_int(self._number(knob, "a whole number", default))

    def real(self, knob: str, default: float = 0.0) -> float:
        return float(self._number(knob, "a number", default))

    def boolean(self, knob: str, default: bool = False) -> bool:
        return bool(self._number(knob, "true or false", default))


def load_config(
    paths: Iterable[str | os.PathLike[str]] = (),
    environ: Mapping[str, str] | None = None,
    subsystem: str = "TOOL",
    local_name: str = "",
) -> Config:
    """Read files and folders in order. `environ` serves `$ENV()`; its `_CONDOR_` variables beat them."""
    steps = [ReadStep("path", os.fspath(path)) for path in paths]
    reading = Reading(Files(), dict(environ or {}), {}, subsystem.upper(), local_name)
    return _of_steps(reading, [*steps, ReadStep("environment")])


def _of_steps(reading: Reading, steps: Iterable[ReadStep]) -> Config:
    return Config(reading, Layer(None, steps, reading.files))


def _in_force(outcome: LayerContents, reading: Reading) -> MacroSet:
    macros = outcome.macros(reading)
    ConfigReader(macros, reading.files).use_automatic_templates()
    return macros


def _reads_host_name(outcome: LayerContents, reading: Reading) -> bool:
    """Whether a setting of the startd's does. Many others do, such as CONDOR_ADMIN, and decide nothing."""
    if outcome.reads_host_name is None:
        macros = _in_force(outcome, reading)
        own = known_keys(macros, ("general", "startd"))
        keys = reached(macros, [key for key in own if "local_config_" not in key])  # those have been followed
        outcome.reads_host_name = not HOST_NAMES.isdisjoint(keys)
    return outcome.reads_host_name
