"""Absolute and relative times as text: what `absTime("...")` and `relTime("...")` hold."""

import math
import re
from datetime import datetime, timedelta

from classad.values import AbsTime, RelTime

_EPOCH = datetime(1970, 1, 1)
_CALENDAR_CYCLE = 146_097 * 86_400  # the calendar repeats every 400 years

_ABSOLUTE = (
    r"(?a)\D*(\d{4})(?:\D*?(\d\d)(?:\D*?(\d\d)(?:[^\d+-]*(\d\d)(?:[^\d+-]*(\d\d)(?:[^\d+-]*(\d\d))?)?)?)?)?"
    r"\s*(?:[Zz]|([+-])(\d\d):?(\d\d))?\s*"
)
_CLOCK = r"(?a)(?:(\d+)\s*\+\s*)?(?:(?:(\d+)\s*:\s*)?(\d+)\s*:\s*)?(\d+(?:\.\d*)?)"
_UNITS = r"(?ai)(?:(\d+)\s*d\s*)?(?:(\d+)\s*h\s*)?(?:(\d+)\s*m\s*)?(?:(\d+(?:\.\d*)?)\s*s?)?"


def parse_absolute(text: str) -> AbsTime | None:
    """A date, with or without a time and a zone. No zone means UTC."""
    found = re.fullmatch(_ABSOLUTE, text)
    if not found:
        return None
    year, month, day, hours, minutes, seconds, sign, zone_hours, zone_minutes = found.groups("0")
    # Fields past their range carry over, as they do in mktime().
    years, months = divmod(max(int(month), 1) - 1, 12)
    cycles, year_in_cycle = divmod(int(year) + years - _EPOCH.year, 400)
    first = datetime(_EPOCH.year + year_in_cycle, months + 1, 1)
    days = (first - _EPOCH).days + max(int(day), 1) - 1
    offset = (int(zone_hours) * 60 + int(zone_minutes)) * (-60 if sign == "-" else 60)
    local = cycles * _CALENDAR_CYCLE + ((days * 24 + int(hours)) * 60 + int(minutes)) * 60 + int(seconds)
    return AbsTime(local - offset, offset)


def parse_relative(text: str) -> RelTime | None:
    """`D+HH:MM:SS` with any leading part left out, or `5d 2h 3m 4s`."""
    text = text.strip()
    unsigned = text.removeprefix("-").lstrip()
    found = re.fullmatch(_CLOCK, unsigned) or re.fullmatch(_UNITS, unsigned)
    if not found or not unsigned:
        return None
    days, hours, minutes, seconds = map(float, found.groups("0"))
    total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return RelTime(-total if text.startswith("-") else total)


def calendar(time: AbsTime) -> tuple[int, datetime]:
    """The year in the time's own zone, and a date that agrees in all else (datetime stops at 9999)."""
    cycles, rest = divmod(time.seconds + time.offset, _CALENDAR_CYCLE)
    moment = _EPOCH + timedelta(seconds=rest)
    return moment.year + 400 * cycles, moment


def absolute_text(time: AbsTime) -> str:
    year, moment = calendar(time)
    hours, minutes = divmod(abs(time.offset) // 60, 60)
    return f"{year:04}-{moment:%m-%dT%H:%M:%S}{'+' if time.offset > 0 else '-'}{hours:02}:{minutes:02}"


def relative_text(time: RelTime) -> str:
    if not math.isfinite(time.seconds):
        return str(time.seconds)
    whole_minutes, seconds = divmod(abs(time.seconds), 60)
    whole_hours, minutes = divmod(int(whole_minutes), 60)
    days, hours = divmod(whole_hours, 24)
    text = f"{seconds:02g}"
    if whole_minutes:
        text = f"{minutes:02}:{text}"
    if whole_hours:
        text = f"{hours:02}:{text}"
    if days:
        text = f"{days}+{text}"
    return f"-{text}" if time.seconds < 0 else text
