"""condor_history: the jobs that have left the queue, newest first."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress, count
from typing import Any, Final, NamedTuple

from classad.ad import Ad
from classad.diagnostics import InputError
from classad.formats.files import parse_chunks, read_ads, reading
from classad.syntax.nodes import Expr
from classad.values import UNDEFINED, as_int, from_bytes, is_true
from classad.vocabulary import parse_job_id
from matchmaker.listing import jobs
from matchmaker.listing.masks import Mask, Renderer, column
from matchmaker.listing.renderers import RENDERERS as AS
from matchmaker.listing.request import ListingRequest, ListingSource, Page
from matchmaker.listing.table import AdTable, any_of, integer, named, read_by
from matchmaker.listing.whole import kept, whole_ads

_BANNER: Final = b"\n*** "
_FIRST_TAIL: Final = 2**16
_WIDEST: Final = 1024


class Scan(NamedTuple):
    """The options that only condor_history has."""

    forwards: bool = False
    limit: int | None = None  # of ads to look at
    since: Expr | None = None  # holds for the first ad not to look at


def _run_time(wall: Any, cpu: Any) -> int | None:
    return integer(next((value for value in (wall, cpu) if value is not UNDEFINED), 0))


def _mask(request: ListingRequest) -> Mask:
    columns = [
        column("ClusterId", " ID         ", renderer=AS["JOB_ID"]),
        column("Owner", "OWNER", -14, None, AS["OWNER"], "??", truncates=True),
        column("QDate", "  SUBMITTED", 11, None, AS["QDATE"], "??"),
        column(
            "RemoteWallClockTime",
            "  RUN_TIME  ",
            12,
            "%T",
            Renderer(_run_time, "remoteusercpu"),
            truncates=True,
        ),
        column("JobStatus", "ST", renderer=AS["JOB_STATUS"]),
        column("CompletionDate", "  COMPLETED", 11, renderer=AS["QDATE"]),
        column("Cmd", "CMD", 0, renderer=AS["JOB_DESCRIPTION"]),
    ]
    return Mask(columns, limit=request.width or (None if request.wide else _WIDEST))


def list_history(sources: Iterable[ListingSource], request: ListingRequest, scan: Scan) -> Page:
    """The sources hold more and more of one history, newest first. They are tried until one is enough."""
    mask = request.layout.mask if request.layout else _mask(request)
    constraints = jobs.constraints(request)
    needs = [*constraints, *read_by(mask), *kept(request), *named("jobstatus"), scan.since or False]
    # Going backwards, the real tool drops other owners and clusters before -since and -scanlimit apply.
    named_clusters = [
        jobs.selects(name.partition(".")[0] if parse_job_id(name) else name) for name in request.names
    ]
    for source in sources:
        everything = AdTable.load(source, None if request.whole and not request.attributes else needs)
        candidates = everything if scan.forwards else everything.where(any_of(named_clusters))
        scanned = _scanned(candidates, scan)
        table = scanned.where(constraints, request.limit)
        if len(scanned) < len(candidates) or len(table) == request.limit:
            break
    notes = everything.misspellings(request.constraints, source)
    if request.whole:
        return whole_ads(table.ads, request, "history")._replace(notes=notes)
    states = [] if request.layout else table["jobstatus"]
    return Page(mask.heading(), mask.rows(table.fill(mask)), "", states, notes)


def _scanned(table: AdTable, scan: Scan) -> AdTable:
    if scan.forwards:
        table = table.take(reversed(range(len(table))))
    table = table.where([], scan.limit)
    ends = () if scan.since is None else map(is_true, table.values(scan.since))
    return table.where([], next(compress(count(), ends), None))


def newest_first(ads: Sequence[Ad]) -> Sequence[Ad]:
    """For ads whose order nothing else tells: `-long` output is either way round, and a pipe has no end."""
    ends = [as_int(ad.expr("enteredcurrentstatus")) for ad in (*ads[:1], *ads[-1:])]
    return ads[::-1] if ends and ends[0] < ends[1] else ads


def _tail(path: str, size: int) -> bytes:
    with reading(path), open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - size))
        return file.read().replace(b"\r\n", b"\n")


def is_schedd_file(path: str) -> bool:
    """The schedd's own file is oldest first, with a line of stars after each ad."""
    return path != "-" and os.path.isfile(path) and _BANNER in _tail(path, _FIRST_TAIL)


def tails(path: str, whole: ListingSource) -> Iterator[ListingSource]:
    """Ever longer ends of the schedd's file, so that the latest few jobs need no more of it."""

    def read(size: int, keys: Collection[str] | None) -> Sequence[Ad]:
        text = from_bytes(_tail(path, size).partition(_BANNER)[2].partition(b"\n")[2])
        try:
            return list(parse_chunks([text], path, "old", keys))[::-1]
        except InputError:
            return read_ads(path, keys)[::-1]  # only this knows the fault's line

    size = _FIRST_TAIL
    while size * 8 < os.path.getsize(path):
        yield whole._replace(read=partial(read, size))
        size *= 8
    yield whole
