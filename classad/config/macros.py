"""Macro definitions and their expansion (manual: "Configuration File Macros").

A macro is text, expanded when it is looked up. Only a reference to the macro being defined is
replaced at once.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Final, Literal, TypeAlias

from attrs import Factory, define, frozen

from classad.config import functions
from classad.config.text import Text, abridged
from classad.diagnostics import Diagnostic, InputError, Location
from classad.evaluate import Env
from classad.limits import make_room
from classad.values import fold

MAX_VALUE: Final = 4 * 2**20  # characters in one expanded value
MAX_DEPTH: Final = 1_000  # macros that are each defined by the next
_MAX_PASSES: Final = 100  # names that are built from other names, as in $(LIMIT_$(KIND))

Lookup: TypeAlias = Callable[[str], "Text | None"]
Source: TypeAlias = Literal["file", "environment", "default"]

# `$$(...)` is matched only to be passed over. A function's arguments end at the first `)`.
_REFERENCE: Final = re.compile(
    r"""(?ax) \$\$\w*
    | \$(?P<env>ENV)?\( (?P<name>[\w./]*+)
        (?::(?P<default>(?>\([^)]{0,4096}+\)|[\w./$ ,\\:]){0,4096}+))? \)
    | \$(?P<function>F(?i:[pnxdqabfwu]*)|RANDOM_CHOICE|RANDOM_INTEGER|CHOICE|SUBSTR|INT|REAL|STRING|EVAL
        |BASENAME|DIRNAME) \( (?P<arguments>[^)]{0,16384}+) \)"""
)


def references(text: str) -> Iterator[re.Match[str]]:
    return (found for found in _REFERENCE.finditer(text) if found[0][1] != "$")


def names_used(text: str) -> list[str]:
    """The keys of the macros that a value names itself. A function's argument may or may not be one."""
    names = []
    for found in references(text):
        if found["function"]:
            names += [argument.strip() for argument in found["arguments"].split(",")]
        else:
            names += ([] if found["env"] else [found["name"]]) + names_used(found["default"] or "")
    return [fold(name) for name in names]


def unset_macros(text: Text, raw: Lookup) -> dict[str, Text]:
    """By name, the references with no default to macros that are not set, here or in the macros used."""
    unset: dict[str, Text] = {}
    pending, seen = [text], {"dollar"}
    while pending:
        text = pending.pop()
        for found in references(text.text):
            if not found["name"] or found["env"] or fold(found["name"]) in seen:
                continue
            value = raw(fold(found["name"]))
            if value is None and found["default"] is not None:
                continue
            seen.add(fold(found["name"]))
            if value is None:
                unset[found["name"]] = text.slice(*found.span())
            else:
                pending.append(value)
    return unset


@frozen
class Definition:
    """One `NAME = value`, as written."""

    name: str
    written: Text
    location: Location  # of the name; for a template's setting, of the `use` line
    source: Source = "file"
    template: str = ""  # such as POLICY:Desktop


@frozen
class Macro:
    definition: Definition  # the latest
    value: Text  # with references to the macro's earlier value replaced


def _nothing(key: str) -> None:
    return None


@define(eq=False)
class MacroSet:
    """Macros by key, and what expansion needs besides them."""

    beneath: Lookup = _nothing  # defaults
    prefixes: tuple[str, ...] = ()  # such as "startd.", strongest first
    environ: Mapping[str, str] = Factory(dict)
    table: dict[str, Macro] = Factory(dict)
    definitions: list[Definition] = Factory(list)  # overridden ones too
    folder: str = ""  # what $Ff() takes a relative path from
    evaluate: functions.Evaluate | None = None  # in a transform, $EVAL() and `if` see the job
    env: Env = Factory(Env)

    def macro(self, key: str) -> Macro | None:
        for prefix in self.prefixes:
            if macro := self.table.get(prefix + key):
                return macro
        return self.table.get(key)

    def lookup(self, key: str) -> Text | None:
        macro = self.macro(key)
        return macro.value if macro else self.beneath(key)

    def define(self, definition: Definition) -> None:
        key = fold(definition.name)
        own = {key, *(key.removeprefix(prefix) for prefix in self.prefixes)}
        value = definition.written
        if "$" in value.text:
            value = Expander(self).resolve(value, own, definition.name)
        self.definitions.append(definition)
        self.table[key] = Macro(definition, value)

    def expand(self, text: Text, within: str = "") -> Text:
        return Expander(self).expand(text, within) if "$" in text.text else text


