"""Opening the files that users name."""

from collections.abc import Iterator
from functools import partial
from os import PathLike, fspath

from classad.ad import Ad
from classad.formats.old import read_old

_CHUNK = 2**20


def iter_ads(path: str | PathLike[str]) -> Iterator[Ad]:
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        yield from read_old(iter(partial(file.read, _CHUNK), ""), fspath(path))


def read_ads(path: str | PathLike[str]) -> list[Ad]:
    return list(iter_ads(path))
