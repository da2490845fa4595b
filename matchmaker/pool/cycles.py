"""When the negotiator runs, and how its matches reach the schedds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING

from classad.ad import Ad
from classad.diagnostics import Diagnostic
from classad.values import as_str
from matchmaker import negotiator
from matchmaker.accounting.accountant import Accountant
from matchmaker.pool.collector import Collector
from matchmaker.pool.loop import CYCLE
from matchmaker.pool.wiring import DaemonTimer, Wiring
from schedd.claims import MatchRecord
from schedd.queue import Queue
from schedd.schedd import Schedd
from startd.claim import Client
from startd.names import split_name
from startd.startd import Startd

if TYPE_CHECKING:
    from classad.config import Config

_idle = attrgetter("idle")


class Cycles:
    """A cycle is left out while no job waits and no slot changes. The next still keeps to the timer."""

    def __init__(
        self, config: Config, wiring: Wiring, seed: int, warn: Callable[[Diagnostic], None], shortcuts: bool
    ) -> None:
        self.config = config = config.view("NEGOTIATOR")
        self.wiring, self.loop, self._warn, self._shortcuts = wiring, wiring.loop, warn, shortcuts
        self._seed = seed
        self.accountant = Accountant(config, self.loop.now)
        self.negotiator = negotiator.Negotiator(config, self.accountant, seed, shortcuts)
        self.collector = Collector(self.negotiator, wiring.machines, wiring.from_startds.touched, shortcuts)
        self._set_timers(config)
        self.last = self.loop.now - self.interval
        self.next: float = math.inf
        self.count = 0
        self.awaits_call = False  # whether the next cycle is left to `run_now`
        self._significant: frozenset[str] | None = None  # asking has the negotiator read all new ads
        self._read_by_jobs: list[set[str] | None] = []  # the slots' keys, for each schedd
        self._clients: dict[object, Client] = {}
        self._took_leftovers: set[str] = set()
        self._schedule(self.loop.now)

    def _set_timers(self, config: Config) -> None:
        self.gap = max(1, config.integer("NEGOTIATOR_CYCLE_DELAY"), config.integer("NEGOTIATOR_MIN_INTERVAL"))
        self.interval = max(self.gap, config.integer("NEGOTIATOR_INTERVAL"))

    def reconfigure(self, config: Config) -> None:
        """The priorities stay, and so does the time of the next cycle."""
        self.expect_change()
        self.config = config = config.view("NEGOTIATOR")
        self._set_timers(config)
        self.accountant.reconfigure(config, self.loop.now)
        self.negotiator = negotiator.Negotiator(config, self.accountant, self._seed, self._shortcuts)
        self.collector.serve(self.negotiator, self._shortcuts)
        self._read_by_jobs, self._clients = [], {}
        self.take_stock()

    def begin_with(self, userprio: Sequence[Ad], last: int | None = None, is_asked: bool = False) -> None:
        """For a captured pool: these priorities, and a first cycle only after the present second.

        It keeps to the timer of the real pool's `last` cycle, unless one `is_asked` for sooner.
        """
        self.accountant.load(userprio)
        now, self.next = self.loop.now, math.inf
        self.last = self.last + 1 if last is None else now - (now - last) % self.interval
        self._schedule(max(now + 1, self.last + (self.gap if is_asked else self.interval)))

    def take_stock(self) -> None:
        """Charge the slots that are claimed, and match nothing."""
        self._significant = None
        self._gather(self.loop.now)
        self.negotiator.cycle(self.loop.now, [])

    def _schedule(self, time: int) -> None:
        if time < self.next:
            self.next = time
            self.loop.call(time, CYCLE, self._run, "the negotiation cycle")

    def catch_up(self) -> None:
        """Count the cycles that were left out as having run."""
        if self.next == math.inf:
            latest = self.loop.now - (self.loop.phase <= CYCLE)
            self.last += max(0, latest - self.last) // self.interval * self.interval
            self.accountant.now = max(self.accountant.now, self.last)

    def notice_changes(self) -> None:
        """A submission or a release asks for a cycle soon. Any other change waits for the timer."""
        for timer in self.wiring.schedds.values():
            if (asked := timer.daemon.take_cycle_request()) is not None:
                self.catch_up()
                self._schedule(min(max(asked, self.last + self.gap), self.last + self.interval))
        if self.next == math.inf and (self.collector.touched or self._any_idle()):
            self.expect_change()

    def expect_change(self) -> None:
        """The timer's next cycle must not be left out."""
        self._schedule(self.next_cycle())

    def next_cycle(self) -> int:
        self.catch_up()
        return int(min(self.next, self.last + self.interval))

    def queues(self) -> Iterator[Queue]:
        return chain.from_iterable([each.daemon.queues() for each in self.wiring.schedds.values()])

    def _any_idle(self) -> bool:
        return any(each.daemon.has_idle_jobs() for each in self.wiring.schedds.values())

    def _run(self, _: object) -> None:
        if self.loop.now == self.next and not self.awaits_call:
            self.run_now(is_stale=True)

    def run_now(self, is_stale: bool = False) -> None:
        """A cycle, whatever the timer says. Unless `is_stale`, the schedds' counts are the present ones."""
        now, self.awaits_call = self.loop.now, False
        self.last, self.next = now, math.inf
        self.count += 1
        submitters = self._gather(now, is_stale)
        plan = self.negotiator.cycle(now, submitters)
        if self._took_leftovers:
            self._warn_of_overruns()
        self.hand_over(plan.matches)
        time_matters = self.negotiator.reads_clock or self.collector.moves_accounts
        if plan.matches or not self._shortcuts or any(map(_idle, submitters)) or time_matters:
            self._schedule(now + self.interval)

    def offers(self) -> list[Queue]:
        """What the schedds would offer at this instant, whenever they last advertised."""
        return self._gather(self.loop.now, is_stale=False)

    def hand_over(self, matches: Sequence[negotiator.Match], as_of: int | None = None) -> None:
        """The claims race as they do in the second `as_of`; default: this one."""
        race = (self._seed, self.loop.now if as_of is None else as_of)
        self._took_leftovers = self.wiring.claim(list(self._to_schedds(matches)), self._client, race)

    def _gather(self, now: int, is_stale: bool = True) -> list[Queue]:
        schedds: list[Schedd] = [timer.daemon for timer in self.wiring.schedds.values()]
        self.collector.update(now)
        while True:  # nearly always once
            if self._significant is None or not self._shortcuts or self._any_idle():
                self._significant = self.negotiator.significant
            submitters = [
                queue for each in schedds for queue in each.submitters(self._significant, stale=is_stale)
            ]
            read = [each.slot_keys() for each in schedds]
            if read == self._read_by_jobs:
                return submitters
            self._expect(read, now)

    def _expect(self, read: list[set[str] | None], now: int) -> None:
        """Jobs read more of the slots, and those attributes may in turn read more of a job."""
        self._read_by_jobs = read
        for keys in read:
            self.collector.want(keys)
        self.collector.update(now)
        self.negotiator.expect(key for keys in read for key in keys or ())

    def _to_schedds(
        self, matches: Sequence[negotiator.Match]
    ) -> Iterator[tuple[Schedd, MatchRecord, DaemonTimer[Startd] | None, str]]:
        wiring, now = self.wiring, self.loop.now
        for made in matches:
            queue = made.submitter
            assert isinstance(queue, Queue)
            owner: Schedd = wiring.schedds[queue.schedd].daemon
            machine = split_name(made.slot)[1]
            if made.offline or not self.collector.hears(machine):
                continue  # the claim finds nobody there, and the job stays idle
            timer = wiring.machines.get(machine)
            offering = wiring.unbuilt or (timer and timer.daemon)
            slot = offering.offer_of(made.slot) if offering else None
            if slot is None:
                continue
            match = owner.match(queue, slot, now, made.request, 0 if made.dynamic_slots else made.index)
            if match and timer and made.dynamic_slots:
                timer.daemon.preempt_dynamic_slots(made.dynamic_slots, now)
                wiring.deliver()
            if match:
                yield owner, match, timer, made.slot

    def _client(self, match: MatchRecord) -> Client:
        job, queue = match.job, match.queue
        assert job
        key = (queue, job.facts.owner, match.limits, match.is_leftover, job.ad.expr("projectname"))
        if key not in self._clients:
            user = f"{job.facts.owner}@{self.wiring.schedds[queue.schedd].daemon.domain}"
            group = self.accountant.groups.of(queue.name)
            self._clients[key] = Client(
                user,
                queue.schedd,
                accounting_group=None if user == queue.name else queue.name,
                group=group.name if group.parent and not match.is_leftover else None,
                negotiating_group=None if match.is_leftover else group.name,
                autoregroup=None if match.is_leftover else False,
                limits=match.limits or None,
                project=as_str(key[-1]) or None,
            )
        return self._clients[key]

    def _warn_of_overruns(self) -> None:
        for group in dict.fromkeys(map(self.accountant.groups.of, sorted(self._took_leftovers))):
            limited = group.parent and not (group.accept_surplus or group.autoregroup)
            if limited and self.accountant.usage(group.name) > math.ceil(group.subtree_quota):
                message = (
                    f"{group.name} went over its quota, because the schedd fills a slot's leftovers unasked"
                )
                place = self.config.location("GROUP_NAMES")
                self._warn(
                    Diagnostic(
                        message,
                        place,
                        "warning",
                        "quota-overrun",
                        "set CLAIM_PARTITIONABLE_LEFTOVERS = false",
                    )
                )
