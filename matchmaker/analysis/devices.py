"""A condition that counts devices, as `countMatches(RequireGPUs, AvailableGPUs)` does, seen card by card."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Final

import numpy as np
from attrs import evolve

from classad.ad import Ad
from classad.columns import Mask, Reals
from classad.explain import Clause, ClauseContext
from classad.explain.text import brief
from classad.syntax import nodes
from classad.syntax.nodes import Call, Expr
from classad.values import fold, is_true
from matchmaker.analysis.conditions import Condition
from matchmaker.analysis.slot_set import SlotSet
from matchmaker.output.words import listed

_MOST_SLOTS: Final = 12  # that are looked into
_MOST_CARDS: Final = 5  # kinds that are shown


class Devices:
    """`best` are the slots among `rows` that have devices, those with the most that suit first."""

    def __init__(self, condition: Condition, call: Call, job: Ad, slots: SlotSet, rows: Mask) -> None:
        self._condition, self._call, self._job, self._slots, self._rows = condition, call, job, slots, rows
        self._suitable = self._counts(call)
        having = np.flatnonzero(rows & (self._counts(Call("size", call.arguments[1:])) > 0))
        self.best: list[int] = having[np.argsort(-self._suitable[having], kind="stable")].tolist()

    @classmethod
    def of(cls, condition: Condition, job: Ad, slots: SlotSet, rows: Mask) -> Devices | None:
        for part in nodes.walk(condition.expr):
            if type(part) is Call and fold(part.name) == "countmatches" and len(part.arguments) == 2:
                found = cls(condition, part, job, slots, rows)
                return found if found.best else None
        return None

    def _counts(self, expr: Expr) -> Reals:
        return evolve(self._condition, expr=expr).column(self._job, self._slots).reals()

    @cached_property
    def cards(self) -> list[tuple[int, ClauseContext]]:
        """With their rows. In a large pool they come from slots that are spread over it."""
        sample = self.best[:: 1 + (len(self.best) - 1) // _MOST_SLOTS]
        explained = [(row, self._condition.explained(self._job, self._slots, row)) for row in sample]
        return [(row, card) for row, each in explained for leaf in each.deciding for card in leaf.contexts]

    @property
    def reason(self) -> str:
        noun = "GPU" if "gpu" in fold(brief(self._call, None)) else "device"
        if most := int(self._suitable[self.best[0]]):
            return f"it asks for more {noun}s than suit it on any one slot, which is at most {most}"
        tests = list(dict.fromkeys(test for _, card in self.cards for test in _failing(card.clause)))
        if (
            tests
            and self._counts(Call("countMatches", (_all_of(tests), self._call.arguments[1])))[
                self._rows
            ].any()
        ):
            tests = nodes.clauses(self._requirement())  # a card that was not looked at fails another test
        texts = [f"`{brief(test, 60)}`" for test in tests]
        if len(texts) > 1:
            return f"no single {noun} meets {'both ' if len(texts) == 2 else ''}{listed(texts)}"
        return f"no {noun} meets {texts[0]}" if texts else ""

    def _requirement(self) -> Expr:
        return _opened(self.cards[0][1].clause).expr

    def details(self) -> Iterator[str]:
        kinds: dict[str, str] = {}
        for row, card in self.cards:
            label = brief(card.label, 40).strip('"') + (
                f" of {self._slots.name(row)}" if len(self.best) > 1 else ""
            )
            kinds.setdefault(_verdicts(card), label)
        yield from [f"{label}: {verdicts}" for verdicts, label in kinds.items()][:_MOST_CARDS]
        if len(kinds) > _MOST_CARDS or len(self.best) > _MOST_SLOTS:
            yield f"and others, on {len(self.best):,} slots in all"


def _opened(clause: Clause) -> Clause:
    """An attribute's name stands for its expression."""
    return _opened(clause.parts[0]) if clause.parts and clause.reads else clause


def _failing(clause: Clause) -> list[Expr]:
    clause = _opened(clause)
    is_chain = type(clause.expr) is nodes.Logical and clause.expr.operator == "&&"
    return [part.expr for part in (clause.parts if is_chain else [clause]) if not is_true(part.inner)]


def _all_of(tests: list[Expr]) -> Expr:
    return nodes.Logical("&&", tuple(map(nodes.Parentheses, tests))) if len(tests) > 1 else tests[0]


def _verdicts(card: ClauseContext) -> str:
    def told(leaf: Clause) -> str:
        own = [read for read in leaf.reads if isinstance(card.ad, Ad) and fold(read.name) in card.ad]
        absent = [f"no {read.name}" for read in leaf.reads if read.side is None]
        return ", ".join([f"{read.name} = {brief(read.inner, 30)}" for read in own] + absent) or leaf.text

    return "; ".join(
        f"{word} {listed(texts)}"
        for word, verdict in (("fails on", False), ("passes on", True))
        if (texts := [told(leaf) for leaf in card.clause.leaves() if is_true(leaf.inner) is verdict])
    )
