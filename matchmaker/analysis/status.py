"""Jobs that are not idle, and what the schedd's periodic policy will do to one that waits."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Final

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.explain.text import brief
from classad.references import reads_through
from classad.values import as_int, as_str, fold, identity
from classad.vocabulary import COMPLETED, HELD, IDLE, ON_A_SLOT, REMOVED, SUSPENDED, schedd_name
from matchmaker.analysis.records import Answer, Verdict, WaitCause
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.timers import with_timer
from matchmaker.output.words import from_now
from schedd.policy import JobPolicy, PolicyRule, first_to_fire

_OWN_KEYS: Final = ("jobstatus", "holdreason", "holdreasoncode")
_MOST_INSTANTS: Final = 40


class Status:
    def __init__(self, situation: Situation) -> None:
        self._situation, self._env = situation, situation.env
        self._policies: dict[str, list[PolicyRule]] = {}  # by schedd
        self._keys: tuple[str, ...] = ()  # what the rules read of the last job
        self._signatures: set[Hashable] = set()

    def _rules(self, job: Ad) -> list[PolicyRule]:
        if (schedd := schedd_name(job)) not in self._policies:
            self._policies[schedd] = JobPolicy(self._situation.schedd_config(job)).rules
        return self._policies[schedd]

    def _value(self, job: Ad, key: str) -> int:
        return as_int(attribute(job, key, None, self._env), IDLE if key == "jobstatus" else 0)

    def _rules_for(self, job: Ad) -> list[PolicyRule]:
        status = self._value(job, "jobstatus")
        return [
            rule
            for rule in self._rules(job)
            if status in rule.statuses and (rule.text or fold(rule.name) in job)
        ]

    def policy_signature(self, job: Ad) -> Hashable:
        """Jobs with the same one have the same `outlook`."""
        if (known := self._signed(job, self._keys)) in self._signatures:  # most jobs are like the last
            return known
        tests = [expr for rule in self._rules_for(job) for expr in (rule.guard, rule.test)]
        own = [fold(rule.name) for rule in self._rules(job)]
        self._keys = tuple(sorted(reads_through(tests, job).my.union(own, ["jobstatus"])))
        self._signatures.add(signature := self._signed(job, self._keys))
        return signature

    @staticmethod
    def _signed(job: Ad, keys: tuple[str, ...]) -> Hashable:
        return schedd_name(job), keys, identity(tuple(map(job.expr, keys)))

    def signature(self, job: Ad) -> Hashable:
        """Jobs with the same one have the same `answer`."""
        own = tuple([identity(job.expr(key)) for key in _OWN_KEYS])
        return own, self._value(job, "jobstatus") == HELD and self.policy_signature(job), "remotehost" in job

    def answer(self, job: Ad) -> Answer:
        status = self._value(job, "jobstatus")
        if status in ON_A_SLOT:
            text = "is suspended" if status == SUSPENDED else "is running"
            return Answer(Verdict.RUNNING, text, topic=text)
        if status == HELD:
            reason, code = (
                as_str(job.expr("holdreason"), "no reason is given"),
                self._value(job, "holdreasoncode"),
            )
            text = f"is held, so it is not matched: {reason[:300].rstrip('.')}"
            text += f" (code {code})" if code else ""
            answer = Answer(Verdict.HELD, text, (self.outlook(job),), str(code))
            rule, _ = first_to_fire(self._rules_for(job), job, self._env)
            if rule and rule.action == "release":
                config, text = self._situation.schedd_config(job), "Its release waits only for that check"
                return with_timer(answer, text, "PERIODIC_EXPR_INTERVAL", config)
            return answer
        text = {REMOVED: "was removed", COMPLETED: "has completed"}.get(status, f"has JobStatus {status}")
        return Answer(Verdict.FINISHED, text, topic=text)

    def outlook(self, job: Ad) -> WaitCause:
        """The first periodic rule that will fire if the job stays as it is."""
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
        own = job.expr(fold(rule.name))
        when = from_now(delay) if delay else "at the schedd's next check"
        text = f"{rule.name} will {rule.action} it {when}: {brief(rule.test if own is None else own)}"
        sources, config = self._situation.sources, self._situation.schedd_config(job)
        return WaitCause(
            "policy", text, (), sources.in_job(job, fold(rule.name)) or config.location(rule.name)
        )
