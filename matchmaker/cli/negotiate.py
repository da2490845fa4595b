"""`matchmaker negotiate`: one cycle on a pool's ads, and what it decided."""

from __future__ import annotations

import json
import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, Final

from attrs import asdict

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, warn
from classad.diagnostics import InputError, printable
from classad.vocabulary import job_id
from matchmaker.accounting.quotas import Groups
from matchmaker.cli.inputs import JSON, POOL_OPTIONS, Inputs
from matchmaker.negotiator import Match, Plan, Preemption, Reason, Waiting, negotiate
from matchmaker.output.text import aligned, many
from matchmaker.output.words import number
from matchmaker.snapshot import Snapshot

_SHOWN: Final = 40  # matches, and groups of waiting jobs, without -all
_BUSY: Final = {
    "busy_own": "running this submitter's jobs",
    "busy_policy": "protected by PREEMPTION_REQUIREMENTS",
    "busy_rank": "ranking their present job higher",
    "busy_retiring": "with retirement time left",
    "busy_no_preemption": "not offered for preemption",
}


def _run(arguments: Arguments) -> int:
    if arguments.words:
        raise InputError(f"unexpected {arguments.words[0]}; name files with -slots, -jobs or -from")
    inputs = Inputs(arguments)
    for option in ("slots", "jobs"):
        if not (inputs.paths(option) or inputs.simulated):
            raise InputError(f"negotiate needs {option}: give -{option} FILE, or -from DIR with {option}.ads")
    snapshot = inputs.snapshot()
    warn(Groups(snapshot.config).warnings)
    plan, seconds = _timed(snapshot)
    if "json" in arguments:
        print(json.dumps(_as_json(plan) | {"cycle_seconds": seconds}))
    else:
        print(printable("\n".join(_report(plan, sys.maxsize if "all" in arguments else _SHOWN))))
    return DONE


def _timed(snapshot: Snapshot) -> tuple[Plan, float]:
    start = time.process_time()
    return negotiate(snapshot), time.process_time() - start


def _as_json(plan: Plan) -> dict[str, Any]:
    return {
        "now": plan.now,
        "pool_weight": plan.pool_weight,
        "matches": [_match_json(match) for match in plan.matches],
        "waiting": [_waiting_json(waiting, plan) for waiting in plan.waiting],
        "submitters": [
            asdict(share) | {"limit": min(share.limit, plan.pool_weight)} for share in plan.shares.values()
        ],
        "groups": [asdict(quota) for quota in plan.quotas.values()],
    }


def _match_json(match: Match) -> dict[str, Any]:
    return {
        "job": job_id(match.job),
        "schedd": match.submitter.schedd,
        "slot": match.slot,
        "submitter": match.submitter.name,
        "weight": match.weight,
        "preempting": match.preempting,
        "preemption": None if match.preemption is Preemption.NONE else match.preemption.name.lower(),
        "dynamic_slots": match.dynamic_slots,
        "offline": match.offline,
    }


def _waiting_json(waiting: Waiting, plan: Plan) -> dict[str, Any]:
    return {
        "jobs": [job_id(job) for job in waiting.jobs],
        "schedd": waiting.submitter.schedd,
        "submitter": waiting.submitter.name,
        "reason": waiting.reason,
        "summary": _why(waiting, plan),
        "slots": asdict(waiting.slots),
        "room": waiting.room,
        "lightest": waiting.lightest,
        "limit": waiting.limit and asdict(waiting.limit),
    }


def _number(value: float | None) -> str:
    return "-" if value is None else number(value)


