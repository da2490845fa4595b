"""The table of built-in functions. An entry feeds the evaluator, the help, the manual and a test."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any, Final, TypeVar

from attrs import frozen

from classad.compile import Code, Compiler, constant, constant_of
from classad.syntax.nodes import Call
from classad.values import ERROR, fold

MANY: Final = sys.maxsize

_Body = TypeVar("_Body", bound=Callable[..., Any])


@frozen
class Builtin:
    """A plain function maps its arguments' values to a value, and depends on nothing else.

    A special form gets the call's node and a compiler instead, and returns the closure.
    """

    name: str
    body: Callable[..., Any]
    least: int
    most: int
    examples: Mapping[str, str]
    special: bool = False
    clock: bool = False  # whether the value can change with the time alone
    random: bool = False  # whether two calls at the same time can differ

    def compile(self, call: Call, sub: Compiler) -> Code:
        if not self.least <= len(call.arguments) <= self.most:
            return constant(ERROR)
        if self.special:
            return self.body(call, sub)  # type: ignore[no-any-return]
        body, arguments = self.body, [sub(argument) for argument in call.arguments]
        known = [constant_of(argument) for argument in arguments]
        if None not in known:
            return constant(body(*known))
        return lambda my, target, env: body(*[argument(my, target, env) for argument in arguments])


BUILTINS: Final[dict[str, Builtin]] = {}


def builtin(
    name: str, least: int, most: int, examples: Mapping[str, str], **traits: bool
) -> Callable[[_Body], _Body]:
    def register(body: _Body) -> _Body:
        BUILTINS[fold(name)] = Builtin(name, body, least, most, examples, **traits)
        return body

    return register
