"""Version 1's ways to make an expression without text, and to add a function to the language."""

import inspect
from collections.abc import Callable
from typing import Any

from classad import functions, values
from classad.ad import Ad
from classad.api.classad2 import Built, ClassAd, ExprTree, attribute_name, live_env, to_expr, to_python
from classad.api.errors import ClassAdTypeError, ClassAdValueError
from classad.evaluate import evaluate
from classad.syntax import nodes
from classad.syntax.parser import is_identifier


def Attribute(name: str) -> Built:
    """A reference to the attribute of this name."""
    return Built.wrap(nodes.Reference(attribute_name(name)))


def Function(name: str, *arguments: object) -> Built:
    """A call. Each argument is converted as it would be in an ad."""
    return Built.wrap(nodes.Call(attribute_name(name), tuple(map(to_expr, arguments))))


def Literal(obj: object) -> Built:
    """A Python value as an expression. An expression is evaluated first."""
    return Built.wrap(to_expr(obj.simplify() if isinstance(obj, ExprTree) else obj))


def register(function: Callable[..., Any], name: str | None = None) -> None:
    """Let expressions call a Python function. One with a parameter `state` is also given the ad."""
    if not callable(function):
        raise ClassAdTypeError("function must be callable")
    name = function.__name__ if name is None else name
    if not is_identifier(name):
        raise ClassAdValueError(f"an expression cannot call {name!r}; give another name")
    wants_state = _takes_state(function)

    def call(arguments: list[values.Value], my: Ad) -> values.Value:
        state = {"state": ClassAd.wrap(my)} if wants_state else {}
        return evaluate(to_expr(function(*map(to_python, arguments), **state)), my, None, live_env())

    functions.register(name, call)


def _takes_state(function: Callable[..., Any]) -> bool:
    try:
        return "state" in inspect.signature(function).parameters
    except ValueError:  # some built-in functions have no signature
        return False
