"""A pool in virtual time. A method acts at the present instant; `at` and `run_until` count from `start`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Final, Literal

from classad.ad import Ad
from classad.config.unmodelled import setting_warnings, slot_warnings
from classad.diagnostics import Diagnostic, InputError, did_you_mean
from classad.evaluate import Env
from classad.syntax.nodes import Expr
from classad.values import as_int
from classad.vocabulary import JobKey, schedd_name
from matchmaker.pool import defrag
from matchmaker.pool.behaviour import Behaviour, Draws
from matchmaker.pool.cycles import Cycles
from matchmaker.pool.loop import COMMAND, PERIODIC, SAMPLE, Loop
from matchmaker.pool.records import MachineChange, Notice, Observer, Records, Sample
from matchmaker.pool.standings import standings
from matchmaker.pool.starter import Player
from matchmaker.pool.wiring import Daemon, DaemonTimer, Wiring
from matchmaker.snapshot import Snapshot
from schedd.intake import Hidden
from schedd.records import JobEvent, Refusal
from schedd.schedd import Schedd
from schedd.transforms import Refused
from startd.resources import Size
from startd.settings import DEFAULT_DISK, Settings, machine_view
from startd.startd import Startd

if TYPE_CHECKING:
    from classad.config import Config
    from schedd.submit import SubmitFile

START: Final = 1798761600  # 2027-01-01T00:00:00Z
FIRST_SCHEDD: Final = "submit.example.org"
_BATCH: Final = 5_000  # records


class Pool:
    """An unknown machine, schedd or job, and a configuration that cannot work, raise InputError.

    `shortcuts=False` gives the same records the plain way: every tick, every cycle, every attribute.
    """

    def __init__(
        self,
        config: Config,
        start: int = START,
        seed: int = 0,
        observer: Observer | None = None,
        *,
        keep_history: bool = True,
        sample_interval: int = 0,  # seconds between samples; 0 for none
        shortcuts: bool = True,
    ) -> None:
        self.config, self.start, self.seed, self.shortcuts = config, start, seed, shortcuts
        self.warnings: dict[Diagnostic, None] = {}
        self.loop = Loop(start)
        self.wiring = Wiring(self.loop, self._warn)
        self.cycles = Cycles(config, self.wiring, seed, self._warn, shortcuts)
        self._observer, self._records = observer, Records()
        self._history: list[Ad] | None = [] if keep_history else None
        self._settings: dict[object, Settings] = {}
        self._after_repair: dict[str, Settings] = {}  # those with which each machine would start again
        self._job_keys: set[str] = set()
        self._listeners: list[Callable[[Sequence[JobEvent]], None]] = []
        self._told = 0  # how many events of this batch they have had
        self.add_schedd(FIRST_SCHEDD)
        self.last_defrag_poll: int | None = None  # in a captured pool too; the polls keep its beat
        self._defrag: defrag.Defrag | None = None
        self._start_defrag()
        if sample_interval > 0:
            self.loop.call(start, SAMPLE, self._sample, sample_interval)

    @property
    def elapsed(self) -> int:
        """Seconds since `start`."""
        return self.loop.now - self.start

    def at(self, t: int, callback: Callable[[], object]) -> None:
        """Call back at second `t`, before that second's negotiation cycle, in the order asked for."""
        if t < self.elapsed:
            raise InputError(f"second {t} has passed: the pool is at second {self.elapsed}")
        self.loop.call(self.start + t, COMMAND, _call, callback)

    def run_until(self, t: int) -> None:
        """Play everything up to and including second `t`, and hand the observer all that is left."""
        self.loop.run_until(self.start + t, self._after_each)
        for timer in self.wiring.schedds.values():  # of jobs that were made late
            self._warn(*timer.daemon.take_warnings())
        self._hand_over()

    def listen(self, listener: Callable[[Sequence[JobEvent]], None]) -> None:
        """A client of the schedds, such as DAGMan, hears of job events as they happen. It acts with `at`."""
        self._tell_listeners()
        self._listeners.append(listener)

    def _tell_listeners(self) -> None:
        events = self.wiring.from_schedds.events
        if len(events) > self._told:
            news, self._told = events[self._told :], len(events)
            for listener in self._listeners:
                listener(news)

    def _after_each(self) -> None:
        wiring = self.wiring
        wiring.deliver()
        if self._listeners:
            self._tell_listeners()
        self.cycles.notice_changes()
        if wiring.from_startds.warnings:
            self._warn(*wiring.from_startds.warnings)
            wiring.from_startds.warnings.clear()
        while wiring.from_startds.departed:
            self._note_machine(wiring.machines.pop(wiring.from_startds.departed.pop(0)).daemon, joined=False)
        if len(wiring.from_schedds.events) + len(wiring.from_startds.changes) > _BATCH:
            self._hand_over()

    def _warn(self, *diagnostics: Diagnostic) -> None:
        for diagnostic in diagnostics:
            if diagnostic not in self.warnings:
                self.warnings[diagnostic] = None
                self._records.notices.append(Notice(self.loop.now, diagnostic))

    def _hand_over(self) -> None:
        self._tell_listeners()
        self._told = 0
        records, self._records, outbox = self._records, Records(), self.wiring.from_schedds
        records.slots, records.until = self.wiring.from_startds.take_changes(), self.loop.now
        records.jobs, records.finished, outbox.events, outbox.finished = (
            outbox.events,
            outbox.finished,
            [],
            [],
        )
        if self._history is not None:
            self._history += records.finished
        if self._observer:
            self._observer(records)

    def _sample(self, interval: int) -> None:
        self.cycles.catch_up()
        now, accountant = self.loop.now, self.cycles.accountant
        self._records.samples.append(Sample(now, standings(self.cycles.queues(), accountant)))
        self.loop.call(now + interval, SAMPLE, self._sample, interval)

    def add_machine(
        self,
        name: str,
        cpus: int,
        memory: int,
        disk: int = DEFAULT_DISK,
        config: Config | None = None,
        inventories: Mapping[str, Ad] | None = None,
    ) -> None:
        """`config` is the machine's whole configuration: `pool_config.extended(paths)`. Share one if alike.

        `inventories` has, by resource, what a program such as `condor_gpu_discovery -properties` prints.
        """
        if name in self.wiring.machines:
            raise InputError(f"there is already a machine named {name}")
        self._after_repair.pop(name, None)
        settings = self._settings_of(name, config or self.config, Size(cpus, memory, disk), inventories)
        self._note_machine(self.start_startd(name, settings), joined=True)

    def _settings_of(
        self, name: str, whole: Config, size: Size, inventories: Mapping[str, Ad] | None
    ) -> Settings:
        config = machine_view(whole, name, size.cpus, size.memory)
        alike = (config, size.disk, *(inventories or {}).items())
        if alike not in self._settings:
            self._settings[alike] = settings = Settings(
                config, size.cpus, size.memory, size.disk, inventories
            )
            self._warn(*settings.warnings, *slot_warnings(each.ad for each in settings.slot_configs))
            self._warn(*(each for each in setting_warnings(config) if each not in whole.warnings))
        return self._settings[alike]

    def reconfigure_machine(self, name: str, config: Config) -> None:
        """As `condor_reconfig`, with the machine's whole configuration. One that is down reads it later."""
        timer = self.wiring.machines.get(name)
        earlier = self._after_repair[name] if timer is None else timer.daemon.settings
        settings = (
            earlier.reread(config)
            if earlier.reread
            else self._settings_of(name, config, earlier.detected, earlier.inventories)
        )
        self._after_repair[name] = settings
        if timer:
            with self.startd(name) as startd:
                self.cycles.collector.update(self.loop.now)  # a cycle in this second sees the ads from before
                startd.reconfigure(settings, self.loop.now)

    def reconfigure_schedd(self, name: str, config: Config) -> None:
        with self.schedd(name) as schedd:
            schedd.reconfigure(config, self.loop.now)

    def reconfigure_manager(self, config: Config) -> None:
        """The negotiator and defrag. It is also the pool's configuration from now on."""
        self.config = config
        self.cycles.reconfigure(config)
        self._start_defrag()
        self._after_each()

    def start_startd(self, name: str, settings: Settings) -> Startd:
        """On a new machine, or on one that has crashed."""
        outbox, now = self.wiring.from_startds, self.loop.now
        settings = self._after_repair.setdefault(name, settings)
        machine = Startd(name, settings, now, seed=self.seed, outbox=outbox, shortcuts=self.shortcuts)
        return self._connect(machine)

    def add_startd(self, machine: Startd) -> None:
        """A new machine whose startd was made with this pool's clock and outbox."""
        self._after_repair[machine.name] = machine.settings
        self._note_machine(self._connect(machine), joined=True)

    def _connect(self, machine: Startd) -> Startd:
        self.wiring.machines[machine.name] = self.wiring.timer(machine)
        with self.startd(machine.name):
            return machine

    def _note_machine(self, machine: Startd, joined: bool) -> None:
        settings = machine.settings
        gpus = sum(resource.count for resource in settings.resources if resource.key == "gpus")
        cpus, memory, disk, _ = settings.size
        self._records.machines.append(
            MachineChange(self.loop.now, machine.name, joined, cpus, memory, disk, gpus)
        )

    @contextmanager
    def startd(self, name: str) -> Iterator[Startd]:
        """A startd to give a command to. All that follows from the command happens at the end."""
        timer = _find(self.wiring.machines, name, "machine")
        yield timer.daemon
        self._job_keys.update(timer.daemon.job_keys)
        for each in self.wiring.schedds.values():
            each.daemon.watch(self._job_keys)
        self.wiring.arm(timer)
        self._after_each()

    def remove_machine(self, name: str) -> None:
        """An orderly fast shutdown: its jobs are evicted."""
        with self.startd(name) as machine:
            machine.shut_down(self.loop.now)
            self._note_machine(machine, joined=False)
        del self.wiring.machines[name]

    def set_attributes(self, machine: str, attributes: Mapping[str, Expr]) -> None:
        with self.startd(machine) as startd:
            if startd.started < self.loop.now:  # a cycle in this second must see the ads from before
                self.cycles.collector.update(self.loop.now)
            startd.set_attributes(attributes, self.loop.now)

    def drain(
        self, machine: str, how: Literal["graceful", "quick", "fast"] = "graceful", resume: bool = False
    ) -> None:
        with self.startd(machine) as startd:
            if not startd.drain(self.loop.now, how, resume):
                self._warn(
                    Diagnostic(
                        f"{machine} was told to drain while it was draining", None, "warning", "draining"
                    )
                )

    def cancel_drain(self, machine: str) -> None:
        with self.startd(machine) as startd:
            startd.cancel_drain(self.loop.now)

    def _start_defrag(self) -> None:
        self._warn(*defrag.complaints(self.config))
        self._defrag = daemon = (
            defrag.Defrag(self.config, self.seed) if defrag.is_running(self.config) else None
        )
        if daemon and daemon.interval > 0:
            self.loop.call(self.loop.now + 1, PERIODIC, self._begin_defragmenting, daemon)

    def _begin_defragmenting(self, daemon: defrag.Defrag) -> None:
        last, now = self.last_defrag_poll, self.loop.now
        if last is not None and (wait := (last - now) % daemon.interval):
            self.loop.call(now + wait, PERIODIC, self._defragment, daemon)
        else:
            self._defragment(daemon)

    def _defragment(self, daemon: defrag.Defrag) -> None:
        if daemon is not self._defrag:
            return
        now = self.last_defrag_poll = self.loop.now
        collector = self.cycles.collector
        cancelled, candidates, wanted = daemon.poll(now, collector.query)
        for name in filter(collector.hears, cancelled):
            self.cancel_drain(name)
        for name in list(filter(collector.hears, candidates))[:wanted]:
            with self.startd(name) as startd:
                startd.drain(now, daemon.schedule, True, daemon.start, defrag.REASON)
        self.loop.call(now + daemon.interval, PERIODIC, self._defragment, daemon)

    def add_schedd(self, name: str, config: Config | None = None) -> None:
        """One more schedd. The first, `submit.example.org`, is always there and is the default."""
        if name in self.wiring.schedds:
            raise InputError(f"there is already a schedd named {name}")
        outbox, now = self.wiring.from_schedds, self.loop.now
        schedd = Schedd(
            name, config or self.config, now, seed=self.seed, outbox=outbox, shortcuts=self.shortcuts
        )
        self.wiring.schedds[name] = self.wiring.timer(schedd)
        with self.schedd(name):
            schedd.watch(self._job_keys)

    @contextmanager
    def schedd(self, name: str | None = None) -> Iterator[Schedd]:
        """A schedd to give a command to. All that follows from the command happens at the end."""
        schedd = _find(self.wiring.schedds, name or FIRST_SCHEDD, "schedd").daemon
        yield schedd
        self._warn(*schedd.take_warnings())
        self._after_each()

    def submit(
        self,
        file: SubmitFile,
        owner: str,
        behaviour: Behaviour | Sequence[Behaviour] | Player,
        schedd: str | None = None,
        name: str = "",
    ) -> int | None:
        """The new cluster's number, or None if refused. `name` is the file's name in a Refusal."""
        with self.schedd(schedd) as target:
            return self._submit(target, partial(target.submit, file), owner, behaviour, name or file.path)

    def submit_ads(
        self,
        ads: Sequence[Ad],
        owner: str,
        behaviour: Behaviour | Sequence[Behaviour] | Player,
        schedd: str | None = None,
        name: str = "",
    ) -> int | None:
        """Ready job ads as one cluster. Ids, owner, QDate and status are set here, absent basics too."""
        with self.schedd(schedd) as target:
            return self._submit(target, partial(target.submit_ads, ads), owner, behaviour, name)

    def submit_played(
        self, file: SubmitFile, owner: str, player_of: Callable[[Ad], Player], schedd: str
    ) -> None:
        """Each job gets a Player of its own as it is queued."""
        with self.schedd(schedd) as target:
            self._queue(target, partial(target.submit, file), owner, player_of, file.path)

    def _submit(
        self,
        schedd: Schedd,
        submit: Callable[[str, int, Hidden], int],
        owner: str,
        behaviour: Behaviour | Sequence[Behaviour] | Player,
        name: str,
    ) -> int | None:
        now = self.loop.now
        hidden: Hidden = (
            (lambda _: behaviour)
            if callable(behaviour)
            else Draws(behaviour, Env(now, f"{self.seed}/{schedd.name}/{schedd.next_cluster}"))
        )
        return self._queue(schedd, submit, owner, hidden, name)

    def _queue(
        self, schedd: Schedd, submit: Callable[[str, int, Hidden], int], owner: str, hidden: Hidden, name: str
    ) -> int | None:
        now = self.loop.now
        try:
            return submit(owner, now, hidden)
        except Refused as refused:
            self._records.refusals.append(Refusal(now, schedd.name, owner, name, refused.reason))
            return None

    def hold(self, job: str, schedd: str | None = None) -> None:
        """Here and in the next four, `job` is "12.0", or "12" for a whole cluster."""
        with self.schedd(schedd) as target:
            target.hold(job, self.loop.now)

    def release(self, job: str, schedd: str | None = None) -> None:
        with self.schedd(schedd) as target:
            target.release(job, self.loop.now)

    def remove(self, job: str, schedd: str | None = None) -> None:
        with self.schedd(schedd) as target:
            target.remove(job, self.loop.now)

    def vacate(self, job: str, schedd: str | None = None) -> None:
        with self.schedd(schedd) as target:
            target.vacate(job, self.loop.now)

    def edit(self, job: str, attributes: Mapping[str, Expr], schedd: str | None = None) -> None:
        with self.schedd(schedd) as target:
            target.edit(job, attributes, self.loop.now)

    def set_user(self, name: str, factor: float | None = None, priority: float | None = None) -> None:
        """A submitter's priority factor and real priority. A name without `@` gets the pool's domain."""
        domain = self.wiring.schedds[FIRST_SCHEDD].daemon.domain
        self.cycles.catch_up()
        self.cycles.accountant.set_user(name if "@" in name else f"{name}@{domain}", factor, priority)

    def snapshot(self) -> Snapshot:
        now = self.loop.now
        self.cycles.catch_up()
        slots = self.cycles.collector.ads(now)
        jobs = [ad for timer in self.wiring.schedds.values() for ad in timer.daemon.ads(now)]
        return Snapshot(self.config, now, slots, jobs, self.cycles.accountant.ads())

    def history(self) -> list[Ad]:
        """Finished jobs, newest first. Needs `keep_history`."""
        if self._history is None:
            raise InputError("this pool keeps no history")
        return [*self._history, *self.wiring.from_schedds.finished][::-1]


def _call(callback: Callable[[], object]) -> None:
    callback()


def _find(timers: Mapping[str, DaemonTimer[Daemon]], name: str, what: str) -> DaemonTimer[Daemon]:
    if name not in timers:
        raise InputError(f"there is no {what} named {name}{did_you_mean(name, timers)}")
    return timers[name]


def job_key(job: Ad) -> JobKey:
    """A job whose ad names no schedd belongs to the first."""
    return schedd_name(job) or FIRST_SCHEDD, as_int(job.expr("clusterid")), as_int(job.expr("procid"))
