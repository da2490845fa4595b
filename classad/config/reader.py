"""The statements that configuration, submit files and transforms have in common.

They are assignments, `@=` blocks, conditionals, `include`, `use`, `error` and `warning`. A dialect
adds its own by overriding `Reader.command`. No statement ever runs a program.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Final, TypeVar

from attrs import evolve

from classad.config import templates
from classad.config.conditions import Conditions
from classad.config.files import BYTE_ORDER_MARK, Files
from classad.config.macros import Definition, MacroSet
from classad.config.text import SPACE, Text, abridged
from classad.diagnostics import Diagnostic, InputError, Location, did_you_mean
from classad.values import fold

MAX_NESTING: Final = 20  # includes and templates inside one another
MAX_INCLUDES: Final = 10_000  # in all

NAME: Final = re.compile(r"[A-Za-z0-9_./]+")
_HIDDEN_SPACE: Final = re.compile(r"[\w.+]*+[ \t]*+\xa0", re.ASCII)  # as in text copied from a web page
_STATEMENT: Final = re.compile(r"(?as)([^\s=:]*+)\s*+([^=:@]*+)(=|:|@=)\s*+")

Answer = TypeVar("Answer")


class Reader:
    """Reads statements into a set of macros."""

    def __init__(self, macros: MacroSet, files: Files, folder: str = "") -> None:
        self.macros = macros
        self.files = files
        self.folder = folder  # where a relative name is looked for first
        self.warnings: list[Diagnostic] = []  # for everyone who reads the file
        self.findings: list[Diagnostic] = []  # for lint: HTCondor refuses or frowns on what we read well
        self.paths: list[str] = []
        self.conditional = False  # whether an `if` used a macro, and so may go otherwise for another daemon
        self._open: list[tuple[str, Text]] = []  # each include or template being read, and its line
        self._template = ""
        self._included = 0

    def command(self, line: Text, rest: Iterator[Text]) -> bool:
        """Obey a statement of the dialect's own, which may take more lines. False if this is none."""
        return False

    def ask(self, question: Callable[[MacroSet], Answer]) -> Answer:
        """Find out what a statement leads to. A configuration notes the answers that depend on the host."""
        return question(self.macros)

    def varies_by_host(self, name: Text) -> bool:
        return False

    def is_of_no_host(self, name: Text) -> bool:
        """Whether this names a file of each host's own, while we read as no host in particular."""
        return False

    def template(self, category: str, name: Text) -> templates.Template:
        known = templates.templates()
        wanted = f"{category}:{name.text}"
        if fold(wanted) not in known or not (self._template or templates.exists(category, name.text)):
            hint = did_you_mean(
                wanted, [known[key].name for key in known if templates.exists(*key.split(":"))]
            )
            raise name.error(f"there is no template {wanted}{hint}")
        return known[fold(wanted)]

    def resolve(self, name: str) -> str:
        return self.files.find(name, self.folder)

    def warn(self, text: Text, code: str, message: str, fix: str = "") -> None:
        self.warnings.append(evolve(text.diagnostic(message), severity="warning", code=code, fix=fix))

    def read_file(self, path: str) -> None:
        text = self.files.text(path)
        if text is None:
            raise InputError("no such file", Location(path))
        self.paths.append(path)
        self.read_text(text, path)

    def note_byte_order_mark(self, text: str, file: str) -> None:
        if text.startswith(BYTE_ORDER_MARK):
            message = "the file starts with a byte order mark, and HTCondor refuses or misreads it"
            fix = "save the file as UTF-8 without a BOM"
            self.findings.append(Diagnostic(message, Location(file, 1, 1), "error", "byte-order-mark", fix))

    def read_text(self, text: str, file: str) -> None:
        self.note_byte_order_mark(text, file)
        lines = text.removeprefix(BYTE_ORDER_MARK).split("\n")
        self.read_lines(self._continued(Text.line(file, *line) for line in enumerate(lines, 1)))

    def _continued(self, lines: Iterable[Text]) -> Iterator[Text]:
        """Trimmed lines, each joined to the next if it ends in a backslash."""
        parts: list[Text] = []
        for line in map(Text.strip, lines):
            if line.text.startswith("#"):
                if not parts:
                    yield line
                    continue
                if not line.text.endswith("\\"):
                    message = "HTCondor ends the continued value at this comment, and adds its last character"
                    self.warn(line, "comment-in-continuation", message, "end the comment with \\, or move it")
                line = line.slice(len(line.text) - 1)
            if line.text.endswith("\\"):
                parts.append(line.slice(0, -1))
            else:
                yield Text.join([*parts, line]) if parts else line
                parts = []
        if parts:
            yield Text.join(parts)

    def read_lines(self, lines: Iterator[Text]) -> None:
        conditions = Conditions(self.ask)
        for line in lines:
            if _is_blank(line) or conditions.take(line):
                continue
            if not conditions.active:
                continue
            if found := _HIDDEN_SPACE.match(line.text):
                raise line.slice(found.end() - 1, found.end()).error("a no-break space; type a plain one")
            if not self.command(line, lines):
                self._statement(line, lines)
        conditions.finish()
        self.conditional |= conditions.uses_macros and not self._template

    def _statement(self, line: Text, rest: Iterator[Text]) -> None:
        found = _STATEMENT.match(line.text)
        if not found:
            if not re.fullmatch(r"\[\S*", line.text):  # a [section] heading means nothing
                raise line.error("expected NAME = value")
            return
        name, between = line.slice(*found.span(1)), line.slice(*found.span(2)).strip()
        value, keyword = line.slice(found.end()), fold(name.text).removeprefix("@")
        if found[3] == ":" and keyword == "use":
            self.use(self.macros.expand(between).text, value)
        elif found[3] == ":" and keyword == "include":
            self._include(between, value)
        elif found[3] == ":" and keyword == "error":
            raise line.error(self.macros.expand(value).text)
        elif found[3] == ":" and keyword == "warning":
            self.warn(line, "warning-statement", self.macros.expand(value).text)
        else:
            self.irregular(name, between, found[3])
            self.assign(name, _block(line, value.text, rest) if found[3] == "@=" else value)

    def irregular(self, name: Text, between: Text, operator: str) -> None:
        """Take note of an assignment that has words before its `=`, or `:` in place of it."""
        if between.text:
            message = f"HTCondor ignores this, and sets {name.text} to what follows the first '{operator}'"
            self.warn(between, "missing-equals", message, f"write {name.text} = ...")
        elif operator == ":":
            message = "':' in place of '=' is obsolete"
            self.findings.append(Diagnostic(message, name.location, "warning", "colon-assignment"))

    def assign(self, name: Text, value: Text) -> None:
        spelt = self.macros.expand(name).text
        if not NAME.fullmatch(spelt):
            raise name.error(f"{spelt[:80]!r} is not a name: use letters, digits, '_' and '.'")
        self.macros.define(Definition(spelt, value, name.location, template=self._template))

    def _include(self, options: Text, target: Text) -> None:
        words = re.fullmatch(r"(ifexists?\b)?\s*(?:(command|output)(?:\s+into\s+(\S+))?)?", options.text)
        if not words:
            raise options.error("include takes only ifexist, command and into")
        saved = words[3] is not None
        named = options.slice(*words.span(3)) if saved else target
        is_pipe, path = self.ask(partial(self._included_file, named)) if saved or not words[2] else (True, "")
        if path and (saved or not is_pipe):
            self.include(path, target)
        elif words[2] or is_pipe:
            raise program_refusal(target, "include that file in its place")
        elif not words[1] and not self.is_of_no_host(named):
            raise target.error(f"cannot include {self.macros.expand(named).text.strip(SPACE)}: no such file")

    def _included_file(self, named: Text, macros: MacroSet) -> tuple[bool, str]:
        """Whether this is a program to run, and the path of the file, if there is one."""
        name = macros.expand(named).text.strip(SPACE)
        return name.endswith("|"), self.existing(name)

    def existing(self, name: str) -> str:
        path = self.resolve(name)
        return path if path and self.files.text(path) is not None else ""

    def include(self, path: str, line: Text) -> None:
        self._enter(self.files.absolute(path), line)
        self.read_file(path)
        self._open.pop()

    def _enter(self, what: str, line: Text) -> None:
        self._included += 1
        if self._included > MAX_INCLUDES:
            raise line.error(f"more than {MAX_INCLUDES:,} includes and templates")
        if len(self._open) >= MAX_NESTING:
            looped = any(what == other for other, _ in self._open)
            message = "this includes itself without end" if looped else "includes are nested too deeply"
            places = dict.fromkeys(text.location for _, text in reversed(self._open))
            notes = [
                Diagnostic("included from here", place, "note") for place in places if place != line.location
            ]
            raise InputError(Diagnostic(message, line.location, notes=abridged(notes)))
        self._open.append((what, line))

    def use(self, category: str, names: Text) -> None:
        arguments = ""
        for name, given in templates.calls(names):
            template = self.template(category, name)
            if given is not None or self._template:
                arguments = given or ""
            elif templates.with_arguments(template.sets, arguments) != templates.with_arguments(
                template.sets, ""
            ):
                message = f"HTCondor gives {name.text} the arguments of the template before it"
                self.warn(name, "inherited-arguments", message, "put it on a use line of its own")
            if templates.with_arguments(f"$({template.needs}?)", arguments) == "0" and template.needs:
                raise name.error(
                    f"{template.name} needs {template.needs} argument{'s' if template.needs > 1 else ''}"
                )
            if template.unmodelled and not self._template:
                self.warn(name, "unmodelled", f"{template.name} is not modelled: {template.unmodelled}")
            self._enter(template.name, name)
            outer, self._template = self._template, self._template or template.name
            body, place = templates.with_arguments(template.sets, arguments), name.location
            self.read_lines(self._continued(Text.made(line, place) for line in body.split("\n")))
            self._template = outer
            self._open.pop()


def program_refusal(text: Text, then: str) -> InputError:
    fix = f"run it yourself, save its output in a file, and {then}"
    return text.error("this needs a program's output, and reading a file never runs a program", fix)


def _is_blank(line: Text) -> bool:
    return not line.text.strip(SPACE) or line.text[0] == "#"


def _block(first: Text, tag: str, rest: Iterator[Text]) -> Text:
    """The lines up to `@tag`, without blank ones and comments."""
    parts: list[Text] = []
    for line in rest:
        if line.text == f"@{tag}":
            return Text.join(parts[:-1]) if parts else first.slice(len(first.text))
        if not _is_blank(line):
            parts += [line, Text.made("\n", line.piece_at(len(line.text)).location)]
    raise first.error(f"this block has no closing @{tag}")
