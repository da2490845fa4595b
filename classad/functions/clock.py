"""The clock, and absolute and relative times. The present time and the local zone come from the caller."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, Final

from classad import times
from classad.ad import Ad
from classad.compile import Code, Compiler
from classad.functions.arguments import (
    ANY,
    AS_INTEGER,
    STRING,
    ArgumentKind,
    always_error,
    to_integer,
)
from classad.functions.registry import builtin
from classad.functions.strftime import Fields, strftime
from classad.scope import find
from classad.values import ERROR, UNDEFINED, AbsTime, Error, RelTime, Value

if TYPE_CHECKING:
    from classad.evaluate import Env

_DAY: Final = 86_400
_FIELD_NAMES: Final = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
_NOON: Final = 'absTime("2024-03-01T12:30:45Z")'


def _local(env: Env, seconds: int) -> AbsTime:
    return AbsTime(seconds, times.zone_offset(seconds, env.zone))


def _moment(env: Env, value: Value) -> AbsTime | Error:
    """An absolute time as it is, or a number of seconds as one in the local zone."""
    if type(value) is AbsTime:
        return value
    seconds = to_integer(value) if type(value) in (int, float, RelTime) else ERROR
    return seconds if isinstance(seconds, Error) else _local(env, seconds)


def _fields(moment: AbsTime) -> Fields:
    year, date = times.calendar(moment)
    return Fields(year, date.month, date.day, date.hour, date.minute, date.second)


@builtin("time", [], {"time() >= 0": "true"}, takes="nodes", clock=True)
def time(sub: Compiler) -> Code:
    """The present time, in seconds since 1970."""
    return lambda my, target, env: env.now


@builtin("currentTime", [], {"isAbstime(currentTime())": "true"}, takes="env", clock=True)
def current_time(env: Env) -> Value:
    """The present time, as an absolute time in the local zone."""
    return _local(env, env.now)


@builtin("dayTime", [], {"dayTime() < relTime(86400)": "true"}, takes="env", clock=True)
def day_time(env: Env) -> Value:
    """The local time of day, as a relative time."""
    return RelTime(float((env.now + _local(env, env.now).offset) % _DAY))


@builtin("timeZoneOffset", [], {"isReltime(timeZoneOffset())": "true"}, takes="env", clock=True)
def time_zone_offset(env: Env) -> Value:
    """How far the local zone is now ahead of UTC, as a relative time."""
    return RelTime(float(_local(env, env.now).offset))


@builtin(
    "absTime",
    [ANY, ArgumentKind(int, float, RelTime)],
    {"absTime(0, 3600)": 'absTime("1970-01-01T01:00:00+01:00")', f"int({_NOON})": "1709296245"},
    takes="env",
    strictness=always_error,
    clock=True,
)
def abs_time(env: Env, time: Value | None = None, offset: Value | None = None) -> Value:
    """An absolute time, from seconds since 1970 or from a date such as "2024-03-01T12:00:00+01:00". The
    offset is that of its zone, in seconds. With no arguments, the present time."""
    if time is None:
        return _local(env, env.now)
    if type(time) is str:
        return times.parse_absolute(time) or ERROR
    if time is UNDEFINED or type(time) is AbsTime:
        return time
    moment = _moment(env, time)
    if offset is None or isinstance(moment, Error):
        return moment
    east = to_integer(offset)
    return east if isinstance(east, Error) else AbsTime(moment.seconds, east)


@builtin("relTime", [ArgumentKind(int, float, str, AbsTime, RelTime)], {"relTime(90)": 'relTime("01:30")'})
def rel_time(time: Any) -> Value:
    """A relative time, from a number of seconds or from a string such as "1+02:03:04" or "1d 2h 3m 4s"."""
    if type(time) is str:
        return times.parse_relative(time) or ERROR
    return RelTime(float(time.seconds if type(time) in (AbsTime, RelTime) else time))


def _split_span(seconds: float) -> tuple[int, int, int, Any]:
    """Days, hours, minutes and seconds, all without the sign."""
    minutes, rest = divmod(abs(seconds), 60)
    hours, minutes = divmod(int(minutes), 60)
    return *divmod(hours, 24), minutes, rest


def _getter(
    name: str,
    noun: str,
    example: int,
    of_date: Callable[[int, datetime], int] | None,
    part: int | None = None,
) -> None:
    """`of_date` reads an absolute time, and `part` says which of a relative time's four to take."""
    taken: dict[type, str] = {}
    if of_date:
        taken[AbsTime] = "an absolute time, in the local zone"
    if part is not None:
        taken[RelTime] = "a relative time"
    kind = ArgumentKind(*taken)
    examples = {f"{name}({_NOON if of_date else 'relTime(200000)'})": str(example)}
    doc = f"The {noun} of {', or of '.join(taken.values())}."

    @builtin(name, [kind], examples, takes="env", strictness=always_error, doc=doc)
    def get(env: Env, time: Any) -> Value:
        if of_date and type(time) is AbsTime:
            return of_date(*times.calendar(_local(env, time.seconds)))
        seconds = to_integer(time)
        if isinstance(seconds, Error):
            return ERROR
        return int(_split_span(seconds)[part or 0]) * (-1 if seconds < 0 else 1)


