"""Reading a long `-long` dump by what its ads have in common, learnt from those read the plain way.

One PCRE2 substitution does three things to each ad. It drops the lines that every ad has, which become a
shared base. It gathers the literals that are new in most ads into a JSON array, which Python reads in C.
And it leaves the rest for the reader. Text that does not fit is read the plain way, and learnt from.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import count, pairwise
from json import JSONDecoder
from typing import Any, Final

import pcre2  # type: ignore[import-untyped]

from classad.ad import Ad
from classad.diagnostics import ExpressionSyntaxError
from classad.formats.members import Irregular, Members
from classad.formats.source import BANNER
from classad.syntax.parser import is_identifier
from classad.values import fold, from_bytes, to_bytes

_LESSON: Final = 2**19  # characters read the plain way that pay for compiling a pattern
_MAX_LESSONS: Final = 20
_FRESH: Final = 0.1  # with this share of distinct values, parsing each beats looking it up
# The literals that mean the same in JSON.
_JSON: Final = (
    r'"(?>[^"\\\x00-\x1f]++|\\"(?!\n))*+"'
    r"|-?(?:0|[1-9][0-9]*+)\.[0-9]++(?:E[-+][0-9]++)?|-?[1-9][0-9]{0,17}|0"
)
_EDGE: Final = ""  # stands for the start or end of an ad among its names


class RepeatReader:
    def __init__(self, members: Members) -> None:
        self._members = members
        self._lessons = 0
        self._texts: list[str] = []  # not yet learnt from
        self._unlearnt = 0
        self._order: list[str] = []  # the names that every ad has
        self._constant: dict[str, str] = {}
        self._fresh: set[str] = set()
        self._before: defaultdict[str, set[str]] = defaultdict(set)  # the names seen just before each
        self._pattern: Any = None

    def read(self, text: str) -> list[Ad] | None:
        """The ads of the text, or None if it must be read the plain way."""
        if self._pattern is None:
            return None
        make, decode, ads = self._members.ad, JSONDecoder().raw_decode, []
        try:
            shortened = from_bytes(self._pattern.sub(self._replacement, to_bytes(text)))
            if not shortened.endswith("\n\n"):
                return None
            unread = iter(shortened[:-1].split("\n"))
            for row in unread:
                values, ad = decode(row)[0], make(unread)
                if not self._names.keys().isdisjoint(ad.attrs):  # a name occurs twice
                    return None
                ad.attrs.update(zip(self._keys, values, strict=True))
                ad.base = self._base
                if ad.names is not self._members.names:
                    ad.names = {**self._names, **ad.names}
                ads.append(ad)
        except (Irregular, ExpressionSyntaxError, pcre2.LibraryError):
            return None
        return ads

    def learn(self, text: str) -> None:
        """Take note of a text that has been read the plain way without a fault."""
        if self._lessons == _MAX_LESSONS:
            return
        self._texts.append(text)
        self._unlearnt += len(text)
        if self._unlearnt >= _LESSON:
            blocks = re.split(rf"\n(?:{BANNER})?\n", "".join(self._texts))
            self._texts, self._unlearnt, self._lessons = [], 0, self._lessons + 1
            ads = [dict(re.findall(r"(?m)^(\S+) = (.*)", block)) for block in blocks]
            self._narrow([ad for ad in ads if ad])
            self._compile()

    def _narrow(self, ads: list[dict[str, str]]) -> None:
        """Keep what is true of these ads too."""
        if ads and self._lessons == 1:
            spelt = self._members.names
            self._order = [name for name in ads[0] if is_identifier(name) and spelt.get(fold(name)) == name]
            self._constant = {name: ads[0][name] for name in self._order}
        for names in {tuple(ad) for ad in ads}:
            self._order = list(filter(set(names).__contains__, self._order))
            for earlier, name in pairwise((_EDGE, *names, _EDGE)):
                self._before[name].add(earlier)
        for name in self._order:
            values = {ad[name] for ad in ads}
            if values != {self._constant.get(name)}:
                self._constant.pop(name, None)
            if not all(map(re.compile(_JSON).fullmatch, values)):
                self._fresh.discard(name)
            elif name not in self._constant and len(values) > _FRESH * len(ads):
                self._fresh.add(name)

    def _compile(self) -> None:
        anchors = [name for name in self._order if name in self._constant or name in self._fresh]
        parts, fields, gaps, groups = [], [], [], count(1)
        for earlier, name in pairwise((_EDGE, *anchors, _EDGE)):
            if self._before[name] != {earlier}:
                parts.append(rf"((?>(?!{name} = )\w[\w.-]*+ = .*+\n)*+)")
                gaps.append(next(groups))
            if name in self._constant:
                parts.append(re.escape(f"{name} = {self._constant[name]}\n"))
            elif name != _EDGE:
                parts.append(rf"{name} = ({_JSON})\n")
                fields.append(next(groups))
        self._names = {fold(name): name for name in anchors}
        self._keys = [fold(name) for name in anchors if name not in self._constant]
        self._base = self._members.ad(
            [f"{name} = {self._constant[name]}" for name in anchors if name in self._constant]
        ).attrs
        # Where no ad fits, every group is empty: the result ends with a row, and no blank line.
        pattern = rf"(*LF)\n*+{''.join(parts)}(?:{BANNER})?(\n)\n*+|(?s:.++)"
        row = _groups(fields, ",")
        self._replacement = f"[{row}]{_groups([next(groups), *gaps])}\n".encode()
        try:
            self._pattern = pcre2.compile(to_bytes(pattern), jit=True) if anchors else None
        except pcre2.LibraryError:  # too large
            self._pattern = None


def _groups(numbers: Iterable[int], separator: str = "") -> str:
    return separator.join(f"${{{number}}}" for number in numbers)
