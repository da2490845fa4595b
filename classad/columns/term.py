"""One expression between each row of a table and one other ad, kept up to date.

The evaluator runs once for each class of rows that agree in all that the expression reads. Where
there would be many classes, the expression is taken apart and its operator is applied to columns.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from itertools import compress
from operator import is_not, itemgetter
from typing import Any, Final, TypeAlias

import numpy as np
from attrs import define

from classad import scope
from classad.ad import EMPTY, Ad
from classad.columns.column import Column, Distinct, binary, chain, choose, search
from classad.columns.storage import Attribute, Storage, is_irregular
from classad.evaluate import Env, evaluate
from classad.functions import lookup
from classad.operators import UNARY
from classad.references import Reads, reads_through
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node, scope_of, unwrap
from classad.values import ERROR, LITERAL_TYPES, UNDEFINED, Value, fold, identity, is_true

FEW: Final = 24  # classes that are quicker to evaluate than to take apart
_WIDE: Final = 32  # attributes
MAX_DEPTH: Final = 40  # of taking apart; the evaluator, with its guard against cycles, does the rest
_MAX_CELLS: Final = 100_000_000  # rows times terms kept
_MIN_TERMS, _MAX_TERMS = 4096, 16_000
_SEARCHES: Final = ("stringlistmember", "stringlistimember")
_ANYTHING: Final = Reads(unknown=True, clock=True, random=True)


@define(eq=False)
class RareClauses:
    """Clauses that name the same attributes, each with a row that has it. They hold for all other rows."""

    pairs: list[tuple[int, Expr]]

    @property
    def example(self) -> Expr:
        return self.pairs[0][1]


class _Marks(dict[str, Hashable]):
    """An ad's attributes, as keys for dictionaries."""

    def __init__(self, ad: Ad | None) -> None:
        self.ad = ad

    def __missing__(self, key: str) -> Hashable:
        self[key] = mark = identity((self.ad or EMPTY).expr(key))
        return mark

    def outline(self, keys: tuple[str, ...]) -> Hashable:
        """All about these attributes that bears on what is read through them."""
        return tuple([mark if isinstance(mark := self[key], Node) else mark is None for key in keys])


# For one set of keys: how to pick their marks, the term for each, and what is read for each outline.
_Variants: TypeAlias = "tuple[Callable[[_Marks], Hashable], dict[Hashable, Term], dict[Hashable, Reads]]"


class Terms:
    """The terms of one table. Other ads that agree in what an expression reads of them share one."""

    def __init__(self, storage: Storage, env: Env) -> None:
        self.storage, self.env = storage, env
        self.epoch, self.count, self.depth = storage.epoch, 0, 0
        self._known: dict[Hashable, dict[tuple[str, ...], _Variants]] = {}
        self._marks = _Marks(None)
        self.policies: dict[str, Any] = {}  # kept by classad.columns.filter

    def sync(self) -> None:
        storage = self.storage
        if storage.changed:
            storage.sync()
        if self.count > _MIN_TERMS and self.count > min(_MAX_TERMS, _MAX_CELLS / (len(storage.ads) + 1)):
            storage.epoch += not self.depth
        if self.epoch != storage.epoch:
            self.epoch = storage.epoch
            self.forget()

    def forget(self) -> None:
        self.count = 0
        self._known.clear()
        self.policies.clear()

    def regular(self, other: Ad | None) -> bool:
        return not (self.storage.irregular or (other is not None and is_irregular(other)))

    def get(self, expr: Expr, in_row: bool, other: Ad | None, rare: RareClauses | None = None) -> Term:
        """`in_row` says that the row is MY and `other` is TARGET. The ads must be regular."""
        place = (rare or (expr if isinstance(expr, Node) else identity(expr)), in_row, other is None)
        by_keys = self._known.get(place) or self._known.setdefault(place, {})
        if other is not self._marks.ad:
            self._marks = _Marks(other)
        marks, found = self._marks, None
        for keys, (pick, terms, outlines) in by_keys.items():
            if (term := terms.get(pick(marks))) is not None:
                return term
            found = found or outlines.get(marks.outline(keys))
        found = found or self.reads([expr], in_row, other)
        term = Term(self, expr, in_row, other, found, rare)
        keys = tuple(sorted(found.target)) if other is not None else ()
        if found.unknown:  # it may read anything of the other ad, so it serves no other
            return term
        pick, terms, outlines = by_keys.setdefault(keys, (itemgetter(*keys or [""]), {}, {}))
        terms[pick(marks)], outlines[marks.outline(keys)] = term, found
        self.count += 1
        return term

    def whole(self, expr: Expr, in_row: bool, other: Ad | None) -> Term:
        """A term for any ads."""
        return (
            self.get(expr, in_row, other)
            if self.regular(other)
            else Term(self, expr, in_row, other, _ANYTHING)
        )

    def reads(self, exprs: Iterable[Expr], in_row: bool, other: Ad | None) -> Reads:
        """`my` has the keys read from the rows and `target` those from the other ad, whichever is MY."""
        rows: Any = self.storage
        if in_row or other is None:
            return reads_through(exprs, rows, other)
        found = reads_through(exprs, other, rows)
        return Reads(found.target, found.my, clock=found.clock, random=found.random, unknown=found.unknown)


