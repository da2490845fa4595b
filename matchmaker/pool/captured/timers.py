"""Where the timers of a captured pool's daemons were. One past tick tells the next."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Final

from classad.ad import Ad
from classad.values import as_str
from matchmaker.snapshot import Snapshot

_REMEMBERED: Final = 86_400  # seconds; a timer drifts, so an older tick tells nothing


def _latest(stamps: Iterable[object], now: int) -> int | None:
    return max(
        (each for each in stamps if type(each) is int and now - _REMEMBERED < each <= now), default=None
    )


def _of_kind(snapshot: Snapshot, kind: str) -> Iterator[Ad]:
    return (ad for ad in snapshot.daemons if ad.expr("mytype") == kind)


def last_cycle(snapshot: Snapshot, now: int) -> int | None:
    """A cycle begins by charging each user, and the negotiator's own ad is sent only now and then."""
    stamps = [ad.expr("lastnegotiationcycletime0") for ad in _of_kind(snapshot, "Negotiator")]
    for ad in snapshot.userprio:
        stamps += [
            value for key, value in ad.flat().items() if key.startswith(("lastupdate", "lastusagetime"))
        ]
    return _latest(stamps, now)


def asked_for_a_cycle(snapshot: Snapshot, since: int) -> bool:
    """A submission does, and one after the last cycle is still owed it."""
    return any(type(submitted := job.expr("qdate")) is int and submitted > since for job in snapshot.jobs)


def last_count(snapshot: Snapshot, schedd: str, now: int) -> int | None:
    """A schedd sends its ad each time that it counts its jobs."""
    own = [ad for ad in _of_kind(snapshot, "Scheduler") if ad.expr("name") == schedd]
    return _latest([ad.expr("mycurrenttime") for ad in own], now)


def last_defrag_poll(snapshot: Snapshot, now: int) -> int | None:
    """It drains only as it polls, and polls as it starts."""
    drained = [
        slot for slot in snapshot.slots if as_str(slot.expr("drainreason"), "Defrag").startswith("Defrag")
    ]
    started = [ad.expr("daemonstarttime") for ad in _of_kind(snapshot, "Defrag")]
    return _latest([*started, *(slot.expr("lastdrainstarttime") for slot in drained)], now)
