"""A job that is given a slot: how it starts there, or why the startd turns the claim down."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from attrs import evolve

from classad.ad import Ad
from classad.columns.term import named
from classad.explain.text import brief
from classad.references import reads_through
from classad.syntax.nodes import Expr, Node, map_children
from classad.values import fold
from matchmaker.analysis import conditions
from matchmaker.analysis.evidence import Evidence
from matchmaker.analysis.records import Answer, Suggestion, Verdict, WaitCause
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.slots import SlotSet
from matchmaker.analysis.starts import Start
from matchmaker.negotiator import Preemption
from matchmaker.output.text import many
from matchmaker.output.words import listed
from startd.claim_checks import REQUIREMENTS, ClaimRefusal, refusal
from startd.publish import FIXED


def starting(start: Start) -> Answer:
    """The slot's name completes the sentence."""
    match = start.match
    if start.how == "claim":
        return Answer(
            Verdict.STARTS, "starts now, with no cycle, under its submitter's idle claim", topic="claim"
        )
    if start.how == "leftovers":
        text = "is started by the schedd after the next cycle, in the leftovers of a claim"
        return Answer(Verdict.STARTS, text, topic="leftovers")
    if match and match.preemption is not Preemption.NONE:
        text = (
            f"starts after the next cycle, preempting {match.preempting} by {match.preemption.name.lower()}"
        )
        return Answer(Verdict.STARTS, text, topic="preemption")
    return Answer(Verdict.STARTS, "starts in the next cycle", topic="match")


def too_many(situation: Situation, limit: int) -> Answer:
    cause = WaitCause(
        "limit", f"MAX_JOBS_RUNNING = {limit}", (), situation.config.location("MAX_JOBS_RUNNING")
    )
    return Answer(
        Verdict.SCHEDD_LIMIT, f"waits: its schedd runs at most {many(limit, 'job')} at once", (cause,)
    )


def refused(situation: Situation, start: Start, refusal: ClaimRefusal) -> Answer:
    slot, one = SlotSet([refusal.slot], situation.env), np.ones(1, np.bool_)
    failing = [each for each in conditions.of_slots(slot) if not each.met(refusal.job, slot).all()]
    found = [Evidence(each, refusal.job, slot, one) for each in failing[:2]]
    causes = [each.cause(situation.sources, one) for each in found]
    unseen = [
        name for name in refusal.unseen if any(fold(name) in map(fold, each.undefined) for each in causes)
    ]
    if unseen:
        published = situation.published[start.slot]
        told = [
            f"{name} = {brief(published.get(fold(name)) or 0)} only in the published ad" for name in unseen
        ]
        causes[0] = evolve(causes[0], details=tuple(told))
        reason = f"{found[0].rule} reads {listed(unseen)}, which is in the published ad but not its own"
    elif (
        found
        and refusal.slot.get("dynamicslot") is True
        and "dynamicslot" not in situation.published[start.slot]
    ):
        reason = f"in the new dynamic slot {found[0].reason}"
    elif found and "rounded" not in refusal.reason:
        reason = found[0].reason
    else:
        reason = refusal.reason + (f": {found[0].reason}" if found else "")
    text = f"is matched in every cycle, but the startd of {start.slot} refuses the claim: {reason}"
    note = WaitCause(
        "claim", "The job's ad keeps no trace of these refusals, and the slot's ad looks willing."
    )
    suggest = cache(lambda: list(_written_out(situation, start, unseen)))
    topic = " ".join([cause.clause for cause in causes])
    return Answer(Verdict.CLAIM_REFUSED, text, (*causes, note), topic, suggest=suggest)


def _written_out(situation: Situation, start: Start, unseen: list[str]) -> Iterator[Suggestion]:
    """The slot's policy with values for the names that the startd does not know, if they never change."""
    slot = situation.published[start.slot]
    values = Ad({key: slot.flat()[key] for key in map(fold, unseen) if key in FIXED})
    read = {key: slot.get(key) for key in sorted(reads_through([REQUIREMENTS], slot, start.job).my)}
    filled = {key: _filled(expr, values) for key, expr in read.items() if isinstance(expr, Node)}
    policy = {slot.spelling(key): expr for key, expr in filled.items() if expr is not read[key]}
    if policy and refusal(slot.updated(policy), start.job, situation.config, situation.env) is None:
        settings = {"START" if name == "Start" else name: brief(expr, None) for name, expr in policy.items()}
        text = " and ".join([f"{knob} = {value}" for knob, value in settings.items()])
        yield Suggestion(
            f"{text} in the machine's configuration", "the startd then accepts", settings=settings
        )


def _filled(expr: Expr, values: Ad) -> Expr:
    side, key = (named(expr) if isinstance(expr, Node) else None) or ("target", "")
    value = None if side == "target" else values.get(key)
    return map_children(expr, partial(_filled, values=values)) if value is None else value
