"""The versions of a run's ads on disk: how they are written as it plays, and how one moment is read back.

Each kind (slots, jobs...) is a series of blocks of `classad.versions`. Now and then comes a
checkpoint, which repeats the latest version of each ad that still exists. So a late moment costs no more than
an early one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Final

from classad.ad import EMPTY, Ad
from classad.values import as_int
from classad.versions import CLUSTER, GROUP, Past, Version, ads_at
from matchmaker.output.sqlite import Row
from matchmaker.runs.packing import Block, pack_versions

if TYPE_CHECKING:
    from matchmaker.runs.reading import StoredRun
    from matchmaker.secrets import Secrets

IN_A_BLOCK: Final = 8_000  # versions
# A checkpoint comes after this many versions, and after this many for each one that it would hold.
BETWEEN_CHECKPOINTS: Final = 16_000
_FOR_EACH_AD: Final = 6


class VersionWriter:
    """Turns the versions of one kind of ad into rows of the table `versions`."""

    def __init__(self, kind: str, start: int, secrets: Secrets) -> None:
        self._kind, self._start, self._secrets = kind, start, secrets
        self._pending: list[Version] = []
        self._latest: dict[int, Version] = {}
        self._checkpoints = self._since_checkpoint = 0

    def add(self, versions: Sequence[Version], now: int, reach: int) -> Iterator[Row]:
        """`reach` is for how many seconds an ad may go on showing an earlier moment."""
        self._pending += versions
        if len(self._pending) < IN_A_BLOCK:
            return
        if self._kind == "history":  # each is the last of its job, so no checkpoint is needed
            yield from self.flush()
            return
        latest = self._latest
        for version in self._pending:
            if version[2]:
                latest[version[1]] = version
            else:
                latest.pop(version[1], None)
        self._since_checkpoint += len(self._pending)
        yield from self.flush()
        if self._since_checkpoint >= max(BETWEEN_CHECKPOINTS, _FOR_EACH_AD * len(latest)):
            self._checkpoints, self._since_checkpoint = self._checkpoints + 1, 0
            for _, data in self._blocks(list(latest.values())):
                yield self._kind, self._checkpoints, now + reach - self._start, data

    def flush(self) -> Iterator[Row]:
        pending, self._pending = self._pending, []
        for first, data in self._blocks(pending):
            yield self._kind, 0, first - self._start, data

    def _blocks(self, versions: list[Version]) -> Iterator[tuple[int, bytes]]:
        count = max(1, len(versions) // IN_A_BLOCK)
        size = len(versions) // count + 1
        for first in range(0, len(versions), size):
            yield versions[first][0], pack_versions(versions[first : first + size], self._secrets)


def jobs_at(run: StoredRun, t: int) -> list[Ad]:
    now = run.start + t
    latest = {id: (block, number) for _, id, block, number in _versions(run, "jobs", t)}
    ads = {id: ad for id in sorted(latest) if (ad := _ad(*latest[id])) is not None}
    return [
        Ad(ads.get(id - id % CLUSTER, EMPTY).attrs | ad.attrs | {"servertime": now}, ad.base, ad.names)
        for id, ad in ads.items()
        if id % CLUSTER
    ]


def history_until(run: StoredRun, t: int) -> Iterator[Ad]:
    """Newest first."""
    query = "SELECT data FROM versions WHERE kind = 'history' AND t <= ? ORDER BY rowid DESC"
    for (data,) in run.database.execute(query, (t,)):
        for ad in reversed(list(Block(data))):
            del ad.attrs["@id"]
            if as_int(ad.attrs.pop("@second")) <= run.start + t:
                yield ad


def grouped_ads_at(run: StoredRun, kind: str, t: int) -> dict[int, list[Ad]]:
    """Of a kind whose ads have formulas, by the groups that existed then."""
    seconds, places = defaultdict(list), defaultdict(list)
    for second, id, block, number in _versions(run, kind, t):
        seconds[id].append(second)
        places[id].append((block, number))
    groups: dict[int, dict[int, Past]] = defaultdict(dict)
    for id in sorted(places):
        groups[id // GROUP][id] = seconds[id], partial(_nth, places[id])
    return {
        group: list(ads_at(pasts, run.start + t))
        for group, pasts in groups.items()
        if group * GROUP in pasts and _ad(*places[group * GROUP][-1]) is not None
    }


def _versions(run: StoredRun, kind: str, t: int) -> Iterator[tuple[int, int, Block, int]]:
    """From the last checkpoint that serves up to `t`: the second, the id, and where the version is."""
    query = run.database.execute
    checkpoint, first = query(
        "SELECT checkpoint, min(rowid) FROM versions WHERE kind = ? AND checkpoint > 0 AND t <= ?"
        " GROUP BY checkpoint ORDER BY checkpoint DESC LIMIT 1",
        (kind, t),
    ).fetchone() or (0, 0)
    for (data,) in query(
        "SELECT data FROM versions WHERE kind = ? AND rowid >= ? AND checkpoint IN (0, ?) AND t <= ?"
        " ORDER BY rowid",
        (kind, first, checkpoint, t),
    ):
        block = Block(data)
        for number, (second, id) in enumerate(zip(block.column(0), block.column(1), strict=True)):
            if second <= run.start + t:
                yield second, id, block, number


def _nth(places: Sequence[tuple[Block, int]], n: int) -> Ad | None:
    return _ad(*places[n])


def _ad(block: Block, number: int) -> Ad | None:
    """None if this version says that the ad is gone."""
    ad = block.ad(number)
    del ad.attrs["@second"], ad.attrs["@id"]
    return ad if ad.attrs else None
