"""Waiting jobs that no machine of the pool could take, even if it were empty."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Final

from attrs import Factory, define

from classad.ad import as_expr
from classad.diagnostics import Diagnostic
from classad.evaluate import Env, attribute
from classad.references import reads
from classad.syntax.printer import unparse_old
from classad.values import NUMBER_TYPES, UNDEFINED, Value, as_float
from matchmaker.pool.wiring import Wiring
from schedd.job import Job
from startd.fit import Fit, FitClause
from startd.slot import Slot

_MOST_WARNINGS: Final = 5
_MOST_CLAUSES: Final = 2  # in one warning
_MOST_SEARCHES: Final = 100_000  # of a slot for a job; then no more jobs are looked at
_HOW_TO_GIVE: Final = "if real machines have it, give it in a [[machine]]'s attrs or in STARTD_ATTRS"


@define
class _Unfit:
    """Jobs that fail by the same clauses."""

    first: Job
    slots: dict[FitClause, list[Slot]]  # those that fail each
    owners: Counter[str] = Factory(Counter)


def unfit_jobs(wiring: Wiring) -> Iterator[Diagnostic]:
    fit, found = Fit(wiring.loop.now), dict[frozenset[FitClause], _Unfit]()
    slots = [slot for timer in wiring.machines.values() for slot in timer.daemon.whole_slots()]
    searches = 0
    for job, count in _one_of_each_autocluster(wiring) if slots else ():
        failing: dict[FitClause, list[Slot]] = {}
        for place, slot in enumerate(slots):
            if (clause := fit.unmet(slot, job)) is None:
                slots.insert(0, slots.pop(place))  # it will most likely take the next job too
                break
            failing.setdefault(clause, []).append(slot)
        else:
            found.setdefault(frozenset(failing), _Unfit(job, failing)).owners[job.facts.owner] += count
        if (searches := searches + place) > _MOST_SEARCHES:
            break
    for unfit in sorted(found.values(), key=lambda each: -each.owners.total())[:_MOST_WARNINGS]:
        yield _warning(unfit, fit, searches > _MOST_SEARCHES)


def _one_of_each_autocluster(wiring: Wiring) -> Iterator[tuple[Job, int]]:
    for timer in wiring.schedds.values():
        for queue in timer.daemon.queues():
            counts = dict(queue.counts)
            for run in queue.requests:
                if run.autocluster in counts:
                    yield run.members[0], counts.pop(run.autocluster)


def _warning(unfit: _Unfit, fit: Fit, is_part: bool) -> Diagnostic:
    job, count, parts, is_lacking = unfit.first, unfit.owners.total(), [], False
    for clause, slots in sorted(unfit.slots.items(), key=lambda pair: -len(pair[1]))[:_MOST_CLAUSES]:
        values = [fit.values(clause, slot, job) for slot in slots]
        of_slots = {name: [each.get(name, UNDEFINED) for each in values] for name in values[0]}
        is_lacking |= any(all(value is UNDEFINED for value in each) for each in of_slots.values())
        facts = [*_of_job(clause, job), *(_of_slots(*pair) for pair in of_slots.items())]
        where = "" if len(unfit.slots) == 1 else f"on {len(slots):,} of the slots, "
        text = f"{where}{'it needs' if clause.of_job else 'the slots need'} `{unparse_old(clause.expr)}`"
        parts.append(f"{text} ({', '.join(facts)})" if facts else text)
    who = unfit.owners.most_common(1)[0][0] + (" and others" if len(unfit.owners) > 1 else "")
    jobs = f"1 job of {who} fits" if count == 1 else f"{count:,} jobs of {who} fit"
    jobs = f"at least {jobs}" if is_part else jobs
    message = f"{jobs} no machine, however empty. For job {job.id}, {'; '.join(parts)}"
    return Diagnostic(message, None, "warning", "fits-no-machine", _HOW_TO_GIVE if is_lacking else "")


def _of_job(clause: FitClause, job: Job) -> Iterator[str]:
    found = reads(clause.expr)
    for key in sorted(found.bare | (found.my if clause.of_job else found.target)):
        if key in job.ad and (value := attribute(job.ad, key, None, Env())) is not UNDEFINED:
            yield f"its {job.ad.spelling(key)} is {unparse_old(as_expr(value))}"


def _of_slots(name: str, values: Iterable[Value]) -> str:
    known = [value for value in values if value is not UNDEFINED]
    if not known:
        return f"no slot has {name}"
    if all(type(value) in NUMBER_TYPES and type(value) is not bool for value in known):
        least, most = (unparse_old(as_expr(pick(known, key=as_float))) for pick in (min, max))
        return f"the slots' {name} is {most if least == most else f'from {least} to {most}'}"
    texts = list(dict.fromkeys(unparse_old(as_expr(value)) for value in known))
    return f"the slots' {name} is {' or '.join(texts[:2])}{' and so on' if len(texts) > 2 else ''}"
