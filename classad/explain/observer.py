"""The Env that records an evaluation as it runs: the value of each part, and where a failure began."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from attrs import Factory, define

from classad import scope
from classad.ad import Ad
from classad.compile import Code, build, compiled, constant
from classad.evaluate import Env, guarded
from classad.explain import causes
from classad.explain.records import Cause, Side
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node, unwrap
from classad.values import ERROR, UNDEFINED, Value, fold

if TYPE_CHECKING:
    from random import Random

MAX_TRACES: Final = 100_000  # beyond these the evaluation goes on unrecorded
MAX_CAUSES: Final = 20

REFERENCES: Final = (nodes.Reference, nodes.Select, nodes.Absolute)


@define(eq=False)
class Trace:
    """One part of an expression, evaluated once."""

    expr: Expr
    my: Ad
    target: Ad | None
    value: Value = ERROR  # which it stays if the evaluation is abandoned
    operands: list[Trace] = Factory(list)  # literals leave no trace
    followed: list[tuple[str, Trace]] = Factory(list)  # by the key that `Env.follow` was given
    causes: tuple[Cause, ...] = ()

    def below(self) -> list[Trace]:
        return [*self.operands, *[trace for _, trace in self.followed]]


class Observer(Env):
    def __init__(self, env: Env, my: Ad, target: Ad | None) -> None:
        super().__init__(env.now, env.seed, env.zone, env.user_maps)
        self.my, self.target = my, target
        self.source: Env | None = env  # of random numbers
        self.room = MAX_TRACES
        self._codes: dict[Node, Code] = {}
        self._followed: dict[tuple[object, ...], Trace] = {}
        self._open: list[Trace] = []

    def run(self, expr: Expr, my: Ad, target: Ad | None) -> Trace:
        """Evaluate. Only the first run draws on the caller's random numbers."""
        holder = Trace(expr, my, target)
        self._open = [holder]
        holder.value = guarded(lambda *scope: self._sub(expr)(*scope), my, target, self)
        self.source = None
        for unfinished in self._open[1:]:
            unfinished.causes = (causes.abandoned(self.failure),)
        if holder.operands:
            return holder.operands[0]
        holder.causes = self._causes(holder) if not isinstance(unwrap(expr), Node) else ()
        return holder

    def draw(self) -> Random:
        own = super().draw()
        return self.source.draw() if self.source else own

    def code(self, node: Node) -> Code:
        return self._sub(node) if self.room > 0 else compiled(node)

    def follow(self, key: str, node: Node, my: Ad, target: Ad | None) -> Value:
        if self.room <= 0:
            return super().follow(key, node, my, target)
        asker = self._open[-1]
        count, place = len(asker.operands), (node, id(my.attrs), type(my), id(target))
        try:
            return super().follow(key, node, my, target)
        finally:
            # An attribute that was evaluated before is not run again, and shares its first trace.
            if len(asker.operands) > count:
                self._followed[place] = asker.operands.pop()
            if place in self._followed:
                asker.followed.append((key, self._followed[place]))

    def _sub(self, expr: Expr) -> Code:
        node = unwrap(expr)
        if not isinstance(node, Node):
            return constant(node)
        if node not in self._codes:
            self._codes[node] = self._watched(node, build(node, self._sub))
        return self._codes[node]

    def _watched(self, node: Node, inner: Code) -> Code:
        def run(my: Ad, target: Ad | None, env: Env) -> Value:
            if self.room <= 0:
                return inner(my, target, env)
            self.room -= 1
            trace = Trace(node, my, target)
            self._open[-1].operands.append(trace)
            self._open.append(trace)
            self.failure = ""
            trace.value = value = inner(my, target, env)
            self._open.pop()
            if value is UNDEFINED or value is ERROR:
                trace.causes = self._causes(trace)
            return value

        return run

    def side(self, ad: Ad) -> Side:
        return "target" if ad.root is self.target and self.target is not self.my else "my"

    def owner(self, trace: Trace) -> Value:
        """The ad in which a reference began its search, or whatever else stood before its dot."""
        expr = trace.expr
        if type(expr) is not nodes.Select:
            return trace.my.root if type(expr) is nodes.Absolute else trace.my
        if trace.operands:
            return trace.operands[0].value
        word = nodes.scope_of(expr.base)
        return ERROR if word is None else trace.my if word == "my" else trace.target or UNDEFINED

    def place(self, trace: Trace) -> scope.Place | None:
        """Where a reference found its attribute."""
        owner, expr = self.owner(trace), trace.expr
        if not isinstance(owner, Ad) or not isinstance(expr, REFERENCES):
            return None
        other = trace.target if owner is trace.my else scope.opposite(owner, trace.my, trace.target)
        return scope.locate(fold(expr.name), owner, other, self, type(expr) is nodes.Reference)

    def _causes(self, trace: Trace) -> tuple[Cause, ...]:
        """Those of the parts that passed the value up, or else what happened here."""
        if trace.value is not UNDEFINED and trace.value is not ERROR:
            return ()
        if isinstance(trace.expr, REFERENCES) and not trace.followed and (cause := self._of_reference(trace)):
            return (cause,)
        below = trace.below()
        found = [cause for part in below if part.value is trace.value for cause in part.causes]
        if not found and self.room > 0:
            values = {part.expr: part.value for part in trace.operands}
            found = [causes.origin(trace.expr, trace.value, values, self.failure)]
            found += [cause for part in below for cause in part.causes]
        return tuple(dict.fromkeys(found))[:MAX_CAUSES]

    def _of_reference(self, trace: Trace) -> Cause | None:
        expr, owner = trace.expr, self.owner(trace)
        assert isinstance(expr, REFERENCES)
        if not isinstance(owner, Ad):
            no_target = (
                type(expr) is nodes.Select and nodes.scope_of(expr.base) == "target" and not trace.target
            )
            return causes.no_target(expr.name) if no_target else None
        if place := self.place(trace):
            return None if self.room <= 0 else causes.written(expr.name, trace.value, self.side(place[1]))
        sides = [self.side(owner)]
        reaches_target = owner.parent is None or type(owner) is scope.Context
        if type(expr) is nodes.Reference and trace.target is not None and reaches_target:
            sides.append(self.side(trace.target))
        return causes.missing(expr.name, tuple(sorted(set(sides))), nested=owner.parent is not None)
