"""What each operator does to values: the one place that says so (manual: "ClassAd Operators").

In a strict operator error beats undefined, and undefined beats a wrong type.
"""

import operator
from collections.abc import Callable
from math import copysign, inf, isfinite
from typing import Any, Final, TypeAlias

from classad.values import (
    ERROR,
    INT_MAX,
    INT_MIN,
    LITERAL_TYPES,
    NUMBER_TYPES,
    UNDEFINED,
    AbsTime,
    Error,
    RelTime,
    Undefined,
    Value,
    fold,
    to_bytes,
    wrap,
)

BinaryOperator: TypeAlias = Callable[[Any, Any], Value]
Truth: TypeAlias = bool | Undefined | Error


def refuse(left: object, right: object = None) -> Undefined | Error:
    """The result of a strict operator whose operands do not suit it."""
    if left is ERROR or right is ERROR:
        return ERROR
    return UNDEFINED if left is UNDEFINED or right is UNDEFINED else ERROR


# Logic


def truth(value: Any) -> Truth:
    """A value as `&&`, `||`, `!` and `? :` see it."""
    if type(value) in NUMBER_TYPES:
        return bool(value)
    return UNDEFINED if value is UNDEFINED else ERROR


def logical_not(value: Value) -> Value:
    value = truth(value)
    return not value if type(value) is bool else value


def _logical(decisive: bool) -> BinaryOperator:
    def apply(left: Value, right: Value) -> Value:
        left = truth(left)
        if left is decisive or left is ERROR:
            return left
        right = truth(right)
        return right if right is decisive or right is ERROR or left is not UNDEFINED else UNDEFINED

    return apply


# Comparison


# Python's own operators, which are all there is to comparing two integers or two reals.
COMPARISONS: Final[dict[str, Callable[[Any, Any], bool]]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _comparison(compare: Callable[[Any, Any], bool]) -> BinaryOperator:
    def apply(left: Any, right: Any) -> Value:
        kind = type(left)
        if kind is type(right):
            if kind in NUMBER_TYPES:
                return compare(left, right)
            if kind is str:
                if left.isascii() and right.isascii():
                    return compare(left.lower(), right.lower())
                return compare(to_bytes(fold(left)), to_bytes(fold(right)))
            if kind is AbsTime or kind is RelTime:
                return compare(left.seconds, right.seconds)
        elif kind in NUMBER_TYPES and type(right) in NUMBER_TYPES:
            if kind is float or type(right) is float:
                return compare(float(left), float(right))  # the integer loses its low bits
            return compare(left, right)
        return refuse(left, right)

    return apply


def identical(left: Value, right: Value) -> Value:
    """`=?=`: the same type and value, with case. It is never undefined."""
    kind = type(left)
    if kind in LITERAL_TYPES:
        return kind is type(right) and left == right
    return ERROR if isinstance(left, type(right)) or isinstance(right, kind) else False


def not_identical(left: Value, right: Value) -> Value:
    same = identical(left, right)
    return same if same is ERROR else not same


# Arithmetic


def _arithmetic(
    integers: Callable[[int, int], int],
    reals: Callable[[float, float], float] | None,
    times: Callable[[Any, Any], Value] = refuse,
) -> BinaryOperator:
    def apply(left: Any, right: Any) -> Value:
        kind, other = type(left), type(right)
        if (kind is int or kind is bool) and (other is int or other is bool):
            try:
                whole = integers(left, right)
            except ZeroDivisionError:
                return ERROR
            return whole if INT_MIN <= whole <= INT_MAX else wrap(whole)
        if (kind is float or kind in NUMBER_TYPES) and (other is float or other in NUMBER_TYPES):
            if reals is None:
                return ERROR
            real = reals(left, right)
            return ERROR if real == inf else real  # -inf and NaN come through
        return times(left, right)

    return apply


def _divide_integers(left: int, right: int) -> int:
    if left >= 0 and right > 0:
        return left // right
    quotient = abs(left) // abs(right)
    return min(quotient, INT_MAX) if (left < 0) == (right < 0) else -quotient


def _remainder(left: int, right: int) -> int:
    return left % abs(right) if left >= 0 else -(-left % abs(right))


def _divide_reals(left: float, right: float) -> float:
    return left / right if right else left * copysign(inf, right)


def _shifted(moment: AbsTime, seconds: float) -> Value:
    return AbsTime(wrap(moment.seconds + int(seconds)), moment.offset) if isfinite(seconds) else ERROR


def _add_times(left: Value, right: Value) -> Value:
    match left, right:
        case (AbsTime() as moment, RelTime(span)) | (RelTime(span), AbsTime() as moment):
            return _shifted(moment, span)
        case RelTime(first), RelTime(second):
            return RelTime(first + second)
    return refuse(left, right)


def _subtract_times(left: Value, right: Value) -> Value:
    match left, right:
        case AbsTime() as moment, RelTime(span):
            return _shifted(moment, -span)
        case (AbsTime(), AbsTime()) | (RelTime(), RelTime()):
            return RelTime(float(left.seconds - right.seconds))  # type: ignore[union-attr]
    return refuse(left, right)


def _multiply_times(left: Any, right: Any) -> Value:
    span, factor = (left, right) if type(left) is RelTime else (right, left)
    if type(span) is RelTime and type(factor) in (int, float):
        return RelTime(span.seconds * factor)
    return refuse(left, right)


def _divide_times(left: Any, right: Any) -> Value:
    if type(left) is RelTime and type(right) in (int, float):
        return RelTime(_divide_reals(left.seconds, right))
    return refuse(left, right)


def negate(value: Value) -> Value:
    if type(value) is int:
        return wrap(-value)
    if type(value) is float:
        return -value
    return RelTime(-value.seconds) if type(value) is RelTime else refuse(value)


def affirm(value: Value) -> Value:
    return value if type(value) in (int, float, RelTime) else refuse(value)


# Bits


def _bitwise(combine: Callable[[int, int], int]) -> BinaryOperator:
    def apply(left: Value, right: Value) -> Value:
        if type(left) is int and type(right) is int:
            return wrap(combine(left, right))
        return refuse(left, right)

    return apply


def _places(count: int) -> int:
    """A count outside the word shifts every bit out."""
    return count if 0 <= count < 64 else 64


def complement(value: Value) -> Value:
    return ~value if type(value) is int else refuse(value)


BINARY: Final[dict[str, BinaryOperator]] = {
    "||": _logical(decisive=True),
    "&&": _logical(decisive=False),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "&": _bitwise(operator.and_),
    **{symbol: _comparison(compare) for symbol, compare in COMPARISONS.items()},
    "=?=": identical,
    "=!=": not_identical,
    "<<": _bitwise(lambda number, count: number << _places(count)),
    ">>": _bitwise(lambda number, count: number >> _places(count)),
    ">>>": _bitwise(lambda number, count: number % 2**64 >> _places(count)),
    "+": _arithmetic(operator.add, operator.add, _add_times),
    "-": _arithmetic(operator.sub, operator.sub, _subtract_times),
    "*": _arithmetic(operator.mul, operator.mul, _multiply_times),
    "/": _arithmetic(_divide_integers, _divide_reals, _divide_times),
    "%": _arithmetic(_remainder, None),
}

UNARY: Final[dict[str, Callable[[Any], Value]]] = {
    "-": negate,
    "+": affirm,
    "!": logical_not,
    "~": complement,
}
