"""What makes every form quick: a dump repeats itself, so the text of an attribute is handled once."""

from collections.abc import Callable, Iterable, Mapping
from typing import Final

from classad.ad import Ad
from classad.syntax.nodes import Expr, Record
from classad.values import fold

_MAX_PIECES: Final = 20_000  # a larger table falls out of the processor's cache


def record_of(members: Mapping[str, Expr]) -> Record:
    """Of names that differ only in case, the last counts."""
    kept = {fold(name): (name, expr) for name, expr in members.items()}.values()
    return Record(tuple([name for name, _ in kept]), tuple([expr for _, expr in kept]))


class Irregular(Exception):
    """The piece is not one attribute. The reader then takes the slow way, which can say what is wrong."""


class Members(dict[str, tuple[str, Expr]]):
    """Makes ads from pieces of text that hold one attribute each. Ads share values and spellings."""

    def __init__(self, read: Callable[[str], tuple[str, Expr]]) -> None:
        self._read = read
        self.names: dict[str, str] = {}
        self._keys: dict[str, str] = {}  # for the identifiers in `names`
        self._respelt: dict[str, str] = {}  # where the ad being made departs from `names`

    def __missing__(self, piece: str) -> tuple[str, Expr]:
        name, expr = self._read(piece)
        key = self._keys.get(name)
        if key is None:
            key = fold(name)
            if self.names.setdefault(key, name) != name:
                self._respelt.setdefault(key, name)
                return key, expr
            if name.isidentifier():
                self._keys[name] = key
        self[piece] = entry = (key, expr)
        return entry

    def ad(self, pieces: Iterable[str]) -> Ad:
        if len(self) > _MAX_PIECES:
            self.clear()
        self._respelt.clear()
        attrs = dict(map(self.__getitem__, pieces))
        if self._respelt:
            return Ad(attrs, names={key: self.names[key] for key in attrs} | self._respelt)
        return Ad(attrs, names=self.names)


class Lines:
    """Writes the attributes of one ad after another, and reuses the text of each that has not changed."""

    def __init__(self, write: Callable[[str, Expr], str]) -> None:
        self._write = write
        self._latest: dict[str, tuple[Expr, str, str]] = {}

    def of(self, ad: Ad, stored_order: bool = False) -> list[str]:
        """In the tools' alphabetical order, or in the library's: shorter names first."""
        flat, spelling, latest, lines = ad.flat(), ad.names.get, self._latest, []
        if len(latest) > _MAX_PIECES:
            latest.clear()
        for key in sorted(sorted(flat), key=len) if stored_order else sorted(flat):
            expr, name, known = flat[key], spelling(key, key), latest.get(key)
            if known is None or known[0] is not expr or known[1] != name:
                known = latest[key] = (expr, name, self._write(name, expr))
            lines.append(known[2])
        return lines