def _why(waiting: Waiting, plan: Plan) -> str:
    slots, share = waiting.slots, plan.shares[waiting.submitter.name]
    held = _number(share.usage + share.matched_weight)
    too_heavy = (
        f"; {_number(waiting.room)} left, and a slot costs {_number(waiting.lightest)}"
        if waiting.room
        else ""
    )
    if waiting.text:
        return waiting.text
    if waiting.limit:
        limit = waiting.limit
        figures = f"{limit.in_use:g} in use, {limit.wanted:g} wanted, {limit.knob} = {limit.maximum:g}"
        return f"concurrency limit {limit.name}: {figures}"
    match waiting.reason:
        case Reason.NO_MATCH:
            hidden = f", NEGOTIATOR_SLOT_CONSTRAINT hides {slots.hidden:,}" if slots.hidden else ""
            rejections = (
                f"the job rejects {slots.rejected_by_job:,}, and {slots.rejecting_job:,} reject the job"
            )
            return f"no slot matches: {rejections}{hidden}"
        case Reason.SHARE:
            return f"fair share used up: holds {held} with a share of {share.share:.1%}{too_heavy}"
        case Reason.QUOTA:
            quota = plan.quotas[share.group]
            if quota.capped_by:
                return f"the quota of {quota.capped_by}, above group {quota.name}, is used up{too_heavy}"
            used, allowed = _number(quota.usage_after), _number(max(quota.quota, quota.allocated))
            return f"quota used up: group {quota.name} holds {used} of {allowed}{too_heavy}"
        case Reason.DEPTH_FIRST:
            return "left to the schedd, to start in the rest of the slots that it was given"
        case Reason.CEILING:
            return f"ceiling reached: holds {held} of {share.ceiling}"
        case Reason.EXCLUDED:
            return "left out by NEGOTIATOR_JOB_CONSTRAINT or NEGOTIATOR_SUBMITTER_CONSTRAINT"
    takers = Counter(slots.taken).most_common()
    fates = [f"{times:,} went to {name}" for name, times in takers[:2]]
    fates += [f"{sum(times for _, times in takers[2:]):,} went to others"] if len(takers) > 2 else []
    fates += [f"{times:,} busy, {why}" for field, why in _BUSY.items() if (times := getattr(slots, field))]
    if slots.shutting_down:
        fates.append(f"{slots.shutting_down:,} about to shut down")
    fates += [f"{slots.preemptible:,} preemptible only later in the cycle"] if slots.preemptible > 0 else []
    return f"{many(slots.matching, 'matching slot')}: {'; '.join(fates)}"


def _table(headings: str, rows: Sequence[Sequence[str]], shown: int = sys.maxsize) -> list[str]:
    """A heading that starts with `>` has its column set to the right."""
    if not rows:
        return []
    names = headings.split()
    lines = [[name.lstrip(">") for name in names], *rows[:shown]]
    sides = "".join(">" if name[0] == ">" else "<" for name in names)
    more = [f"... and {len(rows) - shown:,} more; -all lists them"] if len(rows) > shown else []
    return ["", *aligned(lines, sides), *more]


def _preempts(match: Match) -> str:
    if match.preemption is Preemption.NONE:
        return "(offline)" if match.offline else ""
    several = f", {many(len(match.dynamic_slots), 'dynamic slot')}" if match.dynamic_slots else ""
    return f"{match.preempting} (by {match.preemption.name.lower()}{several})"


def _report(plan: Plan, shown: int) -> list[str]:
    idle = sum(waiting.count for waiting in plan.waiting)
    outcome = f"{many(len(plan.matches), 'match', 'es')}, {many(idle, 'job')} left waiting"
    matches = [
        (job_id(m.job), m.submitter.name, m.slot, _number(m.weight), _preempts(m)) for m in plan.matches
    ]
    shares = [
        (
            s.name,
            _number(s.priority),
            f"{s.share:.1%}",
            *map(_number, (s.usage, s.limit, s.idle, s.matches, s.matched_weight)),
        )
        for s in plan.shares.values()
    ]
    quotas = [
        (
            q.name,
            *map(_number, (q.quota, q.demand, q.allocated, q.usage, q.usage_after)),
            "yes" if q.accepts_surplus else "no",
        )
        for q in plan.quotas.values()
    ]
    waiting = [(job_id(w.ad), f"{w.count:,}", w.submitter.name, _why(w, plan)) for w in plan.waiting]
    return [
        f"{outcome}, pool weight {_number(plan.pool_weight)}",
        *_table("JOB SUBMITTER SLOT >WEIGHT PREEMPTS", matches, shown),
        *_table("SUBMITTER >PRIORITY >SHARE >USAGE >LIMIT >IDLE >MATCHES >WEIGHT", shares),
        *_table("GROUP >QUOTA >DEMAND >ALLOCATED >USAGE >AFTER SURPLUS", quotas),
        *_table("WAITING >JOBS SUBMITTER WHY", waiting, shown),
    ]


COMMAND = Command(
    usage="matchmaker negotiate -slots FILE -jobs FILE [OPTION...]",
    summary="Run one negotiation cycle: who gets which slot, the shares and quotas, and who waits and why.",
    options=(
        *POOL_OPTIONS,
        Option("all", help=f"list every match and waiting group, not only {_SHOWN}"),
        JSON,
    ),
    example="matchmaker negotiate -slots slots.ads -jobs jobs.ads -userprio userprio.ads -config /etc/condor",
    run=_run,
)
