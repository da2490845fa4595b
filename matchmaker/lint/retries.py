"""What happens to a job that keeps failing, found by playing the schedd's own rules on it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Final

from attrs import evolve

from classad.ad import Ad
from classad.config import Config
from classad.diagnostics import Diagnostic, InputError
from classad.evaluate import Env, attribute, evaluate
from classad.references import reads_through
from classad.syntax.nodes import Expr, Reference, clauses
from classad.values import as_int, fold, is_true
from classad.vocabulary import HELD, IDLE, JOB_OUT_OF_RESOURCES, RUNNING, STARTD_HELD_JOB
from matchmaker.lint.codes import finding
from matchmaker.lint.written import Written
from schedd.policy import JobPolicy, PolicyRule, first_to_fire, requeue_reason
from schedd.transforms import on_evict

MAX_RUNGS: Final = 64
NOW: Final = 2_000_000_000
_MANY: Final = 100_000  # tries; a bound above this is none
_WAITS: Final = (1, 61, 601, 1801, 3601, 6 * 3600 + 1, 86_401, 8 * 86_400)  # for which a job may stay held
_STARTS: Final = (
    "numjobstarts",
    "jobruncount",
    "numshadowstarts",
    "numjobmatches",
    "numjobcompletions",
    "numvacates",
)
_HOLDS: Final = ("numholds", "numsystemholds")
_DATES: Final = ("jobstartdate", "jobcurrentstartdate", "jobcurrentstartexecutingdate", "joblaststartdate")
_LASTING: Final = {
    13: "an input file is missing",
    12: "an output file is missing",
    34: "it needs more memory",
}
_REQUESTS: Final = ("requestmemory", "requestdisk", "requestcpus")
_USAGE: Final = {
    "requestmemory": ("memoryusage", "memoryprovisioned"),
    "requestdisk": ("diskusage", "diskprovisioned"),
}


def _with(job: Ad, **attrs: Expr) -> Ad:
    return Ad(job.attrs | attrs, job.base, job.names)


def _after(job: Ad, starts: int, holds: int) -> Ad:
    """The job when it has failed so often, a minute after each start."""
    return _with(
        job,
        **dict.fromkeys(_STARTS, starts),
        **dict.fromkeys(_HOLDS, holds),
        **dict.fromkeys(_DATES, NOW - 60) | {"jobstartdate": NOW - 600 * holds, "qdate": NOW - 600 * holds},
        remotewallclocktime=60.0 * starts,
        exitbysignal=False,
        enteredcurrentstatus=NOW,
    )


def _retried_code(expressions: Sequence[Written]) -> int:
    """The exit code that the rules single out for another try, or else 1."""
    for written in expressions:
        operators = ("!=", "=!=") if written.role.attribute == "onexitremove" else ("==", "=?=")
        for part, name in written.names if re.search("(?i)release|onexit", written.title) else ():
            if name.key == "exitcode" and (test := part.outer) and test.operator in operators:
                codes = [child.expr for child in test.children if type(child.expr) is int and child.expr]
                if codes:
                    return as_int(codes[0])
    return 1


class Retries:
    """A job under the system's rules and its own."""

    def __init__(self, job: Ad, config: Config, expressions: Sequence[Written]) -> None:
        self.job, self.expressions = _with(job, exitcode=_retried_code(expressions)), expressions
        self.rules = [rule for rule in JobPolicy(config).exit_rules if rule.text or fold(rule.name) in job]
        self.holds = [rule for rule in self.rules if rule.action == "hold" and self._written(rule)]

    def _written(self, rule: PolicyRule) -> Written | None:
        key = fold(rule.name)
        own = (written for written in self.expressions if written.role.attribute == key)
        system = (w for w in self.expressions if w.expr is rule.test and key in fold(w.title))
        return next(own, None) or next(system, None)

    def _release(self, job: Ad, code: int, subcode: int = 0, reason: str = "") -> PolicyRule | None:
        """The rule that releases it, unless one removes it first."""
        rules = [rule for rule in self.rules if HELD in rule.statuses]
        rules.sort(key=lambda rule: rule.action != "remove")  # a release and a removal that tie end the loop
        held = _with(job, jobstatus=HELD, holdreasoncode=code, holdreasonsubcode=subcode, holdreason=reason)
        for wait in _WAITS:
            if rule := first_to_fire(rules, held, Env(NOW + wait), look_ahead=False)[0]:
                return rule if rule.action == "release" else None
        return None

    def _release_from(self, hold: PolicyRule, job: Ad) -> PolicyRule | None:
        reason = hold.explain(job, Env(NOW))
        return self._release(job, reason.code, reason.subcode, reason.text)

    def _is_removed(self, job: Ad) -> bool:
        removals = [rule for rule in self.rules if rule.action == "remove"]
        states = (_with(job, jobstatus=status) for status in (IDLE, RUNNING))
        return any(first_to_fire(removals, state, Env(NOW), look_ahead=False)[0] for state in states)

    def _may_hold(self, hold: PolicyRule, job: Ad) -> bool:
        """False only if a clause that counts tries rules it out."""
        test = self.job.expr(fold(hold.name)) if type(hold.test) is Reference and not hold.text else hold.test
        for clause in clauses(False if test is None else test):
            found = reads_through([clause], job)
            if (
                found.my <= {*_STARTS, *_HOLDS}
                and not found.clock
                and not is_true(evaluate(clause, job, None, Env()))
            ):
                return False
        return True

    def loops(self) -> Iterator[Diagnostic]:
        worn, stuck = _after(self.job, _MANY, _MANY), _after(self.job, 1, _MANY)
        if any(map(self.grows, _REQUESTS)):  # the cause does not last
            return
        for hold in self.holds:
            is_sticky = IDLE in hold.statuses and is_true(
                evaluate(hold.test, _with(stuck, jobstatus=IDLE), None, Env(NOW))
            )
            for job in ([worn] if self._may_hold(hold, worn) else []) + ([stuck] if is_sticky else []):
                if not self._is_removed(job) and (release := self._release_from(hold, job)):
                    yield from self._loop(release, "", self._written(hold))
                    return
        for code, cause in _LASTING.items() if not self._is_removed(worn) else ():
            if release := self._release(worn, code):
                yield from self._loop(release, cause, None)
                return

    def _loop(self, release: PolicyRule, cause: str, hold: Written | None) -> Iterator[Diagnostic]:
        if written := self._written(release):
            held = f"that {hold.title} holds" if hold else f"that is held because {cause}"
            message = (
                f"{written.title} releases a job {held}, and no rule ends the loop while the cause lasts"
            )
            found = finding("hold-release-loop", written.text, message)
            yield (
                evolve(found, notes=(Diagnostic("the hold", hold.text.location, "note"),)) if hold else found
            )

    def held_again(self) -> Iterator[Diagnostic]:
        """A released job is idle with its old dates. Once it runs again, only JobStartDate is still old."""
        fresh = _with(_after(self.job, 1, 1), **dict.fromkeys((*_DATES, "qdate"), NOW))
        for hold in self.holds:
            written = self._written(hold)
            assert written
            for part, name in written.names:
                statuses = [IDLE] if name.key in _DATES else []
                if name.key == "jobstartdate":
                    statuses.append(RUNNING)
                for status in [status for status in statuses if status in hold.statuses]:
                    new, old = (_with(fresh, jobstatus=status, **{name.key: date}) for date in (NOW, 1))
                    if not any(
                        is_true(evaluate(hold.test, job, None, Env(NOW))) != (job is old)
                        for job in (new, old)
                    ):
                        when = (
                            "while it is still idle, without running"
                            if status == IDLE
                            else "as soon as it starts"
                        )
                        start = "first start" if name.key == "jobstartdate" else "latest start"
                        message = f"{name.spelt} is the job's {start}, so a released job is held again {when}"
                        yield finding("held-again", written.of(part), message)
                        break

    def grows(self, request: str) -> bool:
        read = reads_through([Reference(request)], self.job).my
        changing = {*_STARTS, *_HOLDS, "memoryusage", "diskusage", "residentsetsize", "memoryprovisioned"}
        return f"transformbody_{request}" in self.job or not read.isdisjoint(
            changing | {"lastholdreasoncode"}
        )

    def ladder(self, request: str) -> Iterator[int]:
        """What the job asks for on each try, if every try uses a little more than it has."""
        job, holds = self.job, 0
        for tries in range(1, MAX_RUNGS):
            amount = as_int(attribute(job, request, None, Env(NOW)))
            yield amount
            usage = dict.fromkeys(_USAGE.get(request, ()), amount)
            usage |= {"residentsetsize": amount * 1024} if request == "requestmemory" else {}
            subcode = 102 if request == "requestmemory" else 104
            holds += self._holds_counted(_with(_after(job, tries, holds), **usage))
            job = _with(_after(job, tries, holds), **usage, lastholdreasoncode=34)
            job = _with(job, vacatereasoncode=34, vacatereasonsubcode=subcode)
            try:
                raised = on_evict(job, Env(NOW))
            except InputError:
                return
            if raised:
                job = job.updated(raised)
            elif not self.grows(request) or not self._tries_again(job, subcode):
                return

    def _holds_counted(self, job: Ad) -> int:
        """What this try adds to NumHolds."""
        periodic = [hold for hold in self.holds if hold.name != "OnExitHold" and RUNNING in hold.statuses]
        if first_to_fire(periodic, _with(job, jobstatus=RUNNING), Env(NOW), look_ahead=False)[0] is None:
            return 1
        from schedd.shadow import HOLDS_BY_SHADOW  # which loads most of the schedd

        return HOLDS_BY_SHADOW

    def _tries_again(self, job: Ad, subcode: int) -> bool:
        if self._is_removed(job):
            return False
        holds = [hold for hold in self.holds if self._may_hold(hold, job)]
        released = any(self._release_from(hold, job) for hold in holds)
        released = released or any(
            self._release(job, code, subcode) for code in (JOB_OUT_OF_RESOURCES, STARTD_HELD_JOB)
        )
        return released or requeue_reason(job, Env(NOW)) is not None
