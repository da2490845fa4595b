"""Regular expressions as HTCondor runs them: PCRE2 over bytes. Only this module uses the `pcre2` package."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import Any, Final, TypeVar

from classad.functions.arguments import BadArgument
from classad.limits import MAX_MATCH_MEMORY, MAX_MATCH_SCAN, MAX_MATCH_STEPS, MAX_MATCH_WORK
from classad.values import to_bytes

_Result = TypeVar("_Result")

# PCRE2 limits the steps from each start, but not the starts. So a search that needs more steps from one start
# is run again with fewer starts allowed.
_BUDGETS: Final = [
    (steps, MAX_MATCH_WORK // steps) for steps in (10**3, 10**4, 10**5, 10**6, MAX_MATCH_STEPS)
]
_REMEMBERED: Final = 256  # how many subjects a pattern remembers, and how long they may be
_SETTINGS: Final = rb"(?:\(\*(?!ACCEPT|COMMIT|F\)|FAIL|PRUNE|SKIP|THEN)[A-Z0-9_]+(?:=\d+)?\))*"
_ESCAPE: Final = rb"(?s)\\(?:Q.*?(?:\\E|\Z)|x\{[ \t]*([\da-fA-F]+)[ \t]*\}|x([\da-fA-F]{1,2})|x\{|c?.)"
# The package makes these mean what they do in Python. `\L` is an error, as `\u` is in PCRE2.
_RESPELT: Final = {rb"\x": rb"\o{0}", rb"\u": rb"\L", rb"\U": rb"\L", rb"\x{": rb"\L", rb"\C": rb"(?s:.)"}


def _respell(escape: re.Match[bytes]) -> bytes:
    code = escape[1] or escape[2]
    return b"\\o{%o}" % int(code, 16) if code else _RESPELT.get(escape[0], escape[0])


class _Starts:
    """Called by PCRE2 at each start. When none is left it ends the search, which then reports no match."""

    def __init__(self, left: int, verdicts: Any) -> None:
        self.left = left
        self._verdicts = verdicts

    def __call__(self, block: object) -> Any:
        self.left -= 1
        return self._verdicts.PASS if self.left >= 0 else self._verdicts.ABORT


class Pattern:
    """A compiled pattern. Of the options it knows `i`, `m`, `s` and `x`, and ignores other letters."""

    def __init__(self, text: str, options: str) -> None:
        import pcre2  # type: ignore[import-untyped]

        self._pcre2 = pcre2
        self._flags = sum(getattr(pcre2, letter.upper()) for letter in "imsx" if letter in options)
        self._source = re.sub(_ESCAPE, _respell, to_bytes(text))
        try:
            self._usual = self._compile(_BUDGETS[0][0])
        except pcre2.LibraryError:
            raise BadArgument(f"{text[:80]!r} is not a valid regular expression") from None
        self._group_count: int = self._usual.groups
        self._known: dict[str, bool] = {}  # pools ask about the same few names over and over

    def matches(self, subject: str) -> bool:
        """Whether the pattern is found anywhere in the subject."""
        found = self._known.get(subject)
        if found is None:
            data = to_bytes(subject)
            found = self._within_budget(lambda engine: engine.search(data) is not None, len(data))
            if len(subject) <= _REMEMBERED and len(self._known) < _REMEMBERED:
                self._known[subject] = found
        return found

    def find(self, subject: bytes, most: int = 1) -> list[list[tuple[int, int]]]:
        """For each match, its span and those of its first nine groups, up to the last that took part."""

        def spans(match: Any) -> list[tuple[int, int]]:
            found = [match.span(group) for group in range(self._group_count + 1)]
            while found[-1][0] < 0:
                found.pop()
            return found[:10]

        return self._within_budget(
            lambda engine: [spans(match) for match in islice(engine.finditer(subject), most)], len(subject)
        )

    def _within_budget(self, search: Callable[[Any], _Result], length: int) -> _Result:
        for steps, starts in _BUDGETS:
            starts = min(starts, MAX_MATCH_SCAN // (length + 1))
            try:
                if steps == _BUDGETS[0][0] and length < starts:
                    return search(self._usual)
                counter = _Starts(starts, self._pcre2.CalloutReturn)
                result = search(self._compile(steps, counter))
            except (self._pcre2.LibraryError, MemoryError):
                continue
            if counter.left >= 0:
                return result
            break
        raise BadArgument("the search passed the match limit")

    def _compile(self, steps: int, callout: _Starts | None = None) -> Any:
        limits = b"(*LIMIT_MATCH=%d)(*LIMIT_HEAP=%d)" % (steps, MAX_MATCH_MEMORY // 1024)
        limits += b"(?C)" if callout else b""
        # Of two settings the later wins, so ours follow the pattern's own.
        source = re.sub(_SETTINGS, lambda own: own[0] + limits, self._source, count=1)
        # The JIT's small fixed stack fails on long subjects that HTCondor matches.
        return self._pcre2.compile(source, self._flags, jit=False, callout=callout)


compiled: Final = lru_cache(maxsize=512)(Pattern)
