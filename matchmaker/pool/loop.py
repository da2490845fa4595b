"""The clock of a pool: a heap of things to do, by time, phase and the order in which they were asked for."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from itertools import count
from typing import Any, Final, TypeVar

from classad.diagnostics import InputError

# The phases of one second. A job ends after the cycle, since in a real pool it started just after one.
POLL, PERIODIC, COMMAND, CYCLE, EXIT, SAMPLE = range(6)
MAX_AT_ONE_INSTANT: Final = 2_000_000
_Argument = TypeVar("_Argument")
_PAGE: Final = 256  # seconds


class Loop:
    def __init__(self, now: int) -> None:
        self.now = now
        self.phase = COMMAND
        self.steps = 0
        self.on_second_over: Callable[[], object] | None = None  # called just before the clock moves
        # One heap for each few minutes, since a large heap is mostly outside the processor's cache.
        self._pages: dict[int, list[tuple[int, int, int, Callable[[Any], object], Any]]] = {}
        self._page_numbers: list[int] = []  # a heap too
        self._sequence = count()

    def call(
        self, time: int, phase: int, action: Callable[[_Argument], object], argument: _Argument, turn: int = 0
    ) -> None:
        """A `turn` fixes the order within a phase, whenever the call was asked for."""
        page = time // _PAGE
        if page not in self._pages:
            self._pages[page] = []
            heapq.heappush(self._page_numbers, page)
        heapq.heappush(self._pages[page], (time, phase, turn << 48 | next(self._sequence), action, argument))

    @property
    def next_time(self) -> int | None:
        """When the next thing is to be done."""
        return self._pages[self._page_numbers[0]][0][0] if self._page_numbers else None

    def run_until(self, end: int, after_each: Callable[[], object]) -> None:
        self._run_until(end, after_each)

    def _run_until(self, end: int, after_each: Callable[[], object]) -> None:
        pages, numbers, limit = self._pages, self._page_numbers, self.steps + MAX_AT_ONE_INSTANT
        while numbers and (heap := pages[numbers[0]])[0][0] <= end:
            time, self.phase, _, action, argument = heapq.heappop(heap)
            if not heap:
                del pages[heapq.heappop(numbers)]
            self.steps += 1
            if time != self.now:
                if self.on_second_over:
                    self.on_second_over()
                self.now, limit = time, self.steps + MAX_AT_ONE_INSTANT
            elif self.steps > limit:
                raise InputError(
                    f"the clock cannot advance: {_describe(argument)} comes round for ever at one instant"
                )
            action(argument)
            after_each()
        if end > self.now and self.on_second_over:
            self.on_second_over()
        self.now, self.phase = max(self.now, end), SAMPLE


def _describe(argument: object) -> str:
    return f"the callback {argument.__qualname__}" if hasattr(argument, "__qualname__") else str(argument)
