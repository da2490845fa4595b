"""A pool's configuration, as one daemon or tool sees it (manual: "Introduction to Configuration")."""

from __future__ import annotations

import builtins
import contextlib
import os
from collections.abc import Iterable, Mapping
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, Final

from attrs import evolve, frozen

from classad.config import knobs
from classad.config.files import BYTE_ORDER_MARK, Files
from classad.config.functions import number
from classad.config.loading import ConfigReader
from classad.config.macros import Definition, Expander, Macro, MacroSet
from classad.config.text import Piece, Text, split_list
from classad.config.unmodelled import setting_warnings
from classad.diagnostics import Diagnostic, InputError, Location
from classad.evaluate import Env
from classad.syntax.nodes import Expr
from classad.values import as_int, fold

if TYPE_CHECKING:
    from classad.functions.users import UserMap

DAEMONS: Final = ("NEGOTIATOR", "STARTD", "SCHEDD", "SUBMIT", "DEFRAG")
_KINDS: Final = "master collector negotiator schedd shadow startd starter submit tool"


@frozen
class _Step:
    """One thing that was read: a `path`, a named `text`, a knob's `value` or the `environment`."""

    kind: str
    name: str = ""
    text: str = ""


@frozen
class _Reading:
    """Who reads, and what is known before the first file."""

    files: Files
    environ: Mapping[str, str]
    host: Mapping[str, str]
    subsystem: str = "TOOL"
    local_name: str = ""


