"""Which processes descend from which job, as condor_procd keeps track.

A family's first process gets a variable that names the family. A process belongs to it if it has that
variable, is in the session of a member, or is a member's child. So `setsid sleep 9 &` and `env -i sleep 9 &`
are both found after their parent has gone. Each process is looked at once, when it is first seen.
"""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil


class ProcessFamilies:
    def __init__(self, variable: str, strangers: Iterable[int] = ()) -> None:
        self.variable = variable
        self._seen = set(strangers)
        self._members: dict[int, tuple[psutil.Process, str]] = {}
        self._sessions: dict[int, str] = {}

    def add(self, pid: int, family: str) -> None:
        """A child of ours, which therefore exists until we wait for it."""
        self._members[pid] = (psutil.Process(pid), family)
        self._seen.add(pid)

    def add_session(self, leader: int, family: str) -> None:
        """The same, if it leads a session. Call `kill` as soon as it has been waited for."""
        self._sessions[leader] = family
        self._seen.discard(leader)

    def members(self, family: str | None = None) -> list[psutil.Process]:
        """None is all families."""
        present = set(psutil.pids())
        for pid in self._members.keys() - present:
            del self._members[pid]
        for pid in sorted(present - self._seen):  # parents mostly come first
            with suppress(psutil.Error, OSError):
                self._place(psutil.Process(pid))
        self._seen = present
        return [process for process, own in self._members.values() if family in (None, own)]

    def _place(self, process: psutil.Process) -> None:
        session = os.getsid(process.pid)
        family = self._sessions.get(session)
        for pid in (process.ppid(), session):
            if pid in self._members and self._members[pid][0].is_running():  # else a stranger has its pid
                family = family or self._members[pid][1]
        if family := family or process.environ().get(self.variable):
            self._members[process.pid] = (process, family)

    def send(self, family: str | None, number: int) -> None:
        """To every member. One may start another meanwhile, so look again until none is new."""
        reached: set[psutil.Process] = set()
        while new := set(self.members(family)) - reached:
            reached |= new
            for process in new:
                with suppress(psutil.Error):
                    process.send_signal(number)
            if number not in (signal.SIGKILL, signal.SIGSTOP):  # they can go on starting others for ever
                break

    def kill(self, family: str) -> None:
        self.send(family, signal.SIGKILL)
        self._sessions = {leader: own for leader, own in self._sessions.items() if own != family}

    def end_all(self, grace: float) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            self.send(None, number)
            self.send(None, signal.SIGCONT)
            deadline = time.monotonic() + grace
            while any(map(_is_alive, self.members())) and time.monotonic() < deadline:
                time.sleep(0.01)

    def memory(self, family: str) -> int:
        """Bytes that are resident."""
        total = 0
        for process in self.members(family):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
