"""An explanation as lines for people, or as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Final

from attrs import asdict

from classad.ad import Ad
from classad.diagnostics import printable
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.syntax.printer import unparse_old
from classad.values import Error, Undefined, Value

if TYPE_CHECKING:
    from classad.explain.records import Clause, Explanation, Read

_SCREEN: Final = 30  # lines; a longer account keeps only the clauses that decided
_MOST_LINES: Final = 60
_MOST_ALIKE: Final = 12  # parts of one chain, reads of one clause, contexts of one call
_MOST_CAUSES: Final = 6
_WIDTH: Final = 100
_VALUE_WIDTH: Final = len("undefined")


def brief(item: Expr | Value, width: int | None = _WIDTH) -> str:
    """One line as `-long` would print it, safe for a terminal, and cut to a width."""
    return _one_line(unparse_old(item).strip(), width)


def _one_line(text: str, width: int | None) -> str:
    if width is not None and len(text) > width:
        text = text[: width - 3] + "..."
    return printable(text).replace("\n", "\\n")


def render(explanation: Explanation) -> list[str]:
    """The value, its causes, then a line for each clause. A star marks those that decided."""
    head = [brief(explanation.root.inner)]
    head += [f"because {_one_line(cause.message, 2 * _WIDTH)}" for cause in explanation.causes[:_MOST_CAUSES]]
    head += ["and for other such reasons"] if len(explanation.causes) > _MOST_CAUSES else []
    lines = list(islice(_Outline(everything=True).lines(explanation.root), _SCREEN + 1))
    if len(lines) > _SCREEN:
        lines = list(islice(_Outline(everything=False).lines(explanation.root), _MOST_LINES + 1))
    if len(lines) > _MOST_LINES or not explanation.complete:
        lines[_MOST_LINES:] = ["(the rest is too long to show)"]
    return head + lines


class _Outline:
    def __init__(self, everything: bool) -> None:
        self.everything = everything
        self.shown: set[Clause] = set()

    def lines(self, clause: Clause, depth: int = 0, decided: bool = True, label: str = "") -> Iterator[str]:
        expr = clause.expr
        while clause.parts and clause.reads:  # an attribute's name stands for its expression
            name, side, clause = clause.reads[0].text, clause.side, clause.parts[0]
            swapped = " (where MY and TARGET swap)" if clause.side != side else ""
            label = f"{label} {name}{swapped} =".lstrip()
        if clause in self.shown and (clause.parts or clause.reads):
            yield _line(clause, depth, decided, f"{label or brief(expr)} (as above)")
            return
        self.shown.add(clause)
        yield _line(clause, depth, decided, f"{label} {_heading(clause)}".strip())
        if decided or self.everything:
            yield from self._parts(clause, depth + 1, decided)
            if not clause.parts:
                yield from self._reads(clause, depth + 1, decided)

    def _parts(self, clause: Clause, depth: int, decided: bool) -> Iterator[str]:
        decisive = set(clause.decisive)
        parts: Sequence[Clause] = clause.parts
        if not self.everything:
            parts = clause.decisive[:_MOST_ALIKE]
        for part in parts:
            yield from self.lines(part, depth, decided and part in decisive)
        if hidden := len(clause.parts) - len(parts):
            yield _note(depth, f"and {hidden:,} more")

    def _reads(self, clause: Clause, depth: int, decided: bool) -> Iterator[str]:
        # The ads that serve as contexts get lines of their own.
        wanted = [read for read in clause.reads if not (clause.contexts and isinstance(read.inner, Ad))]
        reads = wanted[:_MOST_ALIKE]
        plain = [_read_text(read) for read in reads if not read.definition]
        if plain:
            yield _note(depth, ", ".join(plain + (["..."] if len(reads) < len(wanted) else [])))
        for read in reads:
            if read.definition:
                yield from self.lines(read.definition, depth, decided, f"{read.text} =")
        for context in clause.contexts[:_MOST_ALIKE]:
            yield from self.lines(context.clause, depth, decided, f"in {brief(context.label)}:")
        if len(clause.contexts) > _MOST_ALIKE:
            yield _note(depth, f"and {len(clause.contexts) - _MOST_ALIKE:,} more")


def _heading(clause: Clause) -> str:
    if type(clause.expr) is nodes.Logical and clause.parts:
        return "all of" if clause.expr.operator == "&&" else "any of"
    return brief(clause.expr)


def _line(clause: Clause, depth: int, decided: bool, text: str) -> str:
    is_verdict = type(clause.inner) in (bool, Undefined, Error)
    star = "*" if decided and is_verdict and not clause.parts else " "
    return f"{star} {brief(clause.inner, 24):{_VALUE_WIDTH}}  {'  ' * depth}{text}"


def _note(depth: int, text: str) -> str:
    return f"  {'':{_VALUE_WIDTH}}  {'  ' * depth}{text}"


def _read_text(read: Read) -> str:
    return f"{read.text} = {brief(read.inner, 60)}" if read.side or read.inner else f"{read.text} is missing"


def as_json(explanation: Explanation) -> dict[str, Any]:
    """Values are ClassAd text. Clauses name each other by their index, the whole expression being 0."""
    order = [explanation.root]
    numbers = {explanation.root: 0}

    def number(clause: Clause) -> int:
        if clause not in numbers:
            numbers[clause] = len(order)
            order.append(clause)
        return numbers[clause]

    def read_json(read: Read) -> dict[str, Any]:
        definition = number(read.definition) if read.definition else None
        return {
            "name": read.name,
            "side": read.side,
            "value": brief(read.inner, None),
            "definition": definition,
        }

    clauses = [
        {
            "text": clause.text,
            "value": brief(clause.inner, None),
            "side": clause.side,
            "attribute": clause.attribute,
            "skipped": clause.skipped,
            "parts": [number(part) for part in clause.parts],
            "reads": [read_json(read) for read in clause.reads],
            "contexts": [{"label": each.label, "clause": number(each.clause)} for each in clause.contexts],
        }
        for clause in order  # which grows as they are numbered
    ]
    return {
        "value": brief(explanation.root.inner, None),
        "causes": [asdict(cause) for cause in explanation.causes],
        "deciding": [numbers[clause] for clause in explanation.deciding],
        "clauses": clauses,
        "complete": explanation.complete,
    }
