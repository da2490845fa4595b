"""C's strftime() as on HTCondor's Linux hosts. Python's depends on the platform and the locale."""

from __future__ import annotations

import re
from datetime import tzinfo
from typing import Final, NamedTuple

from classad import times
from classad.functions.arguments import check_members, joined
from classad.values import AbsTime

_DAYS: Final = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS: Final = "January February March April May June July August September October November December"
_COMPOSITES: Final = {
    "c": "%a %b %e %H:%M:%S %Y",
    "D": "%m/%d/%y",
    "x": "%m/%d/%y",
    "F": "%Y-%m-%d",
    "T": "%H:%M:%S",
    "X": "%H:%M:%S",
    "R": "%H:%M",
    "r": "%I:%M:%S %p",
}
_DIRECTIVE: Final = r"(?s)%([-_0^#]*)([0-9]{0,3})(?:E(?=[cCnpPrRstTuxXyYzZ%])|O(?![aAcDFxXY]))?(.?)|[^%]+"


class Fields(NamedTuple):
    year: int
    month: int
    day: int
    hour: int
    minute: int
    second: int


def strftime(format: str, fields: Fields, zone: tzinfo | None) -> str:
    check_members(format.count("%") * 8)  # a directive can stand for several
    numbers, words = _parts(fields, zone)

    def expand(text: str) -> str:
        return joined(map(convert, re.finditer(_DIRECTIVE, text)))

    def convert(directive: re.Match[str]) -> str:
        flags, digits, letter = directive.groups("")
        width, padding = int(digits or 0), flags.replace("^", "").replace("#", "")[-1:]
        if letter in numbers:
            number, usual_width, usual_padding = numbers[letter]
            width = width if padding == "-" else max(width, usual_width)
            return f"{number:0{width}}" if (padding or usual_padding) == "0" else f"{number:{width}}"
        text = expand(_COMPOSITES[letter]) if letter in _COMPOSITES else words.get(letter, directive[0])
        if "#" in flags and letter in "pZ":
            text = text.lower()
        elif letter != "P" and ("^" in flags or ("#" in flags and letter in "aAbBh")):
            text = text.upper()
        return text.rjust(width, "0" if padding == "0" else " ")

    return expand(format)


def _parts(fields: Fields, zone: tzinfo | None) -> tuple[dict[str, tuple[int, int, str]], dict[str, str]]:
    """What each letter stands for: a number with its width and padding, or a word."""
    year, month, day, hour, minute, second = fields
    seconds = times.seconds_since_1970(*fields)
    true_year, date = times.calendar(AbsTime(times.seconds_since_1970(year, month, day, 0, 0, 0)))
    weekday, yearday, iso = date.weekday(), date.timetuple().tm_yday - 1, date.isocalendar()
    iso_year, half_day = iso.year + true_year - date.year, (hour - 1) % 12 + 1
    numbers = {
        **{"Y": (year, 1, "0"), "C": (year // 100, 2, "0"), "y": (year % 100, 2, "0"), "m": (month, 2, "0")},
        **{"d": (day, 2, "0"), "e": (day, 2, "_"), "j": (yearday + 1, 3, "0")},
        **{"H": (hour, 2, "0"), "k": (hour, 2, "_"), "I": (half_day, 2, "0"), "l": (half_day, 2, "_")},
        **{"M": (minute, 2, "0"), "S": (second, 2, "0"), "u": (weekday + 1, 1, "0")},
        **{"w": ((weekday + 1) % 7, 1, "0"), "U": ((yearday + 7 - (weekday + 1) % 7) // 7, 2, "0")},
        **{"W": ((yearday + 7 - weekday) // 7, 2, "0"), "V": (iso.week, 2, "0")},
        **{"G": (iso_year, 1, "0"), "g": (iso_year % 100, 2, "0")},
        "s": (seconds - times.zone_offset(seconds, zone), 1, "_"),
    }
    month_name, noon = _MONTHS.split()[month - 1] if 1 <= month <= 12 else "?", "PM" if hour > 11 else "AM"
    words = {
        **{"A": _DAYS[weekday], "a": _DAYS[weekday][:3], "B": month_name, "b": month_name[:3]},
        **{"h": month_name[:3], "p": noon, "P": noon.lower(), "n": "\n", "t": "\t", "%": "%"},
        # HTCondor does not tell strftime() the time's own zone.
        **{"z": "+0000", "Z": times.local_date(seconds, zone).tzname() or ""},
    }
    return numbers, words