class Config:
    """Immutable. Knob names are case-blind, and HTCondor's defaults lie beneath what the files set.

    What a file sets can depend on who reads it, so a view reads the same files again, from memory.
    """

    def __init__(self, reading: _Reading, parent: Config | None = None, steps: Iterable[_Step] = ()) -> None:
        self._reading, self._parent, self._steps = reading, parent, tuple(steps)
        self._views: dict[tuple[str, str], Config] = {}
        self._expansions: dict[str, Text | None] = {}
        self._read: MacroSet = _copy(parent._read) if parent else _no_macros(reading)
        self.findings: tuple[Diagnostic, ...] = parent.findings if parent else ()  # for lint alone
        self.paths: tuple[str, ...] = parent.paths if parent else ()  # of the files read, in order
        self._warnings: tuple[Diagnostic, ...] = parent._warnings if parent else ()
        self._conditional: bool = parent._conditional if parent else False
        for step in self._steps:
            reader = ConfigReader(self._read, reading.files)
            _take(step, reader)
            self.findings += tuple(reader.findings)
            self.paths += tuple(reader.paths)
            self._conditional |= reader.conditional
            self._warnings += tuple(reader.warnings)

    def _all_steps(self) -> tuple[_Step, ...]:
        return (*self._parent._all_steps(), *self._steps) if self._parent else self._steps

    def __reduce__(self) -> tuple[Any, ...]:
        return Config, (self._reading, None, self._all_steps())

    def extended(self, paths: Iterable[str | os.PathLike[str]]) -> Config:
        reading = self._reading
        if reading.files.sealed:
            reading = evolve(reading, files=Files(dict(reading.files.answers)))
        return Config(reading, self, [_Step("path", os.fspath(path)) for path in paths])

    def with_text(self, text: str, name: str = "<text>") -> Config:
        return Config(self._reading, self, [_Step("text", name, text)])

    def with_values(self, values: Mapping[str, str]) -> Config:
        return Config(self._reading, self, [_Step("value", knob, text) for knob, text in values.items()])

    def above(self, values: Mapping[str, str]) -> Config:
        """As if these had been set before the first file was read."""
        first = [_Step("value", knob, text) for knob, text in values.items()]
        return Config(self._reading, None, [*first, *self._all_steps()])

    def on_host(self, facts: Mapping[str, str]) -> Config:
        """As read where DETECTED_CPUS, HOSTNAME and the like are these, so that each `if` sees them."""
        host = {**self._reading.host, **{fold(name): text for name, text in facts.items()}}
        return Config(evolve(self._reading, host=host), None, self._all_steps())

    def view(self, subsystem: str, local_name: str = "") -> Config:
        """As a daemon such as STARTD reads it."""
        who = (subsystem.upper(), local_name)
        if who == (self._reading.subsystem, self._reading.local_name):
            return self
        if who not in self._views:
            reading = evolve(self._reading, subsystem=who[0], local_name=local_name)
            self._views[who] = Config(reading, self._parent and self._parent.view(*who), self._steps)
        return self._views[who]

    def embedded(self) -> dict[str, Any]:
        """Data, fit for JSON, from which `from_embedded` gives this again with no file at hand."""
        for daemon in DAEMONS:
            with contextlib.suppress(InputError):  # a run that needs the map reports that
                _ = self.view(daemon).user_maps
        reading = self._reading
        return {
            "files": dict(reading.files.answers),
            "environ": dict(reading.environ),
            "host": dict(reading.host),
            "steps": [[step.kind, step.name, step.text] for step in self._all_steps()],
        }

    @classmethod
    def from_embedded(cls, data: Mapping[str, Any]) -> Config:
        reading = _Reading(Files(data["files"], sealed=True), data["environ"], data["host"])
        return cls(reading, None, [_Step(*step) for step in data["steps"]])

    def policy_text(self) -> str:
        """A configuration of just what bears on matching and policy, with the macros that it uses."""
        from classad.config.policy import policy_text

        return policy_text(self._read, [self.view(daemon)._read for daemon in DAEMONS])

    @property
    def files(self) -> Files:
        """Read a file that a setting names through this, and `embedded` will hold it."""
        return self._reading.files

    @cached_property
    def macros(self) -> MacroSet:
        """The macros in force, which the caller must not change."""
        macros = _copy(self._read)
        ConfigReader(macros, self.files).use_automatic_templates()
        return macros

    @cached_property
    def _expander(self) -> Expander:
        return Expander(self.macros)

    @property
    def readers(self) -> builtins.list[Config]:
        """This, and each daemon's view if that may differ by more than a prefix."""
        return [self, *map(self.view, DAEMONS)] if self._conditional else [self]

    @cached_property
    def warnings(self) -> tuple[Diagnostic, ...]:
        found = [each for config in self.readers for each in (*config._warnings, *setting_warnings(config))]
        return tuple(dict.fromkeys(found))

    @property
    def definitions(self) -> tuple[Definition, ...]:
        """Every assignment as written, in the order read, overridden ones too."""
        return tuple(definition for definition in self.macros.definitions if definition.source != "default")

    def definition(self, knob: str) -> Definition | None:
        """The assignment in force, if there is one."""
        macro = self.macros.macro(fold(knob))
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
        return self.macros.lookup(fold(knob))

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

        names = self.list(f"{self._reading.subsystem}_CLASSAD_USER_MAP_NAMES")
        return {name: UserMap(self._map_text(name)) for name in names}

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
        built_in = entry and (entry.fallback or entry.default * or_default)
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
    steps = [_Step("path", os.fspath(path)) for path in paths]
    reading = _Reading(Files(), dict(environ or {}), {}, subsystem.upper(), local_name)
    return Config(reading, None, [*steps, _Step("environment")])


def _take(step: _Step, reader: ConfigReader) -> None:
    if step.kind == "path":
        reader.read_path(step.name)
    elif step.kind == "text":
        reader.read_text(step.text, step.name)
    elif step.kind == "value":
        line = Text.line("<setting>", 0, f"{step.name} = {step.text}")
        reader.assign(line.slice(0, len(step.name)), line.slice(len(step.name) + 3).strip())
    else:
        reader.read_environment(reader.macros.environ)


def _no_macros(reading: _Reading) -> MacroSet:
    names = [name for name in (reading.local_name, reading.subsystem) if name]
    facts = {f"is{kind}": str(kind == fold(reading.subsystem)).lower() for kind in _KINDS.split()}
    facts |= {"subsystem": reading.subsystem, "localname": names[0], **reading.host}
    return MacroSet(partial(_default, facts), tuple(f"{fold(name)}." for name in names), reading.environ)


def _default(facts: Mapping[str, str], key: str) -> Text | None:
    text = facts.get(key) or knobs.defaults().get(key)
    return _default_text(text) if text else None


@cache
def _default_text(text: str) -> Text:
    return Text.line("<default>", 0, text)


def _copy(macros: MacroSet) -> MacroSet:
    table: dict[str, Macro] = dict(macros.table)
    return evolve(macros, table=table, definitions=list(macros.definitions), env=Env())
