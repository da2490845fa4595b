"""A configuration as layers of things to read, and what each reader makes of them.

What the files set can depend on who reads them: `if $(IsStartd)`, `include : $(HOSTNAME).config`, or a change
that is meant for some machines only. A `Layer` reads its steps again only for a reader who might find
something new. While it reads, it notes each question whose answer came from the host, such as "which file
does this `include` name?". It puts the same questions to the next host, and if the answers are the same, so
is the `LayerContents`. With `include ifexist : $(HOSTNAME).config` and one such file, 2,000 machines cost two
readings: one for "gpu1.config" and one for "no file".
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property, partial
from itertools import chain, repeat
from typing import Any, Final, TypeAlias, TypeVar

from attrs import Factory, define, evolve, frozen

from classad.config import knobs
from classad.config.files import Files
from classad.config.loading import ConfigReader
from classad.config.macros import Definition, Macro, MacroSet
from classad.config.text import Text
from classad.diagnostics import Diagnostic, InputError
from classad.evaluate import Env
from classad.values import fold

# The subsystems that read the files of each kind of host.
ROLES: Final = {
    "negotiator": ("NEGOTIATOR", "COLLECTOR", "DEFRAG", "MASTER", "TOOL"),
    "schedd": ("SCHEDD", "SHADOW", "SUBMIT", "DAGMAN"),
    "startd": ("STARTD", "STARTER"),
}
HOST_NAMES: Final = frozenset({"hostname", "full_hostname"})
HOST_FACTS: Final = HOST_NAMES.union(
    ("detected_cpus", "detected_cores", "detected_physical_cpus", "detected_memory", "memory")
)
_KINDS: Final = "master collector negotiator schedd shadow startd starter submit tool"

Answer = TypeVar("Answer")
Question: TypeAlias = Callable[["Reading"], Hashable]


@frozen
class Reading:
    """Who reads, and what is known before the first file."""

    files: Files
    environ: Mapping[str, str]
    facts: Mapping[str, str]  # of the host, by key, such as detected_cpus
    subsystem: str = "TOOL"
    local_name: str = ""
    name: str = ""  # of the daemon, such as ap1.example.org or glidein_7@node3.example.org
    looked_up: set[str] = Factory(set)  # the keys that anyone has asked any view for
    seed: int = 0  # of `$RANDOM_CHOICE` and `$RANDOM_INTEGER`

    def no_macros(self) -> MacroSet:
        names = [name for name in (self.local_name, self.subsystem) if name]
        facts = {f"is{kind}": str(kind == fold(self.subsystem)).lower() for kind in _KINDS.split()}
        facts |= {"subsystem": self.subsystem, "localname": names[0]}
        prefixes = tuple(f"{fold(name)}." for name in names)
        return MacroSet(
            partial(_default, facts | self.host_facts()), prefixes, self.environ, env=Env(seed=self.seed)
        )

    def host_facts(self) -> dict[str, str]:
        host = self.name.rpartition("@")[2]
        named = {"full_hostname": host, "hostname": host.partition(".")[0]} if host else {}
        return {**named, **self.facts}


@frozen
class Audience:
    """The daemons that read something. With no subsystems or no hosts, all do."""

    subsystems: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()  # names, or patterns with * and ?
    others: bool = False  # all but those hosts

    @classmethod
    def of(cls, roles: Iterable[str] = (), hosts: Iterable[str] = ()) -> Audience:
        """A host may be named without its domain. Hosts with no role mean those machines' startds."""
        patterns = [pattern for host in hosts for pattern in ([host] if "." in host else [host, f"{host}.*"])]
        roles = list(roles) or (["startd"] if patterns else [])
        if unknown := [role for role in roles if role not in ROLES]:
            raise InputError(f"there is no role {unknown[0]}; the roles are {', '.join(ROLES)}")
        return cls(tuple([subsystem for role in roles for subsystem in ROLES[role]]), tuple(patterns))

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(map(fold, self.hosts))

    @cached_property
    def _patterns(self) -> list[str]:
        return [host for host in self._names if "*" in host or "?" in host]

    def includes(self, subsystem: str, name: str) -> bool:
        if self.subsystems and subsystem not in self.subsystems:
            return False
        return not self.hosts or self._names_host(fold(name)) != self.others

    def _names_host(self, name: str) -> bool:
        return name in self._names or any(fnmatchcase(name, pattern) for pattern in self._patterns)


