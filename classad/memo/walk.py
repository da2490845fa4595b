"""What can be told of a question before any value is known: its clauses, and if it depends only on ages.

`time() - EnteredCurrentState > 600` gives the same answer whenever a slot has been 601 seconds in its state,
so that answer can be remembered by the age. `time() % 86400 < 3600` cannot. This reads the tree alone;
`classad.horizon` watches one evaluation, and says how long that one's value lasts.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Final

from classad.functions import lookup
from classad.memo.signatures import JobSchema
from classad.references import reads
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node
from classad.values import fold

if TYPE_CHECKING:
    from classad.memo.forms import Form

_MAX_WALK: Final = 300  # nodes or references that an analysis follows before it gives up
_COMPARISONS: Final = frozenset({"<", "<=", ">", ">=", "==", "!="})
MINE, JOB = 0, 1  # the two ads


class _GiveUp(Exception):
    pass


class Walk:
    """Follows names through a form's base and a job's schema."""

    def __init__(self, form: Form, schema: JobSchema) -> None:
        self.form, self.schema = form, schema
        self.ads = (form.base, schema.ad)
        self.steps = 0

    def _varies(self, side: int, key: str) -> bool:
        return self.form.changes(key) if side == MINE else key not in self.schema.keys

    def _places(self, expr: Expr, side: int) -> list[tuple[int, str]] | None:
        """The attributes that a name may turn out to mean; None if the expression is no name."""
        if type(expr) is nodes.Reference:
            key = fold(expr.name)
            sides = [side] if key in self.ads[side] else [side, 1 - side]
        elif type(expr) is nodes.Select and (word := nodes.scope_of(expr.base)):
            key, sides = fold(expr.name), [side if word == "my" else 1 - side]
        else:
            return None
        return [(side, key) for side in sides if key in self.ads[side] or self._varies(side, key)]

    def clauses(self, expr: Expr, side: int, operator: str = "&&") -> Iterator[tuple[Expr, int]]:
        """The operands of `&&` (or `||`), looking through names such as START."""
        for clause in nodes.clauses(expr, operator):
            self.steps += 1
            places = self._places(clause, side) or []
            if len(places) == 1 and not self._varies(*places[0]) and self.steps < _MAX_WALK:
                owner, key = places[0]
                if isinstance(inner := self.ads[owner].expr(key), Node):
                    yield from self.clauses(inner, owner, operator)
                    continue
            yield clause, side

    def is_timeless(self, mine: Sequence[Expr], jobs: Sequence[Expr]) -> bool:
        """Whether the answer stays the same if the clock and every instant move on together."""
        try:
            sides = [(mine, MINE), (jobs, JOB)]
            return not any(self._drift(expr, side) for exprs, side in sides for expr in exprs)
        except _GiveUp:
            return False

    def _drift(self, expr: Expr | None, side: int) -> int:
        """By how much a value grows if all moves on by a second."""
        if not isinstance(expr, Node):
            return 0
        self.steps += 1
        if self.steps > _MAX_WALK:
            raise _GiveUp
        if (places := self._places(expr, side)) is not None:
            return self._drift_of_name(fold(expr.name), places)  # type: ignore[attr-defined]
        parts = [self._drift(child, side) for child in nodes.children(expr)]
        match expr:
            case nodes.Parentheses():
                return parts[0]
            case nodes.Binary("+"):
                return parts[0] + parts[1]
            case nodes.Binary("-"):
                return parts[0] - parts[1]
            case nodes.Binary(operator) if operator in _COMPARISONS and parts[0] == parts[1]:
                return 0
            case nodes.Call(name, ()) if fold(name) == "time":
                return 1
            case nodes.Call(name) if fold(name) == "eval" or getattr(lookup(name), "clock", False):
                raise _GiveUp
        if any(parts) or reads(expr).selected or reads(expr).contexts or type(expr) is nodes.Record:
            raise _GiveUp
        return 0

    def _drift_of_name(self, key: str, places: list[tuple[int, str]]) -> int:
        stamps = (self.form.stamps, self.schema.stamps)
        drifts = {1} if key == "currenttime" else set()
        for side, _ in places:
            if self._varies(side, key):
                drifts.add(int(key in stamps[side]))
            if key in self.ads[side]:
                drifts.add(self._drift(self.ads[side].expr(key), side))
        if len(drifts) > 1:
            raise _GiveUp
        return sum(drifts)
