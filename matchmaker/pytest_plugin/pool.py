"""A pool that a test drives step by step. Its keywords are the keys of the scenario file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeAlias

from attrs import frozen

from classad.ad import Ad
from classad.api.classad2 import to_python
from classad.diagnostics import Diagnostic, InputError, did_you_mean
from classad.evaluate import Env, attribute, evaluate
from classad.syntax.parser import parse
from classad.values import as_int, as_str, fold, is_true
from classad.vocabulary import STATUS_NAMES, schedd_name
from matchmaker.output import units
from matchmaker.output.files import AnyPath
from matchmaker.pool.pool import Pool
from matchmaker.pool.records import Records
from matchmaker.pytest_plugin.keys import (
    Settings,
    as_toml,
    blaming_the_test,
    files_and_settings,
    seconds_of,
    submit_text,
)
from matchmaker.scenario.player import HORIZON, add_table
from matchmaker.scenario.reading import ScenarioFile
from matchmaker.scenario.sources import Sources
from matchmaker.scenario.stage import Configs, RunRequest, Stage
from matchmaker.snapshot import Snapshot
from schedd.records import JobEvent
from schedd.transforms import Refused

if TYPE_CHECKING:
    from matchmaker.analysis import Answer

_Key: TypeAlias = tuple[str, object, object]  # schedd, cluster and proc


class SimulatedPool:
    """Paths are relative to the folder of `test_file`. Bad input raises InputError."""

    @blaming_the_test
    def __init__(
        self,
        test_file: AnyPath,
        *config: AnyPath | Settings,
        settings: Settings | None = None,
        seed: int = 0,
        **start: object,
    ) -> None:
        self._file, sources = ScenarioFile(os.fspath(test_file), ""), Sources()
        files, knobs = files_and_settings(config, settings)
        scenario = self._file.scenario(as_toml({"until": HORIZON, "config": files, "seed": seed, **start}))
        configs = Configs(sources, RunRequest(self._file.path, settings=knobs), scenario.config)
        self._pool = Pool(configs.get(), scenario.start, seed, self._observe, keep_history=False)
        self._stage = Stage(self._pool, configs, sources, seed, HORIZON)
        self._stage.config()
        self.records = Records()  # all job events, slot changes and refusals so far
        self._events: dict[PoolJob, list[JobEvent]] = {}
        self._finished: dict[_Key, Ad] = {}
        self._queued: dict[_Key, Ad] | None = None  # this and the next are made on demand, for one moment
        self._snapshot: Snapshot | None = None

    def _observe(self, records: Records) -> None:
        self.records.jobs += records.jobs
        self.records.slots += records.slots
        self.records.refusals += records.refusals
        self._finished.update({_key(schedd_name(ad), ad): ad for ad in records.finished})
        for event in records.jobs:
            self._events.setdefault(self._job_of(event), []).append(event)

    def _job_of(self, event: JobEvent) -> PoolJob:
        return PoolJob(self, (event.facts.schedd, event.cluster, event.proc))

    @blaming_the_test
    def add(self, table: str, /, **keys: object) -> None:
        """Any `[[table]]` of a scenario that acts on the pool. Its `at` counts from the start."""
        if isinstance(job := keys.get("job"), PoolJob):
            keys = {"schedd": job.schedd, **keys, "job": job.id}
        self._queued = self._snapshot = None
        add_table(self._stage, table, as_toml(keys))
        self._pool.run_until(self.elapsed - 1)  # fetches the records, and leaves a cycle that is due now

    @blaming_the_test
    def add_machine(self, name: str, **keys: object) -> None:
        self.add("machine", name=name, **keys)

    @blaming_the_test
    def event(self, action: str, **keys: object) -> None:
        self.add("event", action=action, **{"at": self.elapsed, **keys})

    @blaming_the_test
    def submit(
        self, file: AnyPath | Mapping[str, object] | None = None, *, text: str | None = None, **keys: object
    ) -> list[PoolJob]:
        """Submit a file, its text or a dict of its commands now. The schedd may raise Refused."""
        if (file is None) == (text is None) or "at" in keys:
            raise InputError('submit takes either a file or text=, and no at; for later, use add("submit")')
        if isinstance(file, Mapping):
            text = submit_text(file)
        events, refusals = len(self.records.jobs), len(self.records.refusals)
        if text is not None:
            file = f"<text {len(self._stage.sources.files.answers)}>"
            self._stage.sources.files.answers[f"text:{self._stage.path(file)}"] = text.replace("\r\n", "\n")
        self.add("submit", file=file, at=self.elapsed, **keys)
        for refusal in self.records.refusals[refusals:]:
            raise Refused(refusal.reason)
        return [self._job_of(event) for event in self.records.jobs[events:] if event.event == "submit"]

    @blaming_the_test
    def advance(self, span: int | str | timedelta) -> None:
        """Play this much more: seconds, a timedelta, or a time such as "90m"."""
        seconds = seconds_of(span, "advance")
        self._queued = self._snapshot = None
        self._pool.run_until(self.elapsed + seconds)

    @property
    def elapsed(self) -> int:
        return self._pool.elapsed

    @property
    def warnings(self) -> list[Diagnostic]:
        return list(self._stage.warnings | self._pool.warnings)

    @property
    def now(self) -> int:
        """What `time()` gives."""
        return self._pool.loop.now

    def _ad(self, key: _Key) -> Ad:
        """Without a snapshot, whose slots would cost a test that looks often most of its time."""
        if self._queued is None:
            schedds = self._pool.wiring.schedds.items()
            self._queued = {_key(name, ad): ad for name, each in schedds for ad in each.daemon.ads(self.now)}
        return self._queued.get(key) or self._finished[key]

    def snapshot(self) -> Snapshot:
        """For `why`, `negotiate` and the rest of the library."""
        self._snapshot = self._snapshot or self._pool.snapshot()
        return self._snapshot

    @blaming_the_test
    def jobs(self, constraint: str = "true") -> list[PoolJob]:
        """From the queue and the history, in order of submission."""
        expr, env = parse(constraint), Env(self.now)
        return [job for job in self._events if is_true(evaluate(expr, job.ad, None, env))]

    @blaming_the_test
    def slots(self, constraint: str = "true") -> list[PoolSlot]:
        expr, env, snapshot = parse(constraint), Env(self.now), self.snapshot()
        return [PoolSlot(ad, env.now) for ad in snapshot.slots if is_true(evaluate(expr, ad, None, env))]

    def __repr__(self) -> str:
        return f"<pool at {units.time_text(self.elapsed)}>"


@frozen(repr=False)
class PoolJob:
    """A job as it is at the pool's present, also once it has left the queue."""

    _pool: SimulatedPool
    _key: _Key

    @property
    def schedd(self) -> str:
        return self._key[0]

    @property
    def id(self) -> str:
        return f"{self._key[1]}.{self._key[2]}"

    @property
    def ad(self) -> Ad:
        return self._pool._ad(self._key)

    @blaming_the_test
    def __getitem__(self, name: str) -> Any:
        return _value(self.ad, name, self._pool.now)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self.ad

    @property
    def status(self) -> str:
        return STATUS_NAMES[as_int(self.ad.expr("jobstatus"))]

    @property
    def events(self) -> list[JobEvent]:
        return self._pool._events[self]

    @property
    def machines(self) -> list[str]:
        """Where it started, once for each start."""
        return [event.attempt.machine for event in self.events if event.event == "execute" and event.attempt]

    def why(self) -> Answer:
        from matchmaker.analysis import why

        snapshot = self._pool.snapshot()
        queued = (ad for ad in snapshot.jobs if _key(schedd_name(ad), ad) == self._key)
        return why(snapshot, next(queued, self.ad))[self.id]

    def __repr__(self) -> str:
        return f"<job {self.id} of {self.events[0].facts.owner}: {self.status}>"


@frozen(repr=False)
class PoolSlot:
    """A slot as it was when the test asked."""

    ad: Ad
    _now: int

    @blaming_the_test
    def __getitem__(self, name: str) -> Any:
        return _value(self.ad, name, self._now)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self.ad

    def __repr__(self) -> str:
        return f"<{as_str(self.ad.expr('name'))}: {self['State']}/{self['Activity']}>"


def _key(schedd: str, job: Ad) -> _Key:
    return schedd, job.expr("clusterid"), job.expr("procid")


def _value(ad: Ad, name: str, now: int) -> Any:
    """A misspelt name must fail a test, where undefined could pass it."""
    if fold(name) not in ad:
        raise InputError(f"there is no attribute {name}{did_you_mean(name, dict(ad.spelt_items()))}")
    return to_python(attribute(ad, fold(name), None, Env(now)))
