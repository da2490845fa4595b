"""What a startd tells the world."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Literal

from attrs import Factory, define

from classad.diagnostics import Diagnostic
from classad.vocabulary import VacateReason
from startd.claim import Claim
from startd.claim_checks import ClaimRefusal
from startd.records import SlotChange, Step
from startd.slot import Slot

if TYPE_CHECKING:
    from startd.machine import Machine


@define
class StartdMessage:
    """`granted` and `closed` are for the schedd, and the rest for the job, whose end is `job_exited`."""

    kind: Literal["granted", "closed", "suspend", "continue", "vacate", "kill"]
    claim: Claim
    cause: VacateReason | None = None  # of vacate and kill
    grace: int = 0  # seconds after which a job that is still vacating is killed


@define
class StartdOutbox:
    """Its reader empties it. Many startds may share one."""

    messages: deque[StartdMessage] = Factory(deque)
    changes: list[SlotChange] = Factory(list)  # take it with `take_changes`
    warnings: list[Diagnostic] = Factory(list)
    refusals: list[ClaimRefusal] | None = None  # give it a list to hear why claims and jobs are refused
    touched: dict[Slot, None] = Factory(dict)  # slots whose ads have changed, deleted ones too
    warned: dict[Hashable, None] = Factory(dict)  # what has been looked into, so that a warning comes once
    departed: list[str] = Factory(list)  # machines that have shut themselves down
    # Called when a second is over, for each machine that changed in it, with the slots that did.
    watcher: Callable[[int, Iterable[Slot]], object] | None = None
    second: int = 0  # that of the latest command
    changing: list[Machine] = Factory(list)  # those that have changed in it
    _of_instant: dict[Slot, SlotChange] = Factory(dict)  # those to which more steps may yet be added

    def move_to(self, now: int) -> None:
        """Finish the latest second, before a command of a later one."""
        for machine in self.changing:
            if self.watcher:
                self.watcher(self.second, machine.history.changed)
            machine.history.end_second(machine)
        self.second, self.changing, self._of_instant = now, [], {}

    def note_steps(self, slot: Slot, path: tuple[Step, ...], now: int) -> None:
        if slot in self._of_instant:
            self._of_instant[slot].path += path
        else:
            self._of_instant[slot] = change = SlotChange(now, slot.name, path)
            self.changes.append(change)

    def take_changes(self) -> list[SlotChange]:
        changes, self.changes, self._of_instant = self.changes, [], {}
        return changes
