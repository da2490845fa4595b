"""An explanation as data. A clause that several others lead to is one shared object.

Each `value` is the evaluator's own `inner` one, unless `explain` was asked to present it another way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeAlias

from attrs import field, frozen

from classad.explain.text import as_json, brief, render
from classad.syntax.nodes import Expr
from classad.values import Value

# Always as seen from the expression that was explained, even inside the target's own attributes.
Side: TypeAlias = Literal["my", "target"]
CauseKind: TypeAlias = Literal["missing", "written", "types", "function", "cycle", "limit"]


@frozen
class Cause:
    """Where an undefined or error value began."""

    kind: CauseKind
    message: str
    attribute: str = ""  # the one that is missing, or is written as undefined or error
    lacking: tuple[Side, ...] = ()  # the ads in which a missing attribute was looked for


@frozen(eq=False)
class Read:
    """An attribute that a clause looked up."""

    text: str  # as written, such as `TARGET.Memory`
    name: str
    inner: Value = field(repr=False)
    value: Any
    side: Side | None  # who has it; None if no ad does
    definition: Clause | None = field(default=None, repr=False)  # if it is an expression


@frozen(eq=False)
class ClauseContext:
    """One of the ads, such as a GPU, in which `countMatches` or `evalInEachContext` evaluated."""

    label: str
    ad: Any = field(repr=False)
    clause: Clause = field(repr=False)


@frozen(eq=False)
class Clause:
    """A condition and its value. One with no `parts` has the attributes that it read instead."""

    expr: Expr
    inner: Value = field(repr=False)
    value: Any
    side: Side  # whose expression this is
    attribute: str  # the attribute in which it is written; empty for the expression that was explained
    skipped: bool = False  # an earlier operand settled the chain; this is the value it would have had
    parts: tuple[Clause, ...] = field(default=(), repr=False)
    decisive: tuple[Clause, ...] = field(default=(), repr=False)  # the parts that account for the value
    reads: tuple[Read, ...] = ()
    contexts: tuple[ClauseContext, ...] = ()
    causes: tuple[Cause, ...] = ()

    @property
    def text(self) -> str:
        return brief(self.expr, None)

    def deciding(self) -> list[Clause]:
        """The innermost clauses that account for the value."""
        return [clause for clause in _walk(self, lambda clause: clause.decisive) if not clause.parts]

    def leaves(self) -> list[Clause]:
        """All the innermost clauses, in the order written."""
        return [clause for clause in _walk(self, lambda clause: clause.parts) if not clause.parts]


def _walk(start: Clause, below: Callable[[Clause], Iterable[Clause]]) -> Iterator[Clause]:
    seen, pending = set(), [start]
    while pending:
        clause = pending.pop()
        if clause not in seen:
            seen.add(clause)
            yield clause
            pending += reversed(list(below(clause)))


@frozen(eq=False, repr=False)
class Explanation:
    """`str()` of it is a compact account for people."""

    root: Clause
    complete: bool = True  # false if the evaluation was too long or deep to record in full

    @property
    def value(self) -> Any:
        return self.root.value

    @property
    def causes(self) -> tuple[Cause, ...]:
        """Why the value is undefined or error; empty for any other value."""
        return self.root.causes

    @property
    def missing(self) -> list[str]:
        """The absent attributes that made the value undefined or error."""
        return list(dict.fromkeys(cause.attribute for cause in self.causes if cause.kind == "missing"))

    @property
    def clauses(self) -> list[Clause]:
        return self.root.leaves()

    @property
    def deciding(self) -> list[Clause]:
        return self.root.deciding()

    def to_json(self) -> dict[str, Any]:
        return as_json(self)

    def __str__(self) -> str:
        return "\n".join(render(self))

    __repr__ = __str__
