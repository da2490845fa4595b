"""The statements of a submit file (manual: "Submitting a Job"). Each `queue` keeps the commands so far."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Final, NamedTuple

from attrs import Factory, define, frozen

from classad.config import Config, load_config
from classad.config.files import Files
from classad.config.macros import Definition, Expander, Macro, MacroSet
from classad.config.reader import NAME, Reader
from classad.config.templates import Template
from classad.config.text import Text
from classad.diagnostics import did_you_mean
from classad.values import fold
from schedd.submit.queue import QueueStatement, read_queue

_QUEUE: Final = re.compile(r"(?ai)(?:queue|iter(?:a|at|ate)?(?!\s*=))(?:\s+|$)")
_COMMAND_LINE, _APPENDED = "<command line>", "<-append>"
BY_DAGMAN: Final = "<DAGMan>"  # the file of the variables that it sets itself
_FROM_CONFIG: Final = ("arch", "opsys", "opsysandver", "opsysmajorver", "opsysver", "spool")
ALIASES: Final = {"clusterid": "cluster", "procid": "process", "itemindex": "row"}
# Before the first job there is no cluster or process yet, but `if` and `include` may still ask.
_BUILT_IN: Final = {
    "cluster": "1",
    "process": "0",
    "row": "0",
    "step": "0",
    "jobid": "$(ClusterId).$(ProcId)",
    "request_cpus": "$(RequestCpus)",
    "request_memory": "$(RequestMemory)",
    "islinux": "1",
    "iswindows": "0",
}


@define(eq=False)
class SubmitMacros(MacroSet):
    used: set[str] = Factory(set)  # keys that anything has asked for

    def macro(self, key: str) -> Macro | None:
        self.used.add(key)
        return self.table.get(key)


@frozen(eq=False)
class Batch:
    """A queue statement, and the commands as they stood there."""

    queue: QueueStatement
    table: dict[str, Macro]

    @property
    def executable(self) -> str:
        """As written. Where it changes, condor_submit starts a new cluster."""
        macro = self.table.get("executable") or self.table.get("cmd")
        return macro.value.text if macro else ""


class Variable(NamedTuple):
    """A macro that DAGMan sets for a node's submit file."""

    name: str
    value: str
    is_appended: bool  # so that it beats the file's own value
    place: tuple[str, int, str] | None = None  # the file, number and text of its VARS line, if it has one

    def definition(self) -> Definition:
        file, number, source = self.place or (BY_DAGMAN, 0, "")
        line, name = Text.line(file, number, source), re.escape(self.name.removeprefix("My."))
        found = re.search(rf"""(?<![\w])({name})\s*=\s*["']?""", source)
        at = line.slice(*found.span(1)) if found else line
        if found and source.startswith(self.value, found.end()):
            return Definition(self.name, line.slice(found.end(), found.end() + len(self.value)), at.location)
        return Definition(self.name, Text.made(self.value, at), at.location)


@frozen
class CommandLine:
    """What condor_submit is given beside the file."""

    macros: tuple[tuple[str, str], ...] = ()  # `name=value`: set before the file is read
    appended: tuple[str, ...] = ()  # `-append`: read before each queue statement, or else the only one
    folder: str = ""  # of a real submission: names count from here, and no queue statement means one job
    variables: tuple[Variable, ...] = ()  # of a DAG node, whose file too needs no queue statement
    description: str | None = None  # in place of the file's text

    @classmethod
    def of(
        cls, macros: Mapping[str, str] | None = None, append: Iterable[str] = (), folder: str = ""
    ) -> CommandLine:
        return cls(tuple((macros or {}).items()), tuple(append), folder)


