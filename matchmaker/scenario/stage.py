"""What a section of a scenario works with, and what it must provide."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from random import Random
from typing import TYPE_CHECKING, Final, Protocol, SupportsInt, TypeAlias

from attrs import Factory, define, evolve, field, frozen
from attrs.converters import optional

from classad.config import Audience
from classad.diagnostics import Diagnostic, InputError, did_you_mean
from matchmaker.output.files import AnyPath
from matchmaker.output.sqlite import Row, SqlTable
from matchmaker.output.units import seconds
from matchmaker.scenario.values import KeyProblem
from schedd.submit import SubmitFile

if TYPE_CHECKING:
    from classad.config import Config
    from matchmaker.pool.dagman import DagRouter
    from matchmaker.pool.pool import Pool
    from matchmaker.scenario.sources import Sources
    from matchmaker.secrets import Secrets

MAX_MACHINES: Final = 100_000
MAX_JOBS: Final = 20_000_000

Cue: TypeAlias = tuple[int, Callable[[], object]]  # a second of pool time, and what to do then


class Section(Protocol):
    """One `[[table]]` of a scenario. To add a kind, write its attrs class and list it in `Scenario`."""

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        """Read files and set up second 0. The cues are in order of time, and are taken as the run goes."""


def pool_time(given: SupportsInt | str) -> int:
    """Seconds, as any kind of integer, or a duration such as "1h"."""
    try:
        return seconds(given if isinstance(given, str) else int(given))
    except ValueError as wanted:
        raise InputError(f"expected {wanted}, not {given!r}") from None


# mypy takes the types that a field accepts from its converter, so these are not `os.fspath` and `dict`.


def _path(given: AnyPath) -> str:
    return os.fspath(given)


def _texts(given: Iterable[AnyPath]) -> tuple[str, ...]:
    return tuple(map(_path, [given] if isinstance(given, str | os.PathLike) else given))


def _settings(given: Mapping[str, str]) -> dict[str, str]:
    return dict(given)


@frozen
class RunRequest:
    """A scenario file, and what is changed for one run of it."""

    scenario: str = field(converter=_path)
    config: tuple[str, ...] = field(default=(), converter=_texts)  # read after all of the scenario's own
    settings: dict[str, str] = field(factory=dict[str, str], converter=_settings)  # by knob; read last
    seed: int | None = field(default=None, converter=optional(int))
    until: int | None = field(default=None, converter=optional(pool_time))
    # Who reads `config` and `settings`: by default every daemon; of machines, with * and ?, the startds.
    roles: tuple[str, ...] = field(default=(), converter=_texts)
    machines: tuple[str, ...] = field(default=(), converter=_texts)

    def without(self, secrets: Secrets) -> RunRequest:
        return evolve(
            self, settings={knob: secrets.setting(knob, text) for knob, text in self.settings.items()}
        )


@frozen
class Reconfig:
    """What is read after all else, from some second on."""

    at: int
    files: Sequence[str]
    settings: Mapping[str, str]
    machines: Sequence[str]  # if it is only for the startds of some; with wildcards


@define
class Configs:
    """The configuration of each daemon: the pool's files, its own, then the request's."""

    sources: Sources
    request: RunRequest
    pool_files: Sequence[str]
    seed: int = 0
    captured: Callable[[Config], Config] | None = None  # gives what a real pool ran under, beneath all these
    pool_changes: dict[str, str] = Factory(dict)  # those of the request's settings that are no knobs
    reconfigs: Sequence[Reconfig] = ()  # in order of time
    _made: dict[tuple[object, ...], Config] = Factory(dict)

    def path(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.request.scenario), name)

    def get(self, own_files: Sequence[str] = ()) -> Config:
        key = tuple(own_files)
        if key not in self._made:
            self._made[key] = self.sources.config(json.dumps(key), partial(self._make, key)).seeded(self.seed)
        return self._made[key]

    def at(self, t: int, own_files: Sequence[str] = ()) -> Config:
        """With the reconfigurations up to that second."""
        config = self.get(own_files)
        for number, change in enumerate([each for each in self.reconfigs if each.at <= t]):
            if (key := (number, *own_files)) not in self._made:
                make = partial(self._lay, change, config)
                self._made[key] = self.sources.config(json.dumps(key), make).seeded(self.seed)
            config = self._made[key]
        return config

    def _lay(self, change: Reconfig, config: Config, _: Config) -> Config:
        audience = Audience.of(["startd"] if change.machines else [], change.machines)
        return config.extended(map(self.path, change.files), audience).with_values(change.settings, audience)

    def before_any_change(self) -> Config:
        return self.sources.config("captured", self.captured or (lambda blank: blank)).seeded(self.seed)

    def _make(self, own_files: Sequence[str], blank: Config) -> Config:
        request, audience = self.request, Audience.of(self.request.roles, self.request.machines)
        knobs = {knob: text for knob, text in request.settings.items() if knob not in self.pool_changes}
        config = self.sources.config("captured", self.captured) if self.captured else blank
        config = config.extended(map(self.path, (*self.pool_files, *own_files)))
        return config.extended(request.config, audience).with_values(knobs, audience)


@define
class Stage:
    pool: Pool
    configs: Configs
    sources: Sources
    seed: int
    until: int
    warnings: dict[Diagnostic, None] = Factory(dict)
    machines: set[str] = Factory(set)
    machine_files: dict[str, Sequence[str]] = Factory(dict)  # the own configuration of those that have one
    schedd_files: dict[str, Sequence[str]] = Factory(dict)
    rows: dict[SqlTable, list[Row]] = Factory(dict)  # for the summary and the stored run
    on_joining: dict[str, dict[Section, Callable[[], object]]] = Factory(dict)  # by machine
    submit_files: dict[str, SubmitFile] = Factory(dict)  # by path
    dag_router: DagRouter | None = None
    at_the_end: list[Callable[[], object]] = Factory(list)  # these add rows
    _jobs: int = 0
    _streams: dict[str, int] = Factory(dict)

    def forget_dumps(self) -> None:
        """For a pool that will play just its scenario. Only a `reconfig` needs the slots' ads again."""
        self.sources.forget_ads()
        if not self.configs.reconfigs:
            for timer in self.pool.wiring.machines.values():
                timer.daemon.settings.reread = None

    def path(self, name: str) -> str:
        """Where a file is that the scenario names."""
        return self.configs.path(name)

    def file(self, key: str, name: str) -> str:
        """The path of a text file that `key` names. It is in `sources.files` from now on."""
        path = self.path(name)
        if self.sources.files.text(path) is None:
            raise KeyProblem(key, f"there is no file {path}")
        return path

    def config(self, own_files: Sequence[str] = ()) -> Config:
        config = self.configs.get(own_files)
        self.warn(config.warnings)
        return config

    def warn(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.warnings.update(dict.fromkeys(diagnostics))

    def add_rows(self, table: SqlTable, rows: Iterable[Row]) -> None:
        self.rows.setdefault(table, []).extend(rows)

    def random(self, purpose: str) -> Random:
        """Draws that depend on the seed and the purpose, and not on what else the scenario holds."""
        self._streams[purpose] = repeat = self._streams.get(purpose, 0) + 1
        return Random(f"{self.seed}/{purpose}/{repeat}")

    def count_jobs(self, more: int) -> None:
        self._jobs += more
        if self._jobs > MAX_JOBS:
            raise InputError(f"a scenario can submit at most {MAX_JOBS:,} jobs")

    def machines_like(self, pattern: str) -> list[str]:
        """Those of the whole run whose name is this, or fits it as a shell's wildcard."""
        found = (
            [pattern]
            if pattern in self.machines
            else sorted(name for name in self.machines if fnmatchcase(name, pattern))
        )
        if not found:
            raise KeyProblem(
                "machine", f"there is no machine named {pattern}{did_you_mean(pattern, self.machines)}"
            )
        return found

    def machine_names(self, pattern: str, count: int) -> list[str]:
        """Claim the names of new machines. `{n}` counts from 1."""
        if len(self.machines) + count > MAX_MACHINES:
            raise KeyProblem("count", f"a scenario can have at most {MAX_MACHINES:,} machines")
        if count > 1 and "{n}" not in pattern:
            raise KeyProblem("name", "with a count, the name needs {n} where the number goes")
        names = [pattern.replace("{n}", str(number)) for number in range(1, count + 1)]
        for name in names:
            if name in self.machines:
                raise KeyProblem("name", f"there is already a machine named {name}")
        self.machines.update(names)
        return names
