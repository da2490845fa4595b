"""Times and sizes as people write them: 90, "90m", "1h30m", "16GB"."""

from __future__ import annotations

import re
from typing import Final, NewType

Seconds = NewType("Seconds", int)
Kibibytes = NewType("Kibibytes", int)
Mebibytes = NewType("Mebibytes", int)

MAX_SECONDS: Final = 100 * 365 * 86_400
MAX_SIZE: Final = 2**53

_NUMBER: Final = r"(\d{1,20}(?:\.\d{1,20})?)"
_SPAN: Final = rf"{_NUMBER} *(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *"
_SECONDS_IN: Final = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}


def seconds(given: object) -> Seconds:
    """A number of seconds, or text with units. The pool's clock counts whole seconds, so it is rounded."""
    amount = _plain(given)
    if isinstance(given, str) and re.fullmatch(f"(?:{_SPAN})+", text := given.strip().lower()):
        amount = sum(float(number) * _SECONDS_IN[unit[0]] for number, unit in re.findall(_SPAN, text))
    if amount is None or not 0 <= amount <= MAX_SECONDS:
        raise ValueError('a time from 0 to 100 years, such as 90, "90m" or "7d"')
    return Seconds(round(amount))


def kibibytes(given: object) -> Kibibytes:
    return Kibibytes(_size(given, "k"))


def mebibytes(given: object) -> Mebibytes:
    return Mebibytes(_size(given, "m"))


def _size(given: object, unit: str) -> int:
    """As in HTCondor, a GB is 1024 MB."""
    amount = _plain(given)
    if isinstance(given, str) and (
        found := re.fullmatch(rf" *{_NUMBER} *([kmgtp])(?:i?b)? *", given.lower())
    ):
        amount = round(float(found[1]) * 1024.0 ** ("kmgtp".index(found[2]) - "kmgtp".index(unit)))
    if amount is None or not 0 <= amount <= MAX_SIZE or amount % 1:
        raise ValueError(f'a whole number of {unit.upper()}iB, or a size such as "16GB"')
    return int(amount)


def _plain(given: object) -> float | None:
    if isinstance(given, str):
        return float(given) if re.fullmatch(_NUMBER, given.strip()) else None
    return given if isinstance(given, int | float) and not isinstance(given, bool) else None


def time_text(span: float, parts: int = 4) -> str:
    """Such as 2h5m, in at most `parts` neighbouring units. With all four, `seconds` reads it back."""
    left = round(span)
    texts: list[str] = []
    for unit in "dhms":
        count, left = divmod(left, _SECONDS_IN[unit])
        if count or texts:
            texts.append(f"{count}{unit}" if count else "")
    return "".join(texts[:parts]) or "0s"
