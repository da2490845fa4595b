"""Filling a pool with the machines, claims, queues and priorities of a snapshot."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Final, NamedTuple

from classad.ad import Ad
from classad.config import Config
from classad.diagnostics import Diagnostic
from classad.memo import SignedJob, own
from classad.references import reads_through
from classad.syntax.printer import unparse
from classad.values import as_int, as_str, fold
from classad.vocabulary import COMPLETED, REMOVED, VacateReason, job_id, schedd_name
from matchmaker.output.text import many
from matchmaker.output.units import time_text
from matchmaker.output.words import listed
from matchmaker.pool.behaviour import DrawnBehaviour, DrawnProcess
from matchmaker.pool.captured import timers
from matchmaker.pool.captured.machines import is_of_the_layout
from matchmaker.pool.captured.runtimes import Estimator, RunTimes
from matchmaker.pool.pool import FIRST_SCHEDD, Pool
from matchmaker.pool.records import Observer
from matchmaker.pool.wiring import DaemonTimer
from matchmaker.snapshot import Snapshot
from schedd import resume as queues
from schedd.autocluster import ALWAYS_SIGNIFICANT
from schedd.claims import MatchRecord
from schedd.job import Job
from schedd.queue import Queue
from schedd.runnable import is_dagman
from schedd.schedd import Schedd
from startd import resume as machines
from startd.captured import CapturedMachineReader
from startd.claim import PREEMPTED, Claim
from startd.dumped import by_machine
from startd.slot import Slot
from startd.startd import Startd

_NOTHING_KNOWN: Final = RunTimes()
_MOST_EXAMPLES: Final = 1_000
_IDLE_CLAIMS_LAST: Final = 2  # seconds, so that the first cycle sees them as the dump does
_TELLING: Final = ("START", "IS_OWNER", "PREEMPT", "SUSPEND", "CLAIM_WORKLIFE")  # the rest follows from these


class Started(NamedTuple):
    pool: Pool
    assumptions: list[Diagnostic]  # codes: assumed-run-time, assumed-policy, assumed-state, left-out


def start_from(
    snapshot: Snapshot,
    times: RunTimes = _NOTHING_KNOWN,
    seed: int = 0,
    observer: Observer | None = None,
    *,
    shortcuts: bool = True,
) -> Started:
    """Second 0 is the snapshot. The daemons' timers are where it shows them, or else due at second 1.

    Each job is in the schedd that its GlobalJobId names, or else in the pool's first.
    """
    pool = Pool(snapshot.config, snapshot.now, seed, observer, shortcuts=shortcuts)
    return Started(pool, load(pool, snapshot, times))


def load(pool: Pool, snapshot: Snapshot, times: RunTimes = _NOTHING_KNOWN) -> list[Diagnostic]:
    """The same into a new pool, whose configuration may differ. Returns the assumptions."""
    return Loader(pool, snapshot, times).load()


def in_a_paragraph(assumptions: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Those that could change the answer stay warnings, and the rest become one note."""
    minor = [each.message for each in assumptions if each.severity == "note"]
    paragraph = [Diagnostic(f"{'; '.join(minor)}.", None, "note", "assumed")] if minor else []
    return [*paragraph, *(each for each in assumptions if each.severity != "note")]


def _dag_in_brief(job: Ad) -> str:
    coming = sum(as_int(job.expr(f"dag_nodes{status}")) for status in ("unready", "ready", "prerun"))
    counted = f", {many(coming, 'node')} to come" if "dag_nodestotal" in job else ""
    name, owner = as_str(job.expr("jobbatchname"), "a DAG"), as_str(job.expr("owner"))
    return f"{name} of {owner} (job {job_id(job)}{counted})"


