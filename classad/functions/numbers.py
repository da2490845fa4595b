"""Rounding, powers and random numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final

from classad.functions.arguments import ANY, AS_NUMBER, LIST_OR_ANY, ArgumentKind, always_error, to_real
from classad.functions.registry import builtin
from classad.values import ERROR, INT_MAX, INT_MIN, Error, ListValue, Value, wrap

if TYPE_CHECKING:
    from classad.evaluate import Env

_NO_STEP: Final = 1e-8  # quantize leaves a value alone if the step is no larger


def _rounding(name: str, direction: Callable[[float], int], doc: str, examples: dict[str, str]) -> None:
    @builtin(name, [AS_NUMBER], examples, strictness=always_error, doc=doc)
    def rounded(number: float) -> Value:
        return direction(number) if INT_MIN <= number <= INT_MAX else ERROR


_rounding("floor", math.floor, "Round down.", {"floor(-2.5)": "-3", "floor(undefined)": "error"})
_rounding("ceiling", math.ceil, "Round up.", {"ceiling(2.1)": "3"})
_rounding("ceil", math.ceil, "Another name for `ceiling`.", {'ceil("2.1")': "3"})
_rounding("round", round, "Round to the nearest integer, and a half to the even one.", {"round(2.5)": "2"})


@builtin("pow", [AS_NUMBER, AS_NUMBER], {"pow(2, 10)": "1024", "pow(2, -1)": "0.5"}, strictness=always_error)
def power(base: float, exponent: float) -> Value:
    """Raise to a power. The result is an integer if both are and the exponent is not negative."""
    if type(base) is int and type(exponent) is int and exponent >= 0:
        return wrap(pow(base, exponent, 2**64))
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):  # C's pow() gives an infinity or NaN
        if base < 0 and exponent % 1:
            return math.nan
        return math.copysign(math.inf, base) if float(exponent) % 2 == 1 else math.inf


@builtin(
    "quantize",
    [ANY, LIST_OR_ANY],
    {"quantize(1000, 128)": "1024", "quantize(3, {2, 4, 8})": "4", "quantize(9, {2, 4, 8})": "16"},
)
def quantize(number: Value, step: Value) -> Value:
    """Round up to a multiple of the step. Given a list, choose its first member that is large enough, or
    else a multiple of its last. An undefined argument gives error."""
    real = to_real(number)
    if isinstance(real, Error):
        return ERROR
    if type(step) is ListValue:
        sizes, step = step, 0
        for step in map(sizes.value, range(len(sizes.items))):
            size = to_real(step)
            if isinstance(size, Error):
                return ERROR
            if size >= real:
                return step
    size = to_real(step)
    if isinstance(size, Error):
        return ERROR
    if abs(size) <= _NO_STEP:
        return number
    if type(number) is int and type(step) is int:
        return wrap(-(-number // step) * step)
    steps = real / size
    return (math.copysign(math.ceil(steps), steps) if math.isfinite(steps) else steps) * size


@builtin(
    "random",
    [ArgumentKind(int, float)],
    {"random(1)": "0", "random() < 1.0": "true"},
    takes="env",
    strictness=always_error,
    random=True,
)
def random(env: Env, limit: Any = 1.0) -> Value:
    """A random number from zero up to, but not including, the limit (by default 1.0), and of its type."""
    if limit <= 0:
        return ERROR
    return env.draw().randrange(limit) if type(limit) is int else env.draw().random() * float(limit)
