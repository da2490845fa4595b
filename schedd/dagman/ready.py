"""The nodes that DAGMan may submit, in the order in which it takes them.

Higher priority goes first, and then whichever became ready first. At every scan the real DAGMan takes out the
nodes whose category is full and puts each back at the front, which turns their order round. So of nodes 5 to
24, an even scan takes 5 next and an odd one 24 (the recorded `dagman` load). Here they wait aside, and the
scan's number says from which end they leave, so a scan costs only what it submits.
"""

from __future__ import annotations

import heapq
from collections import Counter, deque
from collections.abc import Mapping

from schedd.dagman.dag import DagNode


class ReadyNodes:
    def __init__(self, max_jobs: Mapping[str, int]) -> None:
        self._max_jobs = max_jobs
        self._submitted = Counter[str]()  # by category
        self._heap: list[tuple[int, int, DagNode]] = []
        self._turn = 0
        self._aside: dict[str, dict[int, deque[DagNode]]] = {}  # by category and priority
        self._priorities: dict[str, list[int]] = {}  # a heap of those, negated
        self._reopened: dict[str, None] = {}  # categories that have nodes aside, and room again
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def may_give_one(self) -> bool:
        return bool(self._heap or self._reopened)

    def add(self, node: DagNode, first: bool = False) -> None:
        self._count += 1
        self._push(node, first)

    def _push(self, node: DagNode, first: bool) -> None:
        self._turn += 1
        heapq.heappush(self._heap, (-node.priority, -self._turn if first else self._turn, node))

    def take(self, scan: int) -> DagNode | None:
        """The next node whose category has room."""
        while self._reopened:
            self._bring_back(self._reopened.popitem()[0], scan)
        while self._heap:
            node = heapq.heappop(self._heap)[2]
            if self._room(node.category) > 0:
                self._count -= 1
                return node
            self._set_aside(node, scan)
        return None

    def _room(self, category: str) -> int:
        return self._max_jobs[category] - self._submitted[category] if category in self._max_jobs else 1

    def _set_aside(self, node: DagNode, scan: int) -> None:
        lines = self._aside.setdefault(node.category, {})
        if node.priority not in lines:
            lines[node.priority] = deque()
            heapq.heappush(self._priorities.setdefault(node.category, []), -node.priority)
        line = lines[node.priority]
        (line.appendleft if scan % 2 else line.append)(node)

    def _bring_back(self, category: str, scan: int) -> None:
        lines, priorities, nodes = self._aside[category], self._priorities[category], list[DagNode]()
        while priorities and len(nodes) < self._room(category):
            line = lines[-priorities[0]]
            nodes.append(line.pop() if scan % 2 else line.popleft())
            if not line:
                del lines[-heapq.heappop(priorities)]
        for node in reversed(nodes):
            self._push(node, first=True)

    def submitted(self, node: DagNode) -> None:
        self._submitted[node.category] += 1

    def left_the_queue(self, node: DagNode) -> None:
        self._submitted[node.category] -= 1
        if self._aside.get(node.category):
            self._reopened[node.category] = None
