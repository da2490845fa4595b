"""`if`, `elif`, `else` and `endif` (manual: "Conditionals in Configuration")."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Final

from attrs import define

from classad.config import templates
from classad.config.functions import constant
from classad.config.macros import MacroSet
from classad.config.text import SPACE, Text
from classad.values import fold, is_true

VERSION: Final = (25, 7, 2)

_KEYWORD: Final = re.compile(r"(?ai):?(if|elif|else|endif)(?:\s+|$)")
_WORDS: Final = {"true": True, "yes": True, "t": True, "false": False, "no": False, "f": False}
_NUMBER: Final = r"-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"


@define
class _Block:
    opened: Text
    active: bool
    settled: bool  # no later branch can be taken
    past_else: bool = False


class Conditions:
    """The blocks that are open in one file."""

    def __init__(self, ask: Callable[[Callable[[MacroSet], bool]], bool]) -> None:
        self._ask = ask
        self._blocks: list[_Block] = []
        self.uses_macros = False

    @property
    def active(self) -> bool:
        return not self._blocks or self._blocks[-1].active

    def take(self, line: Text) -> bool:
        """Obey the line if it is one of the four."""
        found = _KEYWORD.match(line.text)
        if not found:
            return False
        keyword = fold(found[1])
        self.uses_macros |= "$" in line.text
        if keyword == "if":
            self._blocks.append(_Block(line, False, settled=not self.active))
        elif not self._blocks:
            raise line.error(f"this {keyword} has no if")
        block = self._blocks[-1]
        if keyword == "endif":
            self._blocks.pop()
            return True
        if block.past_else:
            raise line.error(f"{keyword} cannot follow else")
        block.past_else = keyword == "else"
        test = partial(holds, line.slice(found.end()))
        block.active = not block.settled and (block.past_else or self._ask(test))
        block.settled |= block.active
        return True

    def finish(self) -> None:
        if self._blocks:
            raise self._blocks[-1].opened.error("this if has no endif")


def holds(condition: Text, macros: MacroSet) -> bool:
    text = macros.expand(condition).text.strip(SPACE)
    test = text.removeprefix("!").strip(SPACE)
    result = False if not test and "$" in condition.text else _simple(fold(test), macros)
    if result is None and macros.evaluate:
        # A transform may test an expression, but HTCondor takes a false one for a fault of syntax.
        result = is_true(constant(test, macros.env, macros.evaluate)) or None
    if result is None:
        raise condition.error(
            f"if takes a boolean, a number, 'defined NAME' or a version test, not {text[:80]!r}",
            "put the expression in a macro, and write: if $INT(THAT_MACRO)",
        )
    return result != text.startswith("!")


def _simple(test: str, macros: MacroSet) -> bool | None:
    if test in _WORDS:
        return _WORDS[test]
    if re.fullmatch(_NUMBER, test, re.ASCII):
        return float(test) != 0
    if found := re.fullmatch(
        r"(?a)version\s*(!?)([<=>]?)(=?)\s*v?(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?", test
    ):
        negated, order, or_equal, *numbers = found.groups()
        other = tuple(int(part) for part in numbers if part)
        ours = VERSION[: len(other)]
        actual = "<" if ours < other else ">" if ours > other else "="
        return (actual == (order or "=") or (actual == "=" and bool(or_equal))) != bool(negated)
    if found := re.fullmatch(r"(?a)defined\s+use\s+(\w+)(?::(\w*))?", test):
        return templates.exists(found[1], found[2] or "")
    if found := re.fullmatch(r"(?a)defined(?:\s+([\w./]+))?", test):
        name = found[1] or ""
        value = macros.lookup(name)
        return bool(value.text) if value else name in _WORDS or bool(re.fullmatch(_NUMBER, name))
    return None