@lru_cache(maxsize=4096, typed=True)
def named(expr: Expr) -> tuple[str, str] | None:
    """The side ("my", "target" or "bare") and key of a plain reference to an attribute."""
    side = (
        "bare"
        if type(expr) is nodes.Reference
        else scope_of(expr.base)
        if type(expr) is nodes.Select
        else None
    )
    if side is None:
        return None
    key = fold(expr.name)  # type: ignore[union-attr]
    return (side, key) if scope.is_ordinary(key) else None


def locate(expr: Expr, in_row: bool, other: Ad | None) -> tuple[bool, str, bool] | None:
    """Whether a plain reference leads to the row, its key, and whether a row without it asks `other`."""
    name = named(expr)
    if name is None:
        return None
    side, key = name
    if side != "bare":
        return in_row == (side == "my"), key, False
    in_other = other is not None and key in other
    return (True, key, in_other) if in_row else (not in_other, key, False)


class Formula:
    """Keep one to ask again. The column is the same object while nothing that it reads has changed."""

    def __init__(self, terms: Terms, expr: Expr, in_row: bool, other: Ad | None) -> None:
        self._terms, self._key = terms, (expr, in_row, other)
        self._epoch = -1

    def term(self) -> Term:
        terms = self._terms
        terms.sync()
        if self._epoch != terms.epoch:
            self._term, self._epoch = terms.whole(*self._key), terms.epoch
        return self._term

    def column(self) -> Column:
        return self.term().current()

    @property
    def random(self) -> bool:
        return self.term().reads.random


