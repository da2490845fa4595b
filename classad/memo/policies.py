"""A policy's value and how long it lasts, remembered in two parts.

Take `MemoryUsage > Memory || TotalJobRunTime > 3600`. The first clause is quick to evaluate, and new for each
job. The second takes long to watch, and is the same for every job that has just started. As a whole the
answer would be worked out each time, so the clauses that read the clock are asked apart from the others.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from classad.evaluate import Env
from classad.memo.forms import Form, Question
from classad.memo.signatures import Subject
from classad.syntax.nodes import Expr, Logical
from classad.values import UNDEFINED, Value

Timed: TypeAlias = "tuple[Value | None, float]"  # as `horizon.watch` gives it


class AnyClause:
    """`||` between some clauses. `question` makes the one that watches an expression."""

    def __init__(
        self,
        form: Form,
        clauses: Sequence[Expr],
        reads_clock: Callable[[Expr], bool],
        question: Callable[[Expr], Question[Timed]],
    ) -> None:
        clocked, others = list[Expr](), list[Expr]()
        for clause in clauses:
            (clocked if reads_clock(clause) else others).append(clause)
        self._form = form
        self.parts = [question(Logical("||", (*some, False))) for some in (others, clocked) if some]

    def unless_true(self, source: Any, job: Subject, env: Env) -> tuple[Value, float] | None:
        """Its value and the seconds for which that lasts, if no clause is more than false or undefined."""
        whole: Value = False
        least = math.inf
        for part in self.parts:
            value, lasts = self._form.ask(part, source, job, env)
            if value is UNDEFINED:
                whole = UNDEFINED
            elif value is not False:
                return None
            if lasts < least:
                least = lasts
        return whole, least
