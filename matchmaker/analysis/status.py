"""Jobs that the negotiator never sees, and what the schedd's periodic policy will do to one that waits."""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Final

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.explain.text import brief
from classad.references import reads_through
from classad.values import as_int, as_str, fold, identity, is_true
from classad.vocabulary import COMPLETED, GRID, HELD, IDLE, LOCAL, ON_A_SLOT, REMOVED, SCHEDULER, SUSPENDED
from matchmaker.analysis.records import Answer, Verdict, WaitCause
from matchmaker.analysis.situation import Situation
from matchmaker.output.words import from_now

if TYPE_CHECKING:
    from schedd.policy import PolicyRule

_ELSEWHERE: Final = {
    SCHEDULER: "the schedd itself runs scheduler universe jobs, as START_SCHEDULER_UNIVERSE allows",
    GRID: "a grid universe job goes to the system that its GridResource names",
    LOCAL: "local universe jobs run on the access point, as START_LOCAL_UNIVERSE allows",
}
_OWN_KEYS: Final = (
    "jobstatus",
    "jobuniverse",
    "isnoopjob",
    "holdreason",
    "holdreasoncode",
    "jobcooldownexpiration",
)
_MOST_INSTANTS: Final = 40


class Status:
    def __init__(self, situation: Situation) -> None:
        self._situation, self._env = situation, situation.env

    @cached_property
    def _rules(self) -> list[PolicyRule]:
        from schedd.policy import JobPolicy

        return JobPolicy(self._situation.schedd_config).rules

    def _value(self, job: Ad, key: str) -> int:
        return as_int(attribute(job, key, None, self._env), IDLE if key == "jobstatus" else 0)

    def _rules_for(self, job: Ad) -> list[PolicyRule]:
        status = self._value(job, "jobstatus")
        return [
            rule for rule in self._rules if status in rule.statuses and (rule.text or fold(rule.name) in job)
        ]

    def policy_signature(self, job: Ad) -> Hashable:
        """Jobs with the same one have the same `outlook`."""
        tests = [expr for rule in self._rules_for(job) for expr in (rule.guard, rule.test)]
        keys = sorted(reads_through(tests, job).my) if tests else ()
        return tuple([(key, identity(job.get(key))) for key in keys])

    def signature(self, job: Ad) -> Hashable:
        """Jobs with the same one have the same `answer`."""
        own = tuple([identity(job.get(key)) for key in _OWN_KEYS])
        return own, self._value(job, "jobstatus") == HELD and self.policy_signature(job), "remotehost" in job

    def answer(self, job: Ad) -> Answer:
        status, universe = self._value(job, "jobstatus"), self._value(job, "jobuniverse")
        if status in ON_A_SLOT:
            text = "is suspended" if status == SUSPENDED else "is running"
            return Answer(Verdict.RUNNING, text, topic=text)
        if status == HELD:
            reason, code = (
                as_str(job.get("holdreason"), "no reason is given"),
                self._value(job, "holdreasoncode"),
            )
            text = f"is held, so it is not matched: {reason[:300].rstrip('.')}" + f" (code {code})" * (
                code != 0
            )
            return Answer(Verdict.HELD, text, (self.outlook(job),), str(code))
        if status != IDLE:
            text = {REMOVED: "was removed", COMPLETED: "has completed"}.get(status, f"has JobStatus {status}")
            return Answer(Verdict.FINISHED, text, topic=text)
        if universe in _ELSEWHERE:
            return Answer(
                Verdict.NO_SLOT_NEEDED, f"uses no slot: {_ELSEWHERE[universe]}", topic=str(universe)
            )
        if is_true(attribute(job, "isnoopjob", None, self._env)):
            return Answer(
                Verdict.NO_SLOT_NEEDED, "uses no slot: it is a no-op job, which ends without running"
            )
        until = from_now(self._value(job, "jobcooldownexpiration") + 1 - self._env.now)
        return Answer(
            Verdict.COOLING_DOWN, f"is cooling down after its last attempt, and can be matched again {until}"
        )

    def outlook(self, job: Ad) -> WaitCause:
        """The first periodic rule that will fire if the job stays as it is."""
        from schedd.policy import first_to_fire

        env, rules = Env(self._env.now), self._rules_for(job)
        for _ in range(_MOST_INSTANTS):
            rule, quiet = first_to_fire(rules, job, env)
            if rule:
                return self._firing(rule, job, env.now - self._env.now)
            if quiet == math.inf:
                break
            env.now += int(quiet)
        else:
            return WaitCause("policy", "Its periodic rules do not fire now, but may later.")
        known = "" if self._situation.is_configured else " of its own"
        if self._value(job, "jobstatus") == HELD:
            return WaitCause("policy", f"No rule{known} will release it: that takes condor_release.")
        return WaitCause(
            "policy", f"No rule{known} removes or holds it, so it stays idle until it or the pool changes."
        )

    def _firing(self, rule: PolicyRule, job: Ad, delay: int) -> WaitCause:
        own = job.get(fold(rule.name))
        when = from_now(delay) if delay else "at the schedd's next check"
        text = f"{rule.name} will {rule.action} it {when}: {brief(rule.test if own is None else own)}"
        sources, config = self._situation.sources, self._situation.config
        return WaitCause(
            "policy", text, (), sources.in_job(job, fold(rule.name)) or config.location(rule.name)
        )
