"""Telling a slip of the fingers from a site's own name. It is far stricter than `did_you_mean`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from classad.values import fold


class Speller:
    """A near miss differs in its underscores and by one edit, or by two from a name of `long` letters."""

    def __init__(self, names: Iterable[str], long: int = 18) -> None:
        self._long = long
        self._keys = set[str]()
        self._by_length: dict[int, list[tuple[str, str]]] = {}
        self._with_letters: dict[int, list[tuple[frozenset[str], str, str]]] = {}
        for name in names:
            self._keys.add(key := fold(name))
            letters = key.replace("_", "")
            self._by_length.setdefault(len(letters), []).append((letters, name))

    def _of_length(self, length: int) -> list[tuple[frozenset[str], str, str]]:
        if length not in self._with_letters:
            names = self._by_length.get(length, ())
            self._with_letters[length] = [(frozenset(letters), letters, name) for letters, name in names]
        return self._with_letters[length]

    def meant(self, word: str) -> str | None:
        """The known name that an unknown word is a near miss of."""
        if fold(word) in self._keys:
            return None
        typed = _letters(word)
        used = frozenset(typed)
        close = [
            (edits, name)
            for length in range(len(typed) - 2, len(typed) + 3)
            for others, letters, name in self._of_length(length)
            if len(used ^ others) <= 3
            for edits in range(3 if length >= self._long else 2)
            if _within(typed, letters, edits) and _is_slip(typed, letters)
        ]
        return min(close)[1] if close else None


def _letters(name: str) -> str:
    return fold(name).replace("_", "")


def _within(one: str, other: str, edits: int) -> bool:
    """Whether that many insertions, deletions, changes or swaps of neighbours are enough."""
    if one == other or not edits:
        return one == other
    same = next((i for i, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), None)
    if same is None:
        return abs(len(one) - len(other)) <= edits
    one, other = one[same:], other[same:]
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    rests += [(one[2:], other[2:])] if one[:2] == other[1::-1] else []
    return any(_within(*rest, edits - 1) for rest in rests)


def _is_slip(typed: str, known: str) -> bool:
    """`Rack` is no slip for `Rank`, `Owners` for `Owner`, `has_avx3` for `has_avx2` or `TPUs` for `GPUs`."""
    if typed == known:
        return True
    if _without_variants(typed) == _without_variants(known):
        return False
    if len(known) >= 6:
        return len(known) > 8 or typed[:-1] != known
    is_short_of = len(typed) < len(known) and (len(known) == 5 or known == typed + "s")
    return len(known) > 3 and (is_short_of or set(typed) == set(known))


def _without_variants(letters: str) -> str:
    return re.sub(r"\d+|[a-z](?=pus)|min|max", "", letters)
