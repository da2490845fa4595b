"""`matchmaker userprio`: as condor_userprio."""

from __future__ import annotations

from datetime import datetime
from typing import Final

from classad.cli.options import Arguments, Option
from classad.diagnostics import InputError
from matchmaker.cli import listing
from matchmaker.cli.inputs import JSON
from matchmaker.listing.priorities import (
    ALL,
    MOST,
    PRIORITIES,
    QUOTAS,
    USAGE,
    PriorityChoice,
    list_priorities,
)

_DETAILS: Final = {
    "all": ALL,
    "most": MOST,
    "priority": PRIORITIES,
    "usage": USAGE | {"began", "last"},
    "quotas": QUOTAS,
    "surplus": {"surplus"},
    "sortkey": {"sortkey"},
    "groupid": {"id"},
    "order": {"order"},
}
_LIVE: Final = listing.refused("pool/1 name/4 collector/3 negotiator/3 grouprollup/6 getreslist/6")
_CHANGES: Final = listing.refused(
    "setprio/7 setfactor/9 setfloor/8 setceiling/10 setbegin/8 setaccum/8 "
    "setlast/7 resetusage/10 resetall/8 delete/3"
)
_DUMP: Final = (
    "condor_userprio {} -allusers -long > userprio.ads; matchmaker userprio -inputfile userprio.ads"
)
_OPTIONS: Final = (
    Option("usage", help="the columns of usage", shortest=2),
    Option("userprio", "FILE", "output of condor_userprio -allusers -long", ("inputfile", "userprios"), 2),
    *listing.pool_options(),
    Option("all", help="every column", shortest=3),
    Option("allusers", help="also those who used nothing in the last day", shortest=4),
    Option("activefrom", "MONTH DAY YEAR", "those who have used something since then", shortest=2),
    Option("modular", help="with -long: one ad for each account", shortest=3),
    Option("most", help="the default columns", shortest=2),
    Option("priority", help="the columns of priority", shortest=4),
    Option("quotas", help="the columns of quotas"),
    Option("surplus", shortest=2),
    Option("sortkey", shortest=2),
    Option("groupid", shortest=6),
    Option("order"),
    Option("hierarchical", help="users beneath their groups; the default", aliases=("heir",), shortest=2),
    Option("flat", help="users and groups in one order", shortest=2),
    Option("grouporder", help="groups first, then users", shortest=6),
    listing.CONSTRAINT,
    listing.AUTOFORMAT,
    listing.LONG,
    Option("legacy", shortest=3),
    JSON,
    listing.DEBUG,
    *_LIVE,
    *_CHANGES,
)


def _active_since(arguments: Arguments) -> int | None:
    given = listing.last_of(arguments, ["allusers", "activefrom"])
    if given is None or given.name == "allusers":
        return -1 if given else None
    try:
        month, day, year = map(int, given.values)
        return int(
            datetime(year + (2000 if year < 50 else 1900 if year < 1900 else 0), month, day).timestamp()
        )
    except (ValueError, OverflowError, OSError):
        raise InputError(f"-activefrom needs a month, day and year, not {' '.join(given.values)}") from None


def run(arguments: Arguments) -> int:
    listing.refuse(arguments, _LIVE, (), _DUMP)
    if change := listing.last_of(arguments, [option.name for option in _CHANGES]):
        raise InputError(
            f"-{change.name} needs a live pool; edit the dump, or give a scenario a [[user]] table"
        )
    arrangement = listing.last_of(arguments, ["hierarchical", "flat", "grouporder"])
    form = listing.last_of(arguments, ["modular", "legacy"])
    choice = PriorityChoice(
        {detail for name, details in _DETAILS.items() if name in arguments for detail in details},
        "quotas" in arguments or "surplus" in arguments,
        arrangement.name if arrangement else "",
        _active_since(arguments),
        form is not None and form.name == "modular",
    )
    request, source = listing.request_of(arguments), listing.source_of(arguments, "userprio", "-inputfile")
    return listing.show(lambda: list_priorities(source, request, choice))


COMMAND = listing.Tool(
    "matchmaker userprio [OPTION...] [USER...]",
    "Lists priorities, usage and quotas as condor_userprio does, from a dump, a pipe or a stored run.",
    _OPTIONS,
    "matchmaker userprio -sim run -when 2d -allusers -all",
    run,
)
