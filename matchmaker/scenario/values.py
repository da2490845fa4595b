"""The kinds of value that a scenario's keys take, each with its strict reading from TOML.

A reader raises ValueError with what it wanted, or KeyProblem with a message of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, date, datetime, time
from typing import Any, Final, NewType

from attrs import frozen

from classad.diagnostics import ExpressionSyntaxError
from classad.syntax.nodes import Expr, List
from classad.syntax.parser import is_identifier, parse
from classad.values import INT_MAX, INT_MIN
from matchmaker.output import units

Count = NewType("Count", int)  # from 1
Epoch = NewType("Epoch", int)
Name = NewType("Name", str)  # of a user, a machine or a schedd
FileName = NewType("FileName", str)  # relative to the scenario file

INNER_QUOTES: Final = """a string needs inner quotes, as in '"A100"'"""
_LAST_START: Final = datetime(2400, 1, 1, tzinfo=UTC)


class KeyProblem(Exception):
    """A fault in one table of the scenario. The reader and the player add the file and the line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key, self.message = key, message


@frozen
class Attributes:
    """ClassAd attributes by name. Text is an expression, so a string needs quotes of its own."""

    exprs: dict[str, Expr]


@frozen
class Knobs:
    """Settings by name, as they would be written in a configuration file."""

    texts: dict[str, str]


def _knobs(given: object) -> Knobs:
    if not (
        isinstance(given, dict) and all(type(value) in (str, int, float, bool) for value in given.values())
    ):
        raise ValueError('a table such as { CLAIM_WORKLIFE = 600, "NEGOTIATOR.X_LIMIT" = "2 * 4" }')
    return Knobs(
        {name: str(value).lower() if type(value) is bool else str(value) for name, value in given.items()}
    )


def expression(given: object) -> Expr:
    if isinstance(given, list):
        return List(tuple(map(expression, given)))
    if isinstance(given, bool | float):
        return given
    if isinstance(given, int):
        return int(_integer(given))
    if not isinstance(given, str):
        raise ValueError("a ClassAd expression as text, a number, or true or false")
    try:
        return parse(given)
    except ExpressionSyntaxError as error:
        raise KeyProblem("", f"{error.message}, at character {error.offset + 1} of {given[:80]!r}") from None


def _attributes(given: object) -> Attributes:
    if not isinstance(given, dict):
        raise ValueError('a table such as { OwnerPresent = "true" }')
    for name in given:
        if not is_identifier(name):
            raise KeyProblem("", f"{name!r} cannot be the name of an attribute")
    try:
        return Attributes({name: expression(value) for name, value in given.items()})
    except KeyProblem as problem:
        raise KeyProblem("", f"{problem.message}; {INNER_QUOTES}") from None


def _checked(wanted: str, fits: Callable[[Any], bool]) -> Callable[[object], Any]:
    def read(given: object) -> Any:
        if not fits(given):
            raise ValueError(wanted)
        return given

    return read


_integer: Final = _checked("a whole number", lambda x: type(x) is int and INT_MIN <= x <= INT_MAX)


def _epoch(given: object) -> int:
    """A date and time with no zone is in UTC."""
    if type(given) is date:
        given = datetime.combine(given, time())
    if isinstance(given, datetime):
        moment = given if given.tzinfo else given.replace(tzinfo=UTC)
        if 0 <= moment.timestamp() < _LAST_START.timestamp():
            return int(moment.timestamp())
    raise ValueError("a date and time from 1970 to 2399, with no quotes, such as 2027-01-01T08:00:00Z")


def _is_name(given: object) -> bool:
    return type(given) is str and given.isprintable() and 0 < len(given) < 256 and " " not in given


READERS: Final[dict[Any, Callable[[object], object]]] = {
    int: _integer,
    float: _checked("a number", lambda x: type(x) in (int, float) and INT_MIN <= x <= INT_MAX),
    bool: _checked("true or false", lambda x: type(x) is bool),
    str: _checked("text in quotes", lambda x: type(x) is str),
    Count: _checked("a whole number from 1", lambda x: type(x) is int and 1 <= x <= INT_MAX),
    Name: _checked("a name in quotes, with no spaces", _is_name),
    FileName: _checked("a path in quotes", lambda x: type(x) is str and x != "" and "\0" not in x),
    Epoch: _epoch,
    Attributes: _attributes,
    Knobs: _knobs,
    units.Seconds: units.seconds,
    units.Mebibytes: units.mebibytes,
    units.Kibibytes: units.kibibytes,
}