_getter("getYear", "year", 2024, lambda year, date: year)
_getter("getMonth", "month (1 to 12)", 3, lambda year, date: date.month)
_getter(
    "getDayOfYear", "day of the year (0 is 1 January)", 60, lambda year, date: date.timetuple().tm_yday - 1
)
_getter("getDayOfMonth", "day of the month", 1, lambda year, date: date.day)
_getter("getDayOfWeek", "day of the week (0 is Sunday)", 5, lambda year, date: date.isoweekday() % 7)
_getter("getDays", "whole days", 2, None, 0)
_getter("getHours", "hours", 12, lambda year, date: date.hour, 1)
_getter("getMinutes", "minutes", 30, lambda year, date: date.minute, 2)
_getter("getSeconds", "seconds", 45, lambda year, date: date.second, 3)


@builtin(
    "splitTime",
    [ArgumentKind(int, float, AbsTime, RelTime)],
    {f"splitTime({_NOON}).Month": "3", "splitTime(relTime(90)).Seconds": "30.0"},
    takes="env",
)
def split_time(env: Env, time: Value) -> Value:
    """An ad with `Type`, `Year`, `Month`, `Day`, `Hours`, `Minutes`, `Seconds` and `Offset`. For a relative
    time it has `Type`, `Days`, `Hours`, `Minutes` and `Seconds`."""
    if type(time) is RelTime:
        if isinstance(to_integer(time), Error):
            return ERROR
        parts = list(_split_span(time.seconds))
        if time.seconds < 0:  # the first part that is not zero carries the sign
            parts[next(place for place, part in enumerate(parts) if part)] *= -1
        return Ad.of({"Type": "RelativeTime", **dict(zip(("Days", *_FIELD_NAMES[3:]), parts, strict=True))})
    moment = _moment(env, time)
    if isinstance(moment, Error):
        return ERROR
    fields = dict(zip(_FIELD_NAMES, _fields(moment), strict=True))
    return Ad.of({"Type": "AbsoluteTime", **fields, "Offset": moment.offset})


@builtin(
    "formatTime",
    [ANY, STRING],
    {
        f'formatTime({_NOON}, "%Y-%m-%d %H:%M")': '"2024-03-01 12:30"',
        f"formatTime({_NOON})": '"Fri Mar  1 12:30:45 2024"',
    },
    takes="env",
    strictness=always_error,
    builds=True,
    clock=True,
)
def format_time(env: Env, time: Value | None = None, format: str = "%c") -> Value:
    """Format an absolute time, seconds since 1970 or an ad from `splitTime`, as C's `strftime` does in
    English. With no arguments, the present time."""
    if isinstance(time, Ad):
        values = [find(key, time, None, env) if key in time else None for key in map(str.lower, _FIELD_NAMES)]
        pairs = zip(values, (1900, 1, 0, 0, 0, 0), strict=True)
        fields = Fields(*[value if type(value) is int else default for value, default in pairs])
    else:
        moment = ERROR if type(time) is RelTime else _moment(env, env.now if time is None else time)
        if isinstance(moment, Error):
            return ERROR
        fields = _fields(moment)
    return strftime(format, fields, env.zone)


@builtin(
    "interval",
    [AS_INTEGER],
    {"interval(67)": '"1:07"', "interval(90061)": '"1+01:01:01"'},
    strictness=always_error,
)
def interval(seconds: int) -> str:
    """A number of seconds as `days+hh:mm:ss`, without the leading parts that are zero."""
    days, hours, minutes, rest = _split_span(seconds)
    text = f"{days}+{hours:02}:{minutes:02}:{rest:02}".lstrip("0+:") or "0"
    return f"-{text}" if seconds < 0 else text
