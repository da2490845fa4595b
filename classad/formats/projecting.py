"""Reading a few attributes of a `-long` dump: PCRE2's compiled matcher drops the other lines unparsed.

It drops only lines that are plainly sound: another name with a literal, or with a list or ad of literals and
names. Expressions, banners and damaged lines stay for the reader to judge.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any, Final

import pcre2  # type: ignore[import-untyped]

from classad.ad import Ad
from classad.diagnostics import ClassAdParseError
from classad.references import reads
from classad.scope import SPECIAL, TARGET_WORDS
from classad.syntax.lexer import WORDS
from classad.syntax.nodes import Node
from classad.values import LITERAL_TYPES, fold, from_bytes, to_bytes

_MAX_KEYS: Final = 500  # beyond this, as when each slot lists its own GPUs, reading it all is quicker

_LITERAL: Final = r'(?:"[^"\\\n\0]*+"|-?(?:[1-9]\d{0,17}+|0)(?:\.\d++(?:E[-+]\d++)?)?|true|false|undefined)'
_NAME: Final = rf"(?!(?i:{'|'.join(WORDS)})\b)[A-Za-z_]\w*+"
_MEMBER: Final = f"(?:{_LITERAL}|{_NAME})"
_LIST: Final = rf"\{{ (?:{_MEMBER}(?>,{_MEMBER})*+)? \}}"
_RECORD: Final = rf"\[ {_NAME} = {_MEMBER}(?>; {_NAME} = {_MEMBER})*+ \]"


class ProjectingReader:
    def __init__(self, keys: Collection[str]) -> None:
        # An attribute can hide `MY`, and a second MyType shows that two ads have run together.
        self._keys = {*map(fold, keys), *SPECIAL, *TARGET_WORDS, "mytype"}
        self._unwanted = self._pattern()

    def _pattern(self) -> Any:
        """Unwanted lines that follow an attribute. So every ad keeps its first line, and none vanishes."""
        if len(self._keys) > _MAX_KEYS:
            return None
        wanted = "|".join(sorted(key for key in self._keys if key.isascii() and key.isidentifier()))
        start = r"[A-Za-z_]\w*+ = "
        unwanted = rf"\n(?!(?i:{wanted}) ){start}(?>{_LITERAL}|{_LIST}|{_RECORD})$"
        return pcre2.compile(rf"(*LF)(?m)^{start}.*+\K(?>{unwanted})++".encode(), jit=True)

    def read(self, text: str, ads_of: Callable[[list[str]], Iterable[Ad]]) -> list[Ad] | None:
        """The ads of the text, or None if it must be read in full."""
        while self._unwanted is not None:
            try:
                ads = list(ads_of(from_bytes(self._unwanted.sub(b"", to_bytes(text))).split("\n")))
            except (ClassAdParseError, pcre2.LibraryError):
                return None
            if not self._widen(ads):
                return ads
        return None

    def _widen(self, ads: list[Ad]) -> bool:
        """Add what the wanted expressions refer to. True if that was anything new."""
        keys, before = self._keys, len(self._keys)
        found: set[Node] = {
            expr  # type: ignore[misc]
            for ad in ads
            for key, expr in ad.attrs.items()
            if type(expr) not in LITERAL_TYPES and key in keys
        }
        for read in map(reads, found):
            if read.unknown:
                self._unwanted = None
                return True
            keys |= read.every
        if len(keys) > before:
            self._unwanted = self._pattern()
        return len(keys) > before