class Term:
    """It lasts for one epoch. `other` stands for every ad that agrees with it in what is read."""

    __slots__ = (
        "_attributes",
        "_by_code",
        "_by_row",
        "_coded_as",
        "_column",
        "_now",
        "_parts",
        "_terms",
        "_version",
        "expr",
        "in_row",
        "other",
        "rare",
        "reads",
    )

    def __init__(
        self,
        terms: Terms,
        expr: Expr,
        in_row: bool,
        other: Ad | None,
        reads: Reads,
        rare: RareClauses | None = None,
    ) -> None:
        self._terms, self.expr, self.in_row, self.other, self.reads = (
            terms,
            unwrap(expr),
            in_row,
            other,
            reads,
        )
        self.rare, self._version, self._now = rare, -1, 0
        self._attributes = [terms.storage.attribute(key) for key in reads.my]
        self._column: Column | None = None
        self._by_code: Distinct | None = None
        self._by_row: tuple[list[Ad], list[Value]] | None = None  # each row's ad, and the value in it
        self._coded_as: Distinct | None = None  # the attribute's values, to which those belong
        self._parts: dict[tuple[Hashable, bool], Term | Column] = {}

    def current(self) -> Column:
        column, found, terms = self._column, self.reads, self._terms
        if found.random or found.unknown or (found.clock and self._now != terms.env.now):
            self._by_code = self._by_row = None
        elif column is not None:
            for attribute in self._attributes:
                if attribute.version > self._version:
                    break
            else:
                return column
        self._column = column = self._compute()
        self._version, self._now = terms.storage.version, terms.env.now
        return column

    def _values(self, rows: Iterable[Ad]) -> list[Value]:
        expr, other, env = self.expr, self.other, self._terms.env
        if self.in_row or other is None:
            return [evaluate(expr, row, other, env) for row in rows]
        return [evaluate(expr, other, row, env) for row in rows]

    def _compute(self) -> Column:
        storage, attributes, found = self._terms.storage, self._attributes, self.reads
        if self.rare:
            ads, other, env = storage.ads, self.other, self._terms.env
            failing: Any = np.zeros(len(ads), np.uint8)
            failing[
                [
                    row
                    for row, clause in self.rare.pairs
                    if not is_true(evaluate(clause, ads[row], other, env))
                ]
            ] = 1
            return Column(failing, Distinct([True, False]))
        if found.random or not storage.ads:
            return Column(storage.every_row, Distinct(self._values(storage.ads)))
        if found.unknown:
            return self._apart() or Column(storage.every_row, Distinct(self._values(storage.ads)))
        if not attributes:
            return Column(storage.zeros, Distinct(self._values([EMPTY])))
        if len(attributes) == 1 and not attributes[0].nodes:
            return self._by_value(attributes[0])
        if self._by_row or (len(storage.ads) <= FEW and not any(each.by_row for each in attributes)):
            return self._by_changed_rows()
        if math.prod([attribute.distinct.size for attribute in attributes]) > FEW and (
            column := self._apart()
        ):
            return column
        if len(attributes) > _WIDE and not found.clock and self._column is not None:
            return self._by_changed_rows()
        codes, rows = storage.classes(found.my)
        return Column(codes, Distinct(self._values(map(storage.ads.__getitem__, rows.tolist()))))

    def _by_changed_rows(self) -> Column:
        """For few rows, or a sum over 64 other slots in which hardly two agree. Most have not changed."""
        storage = self._terms.storage
        ads = storage.ads.copy()
        if self._by_row is None:
            values = self._values(ads)
        else:
            values = self._by_row[1].copy()
            rows = [*compress(range(len(ads)), map(is_not, ads, self._by_row[0]))]
            for row, value in zip(rows, self._values(map(ads.__getitem__, rows)), strict=True):
                values[row] = value
        self._by_row = ads, values
        return Column(storage.every_row, Distinct(values))

    def _by_value(self, attribute: Attribute) -> Column:
        """The column shares the attribute's codes, so when rows change only new values cost anything."""
        stored, key = attribute.distinct, attribute.key
        distinct, self._coded_as = self._by_code if self._coded_as is stored else None, stored
        if (
            distinct is None
            and not attribute.gaps
            and (locate(self.expr, self.in_row, self.other) or (False,))[0]
        ):
            distinct = stored  # a plain reference
        if stored.size - (distinct.size if distinct else 0) > FEW and (column := self._apart()):
            if column.codes is not attribute.codes:
                self._by_code = distinct
                return column
            numbers = column.distinct.array()
            distinct = Distinct(
                list(column.distinct.items) if numbers is None else numbers
            )  # its own, to extend
        self._by_code = distinct = distinct or Distinct([])
        if distinct.size < stored.size:
            unseen = stored.items[distinct.size :]
            distinct.extend(self._values([EMPTY if expr is None else Ad({key: expr}) for expr in unseen]))
        return Column(attribute.codes, distinct)

    def _part(self, expr: Expr, in_row: bool | None = None) -> Column:
        in_row = self.in_row if in_row is None else in_row
        part = self._parts.get(place := (identity(expr), in_row))
        if part is None:
            part = self._parts[place] = self._literal(expr, in_row) or self._terms.get(
                unwrap(expr), in_row, self.other
            )
        return part if isinstance(part, Column) else part.current()

    def _literal(self, expr: Expr, in_row: bool) -> Column | None:
        """A literal, written out or named in the other ad, needs no term of its own."""
        to_row, key, _ = locate(expr, in_row, self.other) or (True, "", False)
        found = expr if to_row else (self.other or EMPTY).expr(key)
        return Column(self._terms.storage.zeros, Distinct([found])) if type(found) in LITERAL_TYPES else None

    def _theirs(self, expr: Expr | None) -> Column:
        return self._part(UNDEFINED if expr is None else expr, False)

    def _apart(self) -> Column | None:
        terms = self._terms
        if terms.depth > MAX_DEPTH:
            raise _TooDeep
        terms.depth += 1
        try:
            return self._from_parts()
        except _TooDeep:
            if terms.depth > 1:
                raise
            return None
        finally:
            terms.depth -= 1

    def _from_parts(self) -> Column | None:
        every_row = self._terms.storage.every_row
        match self.expr:
            case nodes.Binary(operator, left, right):
                first, second = self._part(left), self._part(right)
                # An evaluation that is abandoned is error as a whole, which `=?=` would hide.
                if operator in ("=?=", "=!=") and (_has_error(first) or _has_error(second)):
                    return None
                return binary(operator, first, second, every_row)
            case nodes.Unary(operator, operand):
                return self._part(operand).map(UNARY[operator])
            case nodes.Logical(operator, operands):
                return self._chain(operator, operands)
            case nodes.Conditional(test, then, otherwise):
                return self._choice(test, then, otherwise)
            case nodes.Call(name, (test, then, otherwise)) if fold(name) == "ifthenelse":
                return self._choice(test, then, otherwise)
            case nodes.Call(name, (word, texts)) if fold(name) in _SEARCHES and (function := lookup(name)):
                return search(function.apply, self._part(word), self._part(texts))
            case nodes.Call(name, (wanted, devices)) if fold(name) == "countmatches":
                return self._count_matches(wanted, devices)
        place = locate(self.expr, self.in_row, self.other)
        return place and self._referred(*place)

    def _count_matches(self, wanted: Expr, devices: Expr) -> Column | None:
        """Every machine lists GPUs with names of their own, but there are few models."""
        terms, storage = self._terms, self._terms.storage
        to_row, key, _ = locate(devices, self.in_row, self.other) or (False, "", False)
        if not to_row or self.reads.unknown or not storage.attribute(key).by_row:
            return None
        if key in terms.reads([wanted], self.in_row, self.other).my:
            return None
        codes, rows = storage.classes_of_devices(key, self.reads.my)
        return Column(codes, Distinct(self._values(map(storage.ads.__getitem__, rows.tolist()))))

    def _chain(self, operator: str, operands: tuple[Expr, ...]) -> Column:
        columns = []
        for operand in operands:
            columns.append(column := self._part(operand))
            if column.distinct.size <= 4 and (column.truth_codes() == (operator == "||")).all():
                break  # no row goes on to the rest
        return chain(operator, columns)

    def _choice(self, test: Expr, then: Expr, otherwise: Expr) -> Column:
        def branch(chosen: Value) -> Column | None:
            return self._part(then if chosen else otherwise) if type(chosen) is bool else None

        return choose(self._part(test).truths(), branch)

    def _referred(self, to_row: bool, key: str, falls_through: bool) -> Column | None:
        theirs = (self.other or EMPTY).expr(key)
        if not to_row:
            return self._theirs(theirs)
        attribute = self._terms.storage.attribute(key)
        if len(attribute.nodes) > FEW or attribute.by_row:
            return None

        def branch(stored: Expr | None) -> Column | None:
            if stored is None:
                return self._theirs(theirs if falls_through else None)
            return self._part(stored, True) if isinstance(stored, Node) else None

        return choose(attribute.column, branch)


class _TooDeep(Exception):
    """The references may form a cycle."""


def _has_error(column: Column) -> bool:
    return column.distinct.array() is None and any(value is ERROR for value in column.distinct.items)
