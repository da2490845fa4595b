"""Testing a value's type, and converting it to another."""

from typing import Any

from classad.ad import Ad
from classad.functions.arguments import ANY, AS_INTEGER, AS_REAL, AS_STRING, ArgumentKind, to_real
from classad.functions.registry import builtin
from classad.values import UNDEFINED, AbsTime, Error, ListValue, RelTime, Undefined, Value, fold


def _type_test(name: str, kind: type, noun: str, yes: str, no: str) -> None:
    examples = {f"{name}({yes})": "true", f"{name}({no})": "false"}

    @builtin(name, [ANY], examples, doc=f"Whether the value is {noun}.")
    def test(value: Value) -> bool:
        return type(value) is kind


_type_test("isUndefined", Undefined, "undefined", "Missing", "error")
_type_test("isError", Error, "error", "1 / 0", "undefined")
_type_test("isString", str, "a string", '"1"', "1")
_type_test("isInteger", int, "an integer", "1", "1.0")
_type_test("isReal", float, "a real", "1.0", "1")
_type_test("isBoolean", bool, "true or false", "false", "1")
_type_test("isList", ListValue, "a list", "{}", '"a,b"')
_type_test("isAbstime", AbsTime, "an absolute time", "absTime(0)", "time()")
_type_test("isReltime", RelTime, "a relative time", "relTime(60)", "60")


@builtin("isClassAd", [ANY], {"isClassAd([a = 1])": "true"})
def is_classad(value: Value) -> bool:
    """Whether the value is an ad."""
    return isinstance(value, Ad)


@builtin("int", [AS_INTEGER], {"int(-3.9)": "-3", 'int("12abc")': "12", 'int("abc")': "error"})
def integer(value: int) -> int:
    """Convert to an integer, truncating towards zero. From a string, read the number at its start."""
    return value


@builtin("real", [AS_REAL], {"real(3)": "3.0", 'real("2.5 GB")': "2.5"})
def real(value: float) -> float:
    """Convert to a real. From a string, read the number at its start."""
    return value


@builtin("string", [AS_STRING], {"string(12)": '"12"', "string(1.5)": '"1.500000000000000E+00"'}, builds=True)
def string(value: str) -> str:
    """Convert to a string, as the value would be printed."""
    return value


@builtin(
    "bool", [ArgumentKind(bool, int, float, str, RelTime)], {"bool(2)": "true", 'bool("yes")': "undefined"}
)
def boolean(value: Any) -> Value:
    """Whether a number is other than zero. Of strings, only "true" and "false" convert, in any case."""
    if type(value) is str:
        return {"true": True, "false": False}.get(fold(value), UNDEFINED)
    return to_real(value) != 0
