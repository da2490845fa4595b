"""What an expression can evaluate to (manual: "ClassAd Syntax", "Literals").

Values are plain bool, int, float and str, plus the types below. Test with `type(x) is int`, since
True is an int to Python. A string stands for bytes: UTF-8, with `surrogateescape` for the rest.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, Final, TypeAlias, final

from attrs import define, frozen

if TYPE_CHECKING:
    from classad.ad import Ad
    from classad.evaluate import Env
    from classad.syntax.nodes import Node

INT_MAX: Final = 2**63 - 1
INT_MIN: Final = -(2**63)


class _Singleton:
    __slots__ = ()

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return type(self).__name__.upper()

    def __reduce__(self) -> str:
        return repr(self)


@final
class Undefined(_Singleton):
    __slots__ = ()


@final
class Error(_Singleton):
    __slots__ = ()


UNDEFINED: Final = Undefined()
ERROR: Final = Error()


@frozen
class AbsTime:
    seconds: int  # since the epoch
    offset: int = 0  # seconds east of UTC; it changes how the time prints


@frozen
class RelTime:
    seconds: float


@define(eq=False)
class ListValue:
    """A list, with the scope in which its members are evaluated once something asks for them."""

    items: tuple[Value | Node, ...]
    scope: tuple[Ad, Ad | None, Env] | None = None  # None when no item is a Node

    @classmethod
    def of(cls, values: Iterable[Value]) -> ListValue:
        return cls(tuple(values))

    def value(self, index: int) -> Value:
        item: Any = self.items[index]
        if self.scope is None or type(item) in LITERAL_TYPES:
            return item  # type: ignore[no-any-return]
        my, target, env = self.scope
        return env.follow("a list member", item, my, target)

    def values(self) -> list[Value]:
        return [self.value(index) for index in range(len(self.items))]


Literal: TypeAlias = bool | int | float | str | Undefined | Error | AbsTime | RelTime
Value: TypeAlias = "Literal | ListValue | Ad"

LITERAL_TYPES: Final = frozenset({bool, int, float, str, Undefined, Error, AbsTime, RelTime})
NUMBER_TYPES: Final = frozenset({bool, int, float})

_AMBIGUOUS: Final = frozenset({bool, float, tuple})  # what `identity` must look into
_ASCII_LOWER: Final = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def fold(text: str) -> str:
    """The lower case in which names and strings are compared. Only ASCII letters have a case."""
    return text.lower() if text.isascii() else text.translate(_ASCII_LOWER)


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def wrap(number: int) -> int:
    """The 64-bit integer with the same low bits."""
    return (number - INT_MIN) % 2**64 + INT_MIN


def identity(item: Any) -> Hashable:
    """A dictionary key that keeps apart what Python calls equal: 1, true and 1.0; 0.0 and -0.0."""
    kind = type(item)
    if kind is float:
        return (float, item.hex())
    if kind is bool:
        return (bool, item)
    if kind is tuple:
        if _AMBIGUOUS.isdisjoint(map(type, item)):
            return item  # type: ignore[no-any-return]
        return tuple([identity(each) if type(each) in _AMBIGUOUS else each for each in item])
    return item  # type: ignore[no-any-return]


def is_true(value: object) -> bool:
    """Whether a policy that gave this value holds: true, or a number other than zero."""
    return value is True or (type(value) in NUMBER_TYPES and value != 0)


def as_int(value: Any, default: int = 0) -> int:
    """A number or boolean as an integer, as the daemons read one; `default` for anything else."""
    if type(value) is int:
        return value
    return int(value) if type(value) in NUMBER_TYPES and INT_MIN <= value <= INT_MAX else default


def as_float(value: Any, default: float = 0.0) -> float:
    return float(value) if type(value) in NUMBER_TYPES else default


def as_str(value: object, default: str = "") -> str:
    return value if type(value) is str else default


def as_literal(value: Any) -> Any:
    """A relative time loses its fraction when it goes back into an expression, though not in arithmetic."""
    if type(value) is RelTime and math.isfinite(value.seconds):
        return RelTime(float(int(value.seconds)))
    return value
