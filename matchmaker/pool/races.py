"""The order in which startds answer the claims of one cycle.

A schedd sends all its claims at once, and each answer brings leftovers for which it picks its next job. So
the startd that answers first decides how jobs pack, and two real runs of one workload differ.
"""

from __future__ import annotations

import heapq
import math
from hashlib import blake2b
from itertools import count
from typing import Generic, TypeVar

_T = TypeVar("_T")


class ClaimRace(Generic[_T]):
    """With seed 0 claims are answered in the order sent. With another, each takes a drawn time.

    A draw depends only on the seed, the second and the slot, so a part of the claims keeps its order alone.
    """

    def __init__(self, seed: int, now: int) -> None:
        self._occasion = f"{seed}/{now}" if seed else None
        self._answers: list[tuple[float, int, _T]] = []  # a heap
        self._sent = count()
        self._busy_until: dict[str, float] = {}  # a slot answers its own claims in turn

    def send(self, slot: str, claim: _T) -> None:
        arrives = 0.0
        if self._occasion:
            after = self._busy_until.get(slot, 0.0)
            digest = blake2b(f"{self._occasion}/{slot}/{after:.6f}".encode(errors="replace"), digest_size=4)
            arrives = self._busy_until[slot] = after - math.log(
                (int.from_bytes(digest.digest()) + 0.5) / 2**32
            )
        heapq.heappush(self._answers, (arrives, next(self._sent), claim))

    def __bool__(self) -> bool:
        return bool(self._answers)

    def next_answered(self) -> _T:
        return heapq.heappop(self._answers)[2]
