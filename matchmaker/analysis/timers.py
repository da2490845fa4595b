"""A job that waits only for a timer, and which timer that is."""

from __future__ import annotations

from attrs import evolve

from matchmaker.analysis.records import Answer, WaitCause
from matchmaker.analysis.situation import Situation
from matchmaker.output.words import span


def until_the_cycle(situation: Situation, answer: Answer) -> Answer:
    config, knob = situation.negotiator_config, "NEGOTIATOR_INTERVAL"
    interval = config.integer(knob)
    text = f"It waits only for the negotiator's timer, {span(interval)} at most: {knob} = {interval}"
    return evolve(answer, timer=knob).noting(WaitCause("timer", text, (), config.location(knob)))
