"""Condor-style options from a table: one dash or two, abbreviated, with `:modifiers`.

argparse and click cannot read `-af:jh`, `-const` or `-format -%s`.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from typing import TypeVar

from attrs import Factory, define, frozen

from classad.diagnostics import InputError, did_you_mean
from classad.values import INT_MAX, INT_MIN

_T = TypeVar("_T")
_PATHS = ("FILE", "DIR", "PATH")


@frozen
class Option:
    """`-name VALUE...`. The last of `takes` may end in `...`: every word up to the next option."""

    name: str
    takes: str = ""
    help: str = ""
    aliases: tuple[str, ...] = ()
    shortest: int = 1  # letters that an abbreviation needs; among several that fit, the table's first wins
    modifiers: bool = False


@frozen
class Given:
    name: str
    values: tuple[str, ...]
    modifiers: str = ""


@define
class Arguments:
    given: list[Given] = Factory(list)  # in the order typed
    words: list[str] = Factory(list)

    def __contains__(self, name: str) -> bool:
        return any(option.name == name for option in self.given)

    def all(self, name: str) -> list[str]:
        return [value for option in self.given if option.name == name for value in option.values]

    def get(self, name: str) -> str | None:
        """The value of the option's last use."""
        values = self.all(name)
        return values[-1] if values else None

    def converted(self, name: str, convert: Callable[[str], _T], wanted: str) -> _T | None:
        text = self.get(name)
        try:
            return None if text is None else convert(text)
        except ValueError:
            raise InputError(f"-{name} needs {wanted}, not {text!r}") from None

    def integer(self, name: str) -> int | None:
        return self.converted(name, _int64, "a whole number")


def _int64(text: str) -> int:
    if not INT_MIN <= (number := int(text)) <= INT_MAX:
        raise ValueError(text)
    return number


HELP = Option("help", help="show this text")


@frozen
class Command:
    usage: str
    summary: str
    options: Sequence[Option]
    example: str
    run: Callable[[Arguments], int]  # returns the exit status

    def __call__(self, words: Sequence[str]) -> int:
        arguments = self.parse(words)
        if "help" in arguments:
            print(self.help())
            return 0
        return self.run(arguments)

    def parse(self, words: Sequence[str]) -> Arguments:
        arguments, pending = Arguments(), list(reversed(words))
        while pending:
            word = pending.pop()
            if word == "--":
                arguments.words += reversed(pending)
                break
            if _is_option(word):
                arguments.given.append(self._take(word, pending))
            else:
                arguments.words.append(word)
        return arguments

    def _take(self, word: str, pending: list[str]) -> Given:
        spelt, equals, attached = word.lstrip("-").partition("=")
        typed, _, modifiers = spelt.partition(":")
        option = self._find(typed)
        if equals and not option.takes:
            raise InputError(f"-{option.name} takes no value")
        pending += [attached] if equals else []
        if modifiers and not option.modifiers:
            raise InputError(f"-{option.name} takes no ':{modifiers}'")
        values = []
        for wanted in option.takes.split():
            if not pending:
                raise InputError(f"-{option.name} needs {option.takes}")
            if wanted in _PATHS and not pending[-1]:  # an unset shell variable must not mean this folder
                raise InputError(f"-{option.name} needs {option.takes}, but the name is empty")
            values.append(pending.pop())
            while wanted.endswith("...") and pending and not _is_option(pending[-1]):
                values.append(pending.pop())
        return Given(option.name, tuple(values), modifiers)

    def _find(self, typed: str) -> Option:
        spelt = {name: option for option in (*self.options, HELP) for name in (option.name, *option.aliases)}
        if typed in spelt:
            return spelt[typed]
        for name, option in spelt.items():
            if name.startswith(typed) and len(typed) >= option.shortest:
                return option
        hint = did_you_mean(f"-{typed}", [f"-{name}" for name in spelt])
        raise InputError(f"unknown option -{typed}{hint or '; -help lists them'}")

    def help(self) -> str:
        lines = [f"usage: {self.usage}", "", self.summary, ""]
        for option in (*self.options, HELP):
            if option.help:
                spelling = ", ".join(f"-{name}" for name in (option.name, *option.aliases))
                head = f"  {spelling} {option.takes}".rstrip() + "  "
                lines += textwrap.wrap(
                    option.help, 110, initial_indent=head.ljust(28), subsequent_indent=" " * 28
                )
        return "\n".join([*lines, "", "example:", textwrap.indent(self.example, "  ")])


def _is_option(word: str) -> bool:
    """A lone `-` is standard input, and `-3` is a number."""
    return word.startswith("-") and word.lstrip("-")[:1].isalpha()
