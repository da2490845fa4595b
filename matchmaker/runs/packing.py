"""Many ads as one block of compressed JSON. What ads share (bases, keys, spellings) is written once.

Ads with the same keys are a table, written by columns. A column is a list, a list of one if all its values
are the same, or the number of an earlier column that it repeats. A value is a JSON literal, or `{"e": text}`
for any other expression.
"""

from __future__ import annotations

import json
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, Final

from classad.ad import Ad, Attributes, spellings
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import unparse

ADS_IN_A_BLOCK: Final = 4_000
_MAX_BLOCK: Final = 2**30  # bytes of JSON


class _Numbering(dict[Any, int]):
    def __missing__(self, key: Any) -> int:
        self[key] = number = len(self)
        return number


@lru_cache(maxsize=4096)
def _as_json(expr: Expr) -> dict[str, str]:
    return {"e": unparse(expr)}


def pack(ads: Sequence[Ad]) -> bytes:
    shapes, bases = _Numbering(), _Numbering()
    shape_of = [shapes[tuple(ad.attrs)] for ad in ads]
    base_of = [bases[id(ad.base), id(ad.names)] for ad in ads]
    values: list[list[Expr]] = [[] for _ in shapes]
    for shape, ad in zip(shape_of, ads, strict=True):
        values[shape] += ad.attrs.values()
    tables = [list(_columns(keys, flat)) for keys, flat in zip(shapes, values, strict=True)]
    base_keys, names = _Numbering(), _Numbering()
    shared = [
        (names[tuple(ad.names.values())], base_keys[tuple(ad.base)], *ad.base.values())
        for ad in dict(zip(base_of, ads, strict=True)).values()
    ]
    block = [list(names), list(base_keys), shared, list(shapes), tables, shape_of, base_of]
    text = json.dumps(block, default=_as_json, separators=(",", ":"), check_circular=False)
    return zlib.compress(text.encode("ascii"), 1)


def _columns(keys: Sequence[str], flat: list[Expr]) -> Iterator[list[Expr] | int]:
    seen: dict[object, int] = {}
    for index in range(len(keys)):
        column = flat[index :: len(keys)]
        kind, *other_kinds = set(map(type, column))
        if other_kinds or (kind is float and 0 in column):  # == does not tell 1 from 1.0, nor 0.0 from -0.0
            yield column
        elif column == column[:1] * len(column):
            yield column[:1]
        else:
            twin = seen.setdefault((kind, *column), index)
            yield column if twin == index else twin


def unpack(data: bytes) -> list[Ad]:
    text = zlib.decompressobj().decompress(data, _MAX_BLOCK)
    block = json.loads(text, object_hook=lambda found: parse(found["e"]))
    names, base_keys, shared, shapes, tables, shape_of, base_of = block
    spelt = [spellings(*table) for table in names]
    bases = [(dict(zip(base_keys[row[1]], row[2:], strict=True)), spelt[row[0]]) for row in shared]
    counts = Counter(shape_of)
    own = [
        _rows(keys, table, counts[shape])
        for shape, (keys, table) in enumerate(zip(shapes, tables, strict=True))
    ]
    return [Ad(next(own[shape]), *bases[base]) for shape, base in zip(shape_of, base_of, strict=True)]


def _rows(keys: Sequence[str], table: list[Any], count: int) -> Iterator[Attributes]:
    columns = [table[column] if isinstance(column, int) else column for column in table]
    whole = [column * count if len(column) == 1 else column for column in columns]
    rows = zip(*whole, strict=True) if keys else repeat(())
    return (dict(zip(keys, row, strict=True)) for row in rows)
