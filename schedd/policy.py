"""Periodic and on-exit policy, the job's own and the system's (manual: "Schedd Policy", `periodic_hold`)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, Literal, TypeAlias

from attrs import frozen

from classad.ad import Ad
from classad.evaluate import Env, attribute, evaluate
from classad.horizon import timed_value, watch
from classad.memo import NO_AD, AnyClause, JobSchema, Question, keep
from classad.memo.policies import Timed
from classad.memo.walk import JOB, Walk
from classad.references import reads_through
from classad.syntax.nodes import Binary, Expr, Reference
from classad.syntax.parser import parse
from classad.syntax.printer import unparse_old
from classad.values import NUMBER_TYPES, UNDEFINED, Value, as_int, as_str, fold
from classad.vocabulary import (
    COMPLETED,
    HELD,
    IDLE,
    JOB_DURATION_EXCEEDED,
    JOB_EXECUTE_EXCEEDED,
    JOB_POLICY,
    JOB_POLICY_VACATE,
    REMOVED,
    RUNNING,
    SUSPENDED,
    SYSTEM_POLICY,
    SYSTEM_POLICY_VACATE,
    USER_REQUEST,
    VacateReason,
)
from schedd.job import Job

if TYPE_CHECKING:
    from classad.config import Config

Action: TypeAlias = Literal["hold", "release", "remove", "vacate", "leave"]
Verdict: TypeAlias = "tuple[PolicyRule | None, float]"
_ACTIVE: Final = (RUNNING, SUSPENDED)
_APPLIES_IN: Final[dict[Action, tuple[int, ...]]] = {  # in the order of testing
    "vacate": _ACTIVE,
    "hold": (IDLE, *_ACTIVE),
    "release": (HELD,),
    "remove": (IDLE, HELD, COMPLETED, *_ACTIVE),
}
_SET_AT_EXIT: Final = frozenset({"exitcode", "exitsignal", "exitbysignal", "numjobcompletions"})
_WALL_CLOCK: Final = "remotewallclocktime"
_THIS_RUN: Final = parse("(time() - ShadowBday)")
_ALL_RUNS: Final = Binary("+", Reference("_EarlierRuns"), _THIS_RUN)
_MAY_LEAVE: Final = parse("(LeaveJobInQueue ? true : false) =!= true")
_VACATE_CODES: Final = {JOB_POLICY: JOB_POLICY_VACATE, SYSTEM_POLICY: SYSTEM_POLICY_VACATE}


@frozen(eq=False)
class PolicyRule:
    name: str  # an attribute that the job must have, or a knob
    action: Action
    test: Expr
    statuses: tuple[int, ...]
    code: int = JOB_POLICY
    reason: Expr = UNDEFINED
    subcode: Expr = UNDEFINED
    text: str = ""  # of a knob
    guard: Expr = True  # what else must hold

    def explain(self, job: Ad, env: Env) -> VacateReason:
        """The HoldReason, or its like, and the codes."""
        code = _VACATE_CODES[self.code] if self.action == "vacate" else self.code
        if self.code not in _VACATE_CODES:
            limit = _short_time(as_int(attribute(job, fold(self.name), None, env)))
            return VacateReason(f"The job exceeded allowed {self.text} duration of {limit}", code)
        job = _as_the_shadow_sees(job)
        text = as_str(evaluate(self.reason, job, None, env)) or _default_reason(
            self.name, job, self.text, "TRUE"
        )
        return VacateReason(text, code, as_int(evaluate(self.subcode, job, None, env)))


def _as_the_shadow_sees(job: Ad) -> Ad:
    """While a shadow evaluates policy, RemoteWallClockTime includes the present run."""
    if "shadowbday" not in job.attrs:
        return job
    return Ad(
        job.attrs | {_WALL_CLOCK: _ALL_RUNS, "_earlierruns": job.expr(_WALL_CLOCK) or 0.0},
        job.base,
        job.names,
    )


def _default_reason(name: str, job: Ad, knob_text: str, value: str) -> str:
    source, text = (
        ("system macro", knob_text) if knob_text else ("job attribute", unparse_old(job.flat()[fold(name)]))
    )
    return f"The {source} {name} expression '{text}' evaluated to {value}"


def _short_time(seconds: int) -> str:
    """HTCondor drops leading zeros up to the first colon."""
    minutes, hours, days = seconds // 60, seconds // 3600, seconds // 86400
    return f"{days}+{hours % 24:02}:{minutes % 60:02}:{seconds % 60:02}".lstrip("0+").removeprefix(":")


def _own_rule(name: str, action: Action, statuses: tuple[int, ...], guard: Expr = True) -> PolicyRule:
    reason, subcode = Reference(f"{name}Reason"), Reference(f"{name}SubCode")
    return PolicyRule(name, action, Reference(name), statuses, reason=reason, subcode=subcode, guard=guard)


def _system_rules(config: Config, action: Action, guard: Expr) -> list[PolicyRule]:
    """The named expressions come first, in the order of their list."""
    knob = f"SYSTEM_PERIODIC_{action.upper()}"
    rules = []
    for name in [*(f"{knob}_{tag}" for tag in config.list(f"{knob}_NAMES")), knob]:
        if (test := config.expr(name)) is not None:
            reason, subcode = (config.expr(f"{name}_{part}") for part in ("REASON", "SUBCODE"))
            text = config.text(name) or ""
            rules.append(
                PolicyRule(
                    knob,
                    action,
                    test,
                    _APPLIES_IN[action],
                    SYSTEM_POLICY,
                    reason or "",
                    subcode or 0,
                    text,
                    guard,
                )
            )
    return rules


def _fires(value: Value) -> bool:
    return as_int(value) != 0


class JobPolicy:
    def __init__(self, config: Config) -> None:
        releasable = f"HoldReasonCode =!= {USER_REQUEST}"
        if (most := config.integer("SYSTEM_MAX_RELEASES")) >= 0:
            releasable += f" && (NumHolds ?: 0) < {most}"
        whole, executing = "time() - ShadowBday >=", "time() - JobCurrentStartExecutingDate >"
        self.rules = [
            PolicyRule(
                "AllowedJobDuration",
                "hold",
                parse(f"{whole} AllowedJobDuration"),
                _ACTIVE,
                JOB_DURATION_EXCEEDED,
                text="job",
            ),
            PolicyRule(
                "AllowedExecuteDuration",
                "hold",
                parse(f"{executing} AllowedExecuteDuration"),
                _ACTIVE,
                JOB_EXECUTE_EXCEEDED,
                text="execute",
            ),
        ]
        for action, statuses in _APPLIES_IN.items():
            guard = parse(releasable) if action == "release" else True
            if action == "hold":
                late = parse("TimerRemove >= 0 && TimerRemove < time()")
                self.rules.append(PolicyRule("TimerRemove", "remove", late, _APPLIES_IN["remove"]))
            self.rules.append(_own_rule(f"Periodic{action.title()}", action, statuses, guard))
            if action != "vacate":  # HTCondor reads SYSTEM_PERIODIC_VACATE, but never evaluates it
                self.rules += _system_rules(config, action, guard)
        self.rules.append(PolicyRule("LeaveJobInQueue", "leave", _MAY_LEAVE, (COMPLETED, REMOVED)))
        self.exit_rules = [rule for rule in self.rules if rule.action != "vacate"]
        self.exit_rules.append(_own_rule("OnExitHold", "hold", _ACTIVE))
        self._tests: dict[tuple[JobSchema, int], AnyClause] = {}
        self._at_exit: dict[JobSchema, tuple[list[PolicyRule], list[PolicyRule]]] = {}

    def expressions(self) -> list[Expr]:
        """All that the policy evaluates in a job."""
        return [rule.test for rule in (*self.rules, *self.exit_rules)]

    def periodic(self, job: Job, env: Env) -> Verdict:
        """The first rule that fires, and otherwise the seconds for which none will."""
        if job.signature:
            key = (job.signature.schema, job.status)
            tests = self._tests.get(key) or keep(self._tests, key, self._tests_of(job, key[0]))
            if quiet := tests.unless_true(None, job, env):
                return None, quiet[1]
        return first_to_fire(_applicable(self.rules, job.ad, job.status), job.ad, env)

    def _tests_of(self, job: Job, schema: JobSchema) -> AnyClause:
        """A shortcut: nearly always no rule's test is true, and their order does not matter."""

        def reads_clock(expr: Expr) -> bool:
            found = reads_through([expr], schema.ad)
            return found.clock or _WALL_CLOCK in found.my

        def question(expr: Expr) -> Question[Timed]:
            # The present run's part of RemoteWallClockTime goes by the age of the shadow.
            ages = [Binary(">=", _THIS_RUN, 0)] if _WALL_CLOCK in reads_through([expr], schema.ad).my else []
            return Question(
                lambda _, ad, env: watch(expr, _as_the_shadow_sees(ad), None, env),
                jobs=[expr, *ages],
            )

        walk, rules = Walk(NO_AD, schema), _applicable(self.rules, job.ad, job.status)
        clauses = [clause for rule in rules for clause, _ in walk.clauses(rule.test, JOB, "||")]
        return AnyClause(NO_AD, clauses, reads_clock, question)

    def at_exit(self, job: Job, env: Env) -> PolicyRule | None:
        """The periodic rules are tested once more, and then OnExitHold."""
        if job.signature is None:
            rules = _applicable(self.exit_rules, job.ad, RUNNING)
        else:
            schema = job.signature.schema
            every, unsettled = self._at_exit.get(schema) or self._rules_at_exit(job.ad, schema)
            rules = unsettled if env.now < job.quiet_until else every
        return first_to_fire(rules, job.ad, env, look_ahead=False)[0] if rules else None

    def _rules_at_exit(self, job: Ad, schema: JobSchema) -> tuple[list[PolicyRule], list[PolicyRule]]:
        """All of them, and those that may fire though the last look ahead saw nothing coming."""
        every, unsettled = _applicable(self.exit_rules, job, RUNNING), []
        for rule in every:
            found = reads_through([rule.test], schema.ad)
            if rule.name == "OnExitHold" or found.unknown or found.random or found.my & _SET_AT_EXIT:
                unsettled.append(rule)
        self._at_exit[schema] = (every, unsettled)
        return every, unsettled


