"""What every listing is asked, where its ads come from, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from attrs import frozen

from classad.ad import Ad
from classad.diagnostics import Diagnostic

if TYPE_CHECKING:
    from matchmaker.listing.masks import MaskLayout


class ListingSource(NamedTuple):
    read: Callable[[Collection[str] | None], Sequence[Ad]]  # ads with at least these keys; None for all
    sample: Callable[[], Iterable[Ad]]  # some whole ads, for the names of their attributes
    name: str = ""
    now: int | None = None  # None for the dump's own time
    asker: str = ""  # of a live pool: the user who asks

    @classmethod
    def of(cls, ads: Sequence[Ad], name: str = "", now: int | None = None, asker: str = "") -> ListingSource:
        return cls(lambda keys: ads, lambda: ads, name, now, asker)


@frozen
class ListingRequest:
    """The options that the four tools share."""

    names: Sequence[str] = ()  # of hosts, slots, users or jobs
    constraints: Sequence[str] = ()
    limit: int | None = None
    whole: str = ""  # the form in which to print whole ads: old, new, json, jsonl or xml
    attributes: Sequence[str] = ()  # what to keep of whole ads
    layout: MaskLayout | None = None  # in place of the tool's view
    wide: bool = False
    width: int = 0  # of the screen, if rows are to be cut to it


class Page(NamedTuple):
    head: str = ""
    rows: Iterable[str] = ()
    foot: str = ""
    states: Sequence[object] = ()  # each row's slot state or job status, where it has one
    notes: Sequence[Diagnostic] = ()

    def __str__(self) -> str:
        return "".join([self.head, *self.rows, self.foot])
