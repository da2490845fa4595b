"""`SCHEDD_ROUND_ATTR_<name>`: the queue rounds some numbers up, and keeps each true one as `<name>_RAW`."""

from __future__ import annotations

import math
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Final

from classad.ad import Attributes, spellings
from classad.diagnostics import Diagnostic, InputError
from classad.values import fold

if TYPE_CHECKING:
    from classad.config import Config

_PREFIX: Final = "SCHEDD_ROUND_ATTR_"
_WITH_A_DEFAULT: Final = ("DiskUsage", "ExecutableSize", "ImageSize", "NumCkpts", "ResidentSetSize")
_RULE: Final = re.compile(r"[0-9]|[0-9]{1,3}(\.[0-9]*)?%")


@lru_cache(maxsize=4096, typed=True)
def rounded(value: int | float, rule: str) -> int | float:
    """`25%` is a quarter of the nearest power of ten, and `2` is a hundred."""
    if not rule.endswith("%"):
        step: float = 10 ** int(rule)
        return type(value)(-(-int(value) // step) * step)
    if not (value and float(rule[:-1])):
        return value
    step = 10 ** int(math.log(abs(value) / 5) / math.log(10) + 1) * float(rule[:-1]) / 100
    return type(value)(math.ceil(value / step) * step)


class Rounding:
    def __init__(self, config: Config) -> None:
        named = [*_WITH_A_DEFAULT, *(knob[len(_PREFIX) :] for knob in config.names(_PREFIX))]
        self._rules: dict[str, str] = {}
        for name in named:
            knob = f"SCHEDD_ROUND_ATTR_{name}"
            if (rule := config.text(knob) or "0") == "0":
                continue
            if not _RULE.fullmatch(rule):
                message = f"{knob} must be a digit or a percentage such as 25%, not {rule}"
                raise InputError(Diagnostic(message, config.location(knob)))
            self._rules[fold(name)] = rule
        self.names = spellings(*(f"{name}_RAW" for name in reversed(named)))

    def changes(self, attrs: Attributes) -> Attributes:
        """What else to set, as these attributes enter the queue."""
        changes: Attributes = {}
        for key, rule in self._rules.items():
            value = attrs.get(key)
            if type(value) is int or (type(value) is float and abs(value) < 1e18):
                changes[f"{key}_raw"], changes[key] = value, rounded(value, rule)
        return changes
