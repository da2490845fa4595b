"""The rows for which an expression is true, as the AND of its clauses.

References are followed, so `Start && WithinResourceLimits` falls into the clauses of every policy in
the table. Each clause reads little, so most are shared between policies and between other ads.
"""

from __future__ import annotations

from typing import Final

import numpy as np
from attrs import Factory, define

from classad.ad import EMPTY, Ad
from classad.columns.column import Mask, packed, unpacked
from classad.columns.storage import Attribute
from classad.columns.term import MAX_DEPTH, Term, Terms, locate, named
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node, clauses
from classad.values import is_true

_MAX_CLAUSES: Final = 256  # of one attribute; each costs a pass over the whole table


@define
class _Policy:
    """The clauses of one attribute, each with the packed rows that do not have it."""

    version: int
    sources: list[Attribute] = Factory(list)
    exempt: dict[Expr, int] = Factory(dict)


def _policy(terms: Terms, key: str) -> _Policy:
    policy: _Policy | None = terms.policies.get(key)
    if policy is None or any(source.version > policy.version for source in policy.sources):
        policy = terms.policies[key] = _Policy(terms.storage.version)
        having: dict[Expr, Mask] = {}
        reference = nodes.Select(nodes.Reference("MY"), key)
        _spread(terms, reference, np.ones(len(terms.storage.ads), np.bool_), (), having, policy.sources)
        policy.exempt = {clause: packed(~rows) for clause, rows in having.items()}
    return policy


def _spread(
    terms: Terms,
    clause: Expr,
    rows: Mask,
    path: tuple[str, ...],
    having: dict[Expr, Mask],
    sources: list[Attribute],
) -> None:
    """Note that these rows have this clause, or the clauses of the attribute that it names."""
    side, key = named(clause) or ("target", "")
    attribute = (
        terms.storage.attribute(key) if side != "target" and len(path) < 3 and key not in path else None
    )
    if attribute is None or not attribute.nodes or _is_scattered(attribute):
        if isinstance(clause, Node) or not is_true(clause):
            clause = clause if isinstance(clause, Node) else False
            having[clause] = having[clause] | rows if clause in having else rows
        return
    sources.append(attribute)
    missing: Expr = nodes.Select(nodes.Reference("TARGET"), key) if side == "bare" else False
    codes: dict[Expr, list[int]] = {}
    for code in np.flatnonzero(np.bincount(attribute.codes[rows])).tolist():
        stored = attribute.distinct.items[code]
        for part in clauses(missing if stored is None else stored):
            codes.setdefault(part if isinstance(part, Node) else is_true(part), []).append(code)
    for part, its_codes in codes.items():
        holds = np.zeros(attribute.distinct.size, np.bool_)
        holds[its_codes] = True
        _spread(terms, part, rows & holds[attribute.codes], (*path, key), having, sources)


def _is_scattered(attribute: Attribute) -> bool:
    return len({part for node in attribute.nodes for part in clauses(node)}) > _MAX_CLAUSES


class Filter:
    """Keep one to ask again after the table or the time has changed."""

    def __init__(self, terms: Terms, expr: Expr, in_row: bool, other: Ad | None) -> None:
        self._terms, self._expr, self._in_row, self._other = terms, expr, in_row, other
        self._epoch = self._version = -1
        self.random = False  # whether the latest mask might have come out otherwise
        self._sources: list[Attribute] = []
        self._parts: list[tuple[Term, int]] = []

    def _plan(self) -> None:
        terms = self._terms
        self._epoch, self._version = terms.epoch, terms.storage.version
        self._sources, self._parts = [], []
        if terms.regular(self._other):
            self._add(self._expr, self._in_row, set())
        else:
            self._parts.append((terms.whole(self._expr, self._in_row, self._other), 0))
        self.random = any(term.reads.random for term, _ in self._parts)

    def _add(self, expr: Expr, in_row: bool, followed: set[str]) -> None:
        terms, other = self._terms, self._other
        for clause in clauses(expr):
            to_row, key, falls_through = locate(clause, in_row, other) or (False, "", False)
            theirs = (other or EMPTY).get(key) if key else None
            if to_row and not falls_through:
                policy = _policy(terms, key)
                self._sources += policy.sources
                self._parts += [(terms.get(part, True, other), rows) for part, rows in policy.exempt.items()]
            elif not to_row and theirs is not None and key not in followed and len(followed) < MAX_DEPTH:
                followed.add(key)
                self._add(theirs, False, followed)
            else:
                self._parts.append((terms.get(clause, in_row, other), 0))

    def mask(self) -> Mask:
        """A new array."""
        terms = self._terms
        terms.sync()
        if self._epoch != terms.epoch or any(source.version > self._version for source in self._sources):
            self._plan()
        length = len(terms.storage.ads)
        bits = (1 << length) - 1
        for term, exempt in self._parts:
            if bits & exempt != bits:  # some row that is still in has this clause
                bits &= term.current().bits() | exempt
        return unpacked(bits, length)
