"""A request that grows with each try, and the first try that no slot can take."""

from __future__ import annotations

from typing import Final

from classad.ad import Ad
from classad.evaluate import attribute, evaluate
from classad.explain.text import brief
from classad.references import reads_through
from classad.syntax.nodes import Reference, clauses
from classad.values import as_int, fold
from matchmaker.analysis.records import Cause
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.words import listed

_COUNTERS: Final = ("NumJobStarts", "NumShadowStarts", "JobRunCount", "NumJobCompletions", "NumHolds")
_KEYS: Final = frozenset(map(fold, _COUNTERS))
_REQUESTS: Final = ("RequestMemory", "RequestDisk", "RequestCpus", "RequestGPUs")
_MOST_TRIES: Final = 12  # that are looked at beyond the present one


def ladder(situation: Situation, job: Ad) -> Cause | None:
    growing = [name for name in _REQUESTS if reads_through([Reference(name)], job).my & _KEYS]
    if not growing:
        return None
    name, env = growing[0], situation.env
    counters = reads_through([Reference(name)], job).my & _KEYS
    done = max(as_int(job.get(key)) for key in counters)
    first, amounts = max(0, done - _MOST_TRIES), []
    for runs in range(first, done + _MOST_TRIES):
        rung = job.updated(dict.fromkeys(_COUNTERS, runs)) if runs != done else job
        if runs > done and not _is_retried(situation, rung):
            return None
        amounts.append(brief(attribute(rung, fold(name), None, env)))
        if not situation.empty.table.matches(rung).any():
            break
    else:
        return None
    if len(amounts) == 1:  # it is not the growth that stops it
        return None
    tense = "is" if runs <= done else "would be"
    text = f"{name} grows with each try: {listed(amounts, 2 * _MOST_TRIES)}."
    text += f" Try {runs + 1} {tense} the first that no slot can take, so no later try happens."
    return Cause("retries", text, (), situation.sources.in_job(job, fold(name)))


def _is_retried(situation: Situation, rung: Ad) -> bool:
    """False where the job's own bound on its tries, in max_retries or periodic_release, has been reached."""
    if "jobmaxretries" in rung:
        return as_int(rung.get("numjobcompletions")) <= as_int(rung.get("jobmaxretries"))
    bounds = [
        clause
        for clause in clauses(rung.get("periodicrelease") or True)
        if (keys := reads_through([clause], rung).my) and keys <= _KEYS
    ]
    return all(evaluate(clause, rung, None, situation.env) is not False for clause in bounds)
