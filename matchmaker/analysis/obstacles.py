"""A job that its own schedd keeps back, in the schedd's words."""

from __future__ import annotations

from typing import Final

from classad.ad import Ad
from matchmaker.analysis.mismatch import too_demanding
from matchmaker.analysis.records import Answer, Verdict, WaitCause
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.slot_set import SlotSet
from matchmaker.output.words import from_now
from schedd.obstacles import Obstacle

_VERDICTS: Final = {
    "timer": Verdict.TIMER,
    "missed": Verdict.JOB_REQUIREMENTS,
    "cool-down": Verdict.COOLING_DOWN,
    "requirements": Verdict.JOB_REQUIREMENTS,
    "dedicated": Verdict.DEDICATED,
    "elsewhere": Verdict.NO_SLOT_NEEDED,
}


def kept_back(situation: Situation, job: Ad, obstacle: Obstacle) -> Answer:
    verdict, text, knob = _VERDICTS.get(obstacle.kind, Verdict.SCHEDD_LIMIT), obstacle.text, obstacle.knob
    if verdict is Verdict.DEDICATED and not any("dedicatedscheduler" in ad for ad in situation.present.ads):
        text = "cannot start: it needs dedicated slots, and no slot has a DedicatedScheduler"
        return Answer(verdict, text, is_certain=True)
    if obstacle.until is not None:
        text += f"; that wait ends {from_now(obstacle.until - situation.env.now)}"
    causes = list[WaitCause]()
    if obstacle.ads:
        causes += too_demanding(situation, obstacle.ads[0], SlotSet(obstacle.ads[1:], situation.env)).causes
    if knob:
        config = situation.schedd_config(job)
        causes.append(WaitCause("limit", f"{knob} = {config.text(knob)}", (), config.location(knob)))
    timer = (knob or "DeferralTime") if verdict is Verdict.TIMER else ""
    return Answer(verdict, text, tuple(causes), f"{obstacle.kind} {knob}", timer=timer)
