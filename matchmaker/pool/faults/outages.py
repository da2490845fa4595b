"""A machine that falls silent: its ads go stale, and each shadow waits out its job's lease."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from classad.ad import Attributes
from classad.diagnostics import InputError
from classad.vocabulary import VacateReason
from matchmaker.pool.pool import Pool
from matchmaker.pool.wiring import ActiveClaim
from schedd.claims import MatchRecord
from schedd.records import EventName
from startd.startd import Startd

_RECONNECT_FAILED: Final = 1008
_KEEPALIVE_PROBES: Final = 5 * 5  # seconds: five probes, five seconds apart
_MISSED_UPDATES: Final = 3
_CONNECT_TIMEOUT: Final = 20  # seconds for which each try to reconnect goes on (lease-crash)


class Outage:
    """In a crash the jobs die and the startd later starts afresh. Otherwise they go on unheard."""

    def __init__(self, pool: Pool, name: str, is_crash: bool) -> None:
        self._pool, self._name, self._is_crash = pool, name, is_crash
        self._collector = pool.cycles.collector
        self._startd: Startd | None = None  # while it lasts
        self._unheard: list[_Unheard] = []

    def begin(self) -> None:
        pool, wiring, now = self._pool, self._pool.wiring, self._pool.loop.now
        if not self._collector.hears(self._name):
            raise InputError(f"{self._name} is out of reach already")
        if (timer := wiring.machines.get(self._name)) is None:
            return  # it has been shut down
        self._startd = startd = timer.daemon
        self._collector.lose(startd, now)
        for claim in startd.claims():
            if active := wiring.claims.get(claim):
                self._cut(active)
        if self._is_crash:
            startd.shut_down(now)
            del wiring.machines[self._name]
        wiring.arm(timer)
        wiring.deliver()
        pool.at(self._forgotten_at(startd), self._forget)

    def _cut(self, active: ActiveClaim) -> None:
        if isinstance(earlier := active.shadow, _Unheard):
            self._unheard.append(earlier)
        elif active.match.attempt:
            self._unheard.append(_Unheard(self._pool, active))
        else:
            active.schedd.closed(active.match, self._pool.loop.now)
            active.startd.release(active.claim, self._pool.loop.now)

    def _forgotten_at(self, startd: Startd) -> int:
        """Once in each lifetime the collector drops the ads that are older than that."""
        pool = self._pool
        lifetime = max(1, pool.config.view("COLLECTOR").integer("CLASSAD_LIFETIME"))
        heard = pool.elapsed - (pool.loop.now - startd.last_update(pool.loop.now))
        return max(pool.elapsed, (heard // lifetime + 2) * lifetime)

    def _forget(self) -> None:
        if self._startd:
            self._collector.forget(self._name)
            self._pool.cycles.expect_change()

    def end(self) -> None:
        pool, startd, now = self._pool, self._startd, self._pool.loop.now
        if startd is None:
            return
        self._startd = None
        self._collector.regain(self._name)
        if self._is_crash:
            pool.start_startd(self._name, startd.settings)
            if startd.attributes:
                pool.set_attributes(self._name, startd.attributes)
        else:
            startd.advertise(now)
            for each in self._unheard:
                each.heal(now)
            pool.wiring.deliver()


class _Unheard:
    """A job whose shadow hears nothing. This takes the schedd's place in the claim, and keeps the news."""

    def __init__(self, pool: Pool, active: ActiveClaim) -> None:
        job, run = active.match.job, active.match.attempt
        assert job and run
        self._pool, self._active, self._schedd, self._job = pool, active, active.schedd, job
        self._news: list[Callable[[int], object]] = []
        self._was_evicted = self._is_noticed = self._is_over = self._is_trying = False
        self._tries, self._duration = 0, job.number("jobleaseduration")
        active.shadow = self
        del pool.wiring.starters[active.match]

        # The lease runs from the starter's last update. The shadow learns of the loss from its socket.
        config, settings, age = (
            self._schedd.config.view("SHADOW"),
            active.startd.settings,
            pool.loop.now - run.started,
        )
        interval = max(1, settings.config.integer("STARTER_UPDATE_INTERVAL"))
        heard = pool.elapsed - min(age, (age - settings.first_report) % interval)
        silence = _MISSED_UPDATES * interval
        if (keepalive := config.integer("TCP_KEEPALIVE_INTERVAL")) > 0:
            silence = min(silence, keepalive + _KEEPALIVE_PROBES)
        self._expires = heard + self._duration
        self._longest_delay = max(1, config.integer("RECONNECT_BACKOFF_CEILING"))
        pool.at(max(heard + silence, pool.elapsed + _KEEPALIVE_PROBES), self._notice)
        if self._duration > 0:
            pool.at(pool.elapsed + self._duration, self._claim_expires)

    def closed(self, match: MatchRecord, now: int) -> None:
        self._news.insert(0, partial(self._schedd.closed, match))  # first, so that no job is sent to it

    def suspended(self, match: MatchRecord, is_suspended: bool, now: int) -> None:
        self._news.append(partial(self._schedd.suspended, match, is_suspended))

    def uses(self, match: MatchRecord, memory: int, now: int) -> Attributes:
        self._news.append(partial(self._schedd.uses, match, memory))
        return {}

    def exited(self, match: MatchRecord, exit_code: int, now: int) -> None:
        self._news.append(partial(self._schedd.exited, match, exit_code))

    def evicted(self, match: MatchRecord, cause: VacateReason, now: int) -> None:
        self._was_evicted = True

    def _is_silent(self) -> bool:
        return not self._pool.cycles.collector.hears(self._active.startd.name)

    def _is_gone(self) -> bool:
        """Whether there is nothing to reconnect to. A starter whose job has exited waits to say so."""
        active = self._active
        return self._was_evicted or not active.startd.is_up or bool(active.match.stop and not active.process)

    def heal(self, now: int) -> None:
        """A connection outlives a break that ends before the shadow notices."""
        if self._is_trying:
            self._connect()
        elif not (self._is_over or self._is_noticed or self._is_gone()):
            self._resume(now)

    def _claim_expires(self) -> None:
        if not self._is_over and self._is_silent():
            self._was_evicted = True
            self._release()

    def _release(self) -> None:
        active = self._active
        active.startd.release(active.claim, self._pool.loop.now)
        self._pool.wiring.arm(active.timer)

    def _log(self, event: EventName, text: str = "") -> None:
        self._schedd.note_connection(self._active.match, event, text, self._pool.loop.now)

    def _notice(self) -> None:
        if self._is_over:
            return
        if self._duration <= 0:
            self._give_up("Reconnect is not supported")
            return
        self._is_noticed = True
        self._log("disconnected", "Socket between submit and execute hosts closed unexpectedly")
        self._try_again(0)

    def _try(self) -> None:
        self._tries += 1
        if self._is_silent():
            self._is_trying = True
            self._pool.at(self._pool.elapsed + _CONNECT_TIMEOUT, self._time_out)
        else:
            self._connect()

    def _connect(self) -> None:
        self._is_trying = False
        if self._is_gone():
            self._give_up("Job not found at execution machine")
        else:
            self._log("reconnected")
            self._resume(self._pool.loop.now)

    def _time_out(self) -> None:
        if self._is_trying:
            self._is_trying = False
            self._try_again(min(2 ** min(self._tries + 2, 32), self._longest_delay))

    def _try_again(self, delay: int) -> None:
        if (left := self._expires - self._pool.elapsed) > 0:
            self._pool.at(self._pool.elapsed + min(delay, left), self._try)
        else:
            self._give_up(f"Job disconnected too long: JobLeaseDuration ({self._duration} seconds) expired")

    def _resume(self, now: int) -> None:
        active, self._is_over = self._active, True
        active.shadow = self._schedd
        self._pool.wiring.starters[active.match] = active
        if active.match.stop:
            active.startd.deactivate(active.claim, now)
        for tell in self._news:
            tell(now)

    def _give_up(self, why: str) -> None:
        match, now, self._is_over = self._active.match, self._pool.loop.now, True
        self._log("reconnect_failed", why)
        self._schedd.closed(match, now)
        self._schedd.evicted(match, VacateReason(why, _RECONNECT_FAILED), now)
        self._release()
