"""A job that no slot matches: its own Requirements, the slots', or slots that are too full for now."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial, reduce
from operator import and_, or_
from typing import Final

import numpy as np
from attrs import evolve

from classad.ad import Ad
from classad.columns import Mask
from classad.columns.table import REQUIREMENTS
from classad.evaluate import Env, attribute
from classad.explain.text import brief
from classad.horizon import horizon
from classad.match import symmetric_match
from classad.references import reads_through
from classad.syntax import nodes
from classad.values import ListValue, as_float, as_str, fold
from matchmaker.analysis import conditions, suggestions
from matchmaker.analysis.conditions import Condition
from matchmaker.analysis.evidence import Evidence
from matchmaker.analysis.records import Answer, Suggestion, Verdict, WaitCause
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.slot_set import SlotSet
from matchmaker.negotiator import Reason
from matchmaker.output.text import many
from matchmaker.output.words import all_of, from_now, listed, number
from startd.resources import STANDARD, custom_resources

NOT_YET: Final = "cannot start yet"

_MOST_CLAUSES: Final = 4
_MOST_INSTANTS: Final = 60  # at which a match that reads the clock is tried again
_HAS_CORES: Final = nodes.Binary(">", nodes.Reference("Cpus"), 0)
_BOTH_WAYS: Final = nodes.Logical(
    "&&", tuple(nodes.Select(nodes.Reference(side), "Requirements") for side in ("MY", "TARGET"))
)


def matches_nothing(situation: Situation, job: Ad, submitter: str) -> bool:
    """Even in the empty pool."""
    return not situation.empty.table.matches(situation.as_offered(job, submitter)).any()


def mismatch(situation: Situation, queued: Ad, submitter: str) -> Answer:
    slots = situation.empty
    if not len(slots):
        return Answer(Verdict.JOB_REQUIREMENTS, "cannot start: the pool has no slots", topic="no slots")
    job = situation.as_offered(queued, submitter)
    wanted, visible = slots.table.where(REQUIREMENTS, my=job), situation.visible(slots)
    matching = wanted & slots.table.where(REQUIREMENTS, target=job)
    if (matching & visible).any():
        return _no_room(situation, job, matching & visible)
    if matching.any():
        return _hidden(situation, matching)
    answer = _refused(situation, job, wanted) if wanted.any() else too_demanding(situation, job, slots)
    return evolve(answer, suggest=cache(partial(suggestions.to_match, situation, job)))


def _hidden(situation: Situation, matching: Mask) -> Answer:
    knob, count = "NEGOTIATOR_SLOT_CONSTRAINT", many(int(matching.sum()), "slot")
    config = situation.negotiator_config
    cause = WaitCause("slots", f"{knob} = {config.text(knob)}", (), config.location(knob))
    return Answer(Verdict.EXCLUDED, f"cannot start: {knob} hides the {count} that it matches", (cause,), knob)


def too_demanding(situation: Situation, job: Ad, slots: SlotSet) -> Answer:
    own = conditions.of_job(job)
    masks, everywhere = [each.met(job, slots) for each in own], np.ones(len(slots), np.bool_)
    if hopeless := [each for each, mask in zip(own, masks, strict=True) if not mask.any()]:
        found = [Evidence(each, job, slots, everywhere) for each in hopeless[:_MOST_CLAUSES]]
        reason = found[0].reason + (
            f"; no slot meets {many(len(hopeless) - 1, 'more clause')}" if len(found) > 1 else ""
        )
    else:
        places = conditions.smallest_conflict(masks)
        others = [reduce(and_, [masks[other] for other in places if other != at]) for at in places]
        found = [
            Evidence(own[at], job, slots, rows, "slots that meet the rest")
            for at, rows in zip(places, others, strict=True)
        ]
        texts = [f"`{brief(each.condition.expr, 80)}`" for each in found]
        reason = f"no slot meets {'both' if len(found) == 2 else 'all of'} {listed(texts, _MOST_CLAUSES)}"
    causes = [each.cause(situation.sources, everywhere) for each in found[: _MOST_CLAUSES + 1]]
    topic = " ".join([cause.clause for cause in (causes[:1] if hopeless else causes)])
    answer = Answer(Verdict.JOB_REQUIREMENTS, f"cannot start: {reason}", tuple(causes), topic)
    return _with_outlook(answer, found[0], job, slots)


def _refused(situation: Situation, job: Ad, wanted: Mask) -> Answer:
    slots, total = situation.empty, int(wanted.sum())
    failures = _failures(conditions.of_slots(slots), job, slots, wanted)
    found = _distinct([Evidence(each, job, slots, rows) for each, rows in failures[: 3 * _MOST_CLAUSES]])
    covered = {
        each: reduce(or_, [other.rows for other in found if other.reason == each.reason]) for each in found
    }
    found.sort(key=lambda each: -int(covered[each].sum()))
    main, most = found[0], int(covered[found[0]].sum())
    # Beside a cause that accounts for nearly every slot, one that touches a few is noise.
    shown = [each for each in found if 10 * covered[each].sum() >= most][:_MOST_CLAUSES]
    causes = [each.cause(situation.sources, _having(each.condition, wanted)) for each in shown]
    if more := len(found) - len(shown) + len(failures[3 * _MOST_CLAUSES :]):
        causes.append(
            WaitCause("slots", f"Fewer of the slots also refuse it by {many(more, 'other clause')}.")
        )
    if total < len(slots):
        others = many(len(slots) - total, "other slot")
        causes.append(WaitCause("slots", f"The job's own Requirements rule out {others}."))
    chosen = " that it accepts" if total < len(slots) else ""
    who = f"{all_of(total, 'slot')}{chosen} {'refuses' if total == 1 else 'refuse'} it"
    reason = f"{who},{f' {most:,} of them' if most < total else ''} because {main.reason}"
    topic = main.reason if main.is_about_absence else causes[0].clause
    now = "" if any(fact.party != "slot" for fact in main.facts) else " now"
    answer = Answer(Verdict.SLOT_REQUIREMENTS, f"cannot start{now}: {reason}", tuple(causes), topic)
    return _with_outlook(answer, main, job, slots)


def _failures(among: list[Condition], job: Ad, slots: SlotSet, rows: Mask) -> list[tuple[Condition, Mask]]:
    """Each with those of the rows that fail it, the most first."""
    failures = [(each, rows & ~each.met(job, slots)) for each in among]
    return sorted([each for each in failures if each[1].any()], key=lambda each: -int(each[1].sum()))


def passed_over(situation: Situation, job: Ad, rows: Mask) -> WaitCause | None:
    """Why the job does not match these of the present slots, which stand free."""
    slots = situation.present
    rows = rows & ~slots.table.matches(job) & slots.table.where(_HAS_CORES)
    if not rows.any():
        return None
    failures = _failures([*conditions.of_job(job), *conditions.of_slots(slots)], job, slots, rows)
    (condition, failing), total = failures[0], int(rows.sum())
    some = f" {failing.sum():,} of them" if int(failing.sum()) < total else ""
    reason = Evidence(condition, job, slots, failing).reason
    return WaitCause(
        "slots", f"It does not match {many(total, 'slot')} with cores to spare,{some} because {reason}."
    )


def _having(condition: Condition, rows: Mask) -> Mask:
    return rows if condition.holders is None else rows & condition.holders


def _distinct(found: list[Evidence]) -> list[Evidence]:
    """Less those that only say again what another does of the same slots."""
    kept: list[Evidence] = []
    for each in found:
        if not any(each.reason == other.reason and not (each.rows & ~other.rows).any() for other in kept):
            kept.append(each)
    return kept


def _with_outlook(answer: Answer, evidence: Evidence, job: Ad, slots: SlotSet) -> Answer:
    """Where the clock has a say: whether time alone brings a match on the slot that was explained."""
    slot, condition = slots.ads[evidence.row], evidence.condition
    ads = (job, slot) if condition.party == "job" else (slot, job)
    if not reads_through([condition.expr], *ads).clock:
        return answer

    env, name = Env(slots.env.now), slots.name(evidence.row)
    for _ in range(_MOST_INSTANTS):
        if (later := horizon(_BOTH_WAYS, job, slot, env)) == math.inf:
            return answer.noting(
                WaitCause("slots", f"Waiting does not help: at no later time does it match {name}.")
            )
        env.now = int(later)
        if symmetric_match(job, slot, env):
            when = from_now(env.now - slots.env.now)
            answer = evolve(answer, predicate=f"{NOT_YET}:{answer.predicate.partition(':')[2]}")
            return answer.noting(WaitCause("slots", f"If nothing else changes, it matches {name} {when}."))
    return answer


def _no_room(situation: Situation, job: Ad, fitting: Mask) -> Answer:
    """It matches these slots of the empty pool, but none as it is now."""
    slots = situation.empty
    names = [slots.name(row) for row in np.flatnonzero(fitting).tolist()]
    used = [name for name in names if name in situation.divided]
    if not used:
        if any("consumptioncpus" in situation.published[name] for name in names):
            problem = "the consumption policy there leaves it no share"
        else:
            problem = (
                "not for the negotiator, which works out parts of START, such as eval(), before it has a job"
            )
        text = f"cannot start: it fits {listed(names, 2)}, but {problem}"
        return Answer(Verdict.SLOT_REQUIREMENTS, text, topic=problem)
    where = used[0] if len(used) == 1 else f"{len(used):,} slots"
    shortage = _shortage([situation.published[name] for name in used], job, situation.env)
    in_use = np.fromiter(map(set(used).__contains__, situation.published), np.bool_)
    rivals = _starvation(situation, job, fitting)
    text = f"waits for room: it fits {where} only once jobs there end"
    if rivals:
        text = f"is kept out by fragmentation: it fits {where} only if drained"

    def suggest() -> list[Suggestion]:
        machine = as_str(situation.published[used[0]].expr("machine"), used[0])
        drain = Suggestion(f"condor_drain {machine}", "it matches once that is empty")
        return suggestions.to_fit_now(situation, job) + ([drain] if rivals else [])

    answer = Answer(
        Verdict.NEEDS_DRAINING,
        text + shortage,
        topic="fragmentation" if rivals else "room",
        suggest=cache(suggest),
    )
    return answer.noting(
        None if shortage else passed_over(situation, job, in_use), *_tenants(situation, used), rivals
    )


def _shortage(slots: list[Ad], job: Ad, env: Env) -> str:
    """The first resource of which none of these slots has enough left."""
    for name in (*STANDARD, *custom_resources(slots[0])):
        key = fold(name)
        asked = as_float(attribute(job, f"request{key}", slots[0], env))
        if asked > (most := max([as_float(slot.expr(key)) for slot in slots])):
            free = f"{number(most)} free" + (" at best" if len(slots) > 1 and most > 0 else "")
            return f", since it needs {number(asked)} {name} at once and finds {free}"
    return ""


def _tenants(situation: Situation, names: list[str]) -> Iterator[WaitCause]:
    users = Counter[str]()
    for name in names:
        children = attribute(situation.published[name], "childremoteuser", None, situation.env)
        users.update(filter(None, map(as_str, children.values() if type(children) is ListValue else ())))
    if users:
        shares = listed([f"{times:,} of {user}" for user, times in users.most_common()])
        yield WaitCause("slots", f"Running there: {many(users.total(), 'job')} ({shares}).")


def _starvation(situation: Situation, job: Ad, fitting: Mask) -> WaitCause | None:
    """Smaller idle jobs that fit the same machines."""
    env, rivals = situation.env, Counter[str]()
    slot, size = situation.empty.ads[int(fitting.argmax())], situation.size(job)
    for other in situation.plan.waiting:
        is_stuck = other.reason in (Reason.CONCURRENCY_LIMIT, Reason.EXCLUDED)
        if not is_stuck and situation.size(other.ad) < size and symmetric_match(other.ad, slot, env):
            rivals[other.submitter.name] += other.count
    if not rivals:
        return None
    owners = listed([name for name, _ in rivals.most_common()], 2)
    jobs = f"{many(rivals.total(), 'smaller idle job')} of {owners}"
    text = f"{jobs} can take each piece as it comes free, so that enough may never be free at once."
    return WaitCause("slots", f"{text} Nothing sets cores aside for a waiting job, whatever its priority.")
