"""Answers about a changing ad and a job, remembered by the values that they read.

A `Form` describes a family of changing ads, such as the slots of one type. Asked whether
`Memory >= TARGET.RequestMemory`, it finds once that it reads a slot's Memory and a job's RequestMemory. Each
signature then gets a table by Memory, and only a value that is not in it has an ad built and evaluated.
A job with no signature gets the plain way: the whole ad is built and the question is answered afresh.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, Final, Generic, TypeAlias, TypeVar

from attrs import Factory, define, frozen

from classad.ad import EMPTY, Ad, Attributes
from classad.evaluate import Env, evaluate
from classad.horizon import start_of
from classad.memo.signatures import JobSchema, JobSignature, Subject, keep
from classad.memo.walk import MINE, Walk
from classad.references import Reads, reads, reads_through
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node
from classad.values import LITERAL_TYPES, as_str, identity, is_true

_T = TypeVar("_T")
_MAX_ANSWERS: Final = 50_000  # a form that has kept more starts again
MORE: Final = "*"  # among keys, it stands for all the attributes that `more` gives
_NO_KEY: Final = object()  # of an answer that must not be kept
_PLAIN: Final = LITERAL_TYPES | {type(None)}
_Table: TypeAlias = dict[Hashable, Any]
_follow: Final = lru_cache(maxsize=4096)(attrgetter)  # a captured pool has thousands of forms

# A path such as "claim.rank" promises values of one type. A function may give any expression.
Getter: TypeAlias = str | Callable[[Any], Expr | None]


@frozen(eq=False)
class Question(Generic[_T]):
    """A function of a changing ad and a job, which evaluates only `mine` in the one and `jobs` in the other.

    Any time in the answer counts from now.
    """

    answer: Callable[[Ad, Ad, Env], _T]
    mine: Sequence[Expr] = ()
    jobs: Sequence[Expr] = ()


class _ReadsMore(Exception):
    pass


class _WithoutMore(dict[str, Expr]):
    """A form's base, which stops an evaluation that looks for any of the attributes that `more` gives.

    `DynamicSlot || slot1_1_State == "Claimed"` names one of those, but in a dynamic slot never gets to it.
    """

    def __init__(self, base: Attributes, keys: frozenset[str]) -> None:
        super().__init__(base)
        self._keys = keys

    def __contains__(self, key: object) -> bool:
        if key in self._keys:
            raise _ReadsMore
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


@define(eq=False)
class _Plan:
    """How one question is answered for one schema."""

    question: Question[Any]
    keys: tuple[str, ...] | None  # the changing attributes that it reads; None for all
    signature_keys: tuple[str, ...] = ()  # what it reads of a job's signature
    job_keys: tuple[str, ...] = ()  # and beyond that
    read: Callable[[Any], Hashable] | None = None  # the other values read, if the changing ad has them all
    key: Callable[[Any, Ad, int], Hashable] | None = None  # or else this gives them, if answers are kept
    without_more: _WithoutMore | None = None  # the base to try first, if it may read any of those
    tables: dict[Hashable, _Table] = Factory(dict)  # by the values of `signature_keys`

    def for_signature_of(self, job: Ad) -> _Memory:
        keys = self.signature_keys
        values = identity(tuple(map(job.attrs.get, keys, map(job.base.get, keys))))
        table = self.tables.get(values)
        return self, keep(self.tables, values, {}) if table is None else table


_Reader: TypeAlias = tuple[list[tuple[str, Callable[[Any], Expr | None]]], Callable[[Any], Attributes] | None]
_Memory: TypeAlias = tuple[_Plan, _Table]  # with the answers for one signature, and those like it


class Form:
    """Ads that share `base`, and get their other attributes from an object through `getters`.

    `stamps` names the getters that give an instant. `more` gives attributes whose names are not known
    beforehand, though `is_more` can tell one. `more_versions` are paths that change whenever those do.
    """

    def __init__(
        self,
        base: Ad,
        getters: Mapping[str, Getter] | None = None,
        stamps: frozenset[str] = frozenset(),
        more: Callable[[Any], Attributes] | None = None,
        is_more: Callable[[str], object] = lambda key: False,
        more_versions: Sequence[str] = (),
    ) -> None:
        self._more_versions = more_versions
        self.base = Ad(base.flat(), names=base.names)
        self.getters = getters or {}
        self.stamps, self._more, self._is_more = stamps, more, is_more
        self._get = {key: _follow(how) if isinstance(how, str) else how for key, how in self.getters.items()}
        self._every_key = (*self.getters, MORE)
        self._readers: dict[tuple[str, ...], _Reader] = {}
        self._plans: dict[tuple[Question[Any], JobSchema], _Plan] = {}
        self._groups: dict[tuple[Expr, JobSchema], list[_Plan]] = {}
        self._memories: dict[tuple[Question[Any], JobSignature], _Memory] = {}
        self._group_memories: dict[tuple[Expr, JobSignature], list[_Memory]] = {}
        self._answers = 0  # in all the tables

    def with_getters(self, getters: Mapping[str, Getter]) -> Form:
        return Form(
            self.base,
            {**self.getters, **getters},
            self.stamps,
            self._more,
            self._is_more,
            self._more_versions,
        )

    def changes(self, key: str) -> bool:
        return key in self.getters or bool(self._is_more(key))

    def changing(self, keys: Iterable[str]) -> list[str]:
        """What to ask for, to have those of these attributes that change."""
        return sorted({key if key in self.getters else MORE for key in keys if self.changes(key)})

    def get(self, source: Any, key: str) -> Expr | None:
        """One attribute as it is now."""
        getter = self._get.get(key)
        expr = getter(source) if getter else self._more(source).get(key) if self._more else None
        return self.base.attrs.get(key) if expr is None else expr

    def get_each(self, sources: Sequence[Any], key: str) -> list[Expr | None]:
        """`get` for many."""
        if (getter := self._get.get(key)) and None not in (found := [*map(getter, sources)]):
            return found
        return [self.get(source, key) for source in sources]

    def attributes(self, source: Any, keys: Iterable[str]) -> Attributes:
        """The present values of these changing attributes."""
        getters, more = self._readers.get(keys := tuple(keys)) or self._reader(keys)
        attrs = {key: value for key, get in getters if (value := get(source)) is not None}
        return more(source) | attrs if more else attrs

    def _reader(self, keys: tuple[str, ...]) -> _Reader:
        more = self._more
        getters = [
            (key, self._get.get(key) or partial(_one_of, more, key))
            for key in keys
            if key in self._get or (more and key != MORE)
        ]
        return keep(self._readers, keys, (getters, more if MORE in keys else None))

    def ad(self, source: Any, keys: Iterable[str] | None = None) -> Ad:
        """The ad as it is now, with these changing attributes or with all."""
        return Ad(
            self.attributes(source, self._every_key if keys is None else keys),
            self.base.attrs,
            self.base.names,
        )

    def completed(self, source: Any, ad: Ad, job: Ad = EMPTY, of_job: Sequence[Expr] = ()) -> Ad:
        """Part of an ad, with all that the expressions in it, and those `of_job`, lead to."""
        of_job = of_job and [expr for expr in of_job if not _reads_only_literals(expr, job)]
        if not of_job and LITERAL_TYPES.issuperset(map(type, ad.attrs.values())):
            return ad
        known, mine = set(ad.attrs), _naming_something(ad)
        if not (mine or of_job):
            return ad
        if not of_job:  # one step is nearly always enough
            named = [key for found in map(reads, mine) for key in found.bare | found.my]
            ad.attrs.update(self.attributes(source, [key for key in named if key in self.getters]))
            if all(_reads_only_literals(expr, ad) for expr in mine):
                return ad
        while (mine := _naming_something(ad)) or of_job:
            one, other = reads_through(mine, ad, job), reads_through(of_job, job, ad)
            if one.unknown or other.unknown:
                return self.ad(source)
            new = [key for key in sorted((one.my | other.target) - known) if self.changes(key)]
            if not new:
                break
            known.update(new)
            ad.attrs.update(self.attributes(source, new))
        return ad

    def ask(self, question: Question[_T], source: Any, job: Subject, env: Env) -> _T:
        signature = job.signature
        if signature is None:
            return question.answer(self.ad(source), job.ad, env)
        plan, table = self._memories.get((question, signature)) or self._memory(question, signature, job.ad)
        key = plan.read(source) if plan.read else plan.key(source, job.ad, env.now) if plan.key else _NO_KEY
        if key in table:
            return table[key]  # type: ignore[no-any-return]
        return self._work_out(plan, table, key, source, job.ad, env)  # type: ignore[no-any-return]

    def holds(self, expr: Expr, source: Any, job: Subject, env: Env) -> bool:
        """Whether a condition is true. Clauses are remembered apart, as few sets of free resources recur."""
        if job.signature is None:
            return is_true(evaluate(expr, self.ad(source), job.ad, env))
        return self._failing(expr, source, job.signature, job.ad, env) is None

    def refused_for(self, expr: Expr, source: Any, job: Subject, env: Env) -> frozenset[str] | None:
        """If a condition is false: attributes of the job such that it is false for all who agree in them."""
        plan = self._failing(expr, source, job.signature, job.ad, env) if job.signature else None
        if plan is None or not (plan.read or plan.key):
            return None
        ad, question = self.ad(source, plan.keys), plan.question
        if plan.read and LITERAL_TYPES.issuperset(map(type, ad.attrs.values())):
            return frozenset(plan.signature_keys)
        ad = self.completed(source, ad, job.ad, question.jobs)
        mine, jobs = reads_through(question.mine, ad, job.ad), reads_through(question.jobs, job.ad, ad)
        return None if mine.random or mine.unknown or jobs.random or jobs.unknown else mine.target | jobs.my

    def _failing(self, expr: Expr, source: Any, signature: JobSignature, job: Ad, env: Env) -> _Plan | None:
        for plan, table in self._group_memories.get((expr, signature)) or self._group_memory(
            expr, signature, job
        ):
            key = plan.read(source) if plan.read else plan.key(source, job, env.now) if plan.key else _NO_KEY
            if not (table[key] if key in table else self._work_out(plan, table, key, source, job, env)):
                return plan
        return None

    def _work_out(self, plan: _Plan, table: _Table, key: Hashable, source: Any, job: Ad, env: Env) -> Any:
        keys, job_keys = plan.keys, plan.job_keys
        if keys is None:
            return plan.question.answer(self.ad(source), job, env)
        if plan.without_more is not None and key is not _NO_KEY:
            if (key, MORE) not in table:
                with suppress(_ReadsMore):
                    ad = self.ad(source, [each for each in keys if each != MORE])
                    if _is_in_key(ad, job, job_keys):
                        ad.base = plan.without_more
                        return self._keep(table, key, plan.question.answer(ad, job, env))
                self._keep(table, (key, MORE), None)
            key = (key, MORE, _follow(*self._more_versions)(source)) if self._more_versions else _NO_KEY
            if key in table:
                return table[key]
        ad = self.ad(source, keys)
        if not _is_in_key(ad, job, job_keys):
            unplanned = [each for each in map(job.expr, job_keys) if isinstance(each, Node)]
            key, ad = _NO_KEY, self.completed(source, ad, job, unplanned)
        answer = plan.question.answer(ad, job, env)
        return answer if key is _NO_KEY else self._keep(table, key, answer)

    def _keep(self, table: _Table, key: Hashable, answer: _T) -> _T:
        table[key] = answer
        self._answers += 1
        if self._answers > _MAX_ANSWERS:
            self._forget()
        return answer

    def _forget(self) -> None:
        self._plans, self._groups, self._memories, self._group_memories = {}, {}, {}, {}
        self._answers = 0

    def _memory(self, question: Question[Any], signature: JobSignature, job: Ad) -> _Memory:
        plan = self._plans.get((question, signature.schema)) or self._plan(question, signature.schema)
        return keep(self._memories, (question, signature), plan.for_signature_of(job))

    def _group_memory(self, expr: Expr, signature: JobSignature, job: Ad) -> list[_Memory]:
        plans = self._groups.get((expr, signature.schema)) or self._group(expr, signature.schema)
        return keep(self._group_memories, (expr, signature), [plan.for_signature_of(job) for plan in plans])

    def _reads(self, question: Question[Any], schema: JobSchema) -> Reads:
        mine = reads_through(question.mine, self.base, schema.ad)
        jobs = reads_through(question.jobs, schema.ad, self.base)
        return Reads(
            mine.my | jobs.target,
            mine.target | jobs.my,
            clock=mine.clock or jobs.clock,
            random=mine.random or jobs.random,
            unknown=mine.unknown or jobs.unknown,
        )

    def _plan(self, question: Question[Any], schema: JobSchema) -> _Plan:
        return keep(self._plans, (question, schema), self._new_plan(question, schema))

    def _new_plan(self, question: Question[Any], schema: JobSchema) -> _Plan:
        found = self._reads(question, schema)
        if found.unknown:
            return _Plan(question, None)
        keys = tuple(self.changing(found.my))
        job_keys = tuple(sorted(found.target - schema.keys))
        plan = _Plan(question, keys, tuple(found.target & schema.keys), job_keys)
        if found.random or not schema.own.isdisjoint(job_keys):
            return plan
        if MORE in keys:
            plan.without_more = _WithoutMore(self.base.attrs, frozenset(filter(self._is_more, found.my)))
        getters = {key: self.getters[key] for key in keys if key != MORE}
        paths = [how for how in getters.values() if isinstance(how, str)]
        if not found.clock and not job_keys and len(paths) == len(getters):
            plan.read = _reading(*paths)
        elif not found.clock:
            plan.key = _key(getters, job_keys, frozenset(), frozenset())
        elif Walk(self, schema).is_timeless(question.mine, question.jobs):
            plan.key = _key(getters, job_keys, self.stamps, schema.stamps)
        return plan

    def _group(self, expr: Expr, schema: JobSchema) -> list[_Plan]:
        groups: dict[Hashable, tuple[list[Expr], list[Expr]]] = {}
        whole = self._reads(_all_true([expr], []), schema)
        divisible = not (whole.random or whole.unknown)
        for clause, side in Walk(self, schema).clauses(expr, MINE) if divisible else [(expr, MINE)]:
            plan = self._new_plan(
                _all_true([clause], []) if side == MINE else _all_true([], [clause]), schema
            )
            groups.setdefault((plan.keys, plan.job_keys, not plan.read), ([], []))[side].append(clause)
        plans = [self._new_plan(_all_true(*group), schema) for group in groups.values()]
        return keep(
            self._groups,
            (expr, schema),
            sorted(plans, key=lambda plan: not plan.read or MORE in (plan.keys or ())),
        )


@define
class LiveAd:
    """One of a form's ads."""

    form: Form
    source: Any = None

    @classmethod
    def of(cls, ad: Ad) -> LiveAd:
        return cls(Form(ad))

    def text(self, key: str) -> str:
        """An attribute that holds a string."""
        get = self.form._get.get(key)
        return as_str(get(self.source) if get else self.form.base.expr(key))


