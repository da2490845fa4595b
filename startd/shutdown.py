"""A startd that ends itself, as a glidein does: STARTD_NOCLAIM_SHUTDOWN, DAEMON_SHUTDOWN and its fast twin.

The first is checked at each periodic update, and the other two in each ad as it is sent.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from classad.evaluate import evaluate
from classad.references import reads
from classad.values import is_true
from startd import publish, updates

if TYPE_CHECKING:
    from startd.machine import Machine


class ShutdownReason(NamedTuple):
    knob: str
    is_fast: bool = False


class Shutdown:
    def __init__(self, machine: Machine) -> None:
        self._checked = machine.started - 1
        self._last_in_use = machine.started
        self.reason: ShutdownReason | None = None  # once it has begun

    def due(self, machine: Machine) -> int:
        """An ad goes out a second after its change."""
        changed = machine.history.latest
        return changed + 1 if changed > self._checked else machine.timers.next_update(self._checked + 1)

    def check(self, machine: Machine) -> ShutdownReason | None:
        """Why the startd begins to shut down at this instant, if it does."""
        settings, now = machine.settings, machine.env.now
        since, self._checked = self._checked, now - 1
        if self.reason is None and machine.timers.last_update(now) == now:
            if machine.claims:
                self._last_in_use = now
            if 0 < settings.noclaim_shutdown < now - self._last_in_use:
                self.reason = ShutdownReason("STARTD_NOCLAIM_SHUTDOWN")
                return self.reason
        sent = [slot for slot in machine.slots.values() if updates.last_sent(slot, now) > since]
        for knob, expr in settings.daemon_shutdown.items():
            found, is_fast = reads(expr), knob == "DAEMON_SHUTDOWN_FAST"
            for slot in sent if self.reason is None or is_fast else ():
                keys = None if found.unknown else slot.slot_config.changing(found.every)
                if is_true(evaluate(expr, publish.published(slot, keys), None, machine.env)):
                    self.reason = ShutdownReason(knob, is_fast)
                    return self.reason
        return None
