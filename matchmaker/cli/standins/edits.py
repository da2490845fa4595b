"""condor_qedit, condor_prio and condor_reschedule."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from itertools import takewhile
from typing import Final

from classad.cli.options import Arguments, Option
from classad.diagnostics import InputError
from classad.syntax.nodes import Expr
from classad.syntax.parser import is_identifier, parse
from classad.values import as_int
from classad.vocabulary import job_id
from matchmaker.cli.listing import refused
from matchmaker.cli.standins.call import DEBUG, WHERE, ToolCall
from matchmaker.listing.jobs import selects
from matchmaker.listing.table import any_of, equals
from matchmaker.live.pool import matching

_OPTIONS: Final = (
    Option("constraint", "EXPR", "the jobs for which this is true"),
    Option("owner", "NAME", "this user's jobs"),
    Option("jobids", "LIST", "these jobs"),
    Option("forward", shortest=3),
    DEBUG,
    *WHERE,
)


def _selection(arguments: Arguments) -> tuple[list[Expr], Sequence[str]]:
    """The constraints, and the words that are left."""
    words, ids = arguments.words, " ".join(arguments.all("jobids")).replace(",", " ").split()
    constraints = [parse(text) for text in arguments.all("constraint")]
    constraints += [equals("Owner", owner) for owner in arguments.all("owner")]
    if not (ids or constraints):
        ids = list(takewhile(lambda word: word[:1].isdigit(), words)) or words[:1]
        words = words[len(ids) :]
    return constraints + any_of(list(map(selects, ids))), words


def _edits(words: Sequence[str]) -> dict[str, Expr]:
    edits, rest = {}, iter(words)
    for word in rest:
        name, equal, text = (part.strip() for part in word.partition("="))
        if not is_identifier(name):
            raise InputError(f'illegal attribute-name specified for attribute "{name}".')
        try:
            edits[name] = parse(text if equal else next(rest, ""), True)
        except InputError:
            raise InputError(f"illegal value for : {name}") from None
    return edits


def condor_qedit(call: ToolCall) -> int:
    usage = "[OPTION...] {CLUSTER | CLUSTER.PROC | USER} NAME VALUE [NAME=VALUE...]"
    arguments = call.parse(usage, _OPTIONS, refused("edits/2 dry-run/3"))
    call.check_schedd(arguments)
    constraints, words = _selection(arguments)
    if not (constraints and words):
        raise InputError(f"usage: {call.name} {usage}")
    try:
        edits, ids = _edits(words), call.live.chosen(constraints)
        if not ids:
            raise InputError("no job matches")
        call.live.edit(ids, edits)
    except InputError as error:
        message = f"Update aborted, {error.diagnostic.message}\nTransaction failed.  No attributes were set."
        print(message, file=sys.stderr)
        return 1
    for name in sorted(edits):
        print(f'Set attribute "{name}" for {len(ids)} matching jobs.')
    return 0


def condor_prio(call: ToolCall) -> int:
    words, live = list(call.words), call.live
    is_absolute = words[:1] == ["-p"]
    number, *names = (words[1:] if is_absolute else words) or [""]
    if not (names and re.fullmatch(r"[-+]?[0-9]{1,9}" if is_absolute else r"[-+][0-9]{1,9}", number)):
        raise InputError("usage: condor_prio {-p N | +N | -N} {-a | CLUSTER | CLUSTER.PROC | USER...}")
    jobs = matching(live.jobs, [] if "-a" in names else any_of(list(map(selects, names))), live.now)
    if not jobs:
        raise InputError(f"no job in the queue is named by {' '.join(names)}")
    for job in jobs:
        live.edit(
            [job_id(job)], {"JobPrio": int(number) + (0 if is_absolute else as_int(job.expr("jobprio")))}
        )
    return 0


def condor_reschedule(call: ToolCall) -> int:
    call.check_schedd(call.parse("", (DEBUG, *WHERE)))
    call.live.reschedule()
    print('Sent "Reschedule" command to local schedd')
    return 0
