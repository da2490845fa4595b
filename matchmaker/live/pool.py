"""A Pool that follows the wall clock, and whose submitted jobs are real processes."""

from __future__ import annotations

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Final

from attrs import define

from classad.ad import Ad
from classad.diagnostics import InputError
from classad.syntax.nodes import Expr
from classad.values import as_int
from classad.vocabulary import TRANSFER_INPUT_ERROR, job_id
from matchmaker.listing.request import ListingSource
from matchmaker.listing.table import AdTable
from matchmaker.live import userlog
from matchmaker.live.folder import remove_tree
from matchmaker.live.job import ENDLESS, LocalHost, RealProcess
from matchmaker.pool.behaviour import DrawnProcess
from matchmaker.pool.pool import FIRST_SCHEDD, Pool
from matchmaker.pool.records import Observer, Records
from matchmaker.pool.starter import Player, Process, Starter
from schedd.actions import ActionResult, JobAction
from schedd.records import JobEvent
from schedd.runnable import is_dagman
from schedd.schedd import Schedd
from schedd.submit import Cluster, SubmitFile
from startd.settings import VERSION_ATTRIBUTES

if TYPE_CHECKING:
    from matchmaker.live.dags import RealDags
    from matchmaker.pool.dagman import MakeCluster, OwnPlayer

MAX_HISTORY: Final = 100_000  # jobs
_PAUSE, _LONGEST_BURST = 0.05, 0.15  # seconds
ADDRESS: Final = "192.0.2.1:9618"  # set aside for documentation, so that no tool is led to a real host


@define
class _Submitted:
    """A cluster that has jobs in the queue."""

    size: int
    is_late: bool
    first: Ad | None = None
    made: int = 0


