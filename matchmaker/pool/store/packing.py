"""Many ads as one block of compressed JSON. What ads share (bases, keys, spellings) is written once.

A value is a JSON literal, or `{"e": text}` for any other expression.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Final

from classad.ad import Ad, spellings
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import unparse

ADS_IN_A_BLOCK: Final = 2_000
_MAX_BLOCK: Final = 2**30  # bytes of JSON


class _Numbering(dict[Any, int]):
    def __missing__(self, key: Any) -> int:
        self[key] = number = len(self)
        return number


@lru_cache(maxsize=4096)
def _as_json(expr: Expr) -> dict[str, str]:
    return {"e": unparse(expr)}


def pack(ads: Sequence[Ad]) -> bytes:
    shapes, names, places = _Numbering(), _Numbering(), _Numbering()
    shared = {(id(ad.base), id(ad.names)): ad for ad in ads}
    spelt = {id(ad.names): ad.names for ad in shared.values()}
    names_number = {key: names[tuple(table.values())] for key, table in spelt.items()}
    bases: list[tuple[Expr, ...]] = []
    for key, ad in shared.items():
        places[key] = len(bases)
        bases.append((names_number[key[1]], shapes[tuple(ad.base)], *ad.base.values()))
    own = [(places[id(ad.base), id(ad.names)], shapes[tuple(ad.attrs)], *ad.attrs.values()) for ad in ads]
    block = {"names": list(names), "keys": list(shapes), "bases": bases, "ads": own}
    text = json.dumps(block, default=_as_json, separators=(",", ":"), check_circular=False)
    return zlib.compress(text.encode("ascii"), 1)


def unpack(data: bytes) -> list[Ad]:
    text = zlib.decompressobj().decompress(data, _MAX_BLOCK)
    block = json.loads(text, object_hook=lambda found: parse(found["e"]) if "e" in found else found)
    keys, names = block["keys"], [spellings(*table) for table in block["names"]]
    bases = [(dict(zip(keys[row[1]], row[2:], strict=True)), names[row[0]]) for row in block["bases"]]
    return [Ad(dict(zip(keys[row[1]], row[2:], strict=True)), *bases[row[0]]) for row in block["ads"]]