class Expander:
    """Expands each macro once, so it serves only for as long as no macro changes."""

    def __init__(self, macros: MacroSet, lookup: Lookup | None = None) -> None:
        self.macros = macros
        self.lookup = lookup or macros.lookup
        self.functions_called: set[str] = set()
        self._finished: dict[str, Text | None] = {}
        self._active: dict[str, Text] = {}  # each macro being expanded, and the reference to it

    def expand(self, text: Text, within: str = "") -> Text:
        """The text with all its references replaced. `within` names it in notes."""
        text = self._expand(text, within)
        if "$(" not in text.text:
            return text
        return self._replace(
            text, lambda found, written: Text.made("$", written) if _is_dollar(found) else None
        )

    def resolve(self, text: Text, keys: set[str], within: str) -> Text:
        """The text with only its references to these keys replaced, by their values as written."""

        def earlier(found: re.Match[str], reference: Text) -> Text | None:
            if found["function"]:
                is_own = found["function"][0] == "F" and fold(found["arguments"]) in keys
                return self._call(found, reference) if is_own else None
            if found["env"] or fold(found["name"]) not in keys:
                return None
            value = self.lookup(fold(found["name"]))
            if value and value.text:
                return value.used(reference, within)
            return self.resolve(_default(found, reference), keys, within)

        return self._replace(text, earlier)

    def expand_defined(self, text: Text) -> Text:
        """The text with only its references to defined macros replaced. The rest are for a later reader."""

        def defined(found: re.Match[str], reference: Text) -> Text | None:
            is_macro = found["name"] and not found["env"]
            return self.value(found["name"], reference) if is_macro else None

        return self._replace(text, defined)

    def value(self, name: str, reference: Text) -> Text | None:
        """A macro's expansion, in which $(DOLLAR) still stands."""
        key = fold(name)
        if key in self._finished:
            return self._finished[key]
        value = self.lookup(key)
        if value and "$" in value.text:
            self._check_depth(key, reference)
            self._active[key] = reference
            try:
                value = self._expand(value, name)
            finally:
                del self._active[key]
        self._finished[key] = value
        return value

    def _check_depth(self, key: str, reference: Text) -> None:
        if key in self._active:
            loop = [*list(self._active.values())[list(self._active).index(key) + 1 :], reference]
            names = " -> ".join(text.text for text in [reference, *loop][:12])
            raise _refusal(f"macros refer to each other without end: {names}", loop[0], loop[1:])
        if len(self._active) >= MAX_DEPTH:
            raise reference.error(f"a chain of more than {MAX_DEPTH:,} macros")
        if len(self._active) == 30:
            make_room()

    def _expand(self, text: Text, within: str) -> Text:
        def meaning(found: re.Match[str], reference: Text) -> Text | None:
            if found["function"]:
                return self._call(found, reference)
            if found["env"]:
                given = self.macros.environ.get(
                    found["name"], "UNDEFINED" if found["default"] is None else ""
                )
                return Text.made(given, reference) if given else _default(found, reference)
            if _is_dollar(found):
                return None
            value = self.value(found["name"], reference)
            if value and (value.text or self._is_written(found)):
                return value.used(reference, within)
            return _default(found, reference)

        for _ in range(_MAX_PASSES):
            if "$" not in text.text or (expanded := self._replace(text, meaning)) is text:
                return text
            before, text = text, expanded
        raise before.error(f"the value still has references after {_MAX_PASSES} rounds of expansion")

    def _is_written(self, found: re.Match[str]) -> bool:
        """A default stands in for an empty value, but not for one that only expands to nothing."""
        written = found["default"] and self.lookup(fold(found["name"]))
        return bool(written and written.text)

    def _call(self, found: re.Match[str], reference: Text) -> Text:
        def value(name: str) -> str | None:
            text = self.value(name, reference)
            return text.text if text else None

        self.functions_called.add(found["function"])
        macros = self.macros
        call = functions.MacroCall(
            found["function"], found["arguments"], value, macros.evaluate, macros.env, macros.folder
        )
        try:
            return Text.made(call.result(), reference)
        except functions.BadCall as problem:
            raise reference.error(f"${found['function']}(): {problem}") from None

    def _replace(self, text: Text, meaning: Callable[[re.Match[str], Text], Text | None]) -> Text:
        """One pass from left to right. The same object comes back if nothing was replaced."""
        parts, position, size = [], 0, len(text.text)
        for found in references(text.text):
            reference = text.slice(*found.span())
            replacement = meaning(found, reference)
            if replacement is None:
                continue
            parts += [text.slice(position, found.start()), replacement]
            position = found.end()
            size += len(replacement.text) - len(found[0])
            if size > MAX_VALUE:
                message = f"the value grows past {MAX_VALUE >> 20} MiB as its macros expand"
                raise _refusal(message, reference, list(reversed(self._active.values())))
        return Text.join([*parts, text.slice(position)]) if parts else text


def _is_dollar(found: re.Match[str]) -> bool:
    return fold(found[0]) == "$(dollar)"


def _default(found: re.Match[str], reference: Text) -> Text:
    start = len(found[0]) - 1 - len(found["default"] or "")
    return reference.slice(start, len(found[0]) - 1)


def _refusal(message: str, reference: Text, others: list[Text]) -> InputError:
    notes = [Diagnostic(f"by way of {text.text}", text.location, "note") for text in others]
    return InputError(Diagnostic(message, reference.location, notes=abridged(notes)))
