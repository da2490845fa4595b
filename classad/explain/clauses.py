"""From the trace of an evaluation to clauses, and which of them decided."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Final, TypeAlias

from attrs import evolve

from classad import scope
from classad.ad import Ad
from classad.evaluate import Env, evaluate
from classad.explain.observer import REFERENCES, Observer, Trace
from classad.explain.records import Cause, Clause, ClauseContext, Explanation, Read
from classad.explain.text import brief
from classad.operators import truth
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node, unwrap
from classad.values import ERROR, UNDEFINED, Value, as_str, fold

MAX_DEPTH: Final = 60  # clauses inside one another; causes are traced to any depth

_Presenter: TypeAlias = Callable[[Value], Any]


def explain(
    expr: Expr, my: Ad, target: Ad | None, env: Env, present: _Presenter = lambda value: value
) -> Explanation:
    """Evaluate as `evaluate` does. Operands that `&&` and `||` skipped are then evaluated too."""
    observer = Observer(env, my, target)
    arranger = _Arranger(observer, present)
    trace = observer.run(expr, my, target)
    # Watching takes stack of its own, so the evaluation alone may get through where this one did not.
    stopped = any("too deeply" in cause.message for cause in trace.causes)
    if stopped and (value := evaluate(expr, my, target, env)) is not ERROR:
        too_deep = (Cause("limit", "the references go too deep to explain"),) if value is UNDEFINED else ()
        return Explanation(
            Clause(unwrap(expr), value, present(value), "my", "", causes=too_deep), complete=False
        )
    root = arranger.clause(trace, "", 0)
    return Explanation(root, complete=observer.room > 0 and not arranger.cut)


class _Arranger:
    def __init__(self, observer: Observer, present: _Presenter) -> None:
        self.observer = observer
        self.present = present
        self.made: dict[tuple[Trace, str], Clause] = {}
        self.cut = False

    def clause(self, trace: Trace, attribute: str, depth: int) -> Clause:
        if (trace, attribute) not in self.made:
            self.cut |= depth > MAX_DEPTH
            inside = {} if depth > MAX_DEPTH else self._inside(trace, attribute, depth + 1)
            side = self.observer.side(trace.my)
            self.made[trace, attribute] = Clause(
                unwrap(trace.expr),
                trace.value,
                self.present(trace.value),
                side,
                attribute,
                causes=trace.causes,
                **inside,
            )
        return self.made[trace, attribute]

    def _inside(self, trace: Trace, attribute: str, depth: int) -> dict[str, Any]:
        expr = trace.expr
        if type(expr) is nodes.Logical:
            if chain := self._chain(trace, expr, attribute, depth):
                return {"parts": chain, "decisive": _decisive(trace, chain)}
        elif _is_transparent(trace):
            parts = tuple([self.clause(operand, attribute, depth) for operand in trace.operands])
            return {"parts": parts, "decisive": parts}
        reads, contexts = dict[str, Read](), list[ClauseContext]()
        for step in _steps(trace):
            if type(step.expr) is nodes.Call:
                contexts += self._contexts(step, attribute, depth)
            elif read := self._read(step, depth):
                reads.setdefault(fold(read.text), read)
        found = {"reads": tuple(reads.values()), "contexts": tuple(contexts)}
        if isinstance(expr, REFERENCES) and reads and (definition := next(iter(reads.values())).definition):
            return found | {"parts": (definition,), "decisive": (definition,)}
        return found

    def _chain(self, trace: Trace, chain: nodes.Logical, attribute: str, depth: int) -> tuple[Clause, ...]:
        traced, parts, settled = iter(trace.operands), list[Clause](), False
        for operand in map(unwrap, chain.operands):
            step = next(traced, None) if isinstance(operand, Node) else None
            if step is None and self.observer.room <= 0:
                break
            part = self.clause(step or self.observer.run(operand, trace.my, trace.target), attribute, depth)
            nested = type(operand) is nodes.Logical and operand.operator == chain.operator and part.parts
            parts += [evolve(each, skipped=True) if settled else each for each in nested or (part,)]
            settled |= truth(part.inner) in (chain.operator == "||", ERROR)
        return tuple(parts)

    def _read(self, trace: Trace, depth: int) -> Read | None:
        expr = trace.expr
        if not isinstance(expr, REFERENCES) or nodes.scope_of(expr):
            return None
        place, definition = self.observer.place(trace), None
        name = place[1].names.get(fold(expr.name), expr.name) if place else expr.name
        if place and trace.followed and not isinstance(trace.followed[0][1].expr, nodes.List | nodes.Record):
            definition = self.clause(trace.followed[0][1], name, depth)
        side = self.observer.side(place[1]) if place else None
        return Read(brief(expr), name, trace.value, self.present(trace.value), side, definition)

    def _contexts(self, call: Trace, attribute: str, depth: int) -> Iterator[ClauseContext]:
        inside = [trace for _, trace in call.followed if _is_context(call, trace)]
        for number, trace in enumerate(inside):
            label = as_str(trace.my.expr("id")) or as_str(trace.my.expr("name")) or f"member {number}"
            yield ClauseContext(label, self.present(trace.my), self.clause(trace, attribute, depth))


def _is_context(call: Trace, trace: Trace) -> bool:
    return type(trace.my) is scope.Context and trace.my is not call.my


def _is_transparent(trace: Trace) -> bool:
    """Whether the value is simply that of the parts: a choice, or the negation of a compound."""
    match trace.expr:
        case nodes.Conditional():
            return bool(trace.operands)
        case nodes.Call(name):
            return fold(name) == "ifthenelse" and bool(trace.operands)
        case nodes.Unary("!"):
            return any(type(part.expr) is nodes.Logical or part.followed for part in trace.operands)
    return False


def _steps(start: Trace) -> Iterator[Trace]:
    """The parts of one clause as they ran, without going into attributes or contexts."""
    pending, seen = [start], set()
    while pending:
        if (trace := pending.pop()) in seen:
            continue
        seen.add(trace)
        yield trace
        if not isinstance(trace.expr, REFERENCES):
            led_to = [step for _, step in trace.followed if not _is_context(trace, step)]
            pending += reversed(trace.operands + led_to)


def _decisive(trace: Trace, parts: tuple[Clause, ...]) -> tuple[Clause, ...]:
    """The operands that have the chain's own value: for a false `&&`, each one that is false."""
    counted = [part for part in parts if not (part.skipped and trace.value is ERROR)]
    return tuple([part for part in counted if truth(part.inner) is trace.value])
