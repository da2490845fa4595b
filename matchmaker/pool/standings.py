"""What each submitter and group holds and asks for, for a run's samples."""

from __future__ import annotations

from collections.abc import Iterable
from operator import add
from typing import Any

from matchmaker.accounting.accountant import Accountant
from matchmaker.pool.records import Standing
from schedd.queue import Queue


def standings(queues: Iterable[Queue], accountant: Accountant) -> list[Standing]:
    """A submitter's jobs on all schedds count together."""
    held: dict[str, Any] = {}
    for queue in queues:
        figures, name = (queue.running_weight, queue.running, queue.idle), queue.name
        held[name] = tuple(map(add, held[name], figures)) if name in held else figures
    priority = accountant.priority
    found = [
        (name, 0, usage, running, idle, priority(name), 0.0) for name, (usage, running, idle) in held.items()
    ]
    if not accountant.groups:
        return found
    members = {group: [(0.0, 0, 0)] for group in accountant.groups.all}
    for name, figures in held.items():
        members[accountant.accounts[name].group].append(figures)
    for group, some in members.items():
        usage, running, idle = map(sum, zip(*some, strict=True))
        found.append((group.name, 1, usage, running, idle, 0.0, group.quota))
    return found
