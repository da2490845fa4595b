"""Many ads, to filter, project, sort and match in bulk. `classad.columns` does the work."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from threading import RLock
from typing import TYPE_CHECKING, Any, Self, TypeAlias, overload

from classad.ad import Ad
from classad.api.classad2 import AdLike, ClassAd, ExprTree, inner_ad, to_python
from classad.evaluate import Env
from classad.policy.expression import PLAIN, Clock, Policy, Result, inner_expr
from classad.syntax.parser import parse
from classad.values import NUMBER_TYPES, AbsTime, RelTime, fold, to_bytes

if TYPE_CHECKING:
    from classad.columns import Column, Mask, Rows, Table

Expression: TypeAlias = str | ExprTree | Policy


class AdCollection(Sequence[ClassAd]):
    """The ads as they were when it was made; one taken from it is a copy.

    What `filter`, `sort` and `matching` return shares this collection's columns, and costs no copying.
    """

    def __init__(
        self, ads: Iterable[AdLike] = (), *, clock: Clock = time.time, seed: int | None = None
    ) -> None:
        self._hold(map(inner_ad, ads), clock, seed)

    @classmethod
    def read(cls, *paths: str | PathLike[str], clock: Clock = time.time, seed: int | None = None) -> Self:
        """The ads of files in any format."""
        from classad.formats.files import iter_ads

        collection = object.__new__(cls)
        collection._hold((ad for path in paths for ad in iter_ads(path)), clock, seed)
        return collection

    def _hold(self, ads: Iterable[Ad], clock: Clock, seed: int | None) -> None:
        import numpy as np

        from classad.columns import Table

        self._table = Table(ads, Env(seed=None if seed is None else int(seed), zone=None))
        self._rows: Rows = np.arange(len(self._table))
        self._whole = True  # whether the rows are the table's own, in order
        self._clock = clock
        self._lock = RLock()  # the table remembers its results

    def _clocked(self) -> Table:
        self._table.env.now = int(self._clock())
        return self._table

    def _view(self, rows: Rows) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self), _rows=rows, _whole=False)
        return view

    def _where(self, mask: Mask) -> Self:
        return self._view(mask.nonzero()[0] if self._whole else self._rows[mask[self._rows]])

    def _column(self, expression: Expression, target: AdLike | None = None) -> Column:
        with self._lock:
            return self._clocked().column(inner_expr(expression), target=_optional(target))

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> ClassAd: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> ClassAd | Self:
        if isinstance(index, slice):
            return self._view(self._rows[index])
        return ClassAd.wrap(self._table.ads[self._rows[index]])

    def __iter__(self) -> Iterator[ClassAd]:
        return map(ClassAd.wrap, map(self._table.ads.__getitem__, self._rows.tolist()))

    def __repr__(self) -> str:
        return f"<AdCollection of {len(self):,} ads>"

    def __getstate__(self) -> tuple[list[Ad], Clock, int | str | None]:
        return [ad.inner for ad in self], self._clock, self._table.env.seed

    def __setstate__(self, state: tuple[list[Ad], Clock, int | None]) -> None:
        self._hold(*state)

    def filter(self, constraint: Expression, target: AdLike | None = None) -> Self:
        """The ads in which the constraint holds."""
        with self._lock:
            return self._where(self._clocked().where(inner_expr(constraint), target=_optional(target)))

    def values(self, expression: Expression, target: AdLike | None = None) -> list[Result]:
        """The expression's value in each ad."""
        found: list[Any] = self._column(expression, target).values(self._rows)
        return [value if type(value) in PLAIN else to_python(value) for value in found]

    def project(self, *expressions: str, **named: Expression) -> list[dict[str, Result]]:
        """A dict of values for each ad, under each expression's text or the keyword given for it."""
        wanted = {text: text for text in expressions} | named
        columns = [self.values(expression) for expression in wanted.values()]
        if not columns:
            return [{} for _ in range(len(self))]
        return [dict(zip(wanted, row, strict=True)) for row in zip(*columns, strict=True)]

    def sort(self, *keys: Expression, reverse: bool = False) -> Self:
        """Stable. Numbers come before strings, which ignore case. Undefined and error are always last."""
        rows = self._rows
        for key in reversed(keys):
            rows = rows[_places(self._column(key), reverse)[rows].argsort(kind="stable")]
        return self._view(rows)

    def matching(self, ad: AdLike) -> Self:
        """The ads that this one's Requirements accept, and whose Requirements accept it."""
        with self._lock:
            return self._where(self._clocked().matches(inner_ad(ad)))

    def ranked_by(self, ad: AdLike) -> Self:
        """In the order of that ad's Rank, best first. A Rank that is no number counts as 0."""
        with self._lock:
            ranks = self._clocked().column(parse("MY.Rank"), my=inner_ad(ad)).reals()
        return self._view(self._rows[(-ranks[self._rows]).argsort(kind="stable")])


def _optional(ad: AdLike | None) -> Ad | None:
    return None if ad is None else inner_ad(ad)


def _order(value: Any) -> tuple[int, Any] | None:
    if type(value) in NUMBER_TYPES:
        return None if math.isnan(value) else (0, value)
    if type(value) is str:
        return 1, to_bytes(fold(value))
    return (2, value.seconds) if type(value) in (AbsTime, RelTime) else None


def _places(column: Column, reverse: bool) -> Rows:
    """Each row's place among the column's values. Equal values share one."""
    import numpy as np

    orders = [_order(value) for value in column.distinct.items]
    ordered = sorted({order for order in orders if order is not None}, reverse=reverse)
    places = {order: place for place, order in enumerate([*ordered, None])}
    return np.array([places[order] for order in orders], np.intp)[column.codes]
