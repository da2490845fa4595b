"""A pool that a test drives step by step. Its keywords are the keys of the scenario file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial, wraps
from itertools import chain
from typing import TYPE_CHECKING, Any, Final, ParamSpec, TypeAlias, TypeVar

from attrs import frozen

from classad.ad import Ad
from classad.api.classad2 import to_python
from classad.diagnostics import Diagnostic, InputError, did_you_mean
from classad.evaluate import Env, attribute, evaluate
from classad.syntax.parser import parse
from classad.values import as_int, as_str, fold, is_true
from classad.vocabulary import STATUS_NAMES
from matchmaker.output import units
from matchmaker.output.files import AnyPath
from matchmaker.pool.pool import Pool
from matchmaker.pool.records import Records
from matchmaker.scenario.model import Scenario
from matchmaker.scenario.reading import ScenarioFile
from matchmaker.scenario.sources import Sources
from matchmaker.scenario.stage import Configs, Cue, RunRequest, Stage
from matchmaker.scenario.values import KeyProblem
from matchmaker.snapshot import Snapshot
from schedd.autocluster import schedd_name
from schedd.records import JobEvent
from schedd.transforms import Refused

if TYPE_CHECKING:
    from matchmaker.analysis import Answer

_HORIZON: Final = 30 * 86_400  # a test states no end, but a trace and the limit on jobs need one
_Key: TypeAlias = tuple[str, object, object]  # schedd, cluster and proc
_P = ParamSpec("_P")
_R = TypeVar("_R")


def _blaming_the_test(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Bad input is shown at the test's own line, with none of our frames."""

    @wraps(method)
    def call(*arguments: _P.args, **keys: _P.kwargs) -> _R:
        __tracebackhide__ = True
        try:
            return method(*arguments, **keys)
        except KeyProblem as problem:
            raise InputError(problem.message) from None
        except InputError as error:
            raise error.with_traceback(None) from None

    return call


class SimulatedPool:
    """Paths are relative to the folder of `test_file`. Bad input raises InputError."""

    @_blaming_the_test
    def __init__(
        self,
        test_file: AnyPath,
        *config: AnyPath,
        settings: Mapping[str, object] | None = None,
        seed: int = 0,
        **start: object,
    ) -> None:
        self._file, sources = ScenarioFile(os.fspath(test_file), ""), Sources()
        scenario = self._read({"config": config, "seed": seed, **start})
        knobs = {knob: str(value) for knob, value in (settings or {}).items()}
        configs = Configs(sources, RunRequest(self._file.path, settings=knobs), scenario.config)
        self._pool = Pool(configs.get(), scenario.start, seed, self._observe, keep_history=False)
        self._stage = Stage(self._pool, configs, sources, seed, _HORIZON)
        self._stage.config()
        self.records = Records()  # all job events, slot changes and refusals so far
        self._events: dict[PoolJob, list[JobEvent]] = {}
        self._finished: dict[_Key, Ad] = {}
        self._queued: dict[_Key, Ad] | None = None  # this and the next are made on demand, for one moment
        self._snapshot: Snapshot | None = None

    def _read(self, table: dict[str, Any]) -> Scenario:
        return self._file.scenario({"until": _HORIZON, **_as_toml(table)})

    def _observe(self, records: Records) -> None:
        self.records.jobs += records.jobs
        self.records.slots += records.slots
        self.records.refusals += records.refusals
        self._finished.update({_key(schedd_name(ad), ad): ad for ad in records.finished})
        for event in records.jobs:
            self._events.setdefault(self._job_of(event), []).append(event)

    def _job_of(self, event: JobEvent) -> PoolJob:
        return PoolJob(self, (event.facts.schedd, event.cluster, event.proc))

    @_blaming_the_test
    def add(self, table: str, /, **keys: object) -> None:
        """Any `[[table]]` of a scenario that acts on the pool. Its `at` counts from the start."""
        sections = [section for _, section in self._read({table: keys}).sections()]
        if not sections:
            raise InputError(f"{table} does not act on a pool")
        self._queued = self._snapshot = None
        self._follow(iter(sections[0].prepare(self._stage)))
        self._pool.run_until(self.elapsed - 1)  # fetches the records, and leaves a cycle that is due now

    def _follow(self, cues: Iterator[Cue], *due: Cue) -> None:
        for t, action in chain(due, cues):
            if t != self.elapsed:
                self._pool.at(t, partial(self._follow, cues, (t, action)))
                return
            action()

    @_blaming_the_test
    def add_machine(self, name: str, **keys: object) -> None:
        self.add("machine", name=name, **keys)

    @_blaming_the_test
    def event(self, action: str, **keys: object) -> None:
        self.add("event", action=action, **{"at": self.elapsed, **keys})

    @_blaming_the_test
    def submit(
        self, file: AnyPath | None = None, *, text: str | None = None, **keys: object
    ) -> list[PoolJob]:
        """Submit a file or its text now. Raises Refused if the schedd turns it down."""
        if (file is None) == (text is None) or "at" in keys:
            raise InputError('submit takes either a file or text=, and no at; for later, use add("submit")')
        events, refusals = len(self.records.jobs), len(self.records.refusals)
        if text is not None:
            file = f"<text {len(self._stage.sources.files.answers)}>"
            self._stage.sources.files.answers[f"text:{self._stage.path(file)}"] = text.replace("\r\n", "\n")
        self.add("submit", file=file, at=self.elapsed, **keys)
        for refusal in self.records.refusals[refusals:]:
            raise Refused(refusal.reason)
        return [self._job_of(event) for event in self.records.jobs[events:] if event.event == "submit"]

    @_blaming_the_test
    def advance(self, span: int | str) -> None:
        """Play this much more: seconds, or a time such as "90m"."""
        try:
            seconds = units.seconds(span)
        except ValueError as wanted:
            raise InputError(f"advance needs {wanted}, not {span!r}") from None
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

    @_blaming_the_test
    def jobs(self, constraint: str = "true") -> list[PoolJob]:
        """From the queue and the history, in order of submission."""
        expr, env = parse(constraint), Env(self.now)
        return [job for job in self._events if is_true(evaluate(expr, job.ad, None, env))]

    @_blaming_the_test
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

    @_blaming_the_test
    def __getitem__(self, name: str) -> Any:
        return _value(self.ad, name, self._pool.now)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self.ad

    @property
    def status(self) -> str:
        return STATUS_NAMES[as_int(self.ad.get("jobstatus"))]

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

    @_blaming_the_test
    def __getitem__(self, name: str) -> Any:
        return _value(self.ad, name, self._now)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self.ad

    def __repr__(self) -> str:
        return f"<{as_str(self.ad.get('name'))}: {self['State']}/{self['Activity']}>"


def _key(schedd: str, job: Ad) -> _Key:
    return schedd, job.get("clusterid"), job.get("procid")


def _value(ad: Ad, name: str, now: int) -> Any:
    """A misspelt name must fail a test, where undefined could pass it."""
    if fold(name) not in ad:
        raise InputError(f"there is no attribute {name}{did_you_mean(name, dict(ad.spelt_items()))}")
    return to_python(attribute(ad, fold(name), None, Env(now)))


def _as_toml(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {key: _as_toml(value) for key, value in given.items()}
    if isinstance(given, list | tuple):
        return list(map(_as_toml, given))
    return os.fspath(given) if isinstance(given, os.PathLike) else given
