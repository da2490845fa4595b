"""Sorting jobs by the values that policy reads, so that one answer serves all that agree in them.

If slots read only RequestMemory, then [RequestMemory = 1024; Cmd = "a"] and [RequestMemory = 1024; Cmd = "b"]
have one `JobSignature`. [RequestMemory = 2048] has another, of the same `JobSchema`: it differs only in a
literal, so an evaluation reads the same names.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, Final, Protocol, TypeVar

from attrs import Factory, define, frozen

from classad.ad import Ad, Attributes
from classad.references import is_constant, reads_through
from classad.syntax.nodes import Node
from classad.values import UNDEFINED, identity

_T = TypeVar("_T")
_MAX_ENTRIES: Final = 8192  # a fuller table starts again


@frozen(eq=False)
class JobSchema:
    """What signatures have in common if they differ only in constants. It decides what is read."""

    ad: Ad  # with undefined for every constant
    keys: frozenset[str]
    stamps: frozenset[str]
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
    key = tuple(integers.items())
    overlay = signature.overlays.get(key)
    if overlay is None:
        old = signature.schema
        if (new := old.overlays.get(names := tuple(integers))) is None:
            blank = Ad(old.ad.attrs | dict.fromkeys(integers, UNDEFINED))
            new = old.overlays[names] = JobSchema(blank, old.keys.union(integers), old.stamps)
        overlay = keep(signature.overlays, key, JobSignature(new))
    return SignedJob(ad, overlay)


class JobSignatures:
    """Sorts jobs into signatures. A job keeps its signature while only `loose` attributes change.

    `stamps` are those of them that hold an instant.
    """

    def __init__(self, loose: Iterable[str], stamps: Iterable[str]) -> None:
        self._loose, self._stamps = frozenset(loose), frozenset(stamps)
        self.keys = frozenset[str]()
        self._order: list[str] = []
        self._signatures: dict[Hashable, JobSignature] = {}
        self._schemas: dict[Hashable, JobSchema] = {}
        self._latest: tuple[Attributes, JobSignature] | None = None

    def watch(self, keys: Iterable[str]) -> bool:
        """Tell jobs apart by these too, and say if any was new. Reading other keys is right, but slow."""
        new = set(keys) - self._loose - self.keys
        if new:
            self.keys |= new
            self._order = sorted(self.keys)
            self._signatures, self._schemas = {}, {}
        return bool(new)

    def of(self, ad: Ad) -> JobSignature:
        """The jobs of a cluster come one after another, and mostly have all that counts in their base."""
        latest = self._latest
        if (
            latest
            and latest[0] is ad.base
            and latest[1].schema.keys is self.keys
            and self.keys.isdisjoint(ad.attrs)
        ):
            return latest[1]
        signature = self._of(ad)
        if ad.base and self.keys.isdisjoint(ad.attrs):
            self._latest = ad.base, signature
        return signature

    def _of(self, ad: Ad) -> JobSignature:
        values = tuple(map(ad.attrs.get, self._order, map(ad.base.get, self._order)))
        key = identity(values)
        if signature := self._signatures.get(key):
            return signature
        pattern = tuple(
            [
                value if isinstance(value, Node) and not is_constant(value) else value is None
                for value in values
            ]
        )
        schema = self._schemas.get(pattern)
        if schema is None:
            attrs: Attributes = {
                key: UNDEFINED if is_constant(value) else value
                for key, value in zip(self._order, values, strict=True)
                if value is not None
            }
            if self.watch(reads_through(attrs.values(), ad).my):
                return self._of(ad)
            schema = keep(self._schemas, pattern, JobSchema(Ad(attrs), self.keys, self._stamps))
        return keep(self._signatures, key, JobSignature(schema))


def keep(table: dict[Any, _T], key: Hashable, value: _T) -> _T:
    """Remember a value in a table that may not grow for ever."""
    if len(table) >= _MAX_ENTRIES:
        table.clear()
    table[key] = value
    return value
