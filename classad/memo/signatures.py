"""Sorting jobs by the values that policy reads, so that one answer serves all that agree in them.

If slots read only RequestMemory, then [RequestMemory = 1024; Cmd = "a"] and [RequestMemory = 1024; Cmd = "b"]
have one `JobSignature`. [RequestMemory = 2048] has another, of the same `JobSchema`: it differs only in a
literal, so an evaluation reads the same names.

In a real queue nearly every job has its own size, and an answer that reads it would never serve again. So
once jobs that are otherwise alike have come in a few sizes, all further sizes share one signature, which
leaves them out.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, Final, Protocol, TypeAlias, TypeVar

from attrs import Factory, define, frozen

from classad.ad import Ad, Attributes
from classad.references import is_constant, reads_through
from classad.values import LITERAL_TYPES, UNDEFINED, identity

_T = TypeVar("_T")
_MAX_ENTRIES: Final = 8192  # a fuller table starts again
_FEW_SIZES: Final = 6


@frozen(eq=False)
class JobSchema:
    """What signatures have in common if they differ only in constants. It decides what is read."""

    ad: Ad  # with undefined for every constant
    keys: frozenset[str]
    stamps: frozenset[str]
    own: frozenset[str] = frozenset()  # the sizes that it leaves out; no answer that reads one is kept
    overlays: dict[Hashable, JobSchema] = Factory(dict)


@frozen(eq=False)
class JobSignature:
    schema: JobSchema
    overlays: dict[Hashable, JobSignature] = Factory(dict)


class Subject(Protocol):
    @property
    def ad(self) -> Ad: ...

    @property
    def signature(self) -> JobSignature | None: ...


@define
class SignedJob:
    ad: Ad
    signature: JobSignature | None = None


def overlaid(job: Subject, integers: Attributes) -> SignedJob:
    """The job with some attributes replaced by whole numbers."""
    ad, signature = job.ad, job.signature
    ad = Ad(ad.attrs | integers, ad.base, ad.names)
    if signature is None:
        return SignedJob(ad)
    old = signature.schema
    if old.own:
        integers = {key: value for key, value in integers.items() if key not in old.own}
    key = tuple(integers.items())
    overlay = signature.overlays.get(key)
    if overlay is None:
        if (new := old.overlays.get(names := tuple(integers))) is None:
            blank = Ad(old.ad.attrs | dict.fromkeys(integers, UNDEFINED))
            new = old.overlays[names] = JobSchema(blank, old.keys.union(integers), old.stamps, old.own)
        overlay = keep(signature.overlays, key, JobSignature(new))
    return SignedJob(ad, overlay)


_Family: TypeAlias = dict[Hashable, JobSignature]  # of jobs that differ only in their sizes, by those


class JobSignatures:
    """Sorts jobs into signatures. A job keeps its signature while only `loose` attributes change.

    `stamps` are those of them that hold an instant. `sizes` are the keys of a job's sizes.
    """

    def __init__(self, loose: Iterable[str], stamps: Iterable[str], sizes: tuple[str, ...] = ()) -> None:
        self._loose, self._stamps, self._sizes = frozenset(loose), frozenset(stamps), sizes
        self.keys = frozenset(sizes)
        self._start()

    def _start(self) -> None:
        self._others = self.keys.difference(self._sizes)
        self._order = sorted(self._others)
        self._families: dict[Hashable, _Family] = {}
        self._schemas: dict[Hashable, JobSchema] = {}
        self._latest: tuple[Attributes | None, _Family] = None, {}

    def watch(self, keys: Iterable[str]) -> bool:
        """Tell jobs apart by these too, and say if any was new. Reading other keys is right, but slow."""
        new = set(keys) - self._loose - self.keys
        if new:
            self.keys |= new
            self._start()
        return bool(new)

    def of(self, ad: Ad) -> JobSignature:
        family, sizes = self._family(ad), [*map(ad.expr, self._sizes)]
        if signature := family.get(mark := identity(tuple(sizes))):
            return signature
        is_varied = len(family) >= _FEW_SIZES
        if is_varied:
            mark = identity(tuple([int if type(size) is int else size for size in sizes]))
            if signature := family.get(mark):
                return signature
        own = [key for key, size in zip(self._sizes, sizes, strict=True) if is_varied and type(size) is int]
        schema = self._schema(ad, frozenset(own))
        return keep(family, mark, JobSignature(schema)) if schema else self.of(ad)

    def _family(self, ad: Ad) -> _Family:
        """The jobs of a cluster come one after another, and mostly have all that counts in their base."""
        is_in_base = self._others.isdisjoint(ad.attrs)
        if is_in_base and self._latest[0] is ad.base:
            return self._latest[1]
        values = identity(tuple(map(ad.attrs.get, self._order, map(ad.base.get, self._order))))
        family = self._families.get(values) or keep(self._families, values, {})
        if is_in_base:
            self._latest = ad.base, family
        return family

    def _schema(self, ad: Ad, own: frozenset[str]) -> JobSchema | None:
        """None if the job reads more of itself than was watched, so that all tables start again."""
        keys = [*self._order, *[key for key in self._sizes if key not in own]]
        attrs: Attributes = {
            key: UNDEFINED if type(expr) in LITERAL_TYPES or is_constant(expr) else expr
            for key, expr in zip(keys, map(ad.attrs.get, keys, map(ad.base.get, keys)), strict=True)
            if expr is not None
        }
        pattern: Hashable = (own, tuple(attrs.items()))
        if schema := self._schemas.get(pattern):
            return schema
        if self.watch(reads_through(attrs.values(), ad).my):
            return None
        return keep(self._schemas, pattern, JobSchema(Ad(attrs), self.keys - own, self._stamps, own))


def keep(table: dict[Any, _T], key: Hashable, value: _T) -> _T:
    """Remember a value in a table that may not grow for ever."""
    if len(table) >= _MAX_ENTRIES:
        table.clear()
    table[key] = value
    return value
