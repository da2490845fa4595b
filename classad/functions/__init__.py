"""The built-in functions: the registry, and a module for each family."""

from classad.compile import Code, Compiler, constant
from classad.functions import evaluation  # noqa: F401  (importing a family registers it)
from classad.functions.registry import BUILTINS, Builtin
from classad.syntax.nodes import Call
from classad.values import ERROR, fold


def lookup(name: str) -> Builtin | None:
    return BUILTINS.get(fold(name))


def compile_call(call: Call, sub: Compiler) -> Code:
    """An unknown function parses, and evaluates to error."""
    function = lookup(call.name)
    return function.compile(call, sub) if function else constant(ERROR)