class SubmitReader(Reader):
    macros: SubmitMacros

    def __init__(self, path: str, files: Files, environ: Mapping[str, str], config: Config | None) -> None:
        super().__init__(SubmitMacros(self._built_in, environ=environ), files, os.path.dirname(path))
        self.path = path
        self.config = config  # with none, templates are passed over
        self.batches: list[Batch] = []
        self._appended: list[Text] = []
        self.given: dict[Variable, Definition] = {}

    def read(self, command_line: CommandLine) -> None:
        self.folder = command_line.folder or self.folder
        for number, (name, value) in enumerate(command_line.macros, 1):
            line = Text.line(_COMMAND_LINE, number, f"{name}={value}")
            if not NAME.fullmatch(name):
                raise line.error(f"{name[:80]!r} is not a macro's name", "give an attribute as MY.Name=value")
            self.assign(line.slice(0, len(name)), line.slice(len(name) + 1).strip())
        lines = [Text.line(_APPENDED, n, text).strip() for n, text in enumerate(command_line.appended, 1)]
        self._appended = [line for line in lines if not _QUEUE.match(line.text)]
        self.given = {variable: variable.definition() for variable in command_line.variables}
        self._define_given(is_appended=False)
        if command_line.description is None:
            self.read_file(self.path)
        else:
            self.read_text(command_line.description, self.path)
        for statement in [line for line in lines if _QUEUE.match(line.text)]:
            if self.batches:
                raise statement.error("there is a queue statement already")
            self.command(statement, iter(()))
        if (command_line.folder or self.given) and not self.batches:
            self.command(Text.line(self.path, 0, "queue"), iter(()))

    def _define_given(self, is_appended: bool) -> None:
        for variable, definition in self.given.items():
            if variable.is_appended == is_appended:
                self.macros.define(definition)

    def _built_in(self, key: str) -> Text | None:
        if key in _FROM_CONFIG:
            return (self.config or load_config()).expansion(key)
        text = self.path if key == "submit_file" else _BUILT_IN.get(ALIASES.get(key, key))
        return Text.line("<default>", 0, text) if text else None

    def command(self, line: Text, rest: Iterator[Text]) -> bool:
        found = _QUEUE.match(line.text)
        if found:
            if line.location.file not in (self.path, _APPENDED):
                raise line.error("a queue statement cannot be in an included file")
            self.read_lines(iter(self._appended))
            self._define_given(is_appended=True)
            queue = read_queue(line, line.slice(found.end()), rest, self)
            self.batches.append(Batch(queue, dict(self.macros.table)))
            for key in queue.variables:  # a variable's last value does not outlive its statement
                self.macros.table.pop(key, None)
        elif "=" not in line.text and ":" not in line.text:
            word = line.text.split()[0] if line.text.split() else ""
            raise line.error(
                f"expected 'command = value' or a queue statement{did_you_mean(word, ['queue'])}"
            )
        return bool(found)

    def irregular(self, name: Text, between: Text, operator: str) -> None:
        if between.text or operator == ":":
            raise (between if between.text else name).error(f"expected '=' after {name.text}")

    def assign(self, name: Text, value: Text) -> None:
        if not name.text.startswith(("+", "-")):
            super().assign(name, value)
            return
        spelt = self.macros.expand(name).text
        if not NAME.fullmatch(spelt[1:]):
            raise name.error(f"{spelt[1:80]!r} is not an attribute's name")
        written = value if spelt[0] == "+" else value.slice(0, 0)
        self.macros.define(Definition(f"MY.{spelt[1:]}", written, name.location))

    def template(self, category: str, name: Text) -> Template:
        """`use template : Name` is the configuration's SUBMIT_TEMPLATE_<Name>."""
        wanted = f"{category}:{name.text}"
        if fold(category) not in ("template", "strict"):
            raise name.error(f"a submit file can use only a template, not {wanted}")
        if self.config is None or fold(category) == "strict":
            return Template(wanted)
        known = self.config.list("SUBMIT_TEMPLATE_NAMES")
        body = self.config.raw(f"SUBMIT_TEMPLATE_{name.text}")
        if body is None or fold(name.text) not in map(fold, known):
            hint = did_you_mean(name.text, known) or "; it comes from the access point's configuration"
            raise name.error(f"SUBMIT_TEMPLATE_NAMES does not list {name.text}{hint}")
        return Template(wanted, sets=Expander(self.config.macros).expand_defined(body).text)
