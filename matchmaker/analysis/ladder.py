"""A request that grows with each try, and the first try that no slot can take."""

from __future__ import annotations

from itertools import islice
from typing import Final

from classad.ad import Ad
from classad.evaluate import attribute
from classad.references import reads_through
from classad.syntax.nodes import Reference
from classad.values import as_int, fold
from matchmaker.analysis.records import WaitCause
from matchmaker.analysis.situation import Situation
from matchmaker.output.words import listed

_COUNTERS: Final = frozenset(
    {"numjobstarts", "numshadowstarts", "jobruncount", "numjobcompletions", "numholds"}
)
_MEASURED: Final = frozenset({"memoryusage", "residentsetsize", "memoryprovisioned", "lastholdreasoncode"})
_MOST_TRIES: Final = 20


def ladder(situation: Situation, job: Ad, look_ahead: bool) -> WaitCause | None:
    """Without `look_ahead`, only the tries up to the present one count."""
    causes = (
        _ladder(situation, job, name, look_ahead) for name in ("RequestMemory", "RequestDisk", "RequestCpus")
    )
    return next(filter(None, causes), None)


def _ladder(situation: Situation, job: Ad, name: str, look_ahead: bool) -> WaitCause | None:
    key = fold(name)
    read = reads_through([Reference(key)], job).my
    if read.isdisjoint(_COUNTERS | _MEASURED) and f"transformbody_{key}" not in job:
        return None
    done = max([as_int(job.expr(counter)) for counter in read & _COUNTERS], default=0)
    if done >= _MOST_TRIES:
        return None
    tries = [*(job.updated(dict.fromkeys(_COUNTERS, runs)) for runs in range(done)), job]
    amounts = [as_int(attribute(each, key, None, situation.env)) for each in tries]
    is_traceable = "lastremotehost" not in job or not read.isdisjoint(_COUNTERS)
    if look_ahead and is_traceable and _has_retry_rules(situation, job, key):
        amounts += _foreseen(situation, job, key)[len(amounts) :]
    if len(amounts) < 2:
        return None
    rungs = enumerate([job.updated({name: amount}) for amount in amounts], 1)
    number = next((number for number, rung in rungs if not situation.empty.table.matches(rung).any()), 0)
    if number < 2:  # it is not the growth that stops it
        return None
    text = f"{name} grows with each try: {listed([*map(str, amounts[:number])], _MOST_TRIES)}."
    tense = "is" if number <= done + 1 else "would be"
    text += f" Try {number} {tense} the first that no slot can take, so no later try happens."
    return WaitCause("retries", text, (), situation.sources.in_job(job, key))


def _has_retry_rules(situation: Situation, job: Ad, key: str) -> bool:
    own = (job.expr("periodicrelease") or False) is not False or job.expr("onexitremove") not in (None, True)
    return (
        own
        or f"transformbody_{key}" in job
        or bool(situation.schedd_config(job).names("SYSTEM_PERIODIC_RELEASE"))
    )


def _foreseen(situation: Situation, job: Ad, key: str) -> list[int]:
    """From the first try on, for as long as the job's rules and the system's would try it again."""
    from matchmaker.lint.retries import Retries

    retries = Retries(job, situation.schedd_config(job), ())
    retries.holds = [rule for rule in retries.rules if rule.action == "hold"]  # also those with no file
    return list(islice(retries.ladder(key), _MOST_TRIES))
