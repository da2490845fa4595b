"""condor_rm, condor_hold, condor_release and condor_vacate_job."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Final

from classad.cli.options import Arguments, Option
from classad.diagnostics import InputError
from classad.syntax.parser import parse
from classad.syntax.printer import quote
from classad.vocabulary import parse_job_id
from matchmaker.cli.listing import refused
from matchmaker.cli.standins.call import DEBUG, WHERE, ToolCall
from schedd.actions import ActionResult, JobAction

# The verb, its participle, and what is said of a job in the wrong state or one that is so already.
_WORDS: Final = {
    JobAction.HOLD: ("hold", "held", "already held"),
    JobAction.RELEASE: ("release", "released", "not held to be released"),
    JobAction.REMOVE: ("remove", "marked for removal", "already marked for removal"),
    JobAction.FORCE_REMOVAL: (
        "remove",
        "removed locally (remote state unknown)",
        "not in `X' state to be forcibly removed",
    ),
    JobAction.VACATE: ("vacate", "vacated", "not running to be vacated"),
    JobAction.VACATE_FAST: ("fast-vacate", "fast-vacated", "not running to be fast-vacated"),
}
_TOTALS: Final = {
    ActionResult.SUCCESS: "Succeeded",
    ActionResult.ERROR: "Failed",
    ActionResult.NOT_FOUND: "Not Found",
    ActionResult.BAD_STATUS: "Bad Status",
    ActionResult.ALREADY_DONE: "Already Done",
    ActionResult.PERMISSION_DENIED: "Permission Denied",
}
_OPTIONS: Final = (
    Option("all", help="every job"),
    Option("constraint", "EXPR", "the jobs for which this is true"),
    Option("reason", "TEXT", "why"),
    Option("totals", help="count the results"),
    DEBUG,
    *WHERE,
)
_OWN_OPTIONS: Final = {
    JobAction.HOLD: [Option("subcode", "N", "the HoldReasonSubCode")],
    JobAction.REMOVE: [Option("forcex", help="take removed jobs out of the queue at once")],
    JobAction.VACATE: [Option("fast", help="kill the jobs at once")],
}


def _report(results: Sequence[ActionResult], arguments: Arguments) -> None:
    if "totals" in arguments:
        counts = Counter(results)
        print(", ".join(f"{counts[result]} {words}" for result, words in _TOTALS.items()))


def _act(call: ToolCall, action: JobAction, ids: Sequence[str], arguments: Arguments) -> list[ActionResult]:
    reason = arguments.get("reason") or f"via {call.name}"
    return call.live.act(action, ids, reason, arguments.integer("subcode") or 0)


def _by_id(call: ToolCall, action: JobAction, ids: Sequence[str], arguments: Arguments) -> bool:
    """One success is enough."""
    (verb, done, refusal), results = _WORDS[action], _act(call, action, ids, arguments)
    _report(results, arguments)
    if ActionResult.SUCCESS not in results:
        print(file=sys.stderr)
    for job, result in zip(ids, results, strict=True):
        if result is ActionResult.SUCCESS:
            print(f"Job {job} {done}")
        elif result is ActionResult.PERMISSION_DENIED:
            print(f"Permission denied to {verb} job {job}", file=sys.stderr)
        else:
            print(
                f"Job {job} {'not found' if result is ActionResult.NOT_FOUND else refusal}", file=sys.stderr
            )
    return ActionResult.SUCCESS in results


def _constraint(names: Sequence[str], constraints: Sequence[str]) -> tuple[str, str]:
    """For clusters, users and -constraint together, and the words for its jobs."""
    named = " || ".join(
        f"ClusterId == {name}" if name.isdigit() else f"Owner == {quote(name)}" for name in names
    )
    parts = [*constraints, named] if named else constraints
    text = parts[0] if len(parts) == 1 else " && ".join(f"({part})" for part in parts)
    if len(names) == 1 and not constraints:
        return text, f" in cluster {names[0]}" if names[0].isdigit() else f" of user {quote(names[0])}"
    return (text, f" matching constraint ({text})") if text else ("true", "")


def _by_constraint(call: ToolCall, action: JobAction, names: Sequence[str], arguments: Arguments) -> bool:
    live, (verb, done, _) = call.live, _WORDS[action]
    text, which = _constraint(names, arguments.all("constraint"))
    is_empty, ids = not live.jobs, live.chosen([parse(text)])
    if action is JobAction.REMOVE:
        live.stop_factories([parse(text)])
    results = [result for result in _act(call, action, ids, arguments) if result is ActionResult.SUCCESS]
    _report(results, arguments)
    if results:
        print(f"All jobs{which} have been {done}")
    elif is_empty:
        print(f"{call.name}:0:There are no jobs in the queue", file=sys.stderr)
    else:
        print(f"\nCouldn't find/{verb} all jobs{which}", file=sys.stderr)
        return False
    return True


def _tool(action: JobAction, call: ToolCall) -> int:
    options = (*_OPTIONS, *_OWN_OPTIONS.get(action, ()))
    arguments = call.parse(
        "[OPTION...] [CLUSTER | CLUSTER.PROC | USER...]", options, refused("long/1 addr/2")
    )
    call.check_schedd(arguments)
    if "forcex" in arguments or "fast" in arguments:
        action = JobAction.FORCE_REMOVAL if "forcex" in arguments else JobAction.VACATE_FAST
    ids = [word for word in arguments.words if re.fullmatch(r"[0-9]+\.[0-9]+", word) and parse_job_id(word)]
    names = [word for word in arguments.words if "." not in word or not word[:1].isdigit()]
    if len(ids) + len(names) < len(arguments.words):
        raise InputError("a job's id is CLUSTER or CLUSTER.PROC")
    is_wide = bool(names) or "all" in arguments or "constraint" in arguments
    if not (ids or is_wide):
        raise InputError("You did not specify any jobs")
    outcomes = [_by_id(call, action, ids, arguments)] if ids else []
    outcomes += [_by_constraint(call, action, names, arguments)] if is_wide else []
    return 0 if all(outcomes) else 1


condor_hold = partial(_tool, JobAction.HOLD)
condor_release = partial(_tool, JobAction.RELEASE)
condor_rm = partial(_tool, JobAction.REMOVE)
condor_vacate_job = partial(_tool, JobAction.VACATE)
