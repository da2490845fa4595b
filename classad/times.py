"""Absolute and relative times as text: what `absTime("...")` and `relTime("...")` hold."""

import math
import re
from datetime import UTC, datetime, timedelta, tzinfo

from classad.values import AbsTime, RelTime

_EPOCH = datetime(1970, 1, 1)
_CALENDAR_CYCLE = 146_097 * 86_400  # the calendar repeats every 400 years

_ZONE = r"(?a)(?:(?<=.)[Zz]\s*|(?<=.)([+-])(\d\d):?(\d\d))\Z"
# After the year, each field is the next digit and whatever character follows it.
_DATE = r"(?as)\D*+(\d.{3})" + r"(?>\D*+(\d.))?+" * 5 + r"\D*+"
# Read from the right, so that "1:30" has no hours.
_REVERSED_SPAN = (
    r"(?ai)\s*+(?>(?:s\s*+|(?=\d))(\d*+(?>\.\d*+)?+))?+\s*+(?>[m:]\s*+(\d*+))?+\s*+(?>[h:]\s*+(\d*+))?+"
    r"\s*+(?>[d+]\s*+(\d*+))?+\s*+(-?)\s*+"
)


def seconds_since_1970(year: int, month: int, day: int, hours: int, minutes: int, seconds: int) -> int:
    """Fields outside their range carry over, as they do in mktime(): day 0 ends the month before."""
    years, months = divmod(month - 1, 12)
    cycles, year_in_cycle = divmod(year + years - _EPOCH.year, 400)
    days = (datetime(_EPOCH.year + year_in_cycle, months + 1, 1) - _EPOCH).days + day - 1
    return cycles * _CALENDAR_CYCLE + ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def parse_absolute(text: str) -> AbsTime | None:
    """A year, then up to five fields of two digits with anything between, and a zone. No zone means UTC."""
    offset = 0
    if zone := re.search(_ZONE, text):
        text = text[: zone.start()]
        sign, hours, minutes = zone.groups("0")
        offset = (int(hours) * 60 + int(minutes)) * (-60 if sign == "-" else 60)
    date = re.fullmatch(_DATE, text)
    if not date:
        return None
    fields = zip(date.groups(), (0, 1, 0, 0, 0, 0), strict=True)
    numbers = [int(re.split(r"(?a)\D", field)[0]) if field else default for field, default in fields]
    return AbsTime(seconds_since_1970(*numbers) - offset, offset)


def parse_relative(text: str) -> RelTime | None:
    """`D+HH:MM:SS` with any leading part left out, or `5d 2h 3m 4s`."""
    found = re.fullmatch(_REVERSED_SPAN, text[::-1])
    if not found:
        return None
    *parts, minus = found.groups("")
    seconds, minutes, hours, days = (float("0" + part[::-1]) for part in parts)
    total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return RelTime(-total if minus else total)


def local_date(seconds: int, zone: tzinfo | None) -> datetime:
    """The moment in a zone (None is the host's), kept within the years that every platform can convert."""
    moment = _EPOCH.replace(tzinfo=UTC) + timedelta(seconds=min(max(seconds, 2 * 86_400), 2**34))
    return moment.astimezone(zone)


def zone_offset(seconds: int, zone: tzinfo | None) -> int:
    """How many seconds the zone is ahead of UTC at that moment."""
    return int((local_date(seconds, zone).utcoffset() or timedelta()).total_seconds())


def calendar(time: AbsTime) -> tuple[int, datetime]:
    """The year in the time's own zone, and a date that agrees in all else (datetime stops at 9999)."""
    cycles, rest = divmod(time.seconds + time.offset, _CALENDAR_CYCLE)
    moment = _EPOCH + timedelta(seconds=rest)
    return moment.year + 400 * cycles, moment


def absolute_text(time: AbsTime) -> str:
    year, moment = calendar(time)
    hours, minutes = divmod(abs(time.offset) // 60, 60)
    return f"{year}-{moment:%m-%dT%H:%M:%S}{'+' if time.offset > 0 else '-'}{hours:02}:{minutes:02}"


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
