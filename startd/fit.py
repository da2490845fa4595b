"""Whether a job could ever have a slot of a machine, however empty that became.

Both Requirements are taken apart into clauses. One that reads anything passing, such as the clock, the load
or the other slots, is given the benefit of the doubt. The rest are tried on the slot at its whole size.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from classad.ad import Ad
from classad.evaluate import Env, evaluate
from classad.memo import Form, Question, Subject, own
from classad.references import reads, reads_through
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node
from classad.values import Value, fold, is_true
from startd import publish
from startd.slot import Slot
from startd.slot_config import SlotConfig


class FitClause(NamedTuple):
    expr: Expr
    of_job: bool  # or else it is the slot's


class Fit:
    """For many jobs against many slots."""

    def __init__(self, now: int) -> None:
        self._env = Env(now)
        self._forms: dict[SlotConfig, Form] = {}
        self._tests: dict[object, list[FitClause]] = {}

    def unmet(self, slot: Slot, job: Subject) -> FitClause | None:
        """The first clause that keeps the job off this slot for good."""
        form = self._form(slot)
        for clause in self._tests_of(slot, job):
            if not form.ask(_question(clause), slot, job, self._env):
                return clause
        return None

    def values(self, clause: FitClause, slot: Slot, job: Subject) -> dict[str, Value]:
        """What the clause reads of the slot, by name."""
        question = _values_question(clause.expr)
        found = self._form(slot).ask(question, slot, job, self._env)
        return {name: value for name, value in found.items() if value is not None}

    def _form(self, slot: Slot) -> Form:
        if (config := slot.slot_config) not in self._forms:
            self._forms[config] = config.published_ad.with_getters(publish.when_empty(config.settings))
        return self._forms[config]

    def _tests_of(self, slot: Slot, job: Subject) -> list[FitClause]:
        passing = slot.machine.passing_keys()
        key = (
            slot.slot_config,
            passing,
            job.signature.schema if job.signature else id(job.ad),
            job.ad.expr("requirements"),
        )
        if key not in self._tests:
            self._tests[key] = list(_lasting(slot.slot_config, passing, job.ad))
        return self._tests[key]


def _lasting(config: SlotConfig, passing: frozenset[str], job: Ad) -> Iterator[FitClause]:
    form, requirements = config.published_ad, nodes.Reference("Requirements")
    clauses = [FitClause(expr, True) for expr in _clauses(requirements, job, frozenset())]
    clauses += [FitClause(expr, False) for expr in _clauses(requirements, form.base, passing)]
    for clause in clauses:
        found = reads_through([clause.expr], *((job, form.base) if clause.of_job else (form.base, job)))
        keys = found.target if clause.of_job else found.my
        moves = any(key in passing or (form.changes(key) and not config.is_steady(key)) for key in keys)
        if not (moves or found.clock or found.random or found.unknown):
            yield clause


def _clauses(expr: Expr, ad: Ad, closed: frozenset[str]) -> Iterator[Expr]:
    """The operands of `&&`, looking through names such as START."""
    for clause in nodes.clauses(expr):
        key = fold(clause.name) if type(clause) is nodes.Reference else ""
        if key not in closed and isinstance(inner := ad.expr(key), Node):
            yield from _clauses(inner, ad, closed | {key})
        else:
            yield clause


@lru_cache(maxsize=4096)
def _question(clause: FitClause) -> Question[bool]:
    expr = clause.expr
    if clause.of_job:
        return Question(lambda slot, job, env: is_true(evaluate(expr, job, slot, env)), jobs=[expr])
    return Question(lambda slot, job, env: is_true(evaluate(expr, slot, job, env)), [expr])


@lru_cache(maxsize=64)
def _values_question(expr: Expr) -> Question[dict[str, Value | None]]:
    """None for a name that is the job's."""
    names = [name for name in _names(expr) if fold(name) in reads(expr).every]
    exprs = own(*names)

    def answer(slot: Ad, job: Ad, env: Env) -> dict[str, Value | None]:
        return {
            name: evaluate(each, slot, job, env) if fold(name) in slot or fold(name) not in job else None
            for name, each in zip(names, exprs, strict=True)
        }

    return Question(answer, exprs, exprs)


def _names(expr: Expr) -> list[str]:
    return [part.name for part in nodes.walk(expr) if isinstance(part, nodes.Reference | nodes.Select)]
