"""The table of built-in functions. An entry feeds the evaluator, the help, the manual and a test.

The registry counts and converts the arguments and passes undefined and error through, so the body of a
function is only its idea. How many arguments it takes is read from the body's own signature.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final, Literal, TypeVar

from classad.ad import Ad
from classad.compile import Code, Compiler, constant, constant_of
from classad.functions.arguments import (
    ArgumentKind,
    BadArgument,
    Strictness,
    always_error,
    error_first,
    weight,
)
from classad.scope import opened
from classad.syntax.nodes import Call
from classad.values import ERROR, UNDEFINED, ListValue, Value, fold

if TYPE_CHECKING:
    from classad.evaluate import Env

MANY: Final = sys.maxsize

_Body = TypeVar("_Body", bound=Callable[..., Any])
_HAS_STAR_ARGUMENTS: Final = 0x04  # inspect.CO_VARARGS


class Builtin:
    """One function. What its body receives depends on `takes`:

    - "values": the arguments' values, and it depends on nothing else;
    - "env": the Env, then the values;
    - "nodes": a compiler, then the arguments unevaluated, and it returns the closure.
    """

    def __init__(
        self,
        body: Callable[..., Any],
        name: str,
        kinds: Sequence[ArgumentKind],
        examples: Mapping[str, str],
        *,
        takes: Literal["values", "env", "nodes"] = "values",
        strictness: Strictness = error_first,
        builds: bool = False,
        clock: bool = False,
        random: bool = False,
        doc: str = "",
    ) -> None:
        self.body = body
        self.name = name
        self.kinds = kinds  # of each argument; the last also serves any further ones
        self.examples = examples  # an expression and its value
        self.takes = takes
        self.strictness = strictness  # the result when arguments are not of their kind
        self.builds = builds  # whether the result can be a long string or list
        self.clock = clock  # whether the value can change with the time alone
        self.random = random  # whether two calls at the same time can differ
        self.doc = " ".join((doc or body.__doc__ or "").split())
        if strictness is always_error:
            self.doc += " An undefined argument gives error."
        self.special = takes != "values"
        code = body.__code__
        open_ended = bool(code.co_flags & _HAS_STAR_ARGUMENTS)
        self.parameters = code.co_varnames[self.special : code.co_argcount + open_ended]
        self.most = MANY if open_ended else len(self.parameters)
        self.least = len(self.parameters) - open_ended - len(body.__defaults__ or ())

    @property
    def signature(self) -> str:
        """How a call is written: `substr(text, offset[, length])`."""
        required, optional = self.parameters[: self.least], list(self.parameters[self.least :])
        if self.most == MANY:
            optional[-1] += "..."
        rest = "".join(f"[, {name}" for name in optional) + "]" * len(optional)
        return f"{self.name}({', '.join(required)}{rest if required else rest.replace(', ', '', 1)})"

    def apply(self, *values: Value) -> Value:
        """The value of a call of a function that is not special."""
        if not self.least <= len(values) <= self.most:
            return ERROR
        try:
            return self._convert_and_run(*values)  # type: ignore[no-any-return]
        except BadArgument:
            return ERROR

    def _kind(self, place: int) -> ArgumentKind:
        return self.kinds[min(place, len(self.kinds) - 1)]

    def _convert_and_run(self, *values: Any) -> Any:
        """A special function's first value is the Env."""
        kinds, converted, refused = self.kinds, [*values[: self.special]], []
        for place, value in enumerate(values[self.special :]):
            kind = kinds[place] if place < len(kinds) else kinds[-1]
            if type(value) in kind.types:
                converted.append(value)
            elif value is UNDEFINED or value is ERROR or (result := kind.convert(value)) is ERROR:
                refused.append(value)
            else:
                converted.append(result)
        return self.strictness(refused) if refused else self.body(*converted)

    def compile(self, call: Call, sub: Compiler) -> Code:
        if not self.least <= len(call.arguments) <= self.most:
            return constant(ERROR)
        if self.takes == "nodes":
            return self.body(sub, *call.arguments)  # type: ignore[no-any-return]
        arguments = [sub(argument) for argument in call.arguments]
        known: list[Any] = [constant_of(argument) for argument in arguments]
        kinds = [self._kind(place) for place in range(len(arguments))]
        arguments = [
            _opening(code) if kind.opened else code for code, kind in zip(arguments, kinds, strict=True)
        ]
        unknown = [place for place, value in enumerate(known) if value is None]
        if not self.special and not unknown and not weight(result := self.apply(*known)):
            return constant(result)
        if self.special or self.builds:
            return self._general(arguments, kinds)
        suited = all(
            value is None or type(value) in kind.types for value, kind in zip(known, kinds, strict=True)
        )
        if len(unknown) == 1 and suited:
            place = unknown[0]
            return self._with_one_unknown(arguments[place], known[:place], known[place + 1 :])
        return self._general(arguments, kinds)

    def _general(self, arguments: list[Code], kinds: list[ArgumentKind]) -> Code:
        body, special, builds = self.body, self.special, self.builds
        checked = [(argument, kind.types) for argument, kind in zip(arguments, kinds, strict=True)]

        def run(my: Ad, target: Ad | None, env: Env) -> Any:
            values: list[Any] = [env] if special else []
            call = body
            for argument, types in checked:
                values.append(value := argument(my, target, env))
                if type(value) not in types:
                    call = self._convert_and_run
            try:
                result = call(*values)
            except BadArgument as reason:
                return self._refused(reason, env)
            if builds and (steps := weight(result)):
                env.spend(steps)
            return result

        return run

    def _with_one_unknown(self, argument: Code, before: list[Value], after: list[Value]) -> Code:
        """The usual call in a policy: all else is constant, and was checked once."""
        body, types = self.body, self._kind(len(before)).types
        alone, first_of_two = not before and not after, not before and len(after) == 1

        def run(my: Ad, target: Ad | None, env: Env) -> Any:
            value = argument(my, target, env)
            try:
                if type(value) not in types:
                    return self._convert_and_run(*before, value, *after)
                if alone:
                    return body(value)
                return body(value, after[0]) if first_of_two else body(*before, value, *after)
            except BadArgument as reason:
                return self._refused(reason, env)

        return run

    def _refused(self, reason: BadArgument, env: Env) -> Value:
        env.failure = f"{self.name}: {reason}"
        return ERROR


def _opening(argument: Code) -> Code:
    def run(my: Ad, target: Ad | None, env: Env) -> Value:
        value = argument(my, target, env)
        return opened(value, my, target, env) if type(value) is ListValue else value

    return run


BUILTINS: Final[dict[str, Builtin]] = {}


def builtin(
    name: str, kinds: Sequence[ArgumentKind], examples: Mapping[str, str], **traits: Any
) -> Callable[[_Body], _Body]:
    """Enter a function in the table. The traits are the keyword arguments of `Builtin`."""

    def enter(body: _Body) -> _Body:
        BUILTINS[fold(name)] = Builtin(body, name, kinds, examples, **traits)
        return body

    return enter
