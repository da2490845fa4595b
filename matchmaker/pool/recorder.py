"""Taking down each ad of a pool as it changes, so that a stored run shows any second as `snapshot` would."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Final

from classad.ad import EMPTY, Ad
from classad.versions import GONE, MEMBER, Version, formula
from matchmaker.accounting.versions import AccountVersions
from matchmaker.pool.loop import SAMPLE
from schedd.versions import JobVersions
from startd.machine import Machine
from startd.versions import SlotVersions

if TYPE_CHECKING:
    from matchmaker.pool.pool import Pool

# The accountant's clock stands at the last cycle. While cycles are left out it goes on by their timer.
_CLOCK_KEYS: Final = ("@at", "@last", "@interval", "@left_out")
_CLOCK: Final = "@left_out ? max({@at, @last + max({0, time() - @last}) / @interval * @interval}) : @at"


class Recorder:
    """Make it before the pool is played. It only watches: the run is the same without it."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._cycles = pool, pool.cycles
        self._startds = pool.wiring.from_startds
        self._slots = SlotVersions(self._await_update)
        self._schedds: list[JobVersions] = []
        self._accounts = AccountVersions(pool.cycles.accountant)
        self._jobs: list[Version] = []
        self._history: list[Version] = []
        self._userprio: list[Version] = []
        self._silent: list[Version] = []
        self._unheard: dict[str, dict[str, Ad]] = {}
        self._awaited: set[Machine] = set()
        self._clock_base = {"=@now": formula(_CLOCK)}
        self._negotiated: tuple[object, ...] = ()
        self._startds.watcher = self._slots.note
        pool.loop.on_second_over = self._end_second
        pool.wiring.from_schedds.is_recorded = True
        self._meet_schedds()

    @property
    def reach(self) -> int:
        """For how many seconds a slot's ad may go on showing an earlier moment."""
        return self._slots.reach

    def take(self, is_last: bool = False) -> dict[str, list[Version]]:
        """What is new, by kind. Only the last call has the present second."""
        if is_last:
            self._end_second()
        taken = {
            "slots": self._slots.versions,
            "silent": self._silent,
            "jobs": self._jobs,
            "history": self._history,
            "userprio": self._userprio,
        }
        self._slots.versions, self._silent, self._jobs, self._history, self._userprio = [], [], [], [], []
        return taken

    def _end_second(self) -> None:
        cycles, second, schedds = self._cycles, self._pool.loop.now, self._pool.wiring.schedds
        if self._startds.changing:
            self._startds.move_to(second)
        if len(schedds) > len(self._schedds):
            self._meet_schedds()
        for schedd in self._schedds:
            if schedd.altered:
                schedd.take(second, self._jobs, self._history)
        accountant = cycles.accountant
        negotiated = (
            accountant.now,
            cycles.next,
            accountant.changes,
            accountant.edits,
            len(accountant.accounts),
        )
        if negotiated != self._negotiated:
            self._negotiated = negotiated
            clock = (accountant.now, cycles.last, cycles.interval, cycles.next == math.inf)
            self._userprio.append((second, 0, _CLOCK_KEYS, clock, self._clock_base, EMPTY.names))
            self._accounts.take(second, self._userprio)
        if cycles.collector.silent != self._unheard:
            self._note_silences(second)

    def _meet_schedds(self) -> None:
        new = list(enumerate(self._pool.wiring.schedds.values()))[len(self._schedds) :]
        self._schedds += [JobVersions(timer.daemon, number) for number, timer in new]

    def _note_silences(self, second: int) -> None:
        """While a machine is silent, the collector's copies of its ads hide the slots as they really are."""
        before, self._unheard = self._unheard, dict(self._cycles.collector.silent)
        for name in before | self._unheard:
            old, new, id = before.get(name), self._unheard.get(name), self._slots.id_of(name)
            if old is not None and old is not new:
                self._silent += [(second, id + number * MEMBER, *GONE) for number in range(len(old) + 1)]
            if new is not None and old is not new:
                for number, ad in enumerate([Ad({"@silent": True}), *new.values()]):
                    keys, values = tuple(ad.attrs), tuple(ad.attrs.values())
                    self._silent.append((second, id + number * MEMBER, keys, values, ad.base, ad.names))

    def _await_update(self, machine: Machine) -> None:
        if machine not in self._awaited:
            self._awaited.add(machine)
            self._sample_later(machine)

    def _sample_later(self, machine: Machine) -> None:
        loop = self._pool.loop
        loop.call(self._slots.next_sample(machine, loop.now), SAMPLE, self._sample, machine)

    def _sample(self, machine: Machine) -> None:
        if self._slots.take_sample(machine, self._pool.loop.now):
            self._sample_later(machine)
        else:
            self._awaited.remove(machine)
