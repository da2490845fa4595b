"""Where a verdict may be wrong: what is not modelled or not known, and what the real negotiator last said."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Final

from attrs import evolve

from classad.ad import Ad
from classad.config.unmodelled import Gap, Unmodelled
from classad.values import as_int, as_str
from classad.vocabulary import schedd_name
from matchmaker.analysis.records import Answer, Verdict, WaitCause
from matchmaker.analysis.situation import Situation
from matchmaker.doubts import Doubt, StartStep
from matchmaker.output.words import from_now, listed
from startd.names import split_name

_UNMATCHED: Final = (Verdict.JOB_REQUIREMENTS, Verdict.SLOT_REQUIREMENTS, Verdict.EXCLUDED)
_OUT_OF_SHARE: Final = (Verdict.PRIORITY, Verdict.QUOTA, Verdict.CEILING)
_CROWDED_OUT: Final = (*_OUT_OF_SHARE, Verdict.BUSY, Verdict.QUEUE_ORDER, Verdict.NEEDS_DRAINING)
# How far a job has come. No doubt takes away a verdict that is not listed.
_REACHED: Final = {
    **dict.fromkeys((Verdict.SCHEDD_LIMIT, Verdict.TIMER, Verdict.DEDICATED), StartStep.OFFER),
    **dict.fromkeys((*_CROWDED_OUT, Verdict.CONCURRENCY_LIMIT), StartStep.SHARE),
    **dict.fromkeys((*_UNMATCHED, Verdict.NEEDS_DRAINING), StartStep.MATCH),
    **dict.fromkeys((Verdict.CLAIM_REFUSED, Verdict.STARTS), StartStep.CLAIM),
}
# The verdicts that agree with a LastRejMatchReason, by how that begins.
_AGREEING: Final = {
    "concurrency limit": (Verdict.CONCURRENCY_LIMIT,),
    "submitter limit exceeded": _OUT_OF_SHARE,
    "no match found": (*_UNMATCHED, *_CROWDED_OUT),
    "": _CROWDED_OUT,
}


@cache
def _doubt(gap: Gap) -> Doubt:
    return Doubt(
        gap.name, f"{gap}.", StartStep.__members__.get(gap.stage.upper(), StartStep.OFFER), gap.location
    )


class Caution:
    """`are_new` says that the jobs come from a submit file."""

    def __init__(self, situation: Situation, are_new: bool) -> None:
        self._situation, self._are_new = situation, are_new
        self._unmodelled = Unmodelled(situation.config, situation.snapshot.slots)
        heads = situation.cycle.dumped.values()  # each other idle job has the very names of one of these
        self._has_doubts = bool(situation.snapshot.doubts) or self._unmodelled.may_bear(heads)
        self._has_rejections = any("lastrejmatchreason" in job for job in heads)

    def checked(self, answer: Answer) -> Iterator[Answer]:
        """The answer, in parts if its jobs differ in what bears on them."""
        stage = _REACHED.get(answer.verdict)
        if stage is None or answer.is_certain or not (self._has_doubts or self._has_rejections):
            yield answer
            return
        parts: dict[tuple[tuple[Doubt, ...], str], list[int]] = {}
        marks = zip(self._doubts(answer, stage), _rejections(answer, stage), strict=True)
        for index, mark in enumerate(marks):
            parts.setdefault(mark, []).append(index)
        for (doubts, rejection), indices in parts.items():
            part = answer if len(parts) == 1 else answer.of_jobs(indices)
            if rejection:
                part = self._contradicted(part, rejection)
            yield _cannot_tell(part, doubts) if doubts else part

    def _doubts(self, answer: Answer, stage: StartStep) -> Iterator[tuple[Doubt, ...]]:
        published, bearing = self._situation.published, self._unmodelled.bearing
        unknown = [each for each in self._situation.snapshot.doubts if each.stage <= stage]
        for job, slot in zip(answer.jobs, answer.slots or [""] * len(answer.jobs), strict=True):
            gaps = bearing(job, published.get(slot), is_new=self._are_new) if self._has_doubts else ()
            if gaps or unknown:
                found = [doubt for doubt in map(_doubt, gaps) if doubt.stage <= stage]
                yield (*found, *(each for each in unknown if _bears_on(each, job, slot)))
            else:
                yield ()

    def _contradicted(self, answer: Answer, reason: str) -> Answer:
        times = [as_int(job.expr("lastrejmatchtime")) for job in answer.jobs]
        first, last = (from_now(time - self._situation.env.now) for time in (min(times), max(times)))
        when = f" {last}" if first == last else f" between {first} and {last}"
        when = when if min(times) else ""
        text = (
            f'The real negotiator said otherwise{when}: LastRejMatchReason = "{reason}". '
            "The pool has changed since, or something that these inputs lack bears on the job."
        )
        return evolve(answer, causes=(WaitCause("contradiction", text), *answer.causes), against=reason)


def _bears_on(doubt: Doubt, job: Ad, slot: str) -> bool:
    return doubt.schedd in ("", schedd_name(job)) and doubt.machine in ("", slot and split_name(slot)[1])


def _rejections(answer: Answer, stage: StartStep) -> Iterator[str]:
    """For each job, its LastRejMatchReason if that is at odds with the verdict."""
    for job in answer.jobs:
        is_shown = (
            "lastrejmatchreason" in job and stage > StartStep.OFFER and _contradicts(job, answer.verdict)
        )
        yield as_str(job.expr("lastrejmatchreason")).strip() if is_shown else ""


def _contradicts(job: Ad, verdict: Verdict) -> bool:
    if as_int(job.expr("lastmatchtime")) > as_int(job.expr("lastrejmatchtime")):
        return False
    reason = as_str(job.expr("lastrejmatchreason")).strip()
    return verdict not in next(agreeing for start, agreeing in _AGREEING.items() if reason.startswith(start))


def _cannot_tell(answer: Answer, doubts: Sequence[Doubt]) -> Answer:
    names = listed(list(dict.fromkeys([doubt.name for doubt in doubts])), 4)
    causes = [WaitCause("doubt", doubt.text, (), doubt.location) for doubt in doubts]
    if answer.verdict is Verdict.STARTS:
        causes.append(WaitCause("otherwise", "Nothing else stands in its way."))
    else:
        causes.append(WaitCause("otherwise", f"Leaving that aside, it {answer.predicate}."))
    return evolve(
        answer,
        verdict=Verdict.CANNOT_TELL,
        predicate=f"may start or wait: we cannot tell, because of {names}",
        causes=(*causes, *(cause for cause in answer.causes if cause.kind != "timer")),
        topic=f"{names} {answer.verdict}",
        slots=(),
        timer="",
        doubts=tuple(doubts),
        otherwise=answer.verdict,
    )
