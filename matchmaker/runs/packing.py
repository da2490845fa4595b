"""Many ads, or versions of ads, as one block of compressed JSON. What they share is written once.

Those with the same keys are a table, written by columns. A column is a list, a list of one if all its values
are the same, or the number of an earlier column that it repeats. A value is a JSON literal, a list for a list
of literals, `{"e": text}` for any other expression, or null if the attribute is absent. A table of versions
begins with two more columns: the seconds and the ids.
"""

from __future__ import annotations

import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count, repeat
from operator import is_
from typing import TYPE_CHECKING, Any, Final

from classad.ad import Ad, Attributes, spellings
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from classad.values import fold
from matchmaker.secrets import Secrets, is_secret

if TYPE_CHECKING:
    from classad.versions import Version

ADS_IN_A_BLOCK: Final = 4_000
_MAX_BLOCK: Final = 2**30  # bytes of JSON
_WHEN_AND_WHICH: Final = ("@second", "@id")
_MADE_BY_US: Final = frozenset({"globaljobid", "~jobid"})  # each is new, and none can hold a secret
_NUMBERS: Final = (int, float, bool)
_NULL: Final = re.compile(rb"null[],]")  # and not the "/dev/null" of most jobs
_Column = Sequence[Any]


class _Numbering(dict[Any, int]):
    def __missing__(self, key: Any) -> int:
        self[key] = number = len(self)
        return number


@lru_cache(maxsize=4096)
def _as_json(expr: Expr) -> dict[str, str]:
    return {"e": unparse(expr)}


def pack(ads: Sequence[Ad], secrets: Secrets | None = None) -> bytes:
    rows = [(0, 0, tuple(ad.attrs), tuple(ad.attrs.values()), ad.base, ad.names) for ad in ads]
    return _pack(rows, (), secrets)


def pack_versions(versions: Sequence[Version], secrets: Secrets) -> bytes:
    return _pack(versions, _WHEN_AND_WHICH, secrets)


def _pack(rows: Sequence[Version], first_keys: tuple[str, ...], secrets: Secrets | None) -> bytes:
    shapes, bases = _Numbering(), _Numbering()
    shape_of = [shapes[row[2]] for row in rows]
    base_of = [bases[id(row[4]), id(row[5])] for row in rows]
    alike: list[list[Version]] = [[] for _ in shapes]
    for shape, row in zip(shape_of, rows, strict=True):
        alike[shape].append(row)
    tables = [_Table(first_keys, some) for some in alike]
    shared = [Ad(row[4], names=row[5]) for row in dict(zip(base_of, rows, strict=True)).values()]
    if secrets:
        shared = _without_secrets(secrets, shared, tables)
    base_keys, names = _Numbering(), _Numbering()
    spelling = {id(ad.names): ad.names for ad in shared}
    numbers = {mark: names[tuple(each.values())] for mark, each in spelling.items()}
    base_rows = [(numbers[id(ad.names)], base_keys[tuple(ad.attrs)], *ad.attrs.values()) for ad in shared]
    parts = [
        *map(_encoded, (list(names), list(base_keys), base_rows, [table.keys for table in tables])),
        _listed([table.text() for table in tables]),
        *map(_encoded, (shape_of, base_of)),
    ]
    return zlib.compress(_listed(parts), 1)


class _Table:
    """Rows that have the same keys, by columns."""

    def __init__(self, first_keys: tuple[str, ...], rows: Sequence[Version]) -> None:
        seconds, ids, keys, values, _, names = zip(*rows, strict=True)
        self.keys, self.names = first_keys + keys[0], names[0]
        firsts = (seconds, ids) if first_keys else ()
        self.columns = [*map(_shortened, (*firsts, *zip(*values, strict=True)))]
        self.texts = [b"[null]" if column == (None,) else _encoded(column) for column in self.columns]

    def replace(self, at: int, changes: Mapping[Any, Any]) -> None:
        self.columns[at] = column = tuple([changes.get(value, value) for value in self.columns[at]])
        self.texts[at] = _encoded(column)

    def text(self) -> bytes:
        first_with = dict[bytes, int]()
        twins = [first_with.setdefault(text, at) for at, text in enumerate(self.texts)]
        return _listed([self.texts[at] if twin == at else b"%d" % twin for at, twin in enumerate(twins)])


def _encoded(part: Sequence[Any]) -> bytes:
    """orjson is seven times as fast, but it cannot write all values.

    It refuses a byte that is no UTF-8 and an id beyond 64 bits, and writes null for an infinity or a NaN.
    """
    import orjson  # it takes 5 ms, which a reader is spared

    try:
        text = orjson.dumps(part, _as_json)
        if b"null" not in text or len(_NULL.findall(text)) == part.count(None):
            return text
    except orjson.JSONEncodeError:
        pass
    return json.dumps(part, default=_as_json, separators=(",", ":"), check_circular=False).encode("ascii")


