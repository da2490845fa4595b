"""What the slots of one type share: the fixed part of their ads, and all that can be decided from it.

A slot's ad has some 150 attributes, and only a few dozen ever change. A `SlotConfig` holds the others once,
with a getter for each that does (`publish.py`), and works out at the start what no slot or job can alter:
which policies are constants, which rules of `states.py` can therefore never apply, and what the rest read.

Take the default policy with `PREEMPT = TotalJobRunTime > 3600`. IS_OWNER, WANT_SUSPEND and KILL are in
`constants`. So the `rules` of Claimed/Busy have lost SUSPEND, `undecided` leaves one policy to evaluate, and
the `route` of a claim's end runs on from Owner to Unclaimed with no question asked. PREEMPT reads nothing of
another slot, so the machine is not `coupled`, and a job's start wakes no other slot.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, lru_cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from classad.ad import EMPTY, Ad, Attributes
from classad.evaluate import Env, evaluate
from classad.horizon import timed_value, watch
from classad.memo import MORE, AnyClause, Form, Getter, JobSchema, Question, keep
from classad.memo.walk import MINE, Walk
from classad.references import Reads, reads, reads_through
from classad.syntax.nodes import Expr, Reference
from classad.syntax.parser import parse
from classad.syntax.printer import unparse_old
from classad.values import UNDEFINED, Value, fold, identity, is_true
from classad.vocabulary import VANILLA
from startd import publish, states
from startd.records import Step
from startd.slot import Slot

if TYPE_CHECKING:
    from startd.settings import Settings

_MAX_VARIANTS: Final = 64
_NO_SCHEMA: Final = JobSchema(EMPTY, frozenset(), frozenset())
_EVERY_RULE: Final = tuple(dict.fromkeys(rule for _, rule in states.transitions()))
_POLLED: Final = (
    "WANT_SUSPEND",
    "SUSPEND",
    "CONTINUE",
    "PREEMPT",
    "KILL",
    "IS_OWNER",
    "MaxJobRetirementTime",
)
_OTHERS: Final = (
    "Start",
    "WANT_VACATE",
    "WANT_HOLD",
    "WANT_HOLD_REASON",
    "WANT_HOLD_SUBCODE",
    "CLAIM_WORKLIFE",
)
_OF_THE_JOB: Final = {
    "job's retirement": "TARGET.MaxJobRetirementTime",
    "job's vacate time": "TARGET.JobMaxVacateTime ?: TARGET.KillSigTimeout",
}


def timed(expr: Expr) -> Question[tuple[Value, float]]:
    """An expression's value, and for how many seconds that is sure to last."""
    return Question(partial(timed_value, expr), [expr])


@lru_cache(maxsize=4096, typed=True)
def _step(rule: states.Rule, policy: Expr | None) -> Step:
    state, _, activity = rule.to.partition("/")
    return Step(state or None, activity or None, rule.because, "" if policy is None else unparse_old(policy))


class Route(NamedTuple):
    path: tuple[Step, ...]
    phase: str
    state: str | None
    activity: str | None


