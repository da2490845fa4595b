"""A job that waits only for a timer, and which timer that is."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from attrs import evolve

from classad.ad import Ad
from classad.columns.table import REQUIREMENTS
from classad.config import Config
from classad.references import reads_through
from classad.values import as_int, as_str, fold
from matchmaker.analysis.records import Answer, Verdict, WaitCause
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.slot_set import SlotSet
from matchmaker.output.words import from_now, span
from matchmaker.pool.captured import timers as beats
from matchmaker.pool.captured.fates import Fate
from startd.dumped import CLOCKS, as_of
from startd.names import split_name


def with_timer(answer: Answer, text: str, knob: str, config: Config) -> Answer:
    cause = WaitCause("timer", f"{text}: {knob} = {config.integer(knob)}", (), config.location(knob))
    return evolve(answer, timer=answer.timer or knob).noting(cause)


class TimerCauses:
    def __init__(self, situation: Situation) -> None:
        self._situation, self._now = situation, situation.env.now

    @cached_property
    def _until_the_cycle(self) -> str:
        if beats.last_cycle(self._situation.snapshot, self._now) is None:
            return f"at most {span(self._situation.negotiator_config.integer('NEGOTIATOR_INTERVAL'))} away"
        return f"due {from_now(self._situation.cycle.due - self._now)}"

    def of_a_match(self, answer: Answer, fate: Fate) -> Answer:
        """For a job that the next cycle starts, once the negotiator knows of it."""
        answer, config = self._unadvertised(answer, fate), self._situation.negotiator_config
        if answer.timer:
            return answer
        return with_timer(
            answer, f"It waits only for that cycle, {self._until_the_cycle}", "NEGOTIATOR_INTERVAL", config
        )

    @cached_property
    def _submitter_ads(self) -> dict[tuple[str, str], Ad]:
        ads = [ad for ad in self._situation.snapshot.daemons if ad.expr("mytype") == "Submitter"]
        return {(as_str(ad.expr("scheddname")), fold(as_str(ad.expr("name")))): ad for ad in ads}

    def _unadvertised(self, answer: Answer, fate: Fate) -> Answer:
        """The negotiator skips a submitter whose last ad showed no idle job, and an eviction sends none."""
        config, ad = (
            self._situation.schedd_config(fate.queued),
            self._submitter_ads.get((fate.schedd, fold(fate.submitter))),
        )
        if ad is not None:
            if as_int(ad.expr("idlejobs"), 1):
                return answer
            text = (
                "It waits only for its schedd's next ad, since the last showed no idle job of its submitter"
            )
        else:
            evicted = [as_int(job.expr("lastvacatetime")) for job in (fate.jobs[0], fate.jobs[-1])]
            if self._now - min(evicted) >= config.integer("SCHEDD_INTERVAL"):
                return answer
            text = (
                "It waits only for timers. Since its eviction the schedd may not have advertised it as idle"
            )
        predicate = "starts in the first cycle after its schedd has advertised it"
        return with_timer(
            evolve(answer, predicate=predicate, topic="advertised"), text, "SCHEDD_INTERVAL", config
        )

    @cached_property
    def _leftovers(self) -> SlotSet:
        return SlotSet(self._situation.cycle.leftovers(), self._situation.env)

    def of_a_taken_slot(self, answer: Answer, fate: Fate) -> Answer:
        """For a job whose slots go to others, of which a partitionable one may keep room for it."""
        rows = self._leftovers.table.matches(fate.queued) if len(self._leftovers) else None
        if rows is None or not rows.any():
            return answer
        text = (
            f"{self._leftovers.name(int(rows.argmax()))} keeps room for such a job, but is matched once in a "
            "cycle. Unless others fill it first, the job waits only for later cycles"
        )
        return with_timer(answer, text, "NEGOTIATOR_INTERVAL", self._situation.negotiator_config)

    def of_an_old_ad(self, fate: Fate, wants_none: bool) -> Answer | None:
        """For a job that matches nothing: whether that is only because an ad's clocks stand still."""
        job, situation = fate.queued, self._situation
        slots, rows = situation.present, situation.unclaimed
        if CLOCKS.isdisjoint(reads_through([REQUIREMENTS], job).target):
            if wants_none or CLOCKS.isdisjoint(slots.read.my):
                return None
            rows = rows & slots.table.where(REQUIREMENTS, my=job)
        old = [slots.ads[row] for row in np.flatnonzero(rows).tolist()]
        fresh = SlotSet([new for ad in old if (new := as_of(ad, self._now)) is not ad], situation.env)
        if not len(fresh) or not (rows := fresh.table.matches(job)).any():
            return None
        name = fresh.name(int(rows.argmax()))
        age = span(self._now - as_int(self._situation.published[name].expr("mycurrenttime")))
        config = self._situation.config.view("STARTD", host=split_name(name)[1])
        answer = Answer(
            Verdict.TIMER, f"waits only for a new ad of {name}, which matches it by now", topic="old ad"
        )
        return with_timer(
            answer, f"The collector's ad is {age} old, and its clocks stand still", "UPDATE_INTERVAL", config
        )
