"""The rows for which an expression is true, as the AND of its clauses.

References are followed, so `Start && WithinResourceLimits` falls into the clauses of every policy in
the table. Each clause reads little, so most are shared between policies and between other ads.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from typing import Final, TypeAlias

import numpy as np
from attrs import Factory, define

from classad.ad import EMPTY, Ad
from classad.columns.column import Mask, Rows, packed, unpacked
from classad.columns.storage import Attribute, Storage
from classad.columns.term import MAX_DEPTH, RareClauses, Term, Terms, locate, named
from classad.evaluate import evaluate
from classad.references import Reads, reads
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node, clauses
from classad.values import is_true

KeyTest: TypeAlias = Callable[[frozenset[str]], bool]

_MANY_CLAUSES: Final = 64  # beyond this, one that few rows have is not worth a pass over the whole table
_MAX_PATH: Final = 3
_version: Final = attrgetter("version")
_clauses: Final = lru_cache(maxsize=4096, typed=True)(clauses)


@define
class _Policy:
    """The clauses of one attribute, each with the packed rows that do not have it."""

    version: int
    sources: list[Attribute] = Factory(list)
    exempt: dict[Expr, int] = Factory(dict)
    rare: list[RareClauses] = Factory(list)


def _policy(terms: Terms, key: str) -> _Policy:
    policy: _Policy | None = terms.policies.get(key)
    if policy is None or any(source.version > policy.version for source in policy.sources):
        policy = terms.policies[key] = _Policy(terms.storage.version)
        reference = nodes.Select(nodes.Reference("MY"), key)
        _spread(terms.storage, policy, reference, np.ones(len(terms.storage.ads), np.bool_), ())
    return policy


def _spread(storage: Storage, policy: _Policy, clause: Expr, rows: Mask, path: tuple[str, ...]) -> None:
    """Note that these rows have this clause, or the clauses of the attribute that it names."""
    side, key = named(clause) or ("target", "")
    attribute = (
        storage.attribute(key) if side != "target" and len(path) < _MAX_PATH and key not in path else None
    )
    if attribute is None or not attribute.nodes:
        if clause is not True:
            policy.exempt[clause] = policy.exempt.get(clause, -1) & packed(~rows)
        return
    policy.sources.append(attribute)
    missing: Expr = nodes.Select(nodes.Reference("TARGET"), key) if side == "bare" else False
    counts = np.bincount(attribute.codes[rows]).tolist()
    codes: dict[Expr, list[int]] = {}
    for code in np.flatnonzero(counts).tolist():
        stored = attribute.distinct.items[code]
        for part in clauses(missing if stored is None else stored):
            codes.setdefault(part if isinstance(part, Node) else is_true(part), []).append(code)
    least = len(rows) / _MANY_CLAUSES if len(codes) > _MANY_CLAUSES else 0
    rare: dict[int, list[Expr]] = {}
    for part, its_codes in codes.items():
        if sum(map(counts.__getitem__, its_codes)) < least:
            for code in its_codes:
                rare.setdefault(code, []).append(part)
        else:
            holds = np.zeros(attribute.distinct.size, np.bool_)
            holds[its_codes] = True
            _spread(storage, policy, part, rows & holds[attribute.codes], (*path, key))
    if rare:
        policy.rare += _by_reads(rare, attribute.codes, rows)


def _by_reads(rare: dict[int, list[Expr]], codes: Rows, rows: Mask) -> list[RareClauses]:
    """Clauses that name the same attributes go together, so that many other ads share each result."""
    groups: dict[Reads, list[tuple[int, Expr]]] = {}
    for row, code in zip(np.flatnonzero(rows).tolist(), codes[rows].tolist(), strict=True):
        for clause in rare.get(code, ()):
            groups.setdefault(reads(clause), []).append((row, clause))
    return [RareClauses(pairs) for pairs in groups.values()]


class Filter:
    """Keep one to ask again after the table or the time has changed.

    It can serve many other ads that differ in a few attributes. Give a test, `varies`, that knows a set of
    keys with one of those in it. The clauses that read them are then set aside for `rest_holds`.
    """

    def __init__(
        self, terms: Terms, expr: Expr, in_row: bool, other: Ad | None, varies: KeyTest | None = None
    ) -> None:
        self._terms, self._expr, self._in_row, self._other = terms, expr, in_row, other
        self._varies = varies
        self._rest: list[tuple[Term, int]] = []
        self._epoch = self._version = -1
        self._plans = 0
        self.random = False  # whether the latest mask might have come out otherwise
        self._sources: list[Attribute] = []
        self._parts: list[tuple[Term, int]] = []

    def _plan(self) -> None:
        terms = self._terms
        self._epoch, self._version = terms.epoch, terms.storage.version
        self._sources, self._parts = [], []
        self._plans += 1
        if terms.regular(self._other):
            self._add(self._expr, self._in_row, set())
        else:
            self._parts.append((terms.whole(self._expr, self._in_row, self._other), 0))
        if self._varies:
            parts, self._parts, self._rest = self._parts, [], []
            for part in parts:
                found = part[0].reads
                is_open = found.unknown or found.random or self._varies(found.target)
                (self._rest if is_open else self._parts).append(part)
        self.random = any(term.reads.random for term, _ in self._parts)

    def _add(self, expr: Expr, in_row: bool, followed: set[str]) -> None:
        terms, other = self._terms, self._other
        for clause in _clauses(expr):
            to_row, key, falls_through = locate(clause, in_row, other) or (False, "", False)
            theirs = (other or EMPTY).expr(key) if key else None
            if self._varies and key and self._varies(frozenset({key})):
                theirs = None  # its value must not be taken for a clause
            if to_row and not falls_through:
                policy = _policy(terms, key)
                self._sources += policy.sources
                self._parts += [(terms.get(part, True, other), rows) for part, rows in policy.exempt.items()]
                self._parts += [(terms.get(rare.example, True, other, rare), 0) for rare in policy.rare]
            elif not to_row and theirs is not None and key not in followed and len(followed) < MAX_DEPTH:
                followed.add(key)
                self._add(theirs, False, followed)
            else:
                self._parts.append((terms.get(clause, in_row, other), 0))

    def _follow_table(self) -> None:
        terms = self._terms
        terms.sync()
        if self._epoch != terms.epoch:
            self._plan()
        elif self._version != terms.storage.version:
            if max(map(_version, self._sources), default=-1) > self._version:
                self._plan()
            self._version = terms.storage.version

    def _among(self, bits: int) -> int:
        parts = self._parts
        for part in parts:
            term, exempt = part
            # Some row that is still in must have this clause.
            if bits & exempt != bits and not (bits := bits & (term.current().bits() | exempt)):
                if part is not parts[0] and not self.random:  # it may well settle the next call too
                    parts.remove(part)
                    parts.insert(0, part)
                break
        return bits

    def mask(self) -> Mask:
        """A new array."""
        self._follow_table()
        length = len(self._terms.storage.ads)
        return unpacked(self._among((1 << length) - 1), length)

    def possible(self, bits: int) -> int:
        """These packed rows, less those for which it is sure to be false. It draws no random number."""
        self._follow_table()
        return bits if self.random else self._among(bits)

    @property
    def generation(self) -> int:
        """It moves when some row comes to have other clauses."""
        self._follow_table()
        return self._plans

    def is_never_true(self) -> bool:
        """Whether every row has a false clause that reads only the other ad. It lasts a `generation`."""
        self._follow_table()
        bits = (1 << len(self._terms.storage.ads)) - 1
        for term, exempt in self._parts:
            found = term.reads
            if not (found.my or found.clock or found.random or found.unknown or term.rare):
                bits &= term.current().bits() | exempt
        return not bits

    def rest_holds(self, row: int, other: Ad) -> bool:
        """Whether the clauses that were set aside are true between one row and this other ad."""
        self._follow_table()
        ad, env = self._terms.storage.ads[row], self._terms.env
        for term, exempt in self._rest:
            if not exempt >> row & 1:
                expr, in_row = (self._expr, self._in_row) if term.rare else (term.expr, term.in_row)
                if not is_true(evaluate(expr, ad, other, env) if in_row else evaluate(expr, other, ad, env)):
                    return False
        return True
