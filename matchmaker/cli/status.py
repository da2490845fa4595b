"""`matchmaker status`: as condor_status."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Final

from attrs import evolve

from classad.cli.options import Arguments, Option
from classad.diagnostics import InputError, Location
from classad.formats.files import read_ads
from matchmaker.cli import listing
from matchmaker.cli.inputs import JSON, Inputs
from matchmaker.cli.real_pool import REAL_POOL_OPTIONS, capture_if_asked
from matchmaker.listing.request import ListingSource
from matchmaker.listing.slots import FLAGS, SlotChoice, list_slots

_MODES: Final = (
    Option("avail", help="slots that are free", shortest=2),
    Option("claimed", help="slots that are claimed, with their users", shortest=2),
    Option("run", help="schedds that run jobs; after -slot, the same as -claimed"),
    Option("gpus", help="slots with GPUs", shortest=3),
    Option("slot", shortest=2),
    Option("submitters", help="each submitter's jobs: from submitter ads, or counted in a queue", shortest=4),
    Option(
        "schedd", help="the view for ads of schedds; also -startd, -master, -negotiator, -any", shortest=2
    ),
    Option("startd", shortest=4),
    Option("master"),
    Option("negotiator"),
    Option("any", shortest=2),
)
# What a mode turns into when another follows it.
_COMBINED: Final = {
    ("slot", "run"): "claimed",
    ("claimed", "run"): "claimed",
    ("schedd", "run"): "run",
    ("run", "schedd"): "run",
    ("claimed", "schedd"): "run",
}
_LIVE: Final = listing.refused("direct/3 statistics/5 snapshot/4 subsystem/4 diagnose/3")
_UNSUPPORTED: Final = listing.refused(
    "annex-slots/5 annex-name/10 broken/4 ckptsrvr/2 cod/3 collector/3 data/2 defrag/3 generic/2 grid/1 "
    "group-by/5 license/3 lvm/3 merge/5 storage/3 vm/2"
)
_DUMP: Final = "condor_status {} -long > slots.ads; matchmaker status -ads slots.ads"
_OPTIONS: Final = (
    Option("slots", "FILE", "output of condor_status -long", ("ads", "slotads"), 5, modifiers=True),
    *listing.pool_options("jobs"),
    Option("server", help="memory, disk and speed", shortest=2),
    Option("state", help="states, and the time in them", shortest=4),
    *_MODES,
    Option("compact", help="one row for each machine", shortest=3),
    Option("tree", help="each machine with its slots, and bars for what is in use", shortest=2),
    Option("target", "FILE", "a job for TARGET to mean", shortest=4),
    Option("total", help="only the totals", aliases=("totals",)),
    evolve(listing.CONSTRAINT, shortest=3),
    Option("sort", "EXPR", "order by this; repeatable; `no` keeps the file's order", shortest=2),
    evolve(listing.LIMIT, shortest=2),
    evolve(listing.WIDE, shortest=3),
    listing.AUTOFORMAT,
    listing.FORMAT,
    listing.PRINT_FORMAT,
    listing.LONG,
    JSON,
    listing.XML,
    listing.ATTRIBUTES,
    Option("java"),
    Option("absent", shortest=2),
    Option("offline", shortest=2),
    Option("nocompact", shortest=5),
    Option("natural", shortest=3, modifiers=True),  # the real tool's order is natural whatever this says
    Option("expert"),
    listing.DEBUG,
    *REAL_POOL_OPTIONS,
    *_LIVE,
    *_UNSUPPORTED,
)


class _Status(listing.Tool):
    __slots__ = ()

    def parse(self, words: Sequence[str]) -> Arguments:
        """To the real tool `-slots` is a mode. Before a file, it names the dump, as in other commands."""
        respelt = {"-ad": "-ads"}
        files = [word == "-" or os.path.exists(word) or word.endswith((".ads", ".gz")) for word in words[1:]]
        return super().parse(
            [
                "-slot" if word in ("-slots", "--slots") and not before_file else respelt.get(word, word)
                for word, before_file in zip(words, [*files, False], strict=False)
            ]
        )


def _mode(arguments: Arguments) -> str:
    mode = ""
    for given in arguments.given:
        if any(given.name == option.name for option in _MODES):
            if mode not in ("", given.name) and (mode, given.name) not in _COMBINED:
                raise InputError(f"-{given.name} contradicts -{mode}")
            mode = _COMBINED.get((mode, given.name), given.name)
    return "slots" if mode in ("", "slot") else mode


def _choice(arguments: Arguments) -> SlotChoice:
    mode, flags = _mode(arguments), {flag for flag in FLAGS if flag in arguments}
    if (last := listing.last_of(arguments, ["compact", "nocompact", "slot"])) and last.name != "compact":
        flags.discard("compact")
    if mode not in ("slots", "avail", "claimed", "gpus") and (clash := flags & {"compact", "tree"}):
        raise InputError(f"-{min(clash)} contradicts -{mode}")
    if "tree" in flags and (
        other := listing.last_of(arguments, ["compact", "total", "af", "format", "print-format"])
    ):
        raise InputError(f"-tree contradicts -{other.name}")
    keys = arguments.all("sort")
    sort = [key for key in keys if key.lower() not in ("no", "none", "false", "0")]
    target = None
    if path := arguments.get("target"):
        target = next(iter(read_ads(path)), None)
        if target is None:
            raise InputError("-target needs a file with an ad in it", Location(path))
    return SlotChoice(mode, flags, sort if keys else None, target)


def _submitters(queue: ListingSource) -> ListingSource:
    """The ads that the schedd of these jobs would send for their submitters."""
    from matchmaker.listing.submitters import submitter_ads

    return ListingSource.of(submitter_ads(queue), queue.name, queue.now)


def _daemons(source: ListingSource, mode: str) -> ListingSource:
    kind = "Negotiator" if mode == "negotiator" else "Scheduler"
    return ListingSource.of(
        [ad for ad in source.read(None) if ad.expr("mytype") == kind], source.name, source.now
    )


def run(arguments: Arguments) -> int:
    listing.refuse(arguments, _LIVE, _UNSUPPORTED, _DUMP)
    request, choice = listing.request_of(arguments, strict_widths=False), _choice(arguments)
    request = evolve(request, wide=request.wide or request.width > 100)
    if request.layout and request.width:
        request.layout.mask.limit = request.width - 1
    of_daemons = choice.mode in ("schedd", "run", "negotiator")
    capture_if_asked(
        arguments, ["daemons" if of_daemons else "jobs" if choice.mode == "submitters" else "slots"]
    )
    request = evolve(request, names=[*request.names, *arguments.all("name")])
    inputs = Inputs(arguments)
    if of_daemons and "slots" not in arguments and (inputs.paths("daemons") or inputs.live):
        source = _daemons(listing.source_of(arguments, "daemons", "-ads"), choice.mode)
    elif (
        choice.mode == "submitters"
        and "slots" not in arguments
        and (inputs.paths("jobs") or "sim" in arguments or inputs.live)
    ):
        source = _submitters(listing.source_of(arguments, "jobs", "-jobs"))
    else:
        source = listing.source_of(arguments, "slots", "-ads")
    return listing.show(lambda: list_slots(source, request, choice))


COMMAND = _Status(
    "matchmaker status [OPTION...] [HOST | SLOT...]",
    "Lists slots as condor_status does, from a dump, a pipe or a moment of a stored run.",
    _OPTIONS,
    "matchmaker status -ads slots.ads -constraint 'Memory > 4096' -af:h Name State Cpus",
    run,
)
