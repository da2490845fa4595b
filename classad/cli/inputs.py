"""The options by which the REPL and `eval` are given their ads, clock and seed."""

from classad.cli.choosing import choose
from classad.cli.options import Arguments, Option
from classad.cli.running import warn
from classad.cli.session import SIDES, Session
from classad.diagnostics import Diagnostic, InputError, Location

SESSION_OPTIONS = (
    Option("my", "FILE", "the ad in which to evaluate, in any format; - is standard input"),
    Option("target", "FILE", "the other ad of a match"),
    Option("my-name", "AD", "which ad of that file: its Name, job id or #number; default: the first"),
    Option("target-name", "AD", "the same for the target"),
    Option("now", "WHEN", "the clock: seconds since 1970, a date, or an expression; default: the present"),
    Option("seed", "N", "make random() repeatable"),
)


def start_session(arguments: Arguments) -> Session:
    session = Session(arguments.integer("seed"))
    for side in SIDES:
        path, name = arguments.get(side), arguments.get(f"{side}-name")
        if path is None:
            if name is not None:
                raise InputError(f"-{side}-name needs -{side} FILE")
            continue
        ads = session.read(path)
        session.chosen[side] = ads[0] if name is None else choose(ads, name)
        if name is None and len(ads) > 1:
            message = f"{session.describe(side)}, the first of {len(ads):,} ads; -{side}-name picks another"
            warn([Diagnostic(message, Location(path), "note")])
    if when := arguments.get("now"):
        session.set_clock(when)
    return session