EVERYONE: Final = Audience()


@frozen(eq=False)
class ReadStep:
    """One thing to read: a `path`, a named `text`, a knob's `value`, the `environment` or `definitions`."""

    kind: str
    name: str = ""
    text: str = ""
    audience: Audience = EVERYONE

    def to_json(self) -> list[Any]:
        who = self.audience
        return [self.kind, self.name, self.text, [list(who.subsystems), list(who.hosts), who.others]]

    @classmethod
    def from_json(
        cls, kind: str, name: str, text: str, audience: Sequence[Any] = ((), (), False)
    ) -> ReadStep:
        return cls(kind, name, text, Audience(tuple(audience[0]), tuple(audience[1]), audience[2]))

    def take(self, reader: ConfigReader) -> None:
        if self.kind == "path":
            reader.read_path(self.name)
        elif self.kind == "text":
            reader.read_text(self.text, self.name)
        elif self.kind == "value":
            reader.assign(*_assignment(self.name, self.text, "<setting>", 0))
        elif self.kind == "definitions":
            import json

            saved = json.loads(self.text)
            reader.paths += saved["paths"]
            for name, value, file, line, source, template, *below in saved["definitions"]:
                spelt, written = _assignment(name, value, file, line)
                if below:
                    written = _block(value, file, below)
                reader.macros.define(Definition(name, written, spelt.location, source, template))
        else:
            reader.read_environment(reader.macros.environ)


