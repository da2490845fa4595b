"""Functions that steer evaluation."""

from classad.compile import Code, Compiler, choice
from classad.functions.registry import builtin
from classad.syntax.nodes import Call
from classad.values import UNDEFINED, Value


@builtin("ifThenElse", 3, 3, {"ifThenElse(2 > 1, 10, 20)": "10"}, special=True)
def if_then_else(call: Call, sub: Compiler) -> Code:
    """Evaluate the second argument if the first is true, and otherwise the third."""
    return choice(*map(sub, call.arguments))


@builtin("isUndefined", 1, 1, {"isUndefined(Missing)": "true"})
def is_undefined(value: Value) -> bool:
    """Whether the value is undefined."""
    return value is UNDEFINED


@builtin("time", 0, 0, {"time() >= 0": "true"}, special=True, clock=True)
def time(call: Call, sub: Compiler) -> Code:
    """The present time, in seconds since 1970."""
    return lambda my, target, env: env.now
