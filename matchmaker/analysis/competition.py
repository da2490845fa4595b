"""A job that slots match but that gets none: they are busy, or others come first, or a limit is reached."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Final

from attrs import evolve

from classad.ad import Ad
from classad.evaluate import attribute
from classad.values import as_int, as_str
from matchmaker.accounting.quotas import ROOT, Groups
from matchmaker.analysis import suggestions
from matchmaker.analysis.mismatch import passed_over
from matchmaker.analysis.order import Line
from matchmaker.analysis.records import Answer, Verdict, WaitCause
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.slot_set import is_partitionable
from matchmaker.negotiator import Quota, Reason, Waiting
from matchmaker.output.text import many
from matchmaker.output.words import all_of, listed, number
from startd.names import split_name

# The reasons that come with a sentence of the negotiator's own. Any other of them excludes the job.
_TOLD: Final = {Reason.OFFLINE: Verdict.CLAIM_REFUSED, Reason.NOT_ADVERTISED: Verdict.TIMER}
_BUSY: Final = {
    "busy_own": "run its submitter's own jobs",
    "busy_policy": "are protected by PREEMPTION_REQUIREMENTS",
    "busy_rank": "rank their present job higher",
    "busy_retiring": "have retirement time left",
    "busy_no_preemption": "are busy and not offered for preemption",
    "preemptible": "could be preempted",
    "free": "stay free",
}


class Competition:
    """`thorough` allows suggestions that each cost another cycle."""

    def __init__(self, situation: Situation, thorough: bool) -> None:
        self._situation, self._thorough = situation, thorough
        self._plan, self._config = situation.plan, situation.negotiator_config
        self._groups = Groups(self._config)

    def answer(self, waiting: Waiting, jobs: Sequence[Ad], line: Line) -> Answer:
        """For jobs of one priority."""
        name, job = waiting.submitter.name, jobs[0]
        if waiting.text:
            causes = (self._setting(waiting.knob),) if waiting.knob else ()
            verdict = _TOLD.get(waiting.reason, Verdict.EXCLUDED)
            timer = waiting.knob if verdict is Verdict.TIMER else ""
            return Answer(verdict, waiting.text, causes, waiting.reason, timer=timer)
        if waiting.limit:
            answer = self._limit(waiting, job, line)
        elif waiting.reason is Reason.EXCLUDED:
            return self._excluded()
        elif waiting.reason is Reason.QUOTA:
            answer = self._quota(waiting, job)
        elif waiting.reason is Reason.CEILING:
            share = self._plan.shares[name]
            held = number(share.usage + share.matched_weight)
            text = f"waits: {name} is at the ceiling that the admin set, holding {held} of {share.ceiling}"
            answer = Answer(Verdict.CEILING, text, topic=name)
        elif waiting.reason is Reason.BUSY:
            answer = self._busy(waiting)
        elif waiting.reason is not Reason.SHARE and waiting.slots.taken.keys() <= {name}:
            answer = self._behind(waiting, jobs, line)
        else:
            answer = self._outranked(waiting)
        quota = (
            None
            if answer.verdict is Verdict.QUOTA
            else self.at_quota(name, answer.verdict is Verdict.QUEUE_ORDER)
        )
        competes = self._thorough and answer.verdict in (Verdict.BUSY, Verdict.PRIORITY, Verdict.QUEUE_ORDER)
        idle = passed_over(self._situation, job, self._situation.unclaimed) if competes else None
        return answer.noting(self._fates(waiting), idle, quota, *self._claims(waiting))

    def _retried(self, answer: Answer, job: Ad, settings: Mapping[str, str], **attributes: int) -> Answer:
        suggest = partial(suggestions.by_cycle, self._situation, job, attributes, settings)
        return evolve(answer, suggest=cache(suggest)) if self._thorough else answer

    def _fates(self, waiting: Waiting) -> WaitCause:
        slots = waiting.slots
        fates = [f"{taken:,} go to other jobs in this cycle"] if (taken := sum(slots.taken.values())) else []
        fates += [f"{times:,} {why}" for field, why in _BUSY.items() if (times := getattr(slots, field))]
        fates = [_singular(fate) if fate.startswith("1 ") else fate for fate in fates]
        told = f": {listed(fates, 7)}" if len(fates) != 1 else f", which {fates[0].partition(' ')[2]}"
        return WaitCause("slots", f"It matches {many(slots.matching, 'slot')}{told}.")

    def _excluded(self) -> Answer:
        knobs = [f"NEGOTIATOR_{what}_CONSTRAINT" for what in ("JOB", "SUBMITTER")]
        knobs = [knob for knob in knobs if self._config.text(knob)]
        text = f"cannot start: {' or '.join(knobs)} keeps it out of the cycle"
        return Answer(Verdict.EXCLUDED, text, tuple(map(self._setting, knobs)), " ".join(knobs))

    def _setting(self, knob: str) -> WaitCause:
        return WaitCause("limit", f"{knob} = {self._config.text(knob)}", (), self._config.location(knob))

    def _limit(self, waiting: Waiting, job: Ad, line: Line) -> Answer:
        limit = waiting.limit
        assert limit
        figures = f"with {limit.in_use:g} of {limit.maximum:g} in use, it needs {limit.wanted:g}"
        text = f"waits for the concurrency limit {limit.name}: {figures} more"
        answer = Answer(Verdict.CONCURRENCY_LIMIT, text, (self._setting(limit.knob),), limit.name)
        needed = limit.in_use + limit.wanted * (1 + (line.limited_ahead(job) if self._thorough else 0))
        return self._retried(answer, job, {f"{limit.name.upper()}_LIMIT": f"{needed:g}"})

    def _busy(self, waiting: Waiting) -> Answer:
        count = waiting.slots.matching
        text = f"{all_of(count, 'slot')} that it matches {'is' if count == 1 else 'are'}"
        quota = self._group(waiting.submitter.name)
        excess = f", and {self._holding(quota)}" if quota and self._is_full(quota) else ""
        knob = "PREEMPTION_REQUIREMENTS"
        causes = [self._setting(knob)] if waiting.slots.busy_policy > 0 and self._config.is_set(knob) else []
        return Answer(Verdict.BUSY, f"waits: {text} busy{excess}", tuple(causes))

    def _outranked(self, waiting: Waiting) -> Answer:
        shares = self._plan.shares
        share = shares[waiting.submitter.name]
        held = number(share.usage + share.matched_weight)
        takers = [
            (name, times) for name, times in Counter(waiting.slots.taken).most_common() if name != share.name
        ]
        if waiting.reason is Reason.SHARE:
            of = " of its group's turn" if share.group != ROOT else ""
            text = f"waits: {share.name} has used up a fair share of {share.share:.1%}{of}, holding {held}"
        else:
            text = f"waits: the slots that it matches go first to {listed([name for name, _ in takers], 2)}"
        place = 1 + sum(other.priority < share.priority for other in shares.values())
        standing = f"{share.name} has priority {number(share.priority)}, number {place:,} of {len(shares):,}"
        details = [
            f"{name}, priority {number(shares[name].priority)}, gets {times:,} of its slots"
            for name, times in takers[:3]
        ]
        causes = [WaitCause("priority", f"{standing} (lower is better).", tuple(details))]
        if others := sorted({shares[name].group for name, _ in takers} - {share.group}):
            turns = "Groups take turns by GROUP_SORT_EXPR, and priority counts only within a group"
            causes.append(
                WaitCause("priority", f"{turns}: it is in {share.group}, they are in {listed(others)}.")
            )
        if not self._situation.snapshot.userprio:
            causes.append(WaitCause("assumption", "No priorities were given, so every user counts as new."))
        return Answer(Verdict.PRIORITY, text + _too_heavy(waiting), tuple(causes))

    def _behind(self, waiting: Waiting, jobs: Sequence[Ad], line: Line) -> Answer:
        text = f"waits its turn: earlier jobs of {waiting.submitter.name} get the slots that it matches"
        if keys := line.keys_of_starters(jobs[0], jobs[-1]):
            text += f", as they have {keys}"
        top = as_int(attribute(line.jobs[0], "jobprio", None, self._situation.env))
        return self._retried(Answer(Verdict.QUEUE_ORDER, text), jobs[0], {}, JobPrio=top + 1)

    def _group(self, submitter: str) -> Quota | None:
        share = self._plan.shares.get(submitter)
        return self._plan.quotas.get(share.group) if share and share.group != ROOT else None

    @cached_property
    def _leftovers(self) -> set[bool]:
        """The values of CLAIM_PARTITIONABLE_LEFTOVERS among machines that have a partitionable slot."""
        config, slots = self._situation.config, self._situation.published
        machines = {split_name(name)[1] for name, slot in slots.items() if is_partitionable(slot)}
        views = {config.view("STARTD", host=machine) for machine in machines}
        return {view.boolean("CLAIM_PARTITIONABLE_LEFTOVERS") for view in views}

    @cached_property
    def _beyond_plan(self) -> dict[str, float]:
        """By group: the cores that its jobs really take, less what the cycle charged for whole slots."""
        found = defaultdict[str, float](float)
        for submitter, cores in self._situation.cycle.uncharged_cores():
            found[self._groups.of(submitter).name] += cores
        return found

    def _held(self, quota: Quota) -> float:
        """After the cycle, and after what the schedds start in the leftovers."""
        return quota.usage_after + self._beyond_plan.get(quota.name, 0.0)

    def _is_full(self, quota: Quota) -> bool:
        return self._is_hard(quota) and self._held(quota) >= quota.quota

    def _is_hard(self, quota: Quota) -> bool:
        return not (quota.accepts_surplus or self._groups.of(quota.name).autoregroup)

    def _holding(self, quota: Quota) -> str:
        verb = "holds" if self._held(quota) == quota.usage else "will hold"
        return f"{quota.name} {verb} {number(self._held(quota))} against a quota of {number(quota.quota)}"

    def _quota(self, waiting: Waiting, job: Ad) -> Answer:
        quota = self._plan.quotas[self._plan.shares[waiting.submitter.name].group]
        if quota.capped_by:
            text = f"the quota of {quota.capped_by}, the group above its own {quota.name}, is used up"
        elif quota.name == ROOT:
            text = f"it is in no group, and the groups' quotas leave {number(quota.quota)} for such jobs"
        else:
            allowed = max(quota.quota, quota.allocated)
            surplus = ", surplus included" if allowed > quota.quota else ""
            verb = "holding" if quota.usage_after == self._held(quota) else "charged in this cycle for"
            figures = f"{verb} {number(quota.usage_after)} of {number(allowed)}{surplus}"
            text = f"its group {quota.name} is at its quota, {figures}"
        answer = Answer(Verdict.QUOTA, f"waits: {text}{_too_heavy(waiting)}", topic=quota.name)
        if quota.name == ROOT:
            return answer
        answer = answer.noting(self._quota_cause(quota))
        return self._retried(answer, job, {f"GROUP_ACCEPT_SURPLUS_{quota.capped_by or quota.name}": "true"})

    def at_quota(self, submitter: str, or_bound_to_be: bool = False) -> WaitCause | None:
        """Worth saying of any waiting job of a group that can have no more."""
        quota = self._group(submitter)
        if quota is None:
            return None
        will_be = or_bound_to_be and self._is_hard(quota) and quota.demand > quota.quota
        return self._quota_cause(quota) if will_be or self._is_full(quota) else None

    def over_quota(self, submitter: str) -> WaitCause | None:
        """Worth saying even of a job that runs."""
        cause = self.at_quota(submitter)
        return cause if cause and cause.details else None

    def _quota_cause(self, quota: Quota) -> WaitCause:
        knob = f"GROUP_QUOTA_{'DYNAMIC_' * quota.dynamic}{quota.name}"
        origin = (
            f"{knob} = {quota.configured:g}"
            + f" of a pool of {number(self._plan.pool_weight)}" * quota.dynamic
        )
        surplus = "it may not take surplus" if self._is_hard(quota) else "it may take what other groups leave"
        details = []
        if self._is_full(quota) and self._held(quota) > math.ceil(quota.quota) and True in self._leftovers:
            details += [
                "It gets past its quota because the schedd starts jobs in a partitionable slot's leftovers "
                "without asking the negotiator. CLAIM_PARTITIONABLE_LEFTOVERS = false stops that."
            ]
        is_set = self._situation.is_configured
        origin = origin if is_set else "by the priorities given"
        text = f"Group {self._holding(quota)} ({origin}), and {surplus}."
        return WaitCause("quota", text, tuple(details), self._config.location(knob) if is_set else None)

    def _claims(self, waiting: Waiting) -> Iterator[WaitCause]:
        if waiting.slots.busy_own and waiting.reason in (Reason.BUSY, Reason.QUOTA, Reason.CEILING):
            yield WaitCause(
                "claim", "As its submitter's jobs end, the schedd reuses their slots for the next in line."
            )
        if waiting.reason is Reason.TAKEN and self._leftovers == {False}:
            yield WaitCause(
                "claim", "Without leftovers, a partitionable slot takes one new job in each cycle."
            )

    def unknowns(self, job: Ad) -> Iterator[WaitCause]:
        """What may stop the job in the real pool, but is not in the configuration given."""
        group = as_str(job.expr("acctgroup"))
        if group and not self._plan.quotas and not self._situation.is_configured:
            yield WaitCause(
                "assumption", f"Without configuration or priorities, no quota of {group} is known."
            )
        if "concurrencylimits" in job and not self._situation.is_configured:
            yield WaitCause(
                "assumption", "No configuration was given, so its concurrency limits count as unlimited."
            )


def _too_heavy(waiting: Waiting) -> str:
    if not waiting.room or waiting.lightest is None or waiting.lightest <= waiting.room:
        return ""
    return f"; {number(waiting.room)} is left, and a slot that it matches costs {number(waiting.lightest)}"


def _singular(fate: str) -> str:
    count, verb, rest = fate.split(" ", 2)
    verb = {"are": "is", "have": "has", "go": "goes", "could": "could"}.get(verb, f"{verb}s")
    return f"{count} {verb} {rest}".replace("other jobs", "another job").replace("their", "its")