def own(*names: str) -> list[Expr]:
    """For a Question that evaluates these attributes, and would not look for them in the other ad."""
    return [nodes.Select(nodes.Reference("MY"), name) for name in names]


NO_AD: Final = Form(EMPTY)  # for questions about a job alone


def _is_in_key(ad: Ad, job: Ad, job_keys: Sequence[str]) -> bool:
    """Whether the values that a plan reads lead to no others."""
    for key in job_keys:
        if type(job.attrs[key] if key in job.attrs else job.base.get(key)) not in _PLAIN:
            return False
    values = ad.attrs.values()
    return LITERAL_TYPES.issuperset(map(type, values)) or all(
        type(each) in LITERAL_TYPES or start_of(each) is not None for each in values
    )


def _reading(*paths: str) -> Callable[[Any], Any]:
    return _follow(*paths) if paths else type


def _one_of(more: Any, key: str, source: Any) -> Expr | None:
    return more(source).get(key)  # type: ignore[no-any-return]


def _naming_something(ad: Ad) -> list[Expr]:
    return [expr for expr in ad.attrs.values() if type(expr) not in LITERAL_TYPES and _names_something(expr)]


def _names_something(expr: Expr) -> bool:
    if not isinstance(expr, Node) or (expr.height == 1 and type(expr) is nodes.List):
        return False
    if type(expr) is nodes.Binary and type(expr.right) is int:  # such as a clock, made anew for each job
        return _names_something(expr.left)
    found = reads(expr)
    return bool(found.bare or found.every or found.unknown)


