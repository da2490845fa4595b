"""The engine under every listing: it reads the attributes that a view needs, selects ads, and fills columns.

An expression is evaluated once for each distinct combination of the attributes that it reads.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from itertools import compress, repeat
from typing import Any

from classad.ad import Ad, Attributes
from classad.diagnostics import Diagnostic, did_you_mean
from classad.evaluate import Env, evaluate
from classad.references import Reads, reads, union
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node
from classad.syntax.parser import is_identifier, parse
from classad.syntax.printer import unparse_old
from classad.values import LITERAL_TYPES, NUMBER_TYPES, UNDEFINED, as_int, fold, is_true
from matchmaker.listing.masks import Cells, Mask, MaskColumn, each
from matchmaker.listing.printf import INTEGER_LETTERS, REAL_LETTERS
from matchmaker.listing.request import ListingSource
from matchmaker.snapshot import TIME_KEYS, dump_time

_PLAIN = LITERAL_TYPES | {type(None)}


def expression(text: str) -> Expr:
    """A bare name needs no parser, which is slow to load."""
    return nodes.Reference(text) if is_identifier(text) and fold(text) != "parent" else parse(text)


def equals(name: str, value: Expr) -> Expr:
    return nodes.Binary("==", nodes.Reference(name), value)


def joined(operator: str, parts: Sequence[Expr]) -> Expr:
    return parts[0] if len(parts) == 1 else nodes.Logical(operator, tuple(parts))


def any_of(parts: Sequence[Expr]) -> list[Expr]:
    """One constraint that holds if any of the parts does, or none if there are no parts."""
    return [joined("||", parts)] if parts else []


def named(keys: str) -> list[Expr]:
    return [nodes.Reference(key) for key in keys.split()]


def read_by(mask: Mask) -> list[Expr]:
    needs = " ".join(column.renderer.needs for column in mask.columns if column.renderer)
    return [expression(column.expression) for column in mask.columns] + named(needs)


class AdTable:
    """Ads as rows. `table[key]` is an attribute's value in each."""

    def __init__(self, ads: Sequence[Ad], clock: Callable[[], int], target: Ad | None = None) -> None:
        self.ads, self.clock, self.target = ads, clock, target
        self._raw: dict[str, list[Any]] = {}
        self._trees: dict[str, list[Node]] = {}
        self._values: dict[Node, list[Any]] = {}

    @classmethod
    def load(cls, source: ListingSource, exprs: Iterable[Expr] | None, target: Ad | None = None) -> AdTable:
        """The source's ads, with enough of each to evaluate `exprs`, or else whole."""
        wanted = Reads(unknown=True) if exprs is None or target else union(map(reads, exprs))
        ads = source.read(None if wanted.unknown else wanted.every.union(TIME_KEYS))
        now = source.now
        return cls(ads, cache(lambda: (dump_time(ads) or int(time.time())) if now is None else now), target)

    def __len__(self) -> int:
        return len(self.ads)

    @cached_property
    def _flat(self) -> list[Attributes]:
        return [ad.flat() if ad.base else ad.attrs for ad in self.ads]

    def raw(self, key: str) -> list[Any]:
        """An attribute's expression in each ad, or None."""
        if key not in self._raw:
            self._raw[key] = list(map(dict.get, self._flat, repeat(key)))
        return self._raw[key]

    def _nodes(self, key: str) -> list[Node]:
        if key not in self._trees:
            exprs = self.raw(key)
            distinct = () if _PLAIN.issuperset(map(type, exprs)) else dict.fromkeys(exprs)
            self._trees[key] = [expr for expr in distinct if isinstance(expr, Node)]
        return self._trees[key]

    def _closure(self, found: Reads) -> Reads:
        """All that these reads can lead to in any of the ads."""
        followed: frozenset[str] = frozenset()
        while new := found.every - followed:
            followed |= new
            found = union([found, *[reads(node) for key in new for node in self._nodes(key)]])
        return found

    def __getitem__(self, key: str) -> list[Any]:
        return self.values(nodes.Reference(key))

    def columns(self, keys: str) -> list[list[Any]]:
        return [self[key] for key in keys.split()]

    def values(self, expr: Expr) -> list[Any]:
        if not isinstance(expr, Node):
            return [expr] * len(self)
        if expr not in self._values:
            self._values[expr] = self._evaluate(expr)
        return self._values[expr]

    def _evaluate(self, expr: Node) -> list[Any]:
        found = self._closure(reads(expr))
        keys = sorted(found.every)
        env = Env(self.clock() if found.clock or found.unknown or self.target else 0, zone=None)
        if found.unknown or found.random or self.target or not keys:
            return [evaluate(expr, ad, self.target, env) for ad in self.ads]
        if type(expr) is nodes.Reference and not found.clock and not self._nodes(key := fold(expr.name)):
            return list(map(dict.get, self._flat, repeat(key), repeat(UNDEFINED)))

        def value(*exprs: Expr | None) -> Any:
            attrs = {key: own for key, own in zip(keys, exprs, strict=True) if own is not None}
            return evaluate(expr, Ad(attrs), None, env)

        return each(value, *map(self.raw, keys))

    def take(self, rows: Iterable[int]) -> AdTable:
        return AdTable(list(map(self.ads.__getitem__, rows)), self.clock, self.target)

    def where(self, constraints: Iterable[Expr], limit: int | None = None) -> AdTable:
        table = self
        for constraint in constraints:
            table = table.take(compress(range(len(table)), map(is_true, table.values(constraint))))
        return table if limit is None else table.take(range(min(limit, len(table))))

    def cells(self, column: MaskColumn) -> Cells:
        expr, own = expression(column.expression), self.raw(fold(column.expression))
        if type(expr) is not nodes.Reference and own.count(None) < len(own):  # a name such as big-mem1_State
            expr = nodes.Reference(column.expression)
        if column.renderer:
            return each(column.renderer.compute, self.values(expr), *self.columns(column.renderer.needs))
        letter = column.form.letter if column.form else "v"
        if letter in INTEGER_LETTERS:
            return each(integer, self.values(expr))
        if letter in REAL_LETTERS:
            return each(real, self.values(expr))
        if letter == "s":
            return each(_string, self.values(expr), own)
        if letter in ("r", "R"):
            absent = "undefined" if type(expr) in (nodes.Reference, nodes.Select) else unparse_old(expr)
            return each(lambda found: absent if found is None else unparse_old(found), own)
        return self.values(expr)

    def fill(self, mask: Mask) -> list[Cells]:
        return [self.cells(column) for column in mask.columns]

    def misspellings(self, constraints: Iterable[str], source: ListingSource) -> list[Diagnostic]:
        """A note for each attribute that the user's constraints name and no ad has."""
        if not self.ads or self.target:
            return []
        absent = {
            fold(node.name): node.name
            for expr in map(expression, constraints)
            for node in _walk(expr)
            if isinstance(node, nodes.Reference | nodes.Select)
            and fold(node.name) in (reads(expr).bare | reads(expr).my) - {"currenttime", "my", "target"}
            and not reads(expr).contexts
            and all(own is None for own in self.raw(fold(node.name)))
        }
        known = {ad.spelling(key) for ad in source.sample() for key in ad.flat()} if absent else set()
        return [
            Diagnostic(f"no ad has the attribute {name}{did_you_mean(name, known)}", severity="note")
            for name in absent.values()
        ]


def _walk(expr: Expr) -> Iterable[Expr]:
    pending = [expr]
    while pending:
        yield (expr := pending.pop())
        if isinstance(expr, Node):
            pending += reversed(list(nodes.children(expr)))


def integer(value: Any) -> int | None:
    return value if type(value) is int else as_int(value) if type(value) in NUMBER_TYPES else None


def real(value: Any) -> float | None:
    return float(value) if type(value) in NUMBER_TYPES else None


def _string(value: Any, own: Expr | None) -> str | None:
    """Under %s, an attribute that is no string shows its expression."""
    return value if type(value) is str else None if own is None else unparse_old(own)
