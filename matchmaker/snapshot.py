"""A pool at one moment: what the negotiator, `why` and the listing commands work from."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from classad.ad import Ad
from classad.diagnostics import Diagnostic

if TYPE_CHECKING:
    from classad.config import Config
    from matchmaker.doubts import Doubt

# Attributes that a daemon or tool stamps with the present time as it hands an ad over.
_STAMPS = ("mycurrenttime", "lastheardfrom", "servertime", "lastupdate")
_FALLBACK_STAMPS = ("enteredcurrentstatus", "qdate", "enteredcurrentactivity")
TIME_KEYS = _STAMPS + _FALLBACK_STAMPS
SAME_SITTING = 3600  # seconds between the dumps of one pool, at most


def inner_ads(ads: Iterable[Any]) -> Sequence[Ad]:
    """A program may give ClassAds, ads of the official bindings, or dicts."""
    listed = ads if isinstance(ads, Sequence) else list(ads)
    if all(issubclass(kind, Ad) for kind in set(map(type, listed))):
        return listed
    from classad.api.classad2 import inner_ad

    return list(map(inner_ad, listed))


@frozen
class Snapshot:
    config: Config
    now: int
    slots: Sequence[Ad] = field(default=(), converter=inner_ads)
    jobs: Sequence[Ad] = field(default=(), converter=inner_ads)
    # As `condor_userprio -long` prints them, with or without `-modular`.
    userprio: Sequence[Ad] = field(default=(), converter=inner_ads)
    # The negotiator's, the schedds' and defrag's own ads, and the submitters'.
    daemons: Sequence[Ad] = field(default=(), converter=inner_ads)
    # As `condor_qusers -long` prints them, with a ScheddName added.
    users: Sequence[Ad] = field(default=(), converter=inner_ads)
    doubts: Sequence[Doubt] = ()  # what a capture could not get


def once_each(slots: Sequence[Ad], jobs: Sequence[Ad]) -> tuple[Sequence[Ad], Sequence[Ad], list[Diagnostic]]:
    """Dumps that overlap list some slots or jobs twice. The newer ad of each counts."""
    kept = _newest(slots, lambda slot: slot.expr("name")), _newest(jobs, _job_identity)
    warnings = [
        Diagnostic(
            f"{what} that are listed again ({count:,}) count once, as their newest ad has them",
            None,
            "warning",
            "listed-twice",
        )
        for what, count in (("slots", len(slots) - len(kept[0])), ("jobs", len(jobs) - len(kept[1])))
        if count
    ]
    return *kept, warnings


def _job_identity(job: Ad) -> Hashable:
    """With no GlobalJobId to name its schedd, an id may be that of two jobs."""
    if (whole := job.expr("globaljobid")) is not None:
        return whole, job.expr("clusterid"), job.expr("procid")
    return None if "procid" not in job else tuple(map(job.expr, ("clusterid", "procid", "owner", "qdate")))


def _newest(ads: Sequence[Ad], identity: Callable[[Ad], Hashable]) -> Sequence[Ad]:
    keys = [identity(ad) or ad for ad in ads]
    if len(set(keys)) == len(keys):
        return ads
    newest: dict[Hashable, Ad] = {}
    for key, ad in zip(keys, ads, strict=True):
        if key not in newest or (dump_time([ad]) or 0) >= (dump_time([newest[key]]) or 0):
            newest[key] = ad
    return list(newest.values())


def dump_time(*dumps: Sequence[Ad]) -> int | None:
    """When these dumps were taken. An ad may be minutes old, so that is the latest time that any tells.

    A dump that is much later than the first that tells its time is from another day, and does not count.
    """
    for keys in (_STAMPS, _FALLBACK_STAMPS):
        found = [_stamps(inner_ads(ads), keys) for ads in dumps]
        if latest := [max(stamps) for stamps in found if stamps]:
            return max(time for time in latest if time <= latest[0] + SAME_SITTING)
    return None


def _stamps(ads: Sequence[Ad], keys: Sequence[str]) -> list[int]:
    """`ad.expr` of each key in each ad, with no call of Python for any."""
    own, bases, values = [ad.attrs for ad in ads], [ad.base for ad in ads], set[object]()
    for key in keys:
        values.update(map(dict.get, own, repeat(key), map(dict.get, bases, repeat(key))))
    return [value for value in values if type(value) is int]