def _listed(texts: Iterable[bytes]) -> bytes:
    return b"".join([b"[", b",".join(texts), b"]"])


def _shortened(column: _Column) -> _Column:
    """`==` does not tell 1 from 1.0 or true, nor 0.0 from -0.0. Equal numbers are mostly one object."""
    first = column[0]
    if type(first) in _NUMBERS:
        return column[:1] if all(map(is_, column, repeat(first))) else column
    return column[:1] if column[-1] == first and column.count(first) == len(column) else column


def _without_secrets(secrets: Secrets, bases: list[Ad], tables: Sequence[_Table]) -> list[Ad]:
    """Mends the tables, and returns the bases. Each distinct text of an attribute is looked at once."""
    columns: dict[str, list[tuple[_Table, int]]] = {}
    for table in tables:
        for at, key in enumerate(table.keys):
            if b'"' in table.texts[at] or _is_password(key):
                columns.setdefault(key, []).append((table, at))
    suspects = []
    for key, places in columns.items():
        if key.startswith("@") or key in _MADE_BY_US:
            continue
        name, values = _attribute(key), set[Any]().union(*[table.columns[at] for table, at in places])
        unchecked = secrets.unchecked(name, values - {None})
        suspects.append((places, [Ad({name: each}, names=places[0][0].names) for each in unchecked]))
    secrets.note_ads([*bases, *(ad for _, ads in suspects for ad in ads)])
    for places, ads in suspects:
        pairs = [(ad, safe) for ad in ads if (safe := secrets.attributes(ad.attrs, ad)) is not ad.attrs]
        changes = {value: safe.get(key) for ad, safe in pairs for key, value in ad.attrs.items()}
        for table, at in places if changes else ():
            table.replace(at, changes)
    return [Ad(secrets.attributes(ad.attrs, ad), names=ad.names) for ad in bases]


def _attribute(key: str) -> str:
    return fold(key.lstrip("~+*"))


@lru_cache(maxsize=2**14)
def _is_password(key: str) -> bool:
    """Whether even a number is secret under this key."""
    return is_secret(_attribute(key), 0)


class Block:
    """An unpacked block, whose ads are made as they are asked for."""

    def __init__(self, data: bytes) -> None:
        text = zlib.decompressobj().decompress(data, _MAX_BLOCK)
        block = json.loads(text, object_hook=lambda found: parse(found["e"]))
        names, self._base_keys, self._shared, self._keys, tables, self._shape_of, self._base_of = block
        self._names = lru_cache(maxsize=None)(lambda number: spellings(*names[number]))
        self._bases: dict[int, tuple[Attributes, Mapping[str, str]]] = {}
        counts = Counter(self._shape_of)
        self._tables = [_whole(table, counts[shape]) for shape, table in enumerate(tables)]
        counters = [count() for _ in tables]
        self._place_of = [next(counters[shape]) for shape in self._shape_of]

    def column(self, number: int) -> list[Any]:
        """The first, second... value of each ad."""
        columns = [table[number] for table in self._tables]
        return [columns[shape][place] for shape, place in zip(self._shape_of, self._place_of, strict=True)]

    def ad(self, number: int) -> Ad:
        shape, place = self._shape_of[number], self._place_of[number]
        return self._ad(number, [column[place] for column in self._tables[shape]])

    def __iter__(self) -> Iterator[Ad]:
        rows = [zip(*table, strict=True) for table in self._tables]
        return (self._ad(number, next(rows[shape], ())) for number, shape in enumerate(self._shape_of))

    def _ad(self, number: int, values: Sequence[Any]) -> Ad:
        attrs = dict(zip(self._keys[self._shape_of[number]], values, strict=True))
        if None in values:
            attrs = {key: value for key, value in attrs.items() if value is not None}
        base = self._base_of[number]
        if base not in self._bases:
            names, keys, *shared = self._shared[base]
            self._bases[base] = dict(zip(self._base_keys[keys], shared, strict=True)), self._names(names)
        return Ad(attrs, *self._bases[base])


def _whole(table: list[Any], length: int) -> list[list[Any]]:
    columns = [table[column] if isinstance(column, int) else column for column in table]
    for at, column in enumerate(columns):
        if type(column[0]) is list:
            lists = {each: nodes.List(each) for each in set(map(tuple, column))}
            columns[at] = [lists[tuple(each)] for each in column]
    return [column * length if len(column) == 1 else column for column in columns]


def unpack(data: bytes) -> list[Ad]:
    return list(Block(data))
