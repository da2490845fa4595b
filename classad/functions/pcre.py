"""Regular expressions as HTCondor runs them: PCRE2 over bytes. Only this module uses the `pcre2` package."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final, NamedTuple

from classad.functions.arguments import Refusal
from classad.limits import MAX_MATCH_MEMORY, MAX_MATCH_STEPS
from classad.values import to_bytes

_LIMITS: Final = b"(*LIMIT_MATCH=%d)(*LIMIT_HEAP=%d)" % (MAX_MATCH_STEPS, MAX_MATCH_MEMORY // 1024)
_REMEMBERED: Final = 256  # how many subjects a pattern remembers, and how long they may be
_SETTINGS: Final = rb"(?:\(\*(?!ACCEPT|COMMIT|F\)|FAIL|PRUNE|SKIP|THEN)[A-Z0-9_]+(?:=\d+)?\))*"
_ESCAPE: Final = rb"(?s)\\(?:Q.*?(?:\\E|\Z)|x\{[ \t]*([\da-fA-F]+)[ \t]*\}|x([\da-fA-F]{1,2})|x\{|c?.)"
# The package makes these mean what they do in Python. `\L` is an error, as `\u` is in PCRE2.
_RESPELT: Final = {rb"\x": rb"\o{0}", rb"\u": rb"\L", rb"\U": rb"\L", rb"\x{": rb"\L", rb"\C": rb"(?s:.)"}


class Found(NamedTuple):
    start: int
    end: int
    groups: list[bytes]  # the whole match, then the groups up to the last one that took part


def _respell(escape: re.Match[bytes]) -> bytes:
    code = escape[1] or escape[2]
    return b"\\o{%o}" % int(code, 16) if code else _RESPELT.get(escape[0], escape[0])


class Pattern:
    """A compiled pattern. Of the options it knows `i`, `m`, `s` and `x`, and ignores other letters."""

    def __init__(self, text: str, options: str) -> None:
        import pcre2

        self._failures = (pcre2.LibraryError, MemoryError)
        flags = sum(getattr(pcre2, letter.upper()) for letter in "imsx" if letter in options)
        source = re.sub(_ESCAPE, _respell, to_bytes(text))
        # Of two settings the later wins, so our limits follow the pattern's own.
        source = re.sub(_SETTINGS, lambda own: own[0] + _LIMITS, source, count=1)
        try:
            # The JIT's small fixed stack fails on long subjects that HTCondor matches.
            self._compiled: Any = pcre2.compile(source, flags, jit=False)
        except self._failures:
            raise Refusal(f"{text[:80]!r} is not a valid regular expression") from None
        self._group_count = self._compiled.groups
        self._known: dict[str, bool] = {}  # pools ask about the same few names over and over

    def matches(self, subject: str) -> bool:
        """Whether the pattern is found anywhere in the subject."""
        found = self._known.get(subject)
        if found is None:
            try:
                found = self._compiled.search(to_bytes(subject)) is not None
            except self._failures as error:
                raise Refusal(f"the search was given up: {error}") from None
            if len(subject) <= _REMEMBERED and len(self._known) < _REMEMBERED:
                self._known[subject] = found
        return found

    def find_all(self, subject: bytes) -> Iterator[Found]:
        try:
            for match in self._compiled.finditer(subject):
                spans = [match.span(group) for group in range(self._group_count + 1)]
                while spans[-1][0] < 0:
                    spans.pop()
                yield Found(*spans[0], [subject[start:end] for start, end in spans[:10]])  # type: ignore[call-arg]
        except self._failures as error:
            raise Refusal(f"the search was given up: {error}") from None


compiled: Final = lru_cache(maxsize=512)(Pattern)
