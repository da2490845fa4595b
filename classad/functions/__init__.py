"""The built-in functions: the registry, and a module for each family (manual: "Predefined Functions")."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from classad.ad import Ad
from classad.compile import Code, Compiler
from classad.functions import (
    clock,
    conversions,
    evaluation,
    jobs,
    lists,
    numbers,
    patterns,
    string_lists,
    strings,
    users,
    versions,
)
from classad.functions.registry import BUILTINS, Builtin
from classad.syntax.nodes import Call, Expr, forget_derived
from classad.values import ERROR, Value, fold

if TYPE_CHECKING:
    from classad.evaluate import Env

__all__ = ["BUILTINS", "FAMILIES", "Builtin", "compile_call", "lookup", "register"]

# Importing a family enters its functions in the registry.
FAMILIES: Final = {
    "Types and conversion": conversions,
    "Numbers": numbers,
    "Lists": lists,
    "Strings": strings,
    "String lists": string_lists,
    "Versions": versions,
    "Regular expressions": patterns,
    "Time": clock,
    "Evaluation": evaluation,
    "Arguments and environments": jobs,
    "Users": users,
}

_registered: Final[dict[str, Builtin]] = {}


def lookup(name: str) -> Builtin | None:
    key = fold(name)
    return BUILTINS.get(key) or _registered.get(key)


def register(name: str, function: Callable[[list[Value], Ad], Value]) -> None:
    """Add a program's own function, which gets the arguments' values and the ad that holds the call.

    As in HTCondor, a built-in function of the same name wins. The function may read or do anything, so
    no call of it is ever skipped.
    """

    def form(sub: Compiler, *arguments: Expr) -> Code:
        codes = [sub(argument) for argument in arguments]

        def run(my: Ad, target: Ad | None, env: Env) -> Value:
            env.draws += 1  # what drew a random number is evaluated again
            return function([code(my, target, env) for code in codes], my)

        return run

    _registered[fold(name)] = Builtin(form, name, [], {}, takes="nodes", clock=True, random=True)
    forget_derived()


def compile_call(call: Call, sub: Compiler) -> Code:
    """An unknown function parses, and evaluates to error until a program registers it."""
    if built_in := BUILTINS.get(fold(call.name)):
        return built_in.compile(call, sub)

    def run(my: Ad, target: Ad | None, env: Env) -> Value:
        function = lookup(call.name)
        return function.compile(call, sub)(my, target, env) if function else ERROR

    return run
