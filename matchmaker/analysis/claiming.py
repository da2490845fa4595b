"""A job that is given a slot: how it starts there, or why the startd turns the claim down."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Final

import numpy as np
from attrs import evolve

from classad.ad import Ad
from classad.columns.term import named
from classad.explain.text import brief
from classad.references import reads_through
from classad.syntax.nodes import Expr, Node, map_children
from classad.values import fold
from classad.vocabulary import job_id
from matchmaker.analysis import conditions
from matchmaker.analysis.evidence import Evidence
from matchmaker.analysis.records import Answer, Suggestion, Verdict, WaitCause
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.slot_set import SlotSet
from matchmaker.negotiator import Preemption
from matchmaker.output.words import listed
from matchmaker.pool.captured.fates import PassedOver, RefusedByStartd, Starts, would_refuse
from startd.claim_checks import REQUIREMENTS, FailedCheck
from startd.publish import FIXED

_ROUTES: Final = {
    "match": "starts in the next cycle",
    "leftovers": "is started by the schedd after the next cycle, in the leftovers of a claim",
    "idle claim": "starts now, with no cycle, under its submitter's idle claim",
    "schedd": "starts now, with no slot: the schedd runs it on the access point",
}
_BY_POLICY: Final = (FailedCheck.REQUIREMENTS, FailedCheck.DYNAMIC_SLOT, FailedCheck.ROUNDING)


def starting(fate: Starts) -> Answer:
    """The slot's name completes the sentence."""
    match, answer = fate.match, Answer(Verdict.STARTS, _ROUTES[fate.route], (), fate.route, slots=fate.slots)
    if match and match.preemption is not Preemption.NONE and fate.route == "match":
        how = f"preempting {match.preempting} by {match.preemption.name.lower()}"
        return evolve(answer, predicate=f"starts after the next cycle, {how}", topic="preemption")
    return answer


def passed_over(fate: PassedOver) -> Answer:
    if fate.taker is None:
        text = f"is matched with {fate.slot}, but its schedd finds that the two do not suit each other"
        note = "The schedd tries both Requirements again, without what the negotiator adds to the ads."
        return Answer(Verdict.CLAIM_REFUSED, text, (WaitCause("claim", note),), "schedd")
    text = (
        f"waits its turn: it is matched with {fate.slot}, but the schedd gives that to {job_id(fate.taker)}"
    )
    note = "A match is for the submitter, and the schedd takes the first job in line that suits the slot."
    return Answer(Verdict.QUEUE_ORDER, text, (WaitCause("claim", note),), "passed over")


def refused(situation: Situation, fate: RefusedByStartd) -> Answer:
    refusal, published = fate.refusal, situation.published[fate.slot]
    slot, one = SlotSet([refusal.slot], situation.env), np.ones(1, np.bool_)
    policy = conditions.of_slots(slot) if refusal.why in _BY_POLICY else []
    failing = [each for each in policy if not each.met(refusal.job, slot).all()]
    found = [Evidence(each, refusal.job, slot, one) for each in failing[:2]]
    causes = [each.cause(situation.sources, one) for each in found]
    undefined = dict.fromkeys([fold(name) for cause in causes for name in cause.undefined])
    unseen = [published.spelling(key) for key in undefined if key in published and key not in refusal.slot]
    if unseen:
        told = [
            f"{name} = {brief(published.expr(fold(name)) or 0)} only in the published ad" for name in unseen
        ]
        causes[0] = evolve(causes[0], details=tuple(told))
        reason = f"{found[0].rule} reads {listed(unseen)}, which is in the published ad but not its own"
    elif not found:
        reason = refusal.reason
    elif refusal.why is FailedCheck.DYNAMIC_SLOT:
        reason = f"in the new dynamic slot {found[0].reason}"
    elif refusal.why is FailedCheck.ROUNDING:
        reason = f"{refusal.reason}: {found[0].reason}"
    else:
        reason = found[0].reason
    text = f"is matched in every cycle, but the startd of {fate.slot} refuses the claim: {reason}"
    note = WaitCause(
        "claim", "The job's ad keeps no trace of these refusals, and the slot's ad looks willing."
    )
    suggest = cache(lambda: list(_written_out(situation, fate, unseen)))
    topic = " ".join([cause.clause for cause in causes]) or refusal.reason
    return Answer(Verdict.CLAIM_REFUSED, text, (*causes, note), topic, suggest=suggest)


def _written_out(situation: Situation, fate: RefusedByStartd, unseen: list[str]) -> Iterator[Suggestion]:
    """The slot's policy with values for the names that the startd does not know, if they never change."""
    slot = situation.published[fate.slot]
    values = Ad({key: slot.flat()[key] for key in map(fold, unseen) if key in FIXED})
    read = {key: slot.expr(key) for key in sorted(reads_through([REQUIREMENTS], slot, fate.queued).my)}
    filled = {key: _filled(expr, values) for key, expr in read.items() if isinstance(expr, Node)}
    policy = {slot.spelling(key): expr for key, expr in filled.items() if expr is not read[key]}
    if policy and not would_refuse(situation.snapshot, slot.updated(policy), fate.jobs[0]):
        settings = {"START" if name == "Start" else name: brief(expr, None) for name, expr in policy.items()}
        text = " and ".join([f"{knob} = {value}" for knob, value in settings.items()])
        yield Suggestion(
            f"{text} in the machine's configuration", "the startd then accepts", settings=settings
        )


def _filled(expr: Expr, values: Ad) -> Expr:
    side, key = (named(expr) if isinstance(expr, Node) else None) or ("target", "")
    value = None if side == "target" else values.expr(key)
    return map_children(expr, partial(_filled, values=values)) if value is None else value