class LivePool:
    """Call `advance` before anything acts on the pool, and `settle` after. Its tools see the first schedd."""

    def __init__(
        self, make_pool: Callable[[Observer], Pool], host: LocalHost, owner: str, at_once: bool
    ) -> None:
        self.host, self.owner, self._at_once = host, owner, at_once
        self.history = deque[Ad](maxlen=MAX_HISTORY)  # newest first
        self._real: dict[tuple[int, int], Ad] = {}  # the jobs that are processes, by id
        self._clusters: dict[int, _Submitted] = {}
        self._queued = Counter[int]()  # how many of them each cluster has
        self._has_news, self._claims = False, 0  # since the last action, and as of then
        self.pool = make_pool(self._observe)
        self.pool.listen(self._hear)
        self.config, self.schedd = self.pool.config, self.pool.wiring.schedds[FIRST_SCHEDD].daemon

    @property
    def now(self) -> int:
        return self.pool.loop.now

    def seconds_to_sleep(self) -> float | None:
        due = self.pool.loop.next_time
        return None if due is None else max(0, due - time.time())

    def advance(self) -> None:
        try:
            self.pool.run_until(max(self.now, int(time.time())) - self.pool.start)
        except InputError as error:  # such as a late cluster's job that cannot be made
            self.host.warn(error.diagnostic)

    def settle(self) -> None:
        self.pool.at(self.pool.elapsed, self._negotiate)
        self.advance()

    def reschedule(self) -> None:
        """A user has made work. The cycle waits for a pause in the commands, so that it sees them all."""
        if self._at_once and not self.pool.cycles.awaits_call:
            self.pool.cycles.awaits_call = True
            self.host.server.later(_PAUSE, partial(self._await_pause, time.monotonic() + _LONGEST_BURST))

    def _await_pause(self, latest: float) -> None:
        server = self.host.server
        if (rest := min(server.last_request + _PAUSE, latest) - time.monotonic()) > 0:
            server.later(rest, partial(self._await_pause, latest))
        else:
            self.pool.at(self.pool.elapsed, self.pool.cycles.run_now)

    def _negotiate(self) -> None:
        """A claim that has ended leaves room, and a job that was evicted wants some."""
        with self.pool.schedd():
            pass  # so that all that follows from the last action has happened
        cycles, claims = self.pool.cycles, self.pool.wiring.claims
        has_news, self._has_news = self._has_news or len(claims) < self._claims, False
        if has_news and self._at_once and not cycles.awaits_call and self.schedd.has_idle_jobs():
            cycles.run_now()
        self._claims = len(claims)

    def _hear(self, events: Sequence[JobEvent]) -> None:
        self._has_news |= any(event.event not in ("execute", "terminated") for event in events)
        userlog.write_entries(self._entries(events), self.host.warn)

    def _entries(self, events: Sequence[JobEvent]) -> Iterator[tuple[Ad, str]]:
        for event in events:
            job = self._real.get((event.cluster, event.proc))
            if job is not None and event.facts.schedd == FIRST_SCHEDD:
                if event.event == "submit" and event.proc == 0 and self._clusters[event.cluster].is_late:
                    yield job, userlog.cluster_begins(event)
                yield job, userlog.job_entry(event, job)

    def _observe(self, records: Records) -> None:
        for notice in records.notices:
            self.host.warn(notice.diagnostic)
        for job in records.finished:
            if str(job.expr("globaljobid")).startswith(f"{FIRST_SCHEDD}#"):
                self.history.appendleft(job)
                self._forget(as_int(job.expr("clusterid")), as_int(job.expr("procid")))

    def _forget(self, number: int, proc: int) -> None:
        if (job := self._real.pop((number, proc), None)) is None:
            return
        if (spool := self.host.spool(number, proc)).exists():
            remove_tree(spool)
        self._queued[number] -= 1
        if not self._queued[number] and not (cluster := self._clusters[number]).is_late:
            del self._queued[number], self._clusters[number]
        elif not self._queued[number]:
            entry = userlog.cluster_ends(number, self.now, cluster.made, cluster.size)
            userlog.write_entries([(job, entry)], self.host.warn)

    @contextmanager
    def _changing(self) -> Iterator[Schedd]:
        try:
            with self.pool.schedd() as schedd:
                yield schedd
        finally:
            self.host.last_change = time.monotonic()

    def submit(
        self, file: SubmitFile, folder: str, check: Callable[[Cluster], object] = bool
    ) -> list[tuple[Cluster, Ad | None]]:
        """Each cluster, with its first job as queued. `check` may refuse one with an InputError."""
        made: list[Cluster] = []

        def make(index: int, number: int) -> Cluster:
            if not made or made[index].id != number:
                made[:] = file.clusters(number - index, self.owner, self.schedd.config, self.now, folder)
            check(made[index])
            return self._noted(made[index])

        hidden = partial(self._adopt, self._dagman_for, time.monotonic())
        queued: list[tuple[Cluster, Ad | None]] = []
        self.reschedule()
        with self._changing() as schedd:
            while not made or len(queued) < len(made):
                number = schedd.submit_cluster(partial(make, len(queued)), self.owner, self.now, hidden)
                queued.append((made[len(queued)], self._clusters[number].first))
        return queued

    def _submit_node(self, make: MakeCluster, own: OwnPlayer) -> None:
        """No script can know when to look for a node's job, so a brief one need not stay in the queue."""
        self.reschedule()
        with self.pool.schedd() as schedd:
            hidden = partial(self._adopt, own, -math.inf)
            schedd.submit_cluster(lambda number: self._noted(make(number)), self.owner, self.now, hidden)

    def _noted(self, cluster: Cluster) -> Cluster:
        self._clusters[cluster.id] = _Submitted(len(cluster.jobs), cluster.late)
        return cluster

    @cached_property
    def _dags(self) -> RealDags:
        from matchmaker.live.dags import RealDags  # only when needed, since the pool must be ready at once

        return RealDags(self.pool, self.host, self._submit_node, self._at_once)

    def _dagman_for(self, job: Ad) -> Player | None:
        return self._dags.player(job) if is_dagman(job) else None

    def _adopt(self, own: OwnPlayer, submitted: float, job: Ad) -> Player:
        number, proc = as_int(job.expr("clusterid")), as_int(job.expr("procid"))
        self._real[number, proc], cluster = job, self._clusters[number]
        self._queued[number] += 1
        cluster.first, cluster.made = cluster.first if proc else job, proc + 1
        return own(job) or partial(self._play, submitted)

    def _play(self, submitted: float, starter: Starter) -> Process:
        wiring = self.pool.wiring
        fault = wiring.spoiled(starter.match, ENDLESS) if wiring.failures else None
        if fault and fault.hold and fault.hold.code == TRANSFER_INPUT_ERROR:
            return DrawnProcess(starter, fault)  # no program is ever started
        return RealProcess(self.host, starter, submitted, fault)

    def chosen(self, constraints: Iterable[Expr]) -> list[str]:
        """The ids of the queued jobs that meet all of these."""
        return list(map(job_id, matching(self.jobs, constraints, self.now)))

    def act(
        self, action: JobAction, jobs: Iterable[str], reason: str, subcode: int = 0
    ) -> list[ActionResult]:
        text = f"{reason} (by user {self.owner})"
        if action is JobAction.RELEASE:
            self.reschedule()
        with self._changing() as schedd:
            return [schedd.act(action, job, self.now, text, subcode) for job in jobs]

    def stop_factories(self, constraints: Iterable[Expr]) -> None:
        """A late cluster makes no more jobs if its own ad meets the constraints of a removal."""
        firsts = [each.first for each in self._clusters.values() if each.is_late and each.first is not None]
        for cluster in matching([Ad(job.base) for job in firsts], constraints, self.now):
            self.schedd.stop_materialising(as_int(cluster.expr("clusterid")))

    def edit(self, jobs: Iterable[str], attributes: Mapping[str, Expr]) -> None:
        with self._changing() as schedd:
            for job in jobs:
                schedd.edit(job, attributes, self.now)
        self.reschedule()

    @property
    def jobs(self) -> list[Ad]:
        return self.schedd.ads(self.now)

    @property
    def slots(self) -> list[Ad]:
        return self.pool.cycles.collector.ads(self.now)

    @property
    def userprio(self) -> list[Ad]:
        self.pool.cycles.catch_up()
        return list(self.pool.cycles.accountant.ads())

    @property
    def daemons(self) -> list[Ad]:
        def located(kind: str, name: str) -> dict[str, Expr]:
            address = f"<{ADDRESS}?alias={name}>"
            return {"MyType": kind, "Name": name, "Machine": name, "MyAddress": address, **VERSION_ATTRIBUTES}

        schedds = [
            timer.daemon.daemon_ad().updated(located("Scheduler", name))
            for name, timer in self.pool.wiring.schedds.items()
        ]
        return [*schedds, *(Ad.of(located(kind, "cm.example.org")) for kind in ("Collector", "Negotiator"))]


def matching(
    ads: Iterable[Ad], constraints: Iterable[Expr], now: int, limit: int | None = None
) -> Sequence[Ad]:
    return AdTable.load(ListingSource.of(list(ads), now=now), None).where(constraints, limit).ads
