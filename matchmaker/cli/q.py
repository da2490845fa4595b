"""`matchmaker q`: as condor_q."""

from __future__ import annotations

import re
from typing import Final

from attrs import evolve

from classad.cli.options import Arguments, Option
from classad.diagnostics import Diagnostic, InputError
from classad.vocabulary import names_schedd
from matchmaker.cli import listing
from matchmaker.cli.inputs import JSON, POOL_OPTIONS, Inputs
from matchmaker.cli.main import command
from matchmaker.cli.real_pool import REAL_POOL_OPTIONS, capture_if_asked
from matchmaker.listing.queue import QueueChoice, list_queue
from matchmaker.listing.renderers import RENDERERS, job_time

_ONLY: Final = ("run", "idle", "hold", "hold-codes")
_TIMES: Final = {"cputime": "cpu", "cumulative-time": "cumulative", "currentrun": "current"}
_LIVE: Final = listing.refused("direct/1 address/1 schedd-constraint/5 autocluster/2 group-by/2")
_UNSUPPORTED: Final = listing.refused(
    "factory/4 goodput/2 grid/2 io/2 jobset/5 unmatchable/5 userlog/1 reverse-analyze/3"
)
_ELSEWHERE: Final = {
    "userlog": "matchmaker import LOG -out jobs.ads; matchmaker history -file jobs.ads",
    "reverse-analyze": "matchmaker why MACHINE says why a machine takes no job",
}
_DUMP: Final = "condor_q {} -allusers -long > jobs.ads; matchmaker q -jobads jobs.ads"
_OPTIONS: Final = (
    JSON,
    *[evolve(option, shortest=1) if option.name == "jobs" else option for option in POOL_OPTIONS],
    Option(
        "batch", help="one row for each batch; the default", aliases=("progress",), shortest=3, modifiers=True
    ),
    Option("ba", shortest=2),
    Option("nobatch", help="one row for each job", shortest=3),
    Option("dag", help="with -nobatch: each DAG's nodes beneath it", shortest=2),
    Option("run", help="running jobs, with their slots"),
    Option("idle", help="idle jobs, with their requests", shortest=3),
    Option(
        "hold",
        help="held jobs, with the reasons; -hold:CODE/SUBCODE",
        aliases=("held",),
        shortest=2,
        modifiers=True,
    ),
    Option(
        "hold-codes", help="one row for each hold code", aliases=("holdcodes",), shortest=5, modifiers=True
    ),
    Option("totals", help="only the totals", shortest=3),
    Option("cputime", help="show CPU time in place of the current run's time", shortest=2),
    Option("cumulative-time", help="show the time of all runs", shortest=3),
    Option("currentrun", shortest=3),
    Option("allusers", help="always so for a dump", aliases=("all-users",), shortest=2),
    Option("submitter", "NAME", "the jobs of this user or accounting group"),
    listing.CONSTRAINT,
    listing.LIMIT,
    listing.WIDE,
    listing.AUTOFORMAT,
    listing.FORMAT,
    listing.PRINT_FORMAT,
    listing.LONG,
    listing.XML,
    listing.ATTRIBUTES,
    Option(
        "analyze",
        help="say why jobs wait, as `matchmaker why` does",
        aliases=("better-analyze", "analyse", "better-analyse"),
        shortest=2,
        modifiers=True,
    ),
    Option("stream-results", shortest=2),
    Option("expert"),
    listing.DEBUG,
    *REAL_POOL_OPTIONS,
    Option("global", help="the queue of each schedd; always so for a capture"),
    *_LIVE,
    *_UNSUPPORTED,
)


def _hold_codes(arguments: Arguments) -> list[tuple[int, int | None]]:
    codes = []
    for given in arguments.given:
        for word in given.modifiers.split(",") if given.name in _ONLY and given.modifiers else ():
            found = re.fullmatch(r"([0-9]{1,9})(?:/([0-9]{1,9}))?", word)
            if not found:
                raise InputError(f"-{given.name} takes :CODE or :CODE/SUBCODE, not :{word}")
            codes.append((int(found[1]), int(found[2]) if found[2] else None))
    return codes


def _choice(arguments: Arguments) -> QueueChoice:
    only = [name for name in _ONLY if name in arguments]
    if len({name.partition("-")[0] for name in only}) > 1:
        raise InputError(f"-{only[0]} contradicts -{only[1]}")
    batch, time = listing.last_of(arguments, ["batch", "ba", "nobatch"]), listing.last_of(arguments, _TIMES)
    return QueueChoice(
        only[-1] if only else "",
        _hold_codes(arguments),
        batch.name != "nobatch" if batch else None,
        "dag" in arguments,
        "totals" in arguments and "print-format" not in arguments,
        _TIMES[time.name] if time else "current",
        all_users="allusers" in arguments,
    )


def _analyze(arguments: Arguments) -> int:
    shared = {"json", "constraint", *[option.name for option in (*POOL_OPTIONS, *REAL_POOL_OPTIONS)]}
    words = [
        word
        for given in arguments.given
        if given.name in shared
        for word in (f"-{given.name}", *given.values)
    ]
    return command("why")([*words, "--", *arguments.words])


def _schedds(arguments: Arguments) -> list[str] | None:
    folder, named = Inputs(arguments).folder, arguments.all("name")
    for gap in folder.lacks("jobs") if folder else ():
        if any(names_schedd(name, gap.name) for name in named):
            raise InputError(evolve(gap.warning(), severity="error"))
    return named if named or "global" in arguments or (folder and folder.has_several_queues) else None


def run(arguments: Arguments) -> int:
    for option, fix in _ELSEWHERE.items():
        if option in arguments:
            raise InputError(Diagnostic(f"-{option} is not supported", fix=fix))
    if any(given.name == "analyze" and "rev" in given.modifiers for given in arguments.given):
        raise InputError(Diagnostic("-analyze:reverse is not supported", fix=_ELSEWHERE["reverse-analyze"]))
    listing.refuse(arguments, _LIVE, _UNSUPPORTED, _DUMP)
    if "analyze" in arguments:
        return _analyze(arguments)
    capture_if_asked(arguments, ["jobs"])
    choice = _choice(arguments)._replace(submitters=arguments.all("submitter"), schedds=_schedds(arguments))
    renderers = RENDERERS | {"CPU_TIME": job_time(choice.time)}
    request = listing.request_of(
        arguments, renderers if choice.dag else renderers | {"DAG_OWNER": RENDERERS["OWNER"]}
    )
    if request.layout and request.width and "print-format" in arguments:
        request.layout.mask.limit = request.width - 1
    source = listing.source_of(arguments, "jobs", "-jobads")
    return listing.show(lambda: list_queue(source, request, choice))


COMMAND = listing.Tool(
    "matchmaker q [OPTION...] [USER | CLUSTER | CLUSTER.PROC...]",
    "Lists queued jobs as condor_q does, from a dump, a pipe or a moment of a stored run.",
    _OPTIONS,
    "matchmaker q -sim run -when 90m -nobatch alice",
    run,
)
