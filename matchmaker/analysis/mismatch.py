"""A job that no slot matches: its own Requirements, the slots', or slots that are too full for now."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial, reduce
from operator import and_
from typing import Final

import numpy as np
from attrs import evolve

from classad.ad import Ad
from classad.columns import Mask
from classad.columns.table import REQUIREMENTS
from classad.evaluate import Env, attribute
from classad.explain.text import brief
from classad.match import symmetric_match
from classad.references import reads_through
from classad.syntax import nodes
from classad.values import ListValue, as_float, as_str, fold
from matchmaker.analysis import conditions, suggestions
from matchmaker.analysis.conditions import Condition
from matchmaker.analysis.evidence import Evidence
from matchmaker.analysis.records import Answer, Cause, Suggestion, Verdict
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.slots import SlotSet, custom_resources
from matchmaker.analysis.words import from_now, listed, many, number
from matchmaker.negotiator import Waiting
from startd.resources import STANDARD

_MOST_CLAUSES: Final = 4
_MOST_INSTANTS: Final = 60  # at which a match that reads the clock is tried again
_BOTH_WAYS: Final = nodes.Logical(
    "&&", tuple(nodes.Select(nodes.Reference(side), "Requirements") for side in ("MY", "TARGET"))
)


def mismatch(situation: Situation, waiting: Waiting) -> Answer:
    slots = situation.empty
    if not len(slots):
        return Answer(Verdict.JOB_REQUIREMENTS, "cannot start: the pool has no slots", topic="no slots")
    job = situation.as_offered(waiting.ad, waiting.submitter)
    wanted, visible = slots.table.where(REQUIREMENTS, my=job), situation.visible(slots)
    matching = wanted & slots.table.where(REQUIREMENTS, target=job)
    if (matching & visible).any():
        return _no_room(situation, waiting, job, matching & visible)
    if matching.any():
        return _hidden(situation, matching)
    answer = _refused(situation, job, wanted) if wanted.any() else _too_demanding(situation, job)
    return evolve(answer, suggest=cache(partial(suggestions.to_match, situation, job)))


def _hidden(situation: Situation, matching: Mask) -> Answer:
    knob, count = "NEGOTIATOR_SLOT_CONSTRAINT", many(int(matching.sum()), "slot")
    cause = Cause("slots", f"{knob} = {situation.config.text(knob)}", (), situation.config.location(knob))
    return Answer(Verdict.EXCLUDED, f"cannot start: {knob} hides the {count} that it matches", (cause,), knob)


def _too_demanding(situation: Situation, job: Ad) -> Answer:
    slots, own = situation.empty, conditions.of_job(job)
    masks, everywhere = [each.met(job, slots) for each in own], np.ones(len(slots), np.bool_)
    if hopeless := [each for each, mask in zip(own, masks, strict=True) if not mask.any()]:
        found = [Evidence(each, job, slots, everywhere) for each in hopeless[:_MOST_CLAUSES]]
        reason = found[0].reason + f"; no slot meets {many(len(hopeless) - 1, 'more clause')}" * (
            len(found) > 1
        )
    else:
        places = conditions.smallest_conflict(masks)
        others = [reduce(and_, [masks[other] for other in places if other != at]) for at in places]
        found = [Evidence(own[at], job, slots, rows) for at, rows in zip(places, others, strict=True)]
        texts = [f"`{brief(each.condition.expr, 60)}`" for each in found]
        reason = f"no slot meets {'both' if len(found) == 2 else 'all of'} {listed(texts, _MOST_CLAUSES)}"
    causes = [each.cause(situation.sources, everywhere) for each in found[: _MOST_CLAUSES + 1]]
    topic = " ".join([cause.clause for cause in causes])
    answer = Answer(Verdict.JOB_REQUIREMENTS, f"cannot start: {reason}", tuple(causes), topic)
    return _with_outlook(answer, found, job, slots)


def _refused(situation: Situation, job: Ad, wanted: Mask) -> Answer:
    slots, total = situation.empty, int(wanted.sum())
    failures = [(each, wanted & ~each.met(job, slots)) for each in conditions.of_slots(slots)]
    failures = [(each, rows) for each, rows in failures if rows.any()]
    failures.sort(key=lambda failure: -np.count_nonzero(failure[1]))
    found, hidden = _distinct(
        [Evidence(each, job, slots, rows) for each, rows in failures[: 3 * _MOST_CLAUSES]]
    )
    causes = [each.cause(situation.sources, _having(each.condition, wanted)) for each in found]
    if hidden := hidden + max(0, len(failures) - 3 * _MOST_CLAUSES):
        causes.append(Cause("slots", f"{many(hidden, 'more clause')} of the slots fail too, each on fewer."))
    if total < len(slots):
        causes.append(
            Cause("slots", f"The job's own Requirements rule out {many(len(slots) - total, 'slot')}.")
        )
    chosen = " that it accepts" * (total < len(slots))
    who = f"the only slot{chosen} refuses it" if total == 1 else f"all {total:,} slots{chosen} refuse it"
    most = int(found[0].rows.sum())
    reason = f"{who}{f', {most:,} of them' * (most < total)} because {found[0].reason}"
    topic = " ".join(causes[0].undefined[:1] + (causes[0].clause,) * (not found[0].is_about_absence))
    answer = Answer(Verdict.SLOT_REQUIREMENTS, f"cannot start: {reason}", tuple(causes), topic)
    return _with_outlook(answer, found, job, slots)


def _having(condition: Condition, rows: Mask) -> Mask:
    return rows if condition.holders is None else rows & condition.holders


def _distinct(found: list[Evidence]) -> tuple[list[Evidence], int]:
    """Less those that only say again what another does of the same slots. Also: how many did not fit."""
    kept: list[Evidence] = []
    for each in found:
        if not any(each.reason == other.reason and not (each.rows & ~other.rows).any() for other in kept):
            kept.append(each)
    return kept[:_MOST_CLAUSES], max(0, len(kept) - _MOST_CLAUSES)


def _with_outlook(answer: Answer, found: list[Evidence], job: Ad, slots: SlotSet) -> Answer:
    """Where the clock has a say: whether time alone brings a match on the slot that was explained."""
    slot, condition = slots.ads[found[0].row], found[0].condition
    ads = (job, slot) if condition.party == "job" else (slot, job)
    if not reads_through([condition.expr], *ads).clock:
        return answer
    from classad.horizon import horizon

    env, name = Env(slots.env.now), slots.name(found[0].row)
    for _ in range(_MOST_INSTANTS):
        if (later := horizon(_BOTH_WAYS, job, slot, env)) == math.inf:
            return answer.noting(
                Cause("slots", f"Waiting does not help: at no later time does it match {name}.")
            )
        env.now = int(later)
        if symmetric_match(job, slot, env):
            when = from_now(env.now - slots.env.now)
            answer = evolve(answer, predicate=answer.predicate.replace("cannot start", "cannot start yet", 1))
            return answer.noting(Cause("slots", f"If nothing else changes, it matches {name} {when}."))
    return answer


def _no_room(situation: Situation, waiting: Waiting, job: Ad, fitting: Mask) -> Answer:
    """It matches these slots of the empty pool, but none as it is now."""
    slots = situation.empty
    names = [slots.name(row) for row in np.flatnonzero(fitting).tolist()]
    used = [name for name in names if name in situation.divided]
    if not used:
        text = (
            f"cannot start: it fits {listed(names, 2)}, but the consumption policy there leaves it no share"
        )
        return Answer(Verdict.SLOT_REQUIREMENTS, text, topic="consumption")
    where = used[0] if len(used) == 1 else f"{len(used):,} slots"
    shortage = _shortage([situation.published[name] for name in used], job, situation.env)
    text = f"waits for room: it fits {where} only if drained{shortage}"
    causes = (*_tenants(situation, used), *_starvation(situation, waiting, fitting))

    def suggest() -> list[Suggestion]:
        machine = as_str(situation.published[used[0]].get("machine"), used[0])
        drain = Suggestion(f"condor_drain {machine}", "it matches once that is empty", slots=1)
        return [*suggestions.to_fit_now(situation, job), drain]

    return Answer(Verdict.NEEDS_DRAINING, text, causes, suggest=cache(suggest))


def _shortage(slots: list[Ad], job: Ad, env: Env) -> str:
    """The first resource of which none of these slots has enough left."""
    for name in (*STANDARD, *custom_resources(slots[0])):
        key = fold(name)
        asked = as_float(attribute(job, f"request{key}", slots[0], env))
        if asked > (most := max([as_float(slot.get(key)) for slot in slots])):
            bound = "at most " * (len(slots) > 1 and most > 0)
            return f", since it needs {number(asked)} {name} at once and {bound}{number(most)} are free"
    return ""


def _tenants(situation: Situation, names: list[str]) -> Iterator[Cause]:
    users = Counter[str]()
    for name in names:
        children = attribute(situation.published[name], "childremoteuser", None, situation.env)
        users.update(filter(None, map(as_str, children.values() if type(children) is ListValue else ())))
    if users:
        shares = listed([f"{times:,} of {user}" for user, times in users.most_common()])
        yield Cause("slots", f"Running there: {many(users.total(), 'job')} ({shares}).")


def _starvation(situation: Situation, waiting: Waiting, fitting: Mask) -> Iterator[Cause]:
    """Smaller idle jobs that fit the same machines."""
    env, rivals = situation.env, Counter[str]()
    slot, size = situation.empty.ads[int(fitting.argmax())], situation.size(waiting.ad)
    for other in situation.plan.waiting:
        if situation.size(other.ad) < size and symmetric_match(other.ad, slot, env):
            rivals[other.submitter.name] += other.count
    if rivals.total():
        owners = listed([name for name, _ in rivals.most_common()], 2)
        text = (
            f"Fragmentation can keep it out: {many(rivals.total(), 'smaller idle job')} of {owners} can take "
            "each piece as it comes free. Nothing sets cores aside for it, whatever its priority."
        )
        yield Cause("slots", text)
