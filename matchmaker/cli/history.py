"""`matchmaker history`: as condor_history."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Final

from attrs import evolve

from classad.ad import Ad
from classad.cli.options import Arguments, Option
from classad.diagnostics import InputError
from classad.syntax.nodes import Expr
from classad.vocabulary import parse_job_id
from matchmaker.cli import listing
from matchmaker.cli.inputs import JSON, Inputs
from matchmaker.listing import jobs
from matchmaker.listing.history import Scan, is_schedd_file, list_history, newest_first, tails
from matchmaker.listing.request import ListingSource
from matchmaker.listing.table import expression

_LIVE: Final = listing.refused(
    "pool/1 name/1 local/3 startd/3 epochs/2 transfer-history/2 daemon/3 directory/3 search/3"
)
_UNSUPPORTED: Final = listing.refused("userlog/1 extract/2")
_DUMP: Final = "condor_history {} -long > history.ads; matchmaker history -file history.ads"
_OPTIONS: Final = (
    JSON,
    Option(
        "history",
        "FILE",
        "the schedd's history file, or output of condor_history -long",
        ("file", "jobs", "jobads"),
        2,
    ),
    *listing.pool_options(),
    Option("backwards", help="newest first; the default"),
    Option("forwards", help="oldest first", aliases=("nobackwards",), shortest=4),
    listing.CONSTRAINT,
    listing.LIMIT,
    Option("match", "N"),
    Option("scanlimit", "N", "look at no more than this many ads", shortest=4),
    Option("since", "JOB|EXPR", "stop at this job, or at the first for which this is true", shortest=4),
    Option("completedsince", "TIME", "stop at the first job that ended no later than this", shortest=3),
    listing.WIDE,
    listing.AUTOFORMAT,
    listing.FORMAT,
    listing.PRINT_FORMAT,
    listing.LONG,
    Option("jsonl", help="print JSON, one ad a line", shortest=5),
    listing.XML,
    listing.ATTRIBUTES,
    Option("schedd", shortest=3),
    listing.DEBUG,
    *_LIVE,
    *_UNSUPPORTED,
)


def _since(arguments: Arguments) -> Expr | None:
    given = listing.last_of(arguments, ["since", "completedsince"])
    if given is None:
        return None
    text = given.values[0]
    if given.name == "completedsince":
        return expression(f"CompletionDate <= {text}")
    return jobs.selects(text) if parse_job_id(text) else expression(text)


def _scan(arguments: Arguments) -> Scan:
    direction, limit = (
        listing.last_of(arguments, ["forwards", "backwards"]),
        arguments.integer("scanlimit") or 0,
    )
    forwards = direction is not None and direction.name == "forwards"
    if forwards and "since" in arguments:
        raise InputError("-forwards contradicts -since")
    return Scan(forwards, limit if limit > 0 else None, _since(arguments))


def _from_run(folder: str, arguments: Arguments, may_stop_early: bool) -> Iterator[ListingSource]:
    """Ever more of a stored run's latest jobs, so that the latest few need no more of it."""
    from matchmaker.runs.moments import iter_history

    history, ads = iter_history(folder, arguments.get("when")), list[Ad]()
    while may_stop_early and (more := list(islice(history, max(1000, 7 * len(ads))))):
        ads += more
        yield ListingSource.of(ads, folder, arguments.integer("now"))
    yield ListingSource.of([*ads, *history], folder, arguments.integer("now"))


def _sources(arguments: Arguments, may_stop_early: bool) -> Iterable[ListingSource]:
    inputs, folder = Inputs(arguments), arguments.get("sim")
    paths = inputs.paths("history")
    if folder is not None and not paths:
        return _from_run(folder, arguments, may_stop_early)
    source = listing.source_of(arguments, "history", "-file")
    if source.asker:  # a live pool has them in order
        return [source]
    if not paths or not all(map(is_schedd_file, paths)):
        return [source._replace(read=lambda keys: newest_first(source.read(keys)))]
    whole = source._replace(read=lambda keys: source.read(keys)[::-1])
    return tails(paths[-1], whole) if may_stop_early else [whole]


def run(arguments: Arguments) -> int:
    listing.refuse(arguments, _LIVE, _UNSUPPORTED, _DUMP)
    arguments.given = [
        evolve(given, name="limit") if given.name == "match" else given for given in arguments.given
    ]
    request, scan = listing.request_of(arguments), _scan(arguments)
    last = listing.last_of(arguments, ["wide", "af", "format", "print-format"])
    if request.layout and request.width and last and last.name == "wide":
        request.layout.mask.limit = request.width - 1
    elif request.layout and "print-format" in arguments and not request.wide and request.width <= 80:
        request.layout.mask.limit = (request.width or 80) - 1
    sources = _sources(arguments, not scan.forwards and bool(request.limit or scan.limit or scan.since))
    return listing.show(lambda: list_history(sources, request, scan))


COMMAND = listing.Tool(
    "matchmaker history [OPTION...] [USER | CLUSTER | CLUSTER.PROC...]",
    "Lists the jobs that have left the queue as condor_history does, from a file, a pipe or a stored run.",
    _OPTIONS,
    "matchmaker history -file history -limit 20 -af:jh Owner RemoteWallClockTime",
    run,
)
