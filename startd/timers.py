"""When a startd looks at its slots.

The update timer always runs: every UPDATE_INTERVAL the startd tries its policy and sends all its ads. The
poll timer only tries the policy, every POLLING_INTERVAL. It starts with a machine's first claim, and stops at
the first tick of either timer that finds no claim. So a machine whose last job leaves in a drain gets one
more poll, which completes the drain, and resumes only at its next update (drain-resumes-late).
"""

from __future__ import annotations

from attrs import define

from startd.slot import NEVER


@define
class Timers:
    update_interval: int
    polling_interval: int
    updates_from: int  # the second of an update that is past
    polls_from: int = 0  # when the poll timer was started
    polls_until: float = -NEVER  # the tick that stops it
    extra: float = NEVER  # one more update, a second after a reconfiguration

    def last_update(self, now: int) -> int:
        return now - (now - self.updates_from) % self.update_interval

    def next_update(self, now: int) -> int:
        """The first after this second."""
        return int(min(self.last_update(now) + self.update_interval, self.extra))

    def first_tick(self, earliest: int) -> int:
        """Of either timer, from this second on."""
        update = earliest + (self.updates_from - earliest) % self.update_interval
        poll = earliest + (self.polls_from - earliest) % self.polling_interval
        return poll if poll < update and poll <= self.polls_until else update

    def start_polling(self, now: int) -> None:
        if self.polls_until <= now:
            self.polls_from = now
        self.polls_until = NEVER

    def stop_polling(self, now: int) -> None:
        """The last claim has ended, which the next tick will notice."""
        self.polls_until = self.first_tick(now + 1)

    def reconfigure(self, now: int) -> None:
        self.polls_from, self.extra = now, now + 1