class SlotConfig:
    """The startd judges in `internal_ad`. `published_ad` lacks `private`.

    `given` are attributes set from outside, which replace even those that the startd works out. `facts` are
    the names of more of those, whose values each machine has for itself.
    """

    def __init__(
        self,
        settings: Settings,
        ad: Ad,
        private: frozenset[str],
        slot_type: str,
        consumes: bool,
        given: Mapping[str, Expr] | None = None,
        facts: tuple[str, ...] = (),
    ) -> None:
        self.settings, self.ad, self.private, self.slot_type = settings, ad, private, slot_type
        self.consumes = consumes  # it has a consumption policy
        self.given, self.facts = given or {}, facts
        self.internal_ad, self.published_ad = self._forms()
        base = self.internal_ad.base
        exprs = {name: self._policy(name) for name in (*_POLLED, *_OTHERS, *settings.latches.values())}
        exprs |= {name: parse(text) for name, text in _OF_THE_JOB.items()}
        self.policies = {name: timed(expr) for name, expr in exprs.items()}
        self.constants = {
            name: value for name, expr in exprs.items() if (value := self._constant(expr)) is not None
        }
        apart = {name: self._clauses(exprs[name]) for name in _POLLED if name not in self.constants}
        self.in_two_parts = {name: each for name, each in apart.items() if len(each.parts) > 1}
        self.rules = {phase: tuple(filter(self._can_apply, rules)) for phase, rules in states.POLICY.items()}
        self.undecided = {
            rule: [each for each in rule.policies if each[0] not in self.constants] for rule in _EVERY_RULE
        }
        self.routes = {rule: self._route(rule) for rule in _EVERY_RULE}
        self.reads = reads_through(base.attrs.values(), base)
        polled = reads_through([exprs[name] for name in (*_POLLED, *settings.latches.values())], base)
        self.reads_cross_slot = self._reads_cross_slot(self.reads)
        self.cross_slot_policies = {
            name
            for name, expr in exprs.items()
            if self.reads_cross_slot and self._reads_cross_slot(reads_through([expr], base))
        }
        # Whether a change to one slot can make a rule apply to another.
        self.coupled = (
            self._reads_cross_slot(polled)
            or polled.unknown
            or any(key.startswith("child") for key in polled.my)
            or not polled.my.isdisjoint(publish.MACHINE_WIDE)
        )
        self.polls_unclaimed = "IS_OWNER" not in self.constants or bool(settings.latches)
        self.retires = self.constants.get("MaxJobRetirementTime") != 0
        self._variants: dict[Hashable, SlotConfig] = {}
        self._changing: dict[frozenset[str], list[str] | None] = {}

    @cached_property
    def recalled_keys(self) -> list[str]:
        """The changing attributes by which a schedd picks the next job for a claim."""
        form = self.internal_ad
        judged = reads_through([Reference("Requirements"), Reference("Rank")], form.base)
        keys = [*form.getters, MORE] if judged.unknown else form.changing(judged.my)
        return sorted(set(keys) - publish.FIXED - {"currentrank", *map(fold, self.facts)})

    @cached_property
    def recalled(self) -> Form:
        """The schedd keeps the startd's own ad as it came with a claim, so it may judge by old values."""
        form = self.internal_ad
        getters: dict[str, Getter] = {"currentrank": "claim.first_rank"}
        getters |= {key: partial(publish.recalled, key) for key in self.recalled_keys if key != MORE}
        getters |= {key: f"claim.first_facts.{key}" for key in map(fold, self.facts)}
        more = self._more(attrgetter("claim.first_attrs") if MORE in self.recalled_keys else publish.seen)
        return Form(form.base, {**form.getters, **getters}, form.stamps, *more)

    def changing(self, keys: frozenset[str]) -> list[str] | None:
        """What to build of the published ad for a reader of these attributes; None is all."""
        if keys not in self._changing:
            form = self.published_ad
            found = reads_through(map(Reference, keys), form.base)
            keep(self._changing, keys, None if found.unknown else form.changing(found.my))
        return self._changing[keys]

    @cached_property
    def resource_keys(self) -> frozenset[str]:
        """Those that say what a slot has, and has left."""
        resources = self.settings.sizing.resources
        return frozenset(prefix + key for key in resources for prefix in ("", "totalslot", "available"))

    def is_steady(self, key: str) -> bool:
        """Whether a changing attribute says what the slot is, and not what happens in it or around it."""
        settings = self.settings
        is_latch = key.removesuffix("time").removesuffix("value") in settings.latches
        of_others = not (key in self.published_ad.getters or key in settings.device_names) or key.startswith(
            "child"
        )
        is_passing = key in publish.PASSING or key in settings.job_attrs or key == "globaljobid"
        return key in map(fold, self.facts) or not (is_latch or of_others or is_passing)

    def _more(self, crossed: Callable[[Slot], Attributes], *versions: str) -> tuple[Any, ...]:
        """For a Form: the attributes whose names differ from machine to machine, and how to tell one."""
        is_cross, devices = self.settings.cross_names.fullmatch, self.settings.device_names
        has_devices = any(resource.devices for resource in self.settings.resources)
        if not self.settings.slot_attrs:
            return (Slot.device_ads, devices.__contains__) if has_devices else ()
        if not has_devices:
            return crossed, is_cross, versions
        return (lambda slot: crossed(slot) | slot.device_ads()), (lambda key: key in devices or is_cross(key))

    def _forms(self) -> tuple[Form, Form]:
        settings = self.settings
        ad = self.ad.updated(publish.TYPE_ATTRS[self.slot_type]).updated(self.given)
        if not settings.rolls_up:
            ad = Ad(
                {key: expr for key, expr in ad.flat().items() if key != "pslotrollupinformation"},
                names=ad.names,
            )
        fixed = set(map(fold, self.given))
        facts = {fold(name): f"machine.facts.{fold(name)}" for name in self.facts}
        own = publish.getters(settings, self.slot_type, ad)
        if self.consumes and self.slot_type == "Partitionable":
            own = {**own, "NumClaims": "size.cpus"}
        every = own | publish.PUBLISHED_ONLY
        names = {"rank": "Rank", **{fold(name): name for name in (*every, *self.facts)}, **ad.names}
        forms = []
        for table, attrs, hidden, more in (
            (own, ad.flat(), frozenset[str](), (publish.seen, "machine.cross.seen_version", "ad_age")),
            (
                every,
                {"rank": 0.0, **ad.flat()},
                self.private - fixed,
                (publish.fresh, "machine.cross.fresh_version"),
            ),
        ):
            base = Ad({key: expr for key, expr in attrs.items() if key not in hidden}, names=names)
            getters = {fold(name): how for name, how in table.items() if fold(name) not in fixed}
            forms.append(Form(base, getters | facts, publish.STAMPS, *self._more(*more)))
        return forms[0], forms[1]

    def _policy(self, name: str) -> Expr:
        if fold(f"{name}_VANILLA") in self.internal_ad.base:
            return parse(f"TARGET.JobUniverse =?= {VANILLA} ? ({name}_VANILLA ?: {name}) : {name}")
        return Reference(name) if fold(name) in self.internal_ad.base else UNDEFINED

    def _clauses(self, policy: Expr) -> AnyClause:
        form = self.internal_ad

        def reads_clock(clause: Expr) -> bool:
            found = reads_through([clause], form.base)
            return found.clock or not found.my.isdisjoint(publish.CLOCKED)

        clauses = [clause for clause, _ in Walk(form, _NO_SCHEMA).clauses(policy, MINE, "||")]
        return AnyClause(form, clauses, reads_clock, lambda expr: Question(partial(watch, expr), [expr]))

    def _constant(self, expr: Expr) -> Value | None:
        base = self.internal_ad.base
        found = reads_through([expr], base)
        if (
            found.target
            or found.clock
            or found.random
            or found.unknown
            or any(map(self.internal_ad.changes, found.my))
        ):
            return None
        return evaluate(expr, base, None, Env())

    def _can_apply(self, rule: states.Rule) -> bool:
        if rule.dynamic is not None and rule.dynamic != (self.slot_type == "Dynamic"):
            return False
        constants = self.constants
        return all(is_true(constants[name]) == wanted for name, wanted in rule.policies if name in constants)

    def _route(self, rule: states.Rule) -> Route:
        """A transition, and those that are sure to follow it at once."""
        path = [self._step(each) for each in ((states.BORN, rule) if rule is states.CARVED else (rule,))]
        while rule.to in (states.OWNER, states.UNCLAIMED):
            following = self.rules[rule.to][0]
            if following.when or self.undecided[following]:
                break
            path.append(self._step(rule := following))
        return Route(tuple(path), rule.to, *path[-1][:2])

    def _step(self, rule: states.Rule) -> Step:
        base, key = self.internal_ad.base, fold(rule.decided_by)
        return _step(rule, base.expr(f"{key}_vanilla") or base.expr(key))

    def _reads_cross_slot(self, found: Reads) -> bool:
        is_cross = self.settings.cross_names.fullmatch
        return bool(self.settings.slot_attrs) and (found.unknown or any(map(is_cross, found.my)))

    @cached_property
    def child(self) -> SlotConfig:
        """The configuration of a partitionable slot's dynamic slots."""
        return SlotConfig(
            self.settings, self.ad, self.private, "Dynamic", self.consumes, self.given, self.facts
        )

    def with_attributes(self, given: Mapping[str, Expr], facts: Mapping[str, Expr]) -> SlotConfig:
        """This configuration with attributes set from outside. Machines share it if only `facts` differ."""
        if not (given or facts):
            return self
        key: tuple[object, ...] = (
            identity(tuple(given.items())),
            tuple([(name, type(value)) for name, value in facts.items()]),
        )
        if key not in self._variants:
            if len(self._variants) >= _MAX_VARIANTS:
                self._variants.clear()
            self._variants[key] = SlotConfig(
                self.settings, self.ad, self.private, self.slot_type, self.consumes, dict(given), tuple(facts)
            )
        return self._variants[key]

    @cached_property
    def job_keys(self) -> set[str]:
        """What this configuration may read of a job."""
        asked = [*self.settings.sizing.question.jobs]
        of_the_job = [reads(parse(text)).target for text in _OF_THE_JOB.values()]
        return set(self.reads.target).union(reads_through(asked, Ad({})).my, *of_the_job)