def _applicable(rules: Sequence[PolicyRule], job: Ad, status: int) -> list[PolicyRule]:
    return [
        rule
        for rule in rules
        if status in rule.statuses and (rule.code == SYSTEM_POLICY or fold(rule.name) in job)
    ]


def first_to_fire(rules: Sequence[PolicyRule], job: Ad, env: Env, look_ahead: bool = True) -> Verdict:
    quiet, job = math.inf, _as_the_shadow_sees(job)
    for rule in rules:
        if rule.guard is True or evaluate(rule.guard, job, None, env) is True:
            if look_ahead:
                value, lasts = timed_value(rule.test, job, None, env)
                quiet = min(quiet, lasts)
            else:
                value = evaluate(rule.test, job, None, env)
            if _fires(value):
                return rule, 0
    return None, quiet


def stays_in_queue(job: Ad, env: Env) -> bool:
    """Of a job that has completed or was removed."""
    return bool(job.expr("leavejobinqueue")) and not _fires(evaluate(_MAY_LEAVE, job, None, env))


def requeue_reason(job: Ad, env: Env) -> VacateReason | None:
    """A job that has exited runs again only if OnExitRemove is false."""
    if job.expr("onexitremove") in (None, True):
        return None
    value = attribute(_as_the_shadow_sees(job), "onexitremove", None, env)
    if type(value) not in NUMBER_TYPES or _fires(value):
        return None
    return VacateReason(_default_reason("OnExitRemove", job, "", "FALSE"), JOB_POLICY)
