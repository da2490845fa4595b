"""A pool at one moment: what the negotiator, `why` and the listing commands work from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from attrs import frozen

from classad.ad import Ad

if TYPE_CHECKING:
    from classad.config import Config

# Attributes that a daemon or tool stamps with the present time as it hands an ad over.
_STAMPS = ("mycurrenttime", "lastheardfrom", "servertime", "lastupdate")
_FALLBACK_STAMPS = ("enteredcurrentstatus", "qdate", "enteredcurrentactivity")
TIME_KEYS = _STAMPS + _FALLBACK_STAMPS


@frozen
class Snapshot:
    config: Config
    now: int
    slots: Sequence[Ad] = ()
    jobs: Sequence[Ad] = ()
    userprio: Sequence[Ad] = ()  # as `condor_userprio -long` prints them, with or without `-modular`


def dump_time(*dumps: Sequence[Ad]) -> int | None:
    """When the first of these dumps that tells its time was taken."""
    for keys in (_STAMPS, _FALLBACK_STAMPS):
        for ads in dumps:
            stamps = [stamp for key in keys for ad in ads if type(stamp := ad.get(key)) is int]
            if stamps:
                return max(stamps)
    return None
