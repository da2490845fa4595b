"""What makes every form quick: a dump repeats itself, so the text of an attribute is handled once."""

from collections.abc import Callable, Mapping
from itertools import compress
from operator import ne
from typing import Final

from classad.ad import Ad, Attributes
from classad.syntax.nodes import Expr
from classad.values import fold

_MAX_PIECES: Final = 50_000


class Irregular(Exception):
    """The piece is not one attribute. The reader then takes the slow way, which can say what is wrong."""


class Members(dict[str, tuple[str, Expr]]):
    """Makes ads from pieces of text that hold one attribute each. Ads share values and spellings."""

    def __init__(self, read: Callable[[str], tuple[str, Expr]]) -> None:
        self._read = read
        self._names: dict[str, str] = {}
        self._keys: dict[str, str] = {}  # for the spellings in `_names`
        self._respelt: dict[str, str] = {}  # the pieces that spell their name another way
        self._latest: dict[int, tuple[list[str], Attributes]] = {}  # by number of attributes

    def __missing__(self, piece: str) -> tuple[str, Expr]:
        name, expr = self._read(piece)
        self[piece] = entry = (self._keys.get(name) or self._new_key(name, piece), expr)
        return entry

    def _new_key(self, name: str, piece: str) -> str:
        key = fold(name)
        if self._names.setdefault(key, name) == name:
            self._keys[name] = key
        else:
            self._respelt[piece] = name
        return key

    def ad(self, pieces: list[str]) -> Ad:
        if len(self) > _MAX_PIECES:
            for table in (self, self._respelt, self._latest):
                table.clear()
        attrs = self._like_latest(pieces) or dict(map(self.__getitem__, pieces))
        if len(attrs) == len(pieces):
            self._latest[len(pieces)] = (pieces, attrs)
        if self._respelt and (odd := self._respelt.keys() & pieces):
            own = {self[piece][0]: self._respelt[piece] for piece in sorted(odd)}
            return Ad(attrs, names=dict(zip(attrs, map(self._names.__getitem__, attrs), strict=True)) | own)
        return Ad(attrs, names=self._names)

    def _like_latest(self, pieces: list[str]) -> Attributes | None:
        """Most ads have the names of an earlier one, in the same order, and few other values."""
        if len(pieces) not in self._latest:
            return None
        earlier, attrs = self._latest[len(pieces)]
        differs = list(map(ne, pieces, earlier))
        changes = dict(map(self.__getitem__, compress(pieces, differs)))
        return attrs | changes if list(changes) == list(compress(attrs, differs)) else None


class Lines:
    """Writes the attributes of one ad after another, and reuses the text of each that has not changed."""

    def __init__(self, write: Callable[[str, Expr], str]) -> None:
        self._write = write
        self._names: Mapping[str, str] = {}
        self._latest: dict[str, tuple[Expr, str]] = {}

    def of(self, ad: Ad, stored_order: bool = False) -> list[str]:
        """In the tools' alphabetical order, or in the library's: shorter names first."""
        if ad.names is not self._names:
            self._names, self._latest = ad.names, {}
        flat, latest, lines = ad.flat(), self._latest, []
        for key in sorted(sorted(flat), key=len) if stored_order else sorted(flat):
            expr, known = flat[key], latest.get(key)
            if known is None or known[0] is not expr:
                known = latest[key] = (expr, self._write(ad.spelling(key), expr))
            lines.append(known[1])
        return lines
