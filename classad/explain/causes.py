"""The words for each way in which undefined or error can begin."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final

from classad.ad import Ad
from classad.diagnostics import did_you_mean
from classad.explain.records import Cause, Side
from classad.explain.text import brief
from classad.functions import BUILTINS, lookup
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node, unwrap
from classad.values import ERROR, UNDEFINED, AbsTime, ListValue, RelTime, Value

_KINDS: Final = {
    bool: "a boolean",
    int: "an integer",
    float: "a real",
    str: "a string",
    AbsTime: "a time",
    RelTime: "a length of time",
    ListValue: "a list",
}


def missing(name: str, sides: tuple[Side, ...], nested: bool) -> Cause:
    ads = ["the nested ad"] * nested + [side.upper() for side in sides]
    return Cause("missing", f"{name} is missing from {' and '.join(ads)}", name, sides)


def no_target(name: str) -> Cause:
    return Cause("missing", f"{name} is missing: there is no TARGET ad", name, ("target",))


def written(name: str, value: Value, side: Side) -> Cause:
    return Cause("written", f"{name} is set to {brief(value)} in {side.upper()}", name)


def abandoned(reason: str) -> Cause:
    return Cause("cycle" if "cycle" in reason else "limit", reason)


def origin(expr: Expr, value: Value, values: Mapping[Expr, Value], refusal: str) -> Cause:
    """For a part that gave undefined or error though none of the parts in `values` did."""
    text = brief(expr, 60)
    parts = map(unwrap, nodes.children(expr))
    given = [values.get(part) if isinstance(part, Node) else part for part in parts]
    operands = [operand for operand in given if operand is not None]
    if type(expr) is nodes.Call and (cause := _of_call(expr, text, refusal)):
        return cause
    if not isinstance(expr, Node) or any(operand is value for operand in operands):
        return Cause("written", f"{brief(value)} is written in `{text}`")
    kinds = " and ".join([_kind(operand) for operand in operands[:4]])
    match expr, operands:
        case nodes.Call(), _:
            arguments = ", ".join([brief(operand, 30) for operand in operands[:6]])
            return Cause("function", f"`{text}` gives {brief(value)} for ({arguments})")
        case nodes.Binary("/" | "%"), [int() | float(), 0]:
            return Cause("types", f"`{text}` divides by zero")
        case nodes.Binary("+" | "-" | "*" | "/"), [int() | float(), int() | float()]:
            return Cause("types", f"`{text}` overflows")
        case nodes.Subscript(), [ListValue(items), int(index)] if not 0 <= index < len(items):
            return Cause("types", f"`{text}` asks for member {index} of a list of {len(items)}")
        case nodes.Subscript(), [Ad(), str(name)] if value is UNDEFINED:
            return Cause("missing", f"`{text}` finds no value for {name}", name)
        case nodes.Subscript(), [ListValue(), int()]:
            return Cause("written", f"the member `{text}` is {brief(value)}")
        case nodes.Logical() | nodes.Conditional(), _:
            wrong = [item for item in operands if item is not UNDEFINED and not isinstance(item, int | float)]
            kinds = _kind(wrong[0]) if wrong else kinds
            return Cause("types", f"`{text}` uses {kinds} as a condition")
    return Cause("types", f"`{text}` cannot be applied to {kinds}")


def _of_call(call: nodes.Call, text: str, refusal: str) -> Cause | None:
    function = lookup(call.name)
    if function is None:
        hint = did_you_mean(call.name, [known.name for known in BUILTINS.values()])
        return Cause("function", f"there is no function {call.name}{hint}")
    if not function.least <= len(call.arguments) <= function.most:
        return Cause("function", f"`{text}` has the wrong number of arguments for {function.signature}")
    return Cause("function", refusal) if refusal.startswith(f"{function.name}:") else None


def _kind(value: Value) -> str:
    if value is UNDEFINED or value is ERROR:
        return brief(value)
    return "an ad" if isinstance(value, Ad) else f"{_KINDS[type(value)]} ({brief(value, 30)})"
