"""Many ads, on which an expression gives a column of values or a mask."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Final

from classad.ad import Ad
from classad.columns.column import Column, Mask, Rows
from classad.columns.filter import Filter, KeyTest
from classad.columns.storage import Storage
from classad.columns.term import Formula, Terms
from classad.evaluate import Env
from classad.references import Reads
from classad.syntax.nodes import Expr, Node, Reference, Select

REQUIREMENTS: Final = Select(Reference("MY"), "Requirements")


class Table:
    """Each row is MY, unless `my` is given, which makes it TARGET. `target` gives the rows a TARGET.

        table = Table(slots, Env(now))
        table.where(parse("Memory > 4096"))  # a numpy mask
        table.column(parse("TARGET.Cpus >= RequestCpus"), my=job).counts()
        table.matches(job)

    Results are remembered, and stay right when `env.now` moves or a row is set. No ad may change.
    """

    def __init__(self, ads: Iterable[Ad], env: Env) -> None:
        self.env = env
        self._storage = Storage(ads)
        self._terms = Terms(self._storage, env)

    def __del__(self) -> None:
        """Terms refer back to their table's list of them, which would keep it all until a full collection."""
        self._terms.forget()

    @property
    def ads(self) -> Sequence[Ad]:
        return self._storage.ads

    def __len__(self) -> int:
        return len(self._storage.ads)

    def __setitem__(self, row: int, ad: Ad) -> None:
        self._storage.ads[row] = self._storage.changed[row] = ad

    def append(self, ad: Ad) -> None:
        """Unlike setting a row, this has every column built again."""
        self._storage.changed[len(self)] = ad
        self._storage.ads.append(ad)

    @property
    def epoch(self) -> int:
        """It moves when `reads` may give another answer."""
        self._terms.sync()
        return self._terms.epoch

    def formula(self, expr: Expr, *, my: Ad | None = None, target: Ad | None = None) -> Formula:
        """`column`, to keep and ask again."""
        return Formula(self._terms, expr, my is None, my or target)

    def filter(
        self, expr: Expr, *, my: Ad | None = None, target: Ad | None = None, varies: KeyTest | None = None
    ) -> Filter:
        """`where`, to keep and ask again."""
        return Filter(self._terms, expr, my is None, my or target, varies)

    def column(self, expr: Expr, *, my: Ad | None = None, target: Ad | None = None) -> Column:
        return self.formula(expr, my=my, target=target).column()

    def where(self, expr: Expr, *, my: Ad | None = None, target: Ad | None = None) -> Mask:
        """The rows for which the expression is true, or a number other than zero."""
        return self.filter(expr, my=my, target=target).mask()

    def matches(self, ad: Ad) -> Mask:
        """The rows that accept the ad and that it accepts."""
        return self.where(REQUIREMENTS, my=ad) & self.where(REQUIREMENTS, target=ad)

    def reads(self, exprs: Iterable[Expr], target: Ad | None = None) -> Reads:
        """What the expressions may read from any row (`my`) and from a target."""
        self._terms.sync()
        return self._terms.reads(exprs, True, target)

    def expressions(self, exprs: Iterable[Expr]) -> list[Node]:
        """The expressions in any row that these may lead to."""
        return [node for key in self.reads(exprs).my for node in self._storage.attribute(key).nodes]

    def classes(self, expr: Expr, target: Ad | None = None) -> tuple[Rows, Rows]:
        """Number the rows alike where all that the expression reads is. Also: a row for each number."""
        found = self.formula(expr, target=target).term().reads
        if found.unknown or found.random:
            return self._storage.every_row, self._storage.every_row
        return self._storage.classes(found.my)