def _reads_only_literals(expr: Expr, ad: Ad) -> bool:
    """As a job's MemoryUsage does, which is worked out from its ResidentSetSize."""
    found = reads(expr)
    if found.target or found.selected or found.inner or found.unknown or found.contexts:
        return False
    return LITERAL_TYPES.issuperset(map(type, map(ad.expr, found.bare | found.my)))


def _all_true(mine: Sequence[Expr], jobs: Sequence[Expr]) -> Question[bool]:
    def answer(ad: Ad, job: Ad, env: Env) -> bool:
        for clauses, my, target in ((mine, ad, job), (jobs, job, ad)):
            for clause in clauses:
                if not is_true(evaluate(clause, my, target, env)):
                    return False
        return True

    return Question(answer, mine, jobs)


def _key(
    getters: Mapping[str, Getter], job_keys: Sequence[str], stamps: frozenset[str], job_stamps: frozenset[str]
) -> Callable[[Any, Ad, int], Hashable]:
    """The values that an answer reads, with each instant as an age."""
    paths = {key: how for key, how in getters.items() if isinstance(how, str)}
    functions = [how for how in getters.values() if not isinstance(how, str)]
    read = _reading(*[path for key, path in paths.items() if key not in stamps])
    instants = [_follow(path) for key, path in paths.items() if key in stamps]
    wanted = [(key, key in job_stamps) for key in job_keys]

    def key(source: Any, job: Ad, now: int) -> Hashable:
        values, attrs = [read(source)], job.attrs
        for get in instants:
            value = get(source)
            values.append(value if value is None else now - value)
        for function in functions:
            if type(value := function(source)) in _PLAIN:
                values.append(identity(value))
            elif (start := start_of(value)) is not None:
                values.append((now - start,))
            else:
                return _NO_KEY
        for name, is_stamp in wanted:
            value = attrs[name] if name in attrs else job.base.get(name)
            if type(value) is int:
                values.append(now - value if is_stamp else value)
            else:
                values.append(value if value is None else (identity(value), now * is_stamp))
        return tuple(values)

    return key
