"""`-long`, `-json` and `-xml`: whole ads, framed as each tool frames them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from classad.ad import Ad, spellings
from classad.formats.files import FORMS, write_ads
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.vocabulary import PRIVATE_ATTRIBUTES, PRIVATE_PREFIX
from matchmaker.listing.request import ListingRequest, Page


def kept(request: ListingRequest) -> list[Expr]:
    return [nodes.Reference(name) for name in request.attributes]


def _public(ads: Sequence[Ad]) -> Iterator[Ad]:
    tables = {id(ad.names): ad.names for ad in ads}.values()
    hidden = PRIVATE_ATTRIBUTES.union(
        key for names in tables for key in names if key.startswith(PRIVATE_PREFIX)
    )
    for ad in ads:
        if ad.attrs.keys().isdisjoint(hidden) and ad.base.keys().isdisjoint(hidden):
            yield ad
        else:
            yield ad.without(hidden)


def _projected(ads: Iterable[Ad], attributes: Sequence[str], as_typed: bool) -> Iterator[Ad]:
    names = spellings(*attributes)
    for ad in ads:
        yield Ad(ad.exprs(names), names=names if as_typed else ad.names)


def whole_ads(ads: Sequence[Ad], request: ListingRequest, tool: str) -> Page:
    shown = iter(ads) if tool == "history" else _public(ads)
    if request.attributes:
        shown = _projected(shown, request.attributes, tool == "history")
    if tool == "q":
        shown = (ad for ad in shown if ad.attrs or ad.base)
    if request.whole == "jsonl":
        from classad.formats.json import write_json

        return Page(rows=(re.sub(r"\n *", "", write_json(ad)) + "\n" for ad in shown))
    pieces = write_ads(shown, FORMS[FORMS.index(request.whole)], "" if tool == "q" else "\n")
    if tool == "history" and request.whole == "xml":
        return Page(next(pieces) + "\n", pieces, "\n")
    return Page("[\n]\n") if tool == "history" and request.whole == "json" and not ads else Page(rows=pieces)
