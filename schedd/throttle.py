"""The pause between the starts of jobs: `JOB_START_DELAY`, `JOB_START_COUNT` and `next_job_start_delay`.

The slot is claimed meanwhile. A job that takes over a claim as another ends does not wait
(timelines/schedd-start-delay).
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from classad.evaluate import Env, attribute
from classad.values import as_int
from schedd.claims import MatchRecord

if TYPE_CHECKING:
    from classad.config import Config


class StartThrottle:
    def __init__(self, config: Config, env: Env) -> None:
        self._env = env
        self._in_burst, self._wish = -1, 0  # the first burst is whole
        self._waiting = deque[MatchRecord]()
        self.due: float = math.inf
        self.configure(config)

    def configure(self, config: Config) -> None:
        self.delay = max(0, config.integer("JOB_START_DELAY"))
        self._burst = config.integer("JOB_START_COUNT")
        self._longest_wish = config.integer("MAX_NEXT_JOB_START_DELAY") or math.inf

    def _next_delay(self) -> int:
        self._in_burst += 1
        delay, self._wish = self._wish, 0
        if self._in_burst < self._burst:
            return delay
        self._in_burst = 0
        return max(delay, self.delay)

    def admits(self, match: MatchRecord) -> bool:
        """Whether the match's job starts now. Otherwise `released` gives it later."""
        if self.due == math.inf:
            if not (self.delay or self._wish) or not (delay := self._next_delay()):
                return True
            self.due = self._env.now + delay
        match.is_throttled = True
        self._waiting.append(match)
        return False

    def released(self) -> Iterator[MatchRecord]:
        """Start each before asking for the next, as it may wish for a delay."""
        while self.due <= self._env.now and self._waiting:
            match = self._waiting.popleft()
            match.is_throttled = False
            if match.job:
                yield match
                if self._waiting:
                    self.due = self._env.now + self._next_delay()
        if not self._waiting:
            self.due = math.inf

    def note_wish(self, match: MatchRecord) -> None:
        """A job that has a NextJobStartDelay starts."""
        assert match.job
        wish = as_int(attribute(match.job.ad, "nextjobstartdelay", match.slot_ad(), self._env))
        self._wish = max(self._wish, int(min(wish, self._longest_wish)))