class Loader:
    def __init__(self, pool: Pool, snapshot: Snapshot, times: RunTimes) -> None:
        self.pool, self.snapshot, self.now = pool, snapshot, pool.loop.now
        self.noted = Counter[tuple[str, str, bool]]()
        self.unnumbered: list[Ad] = []  # jobs that are left out for want of an id of their own
        self.slots = self._usable_slots()
        self.jobs = self._usable_jobs()
        ages = [(ad, self._age(ad)) for ads in self.jobs.values() for ad in ads if queues.was_running(ad)]
        self.estimator = Estimator(times, ages, self.now, pool.seed)

    def note(self, code: str, what: str, count: int = 1, *, matters: bool = False) -> None:
        """`what` has `{}` where the count goes. It `matters` if it could well change an answer."""
        self.noted[code, what, matters] += count

    def _age(self, job: Ad) -> int:
        started = job.expr("jobcurrentstartdate") or job.expr("jobstart") or job.expr("enteredcurrentstatus")
        return max(0, self.now - as_int(started, self.now))

    def _usable_slots(self) -> list[Ad]:
        named: dict[str, Ad] = {}
        for ad in self.snapshot.slots:
            name = as_str(ad.expr("name"))
            if not name or fold(as_str(ad.expr("mytype"), "Machine")) not in ("machine", "slot"):
                self.note("left-out", "ads that are no named slots ({}) are left out")
            elif named.setdefault(name, ad) is not ad:
                self.note("left-out", "slots that repeat an earlier name ({}) are left out")
        return list(named.values())

    def _usable_jobs(self) -> dict[str, list[Ad]]:
        queued: defaultdict[str, dict[object, Ad]] = defaultdict(dict)
        for ad in self.snapshot.jobs:
            id = (ad.expr("clusterid"), ad.expr("procid"))
            if type(id[0]) is not int or type(id[1]) is not int or id[0] < 1 or id[1] < 0:
                self.note("left-out", "ads with no job id ({}) are left out")
                self.unnumbered.append(ad)
            elif ad.expr("jobstatus") in (COMPLETED, REMOVED):
                self.note("left-out", "completed and removed jobs ({}) are left out")
            elif queued[schedd_name(ad) or FIRST_SCHEDD].setdefault(id, ad) is not ad:
                self.note("left-out", "jobs that repeat an earlier id ({}) are left out")
                self.unnumbered.append(ad)
        return {name: list(ads.values()) for name, ads in queued.items()}

    def _begin_cycles(self) -> None:
        last = timers.last_cycle(self.snapshot, self.now)
        is_asked = last is not None and timers.asked_for_a_cycle(self.snapshot, last)
        self.pool.cycles.begin_with(self.snapshot.userprio, last, is_asked)

    def load(self) -> list[Diagnostic]:
        pool = self.pool
        self._begin_cycles()
        pool.last_defrag_poll = timers.last_defrag_poll(self.snapshot, self.now)
        if not self.slots:
            self.note("assumed-state", "the dump has no slots, so it adds no machines", matters=True)
        elif not self.snapshot.userprio:
            self.note(
                "assumed-state", "with no dump of priorities, every user starts with the best", matters=True
            )
        reader = CapturedMachineReader(pool.config, self.snapshot.config)
        slots = list(self._add_machines(self.slots, reader))
        self._note_policy(reader)
        self._note_dags()
        # Each side first hears what the other reads of it, so that none is gone through twice.
        self._add_schedds()
        pool.cycles.collector.want(self._read_by_jobs())
        pool.cycles.take_stock()
        running = dict(self._add_jobs())
        for timer, slot, ad in slots:
            if machines.is_claimed(ad):
                self._resume_claim(timer, slot, ad, running.pop(as_str(ad.expr("name")), None))
        for schedd, job in running.values():
            self.note("assumed-state", "running jobs whose slots the dump lacks ({}) hold no cores here")
            queues.run_elsewhere(schedd, job)
            pool.at(self._left(job.ad), partial(_end_elsewhere, pool, schedd, job))
        for timer in dict.fromkeys(timer for timer, _, _ in slots):
            pool.wiring.arm(timer)
        pool.wiring.deliver()
        pool.cycles.take_stock()
        return [
            Diagnostic(what.replace("{}", f"{count:,}", 1), None, "warning" if matters else "note", code)
            for (code, what, matters), count in sorted(self.noted.items())
        ]

    def _read_by_jobs(self) -> set[str]:
        """Of slots, going by one job of each cluster."""
        examples = [
            ad for ads in self.jobs.values() for ad in {ad.expr("clusterid"): ad for ad in ads}.values()
        ]
        exprs = own(*ALWAYS_SIGNIFICANT)
        return set[str]().union(*[reads_through(exprs, ad).target for ad in examples[:_MOST_EXAMPLES]])

    def _left(self, job: Ad) -> int:
        seconds, how = self.estimator.left(job, self._age(job))
        self.note(
            "assumed-run-time", f"running jobs ({{}}) are assumed to {how}", matters=self.estimator.guesses
        )
        return seconds

    def _add_machines(
        self, ads: Sequence[Ad], reader: CapturedMachineReader
    ) -> Iterator[tuple[DaemonTimer[Startd], Slot, Ad]]:
        pool, found = self.pool, by_machine(ads)
        for name, settings in reader.settings(found).items():
            startd = Startd(
                name, settings, self.now, seed=pool.seed, zone=machines.zone_of(found[name][0].ad),
                outbox=pool.wiring.from_startds, shortcuts=pool.shortcuts,
            )  # fmt: skip
            pairs = machines.resume(startd, found[name])
            pool.add_startd(startd)
            timer = pool.wiring.machines[name]
            if startd.is_draining:
                self.note(
                    "assumed-state", "draining machines ({}) drain gracefully, and resume only for defrag"
                )
            for slot, ad in pairs:
                if not slot.parent and ad.expr("dynamicslot") is True:
                    self.note(
                        "assumed-state", "dynamic slots whose parents the dump lacks ({}) keep their size"
                    )
                if give_back := machines.withhold(slot, ad):
                    self._give_back_later(timer, give_back)
                yield timer, slot, ad

    def _give_back_later(self, timer: DaemonTimer[Startd], give_back: Callable[[int], None]) -> None:
        seconds, _ = self.estimator.whole(Ad({}))
        what = "partitionable slots whose dynamic slots the dump lacks ({}) get those resources back"
        self.note("assumed-state", f"{what} after {time_text(max(1, seconds))}")
        self.pool.at(max(1, seconds), partial(_give_back, self.pool, timer, give_back))

    def _note_policy(self, reader: CapturedMachineReader) -> None:
        by_count = defaultdict(list)
        for (knob, expr), count in reader.assumed.items():
            if knob in _TELLING:
                by_count[count].append(f"{knob} = {unparse(expr)}")
        for count, policies in by_count.items():
            what = f"as no ad or setting tells, slots ({{}}) are assumed to have {', '.join(policies)}"
            self.note("assumed-policy", what, count, matters=True)
        for name, count in reader.replaced.items():
            self.note("assumed-policy", f"the configuration's {name} replaces another in slots ({{}})", count)
        for now in self.pool.config.views("STARTD"):
            self._note_layout(now, self.snapshot.config.view("STARTD", host=now.host))

    def _note_dags(self) -> None:
        """No dump holds a DAG's file, so nothing can submit its later nodes."""
        managers = [job for jobs in self.jobs.values() for job in jobs if is_dagman(job)]
        if managers:
            what = "DAGs ({}) cannot be continued, so only those of their nodes that are in the queue run"
            self.note(
                "left-out",
                f"{what}: {listed([*map(_dag_in_brief, managers)], 5)}",
                len(managers),
                matters=True,
            )

    def _note_layout(self, now: Config, before: Config) -> None:
        for knob in filter(is_of_the_layout, now.names()):
            if self.slots and now.text(knob) != before.text(knob):
                self.note(
                    "left-out",
                    f"{knob} does not change the captured machines, which keep their slots",
                    matters=True,
                )

    def _add_schedds(self) -> None:
        pool = self.pool
        users = [as_str(ads[0].expr("user")) for ads in self.jobs.values() if ads]
        for name in self.jobs:
            if name not in pool.wiring.schedds:
                pool.add_schedd(name)
        if users and "@" in users[0] and not pool.config.is_set("UID_DOMAIN"):
            for timer in pool.wiring.schedds.values():
                timer.daemon.assume_domain(users[0].rpartition("@")[2])
        for timer in pool.wiring.schedds.values():
            queues.adopt_users(timer.daemon, self.snapshot.users)

    def _drawn(self, job: Ad) -> DrawnBehaviour:
        return DrawnBehaviour(self.estimator.whole(job)[0], 0, 0, 0)

    def _add_jobs(self) -> Iterator[tuple[str, tuple[Schedd, Job]]]:
        """Yields the running jobs, by slot."""
        pool, taken = self.pool, set()
        for name, ads in self.jobs.items():
            schedd = pool.wiring.schedds[name].daemon
            queues.keep_beat(schedd, timers.last_count(self.snapshot, name, self.now))
            adopted = list(queues.adopt(schedd, ads))
            for more in queues.resume_factories(schedd, adopted, self._drawn):
                self.note(
                    "assumed-state",
                    "the jobs that factories have yet to make ({}) are like their latest",
                    more,
                )
            for job in adopted:
                seconds, how = self.estimator.whole(job.ad)
                job.hidden = DrawnBehaviour(seconds, 0, 0, 0)
                if queues.was_running(job.ad):
                    slot = as_str(job.ad.expr("remotehost"))
                    yield (f"{name}#{job.id}" if slot in taken else slot), (schedd, job)
                    taken.add(slot)
                else:
                    self.note(
                        "assumed-run-time",
                        f"waiting jobs ({{}}) are assumed to {how}",
                        matters=self.estimator.guesses,
                    )

    def _resume_claim(
        self, timer: DaemonTimer[Startd], slot: Slot, ad: Ad, known: tuple[Schedd, Job] | None
    ) -> None:
        pool, startd = self.pool, timer.daemon
        if ad.expr("activity") == "Idle" and not known:
            self._resume_idle_claim(timer, machines.resume_claim(slot, ad, None), ad)
            return
        subject = known[1] if known else SignedJob(machines.stand_in(slot, ad))
        claim = machines.resume_claim(slot, ad, subject)
        if known:
            schedd, job = known
            match = job.match or queues.resume(schedd, job, startd.offer(claim), self.now - self._age(job.ad))
            match.slot = startd.offer(claim)
        else:
            what = (
                "claims whose jobs the dump lacks ({}) end with those jobs, which no figure of the run counts"
            )
            self.note("assumed-state", what, matters=True)
            schedd = pool.wiring.schedds[FIRST_SCHEDD].daemon
            match = MatchRecord(Queue("", ""), None, startd.offer(claim), is_closed=True)
        active = pool.wiring.connect(timer, claim, schedd, match)
        active.process = process = DrawnProcess(active, DrawnBehaviour(0, 0, 0, 0))
        if slot.state == "Preempting":
            self.note("assumed-state", "jobs that are being evicted ({}) leave at once")
            active.cause = VacateReason(*PREEMPTED)
            process.exit_in(1)
        elif claim.suspended:
            process.left = self._left(subject.ad)
        else:
            process.exit_in(self._left(subject.ad))

    def _holder(self, slot: Ad) -> tuple[Schedd, Queue] | None:
        """Whose a claim is, if the dump has jobs of that submitter."""
        submitter = as_str(slot.expr("accountinggroup") or slot.expr("remoteuser"))
        schedds, name = self.pool.wiring.schedds, as_str(slot.expr("remotescheddname"))
        for timer in [schedds.get(name, schedds[FIRST_SCHEDD])] if name else schedds.values():
            for queue in timer.daemon.queues():
                if queue.name == submitter:
                    return timer.daemon, queue
        return None

    def _resume_idle_claim(self, timer: DaemonTimer[Startd], claim: Claim, ad: Ad) -> None:
        what = "claims that have no job ({}) take their submitter's next, or end after the first cycle"
        self.note("assumed-state", what)
        if holder := self._holder(ad):
            schedd, queue = holder
            limits = fold(as_str(ad.expr("concurrencylimits")))
            match = MatchRecord(queue, None, timer.daemon.offer(claim), limits, keep_idle=_IDLE_CLAIMS_LAST)
            self.pool.wiring.connect(timer, claim, schedd, match)
            schedd.reuse(match, self.pool.loop.now)
            self.pool.at(_IDLE_CLAIMS_LAST, partial(_visit_kept_claims, self.pool, schedd))
        else:
            self.pool.at(_IDLE_CLAIMS_LAST, partial(_release, self.pool, timer, claim))


# These are called back later. As methods they would keep the loader alive, and with it all the dumps.


def _end_elsewhere(pool: Pool, schedd: Schedd, job: Job) -> None:
    queues.end_elsewhere(schedd, job, pool.loop.now)


def _visit_kept_claims(pool: Pool, schedd: Schedd) -> None:
    schedd.visit_kept_claims(pool.loop.now)


def _release(pool: Pool, timer: DaemonTimer[Startd], claim: Claim) -> None:
    timer.daemon.release(claim, pool.loop.now)
    pool.wiring.arm(timer)


def _give_back(pool: Pool, timer: DaemonTimer[Startd], give_back: Callable[[int], None]) -> None:
    if timer.daemon.is_up:
        give_back(pool.loop.now)
        pool.wiring.arm(timer)
