"""When the schedd counts its jobs, and the ads in which it tells the collector.

It counts when something asks for a negotiation cycle, though not twice in `SCHEDD_MIN_INTERVAL`, and else
every `SCHEDD_INTERVAL`. The negotiator goes by the last count. An eviction asks for no cycle, so a submitter
whose only job is evicted 10 s after a count has "no idle jobs" for 290 s more.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from classad.evaluate import Env
from schedd.autocluster import SubmitterAd
from schedd.queue import Queue

if TYPE_CHECKING:
    from classad.config import Config


class SubmitterAds:
    """While no job waits and nothing changes, the counts are left out: each would repeat the last."""

    def __init__(self, config: Config, env: Env) -> None:
        self._env = env
        self.configure(config)
        self.sent_at = env.now - self._gap
        self.due: float = math.inf
        self.cycle_request: int | None = None  # when it asks for a cycle; its reader resets it
        self.last_real_count: int | None = None  # of a captured schedd, whose beat the timer keeps
        self._requested: float = math.inf
        self._changed: dict[Queue, None] = {}

    def configure(self, config: Config) -> None:
        self._interval = max(1, config.integer("SCHEDD_INTERVAL"))
        self._gap = min(self._interval, config.integer("SCHEDD_MIN_INTERVAL"))
        self._asks_for_cycles = config.boolean("SCHEDD_SEND_RESCHEDULE")

    def touch(self, queue: Queue) -> None:
        """A submitter's counts have changed."""
        self._changed[queue] = None
        if self.due == math.inf:
            self._set_timer()

    def _set_timer(self) -> None:
        """The timer's count follows a cycle of the same second, so it is taken as the next second begins."""
        left_out = max(0, self._env.now - 1 - self.sent_at) // self._interval
        self.sent_at += left_out * self._interval
        self.due = self.sent_at + self._interval + 1

    def request(self) -> None:
        """There is new work. All that is submitted in one second goes into one count."""
        now = self._env.now
        if self.due == math.inf:
            self._set_timer()
        self._requested = now if self.sent_at == now else max(now, self.sent_at + self._gap)
        if self._asks_for_cycles:
            self.cycle_request = self._requested
        self.due = min(self.due, self._requested)

    def send(self, goes_on: bool) -> None:
        """At `due`. Unless it `goes_on`, the timer rests until the next change."""
        for queue in self._changed:
            queue.advertised = SubmitterAd(
                queue.waiting, queue.running, queue.waiting_weight, queue.running_weight, queue.held
            )
        self._changed.clear()
        self.sent_at = self._env.now if self._requested <= self._env.now else self._env.now - 1
        if self.last_real_count is not None:
            self.sent_at, self.last_real_count = self.last_real_count, None
        self._requested = self.due = math.inf
        if goes_on:
            self._set_timer()
