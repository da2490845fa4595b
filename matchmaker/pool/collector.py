"""The collector: the ads that the startds last sent, for the negotiator, defrag and `status`.

It stores none while it can hear a machine, since the startd can build what it sent (`startd/updates.py`).
The negotiator is told only of the slots that were sent since its last cycle, and of those in which a periodic
update has changed something that it reads.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Mapping

from classad.ad import Ad
from matchmaker.negotiator import Negotiator
from matchmaker.pool.wiring import DaemonTimer
from startd.names import split_name
from startd.slot import NEVER, Slot
from startd.startd import Startd
from startd.updates import Occupant, Subscription


class _Calendar:
    """The slots to read again, each at one second."""

    def __init__(self) -> None:
        self.due: dict[Slot, float] = {}
        self._slots: dict[float, dict[Slot, None]] = {}
        self._seconds: list[float] = []  # a heap

    def put(self, slot: Slot, second: float) -> None:
        if slot in self.due:
            del self._slots[self.due.pop(slot)][slot]
        if second < NEVER:
            if second not in self._slots:
                self._slots[second] = {}
                heapq.heappush(self._seconds, second)
            self.due[slot], self._slots[second][slot] = second, None

    def take(self, now: int) -> Iterator[Slot]:
        while self._seconds and self._seconds[0] <= now:
            for slot in self._slots.pop(heapq.heappop(self._seconds)):
                del self.due[slot]
                yield slot


class Collector:
    """With shortcuts the negotiator's ads have only what it reads, and most claimed slots give it none."""

    def __init__(
        self,
        negotiator: Negotiator,
        machines: Mapping[str, DaemonTimer[Startd]],
        touched: dict[Slot, None],
        shortcuts: bool,
    ) -> None:
        self._negotiator, self._machines, self.touched = negotiator, machines, touched
        self._subscription = self._subscribe(negotiator.slot_keys if shortcuts else None)
        self._calendar = _Calendar()
        self.silent: dict[str, dict[str, Ad]] = {}  # the last ads of each machine that is not heard

    def serve(self, negotiator: Negotiator, shortcuts: bool) -> None:
        """A new negotiator, which knows of no slot yet."""
        self._negotiator, self._calendar = negotiator, _Calendar()
        self._subscription = self._subscribe(negotiator.slot_keys if shortcuts else None)
        for timer in self._machines.values():
            timer.daemon.list_slots()
        for ad in [ad for ads in self.silent.values() for ad in ads.values()]:
            negotiator.update(ad)

    def _subscribe(self, keys: frozenset[str] | None) -> Subscription:
        return Subscription(keys, self._negotiator.needs_claimed_ads, self._negotiator.further_keys)

    def want(self, keys: set[str] | None) -> None:
        """Name slot attributes that jobs read; None is all. The next `update` adds any that are new."""
        wanted = self._subscription.keys
        if wanted is not None and (keys is None or not keys <= wanted):
            self._subscription = self._subscribe(None if keys is None else wanted | keys)
            for timer in self._machines.values():
                timer.daemon.list_slots()

    @property
    def moves_accounts(self) -> bool:
        """Whether a periodic update may change who is charged what, so that a cycle matters with no job."""
        return bool(self._calendar.due) and (
            self._negotiator.is_constrained or self._subscription.weights_move
        )

    def update(self, now: int) -> None:
        """Bring the negotiator up to date."""
        negotiator, touched, calendar = self._negotiator, self.touched, self._calendar
        read, due, silent = self._subscription.read, calendar.due, self.silent
        for slot, second in self._subscription.disturbed_by(touched):
            if slot not in touched and slot.phase:
                calendar.put(slot, min(second, due.get(slot, NEVER)))
        touched.update(dict.fromkeys(calendar.take(now)))
        for slot in [slot for slot in touched if not slot.phase]:  # first, since a name may be in use again
            if not (silent and split_name(slot.name)[1] in silent):
                negotiator.remove(slot.name)
            if due:
                calendar.put(slot, NEVER)
        for slot in touched:
            if not slot.phase or (silent and split_name(slot.name)[1] in silent):
                continue
            sent, until = read(slot, now)
            if isinstance(sent, Occupant):
                negotiator.occupy(slot.name, *sent)
            else:
                negotiator.update(sent)
            if due or until < NEVER:
                calendar.put(slot, until)
        touched.clear()

    def ads(self, now: int) -> list[Ad]:
        """As `condor_status -long` prints them."""
        return [ad for _, ads in self.query(now) for ad in ads]

    def query(
        self, now: int, keys: frozenset[str] | None = None, only_partitionable: bool = False
    ) -> Iterator[tuple[str, list[Ad]]]:
        """Each machine's ads, with at least these attributes and what they read."""
        for name, timer in self._machines.items():
            if name not in self.silent:
                yield name, timer.daemon.sent_ads(now, keys, only_partitionable)
        for name, ads in self.silent.items():
            yield name, [ad for ad in ads.values() if not only_partitionable or "partitionableslot" in ad]

    def hears(self, machine: str) -> bool:
        return machine not in self.silent

    def lose(self, startd: Startd, now: int) -> None:
        """No more is heard from it. Its ads are kept whole, since later jobs may read any of them."""
        self.update(now)
        self.silent[startd.name] = ads = {str(ad.expr("name")): ad for ad in startd.sent_ads(now)}
        for ad in ads.values():
            self._negotiator.update(ad)

    def forget(self, machine: str) -> None:
        """Drop a silent machine's ads."""
        for name in self.silent[machine]:
            self._negotiator.remove(name)
        self.silent[machine] = {}

    def regain(self, machine: str) -> None:
        self.forget(machine)
        del self.silent[machine]