@define(eq=False)
class LayerContents:
    """What some readers found. Nobody changes it once it is read."""

    table: dict[str, Macro] = Factory(dict)
    definitions: list[Definition] = Factory(list)
    findings: tuple[Diagnostic, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()
    paths: tuple[str, ...] = ()
    conditional: bool = False  # whether another daemon may find something else
    reads_host_name: bool | None = None  # in a setting that a startd reads; kept by `Config.view`

    def macros(self, reading: Reading) -> MacroSet:
        """A copy, for this reader to expand or add to."""
        return evolve(reading.no_macros(), table=dict(self.table), definitions=list(self.definitions))


class Layer:
    """Steps to take after those of the layer beneath."""

    def __init__(self, beneath: Layer | None, steps: Iterable[ReadStep], files: Files) -> None:
        self.beneath, self.steps, self._files = beneath, tuple(steps), files
        self.readers: dict[
            tuple[str, str], LayerContents
        ] = {}  # by subsystem and name: all who have read this
        self._found: dict[tuple[Hashable, ...], Question | LayerContents] = {}  # by the answers so far

    def all_steps(self) -> tuple[ReadStep, ...]:
        return (*self.beneath.all_steps(), *self.steps) if self.beneath else self.steps

    def read(self, reading: Reading) -> LayerContents:
        outcome = self._read(reading)
        who = reading.subsystem, reading.name
        # A machine's own reading knows its size, and is not replaced by one that only names it.
        if not reading.local_name and (who not in self.readers or (reading.name and reading.facts)):
            self.readers[who] = outcome
        return outcome

    def _read(self, reading: Reading) -> LayerContents:
        before = self.beneath.read(reading) if self.beneath else _NOTHING
        steps = tuple(
            [step for step in self.steps if step.audience.includes(reading.subsystem, reading.name)]
        )
        other_facts = frozenset(item for item in reading.facts.items() if item[0] not in HOST_FACTS)
        start: tuple[Hashable, ...] = (before, steps, reading.subsystem, reading.local_name, other_facts)
        answers, found = start, self._found.get(start)
        while callable(found):
            answers += (found(reading),)
            found = self._found.get(answers)
        if found is not None:
            return found
        outcome, asked = self._take(steps, before, reading)
        answers = start
        for question, answer in asked:
            self._found[answers] = question
            answers += (answer,)
        self._found[answers] = outcome
        return outcome

    def _take(
        self, steps: Iterable[ReadStep], before: LayerContents, reading: Reading
    ) -> tuple[LayerContents, list[tuple[Question, Hashable]]]:
        macros, watch = before.macros(reading), _Watch(reading)
        macros.beneath = partial(watch.look, macros.beneath)
        outcome = evolve(before, table=macros.table, definitions=macros.definitions, reads_host_name=None)
        outcome.conditional |= any(step.audience != EVERYONE for step in self.steps)
        for step in steps:
            reader = _WatchedReader(macros, self._files, watch)
            step.take(reader)
            outcome.findings += tuple(reader.findings)
            outcome.warnings += tuple(reader.warnings)
            outcome.paths += tuple(reader.paths)
            outcome.conditional |= reader.conditional
        return outcome, watch.asked


_NOTHING: Final = LayerContents()


class _Watch:
    """Notes what one reading asks about its host."""

    def __init__(self, reading: Reading) -> None:
        self.reading, self.asked = reading, list[tuple[Question, Hashable]]()

    def look(self, beneath: Callable[[str], Text | None], key: str) -> Text | None:
        if key in HOST_FACTS:
            self.asked.append((partial(_fact, key), _fact(key, self.reading)))
        return beneath(key)


class _WatchedReader(ConfigReader):
    def __init__(self, macros: MacroSet, files: Files, watch: _Watch) -> None:
        super().__init__(macros, files)
        self._watch = watch

    def ask(self, question: Callable[[MacroSet], Answer]) -> Answer:
        """The answer counts in place of the facts that it came from: many hosts give the same."""
        asked = self._watch.asked
        earlier, answer = len(asked), question(self.macros)
        if len(asked) > earlier:
            asked[earlier:] = [(partial(_ask_again, question, dict(self.macros.table)), answer)]
        return answer

    def varies_by_host(self, name: Text) -> bool:
        watch = _Watch(self._watch.reading)
        beneath = partial(watch.look, watch.reading.no_macros().beneath)
        evolve(self.macros, beneath=beneath).expand(name)
        return bool(watch.asked)

    def is_of_no_host(self, name: Text) -> bool:
        if not self.varies_by_host(name):
            return False
        self._watch.asked.append((_has_no_name, answer := _has_no_name(self._watch.reading)))
        return answer


def _fact(key: str, reading: Reading) -> str | None:
    return reading.host_facts().get(key)


def _has_no_name(reading: Reading) -> bool:
    return HOST_NAMES.isdisjoint(reading.host_facts())


def _ask_again(question: Callable[[MacroSet], Any], table: dict[str, Macro], reading: Reading) -> Any:
    return question(evolve(reading.no_macros(), table=table, env=Env()))


def _assignment(name: str, value: str, file: str, number: int) -> tuple[Text, Text]:
    line = Text.line(file, number, f"{name} = {value}")
    return line.slice(0, len(name)), line.slice(len(name) + 3).strip()


def _block(value: str, file: str, numbers: Sequence[int]) -> Text:
    lines = [
        Text.line(file, number, text)
        for number, text in zip(chain(numbers, repeat(0)), value.split("\n"), strict=False)
    ]
    return Text.join([part for line in lines for part in (line, Text.made("\n", line))][:-1])


def _default(facts: Mapping[str, str], key: str) -> Text | None:
    text = facts.get(key) or knobs.defaults().get(key)
    return _default_text(text) if text else None


@cache
def _default_text(text: str) -> Text:
    return Text.line("<default>", 0, text)
