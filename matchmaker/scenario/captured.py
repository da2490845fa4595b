"""`[captured]`: a real pool at second 0, and more of its work or machines."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Final

from attrs import frozen

from classad.ad import Ad
from classad.config.unmodelled import slot_warnings
from classad.diagnostics import Diagnostic, InputError
from classad.values import UNDEFINED
from matchmaker.capture.folder import CaptureFolder
from matchmaker.output.words import span
from matchmaker.scenario.draws import Duration
from matchmaker.scenario.stage import MAX_MACHINES, Configs, Cue, Stage
from matchmaker.scenario.values import FileName, KeyProblem
from matchmaker.snapshot import Snapshot, dump_time, once_each

if TYPE_CHECKING:
    from classad.config import Config
    from matchmaker.pool.captured import RunTimes

# The scenario that a folder stands for.
OF_A_FOLDER: Final = 'until = "1d"\n[captured]\nfolder = "."\nload = 1\n'
_OF_FINISHED_JOBS: Final = ("owner", "jobstatus", "jobstartdate", "jobcurrentstartdate", "completiondate")
_MOST_LOAD: Final = 1_000
_ROUNDS: Final = 8  # that a history may be played before that is worth a warning


def is_pool_change(name: str) -> bool:
    """These go where a run's settings go, so that `compare` and `sweep` vary them as they do a knob."""
    return name == "load" or name.startswith(("add:", "remove:"))


@frozen
class CapturedSection:
    folder: FileName | None = None  # as for -from; the next five replace its files
    slots: FileName | None = None
    jobs: FileName | None = None
    userprio: FileName | None = None
    history: FileName | None = None
    config: FileName | None = None
    runtime: Duration = Duration(UNDEFINED)
    remaining: Duration = Duration(UNDEFINED)
    load: float = 0  # new jobs arrive at this many times the rate of the history

    def __attrs_post_init__(self) -> None:
        if not (self.folder or self.slots or self.jobs):
            raise KeyProblem("", "it needs one of the keys folder, slots, jobs")
        if not 0 <= self.load <= _MOST_LOAD:
            raise KeyProblem("load", f"the load must be from 0 to {_MOST_LOAD:,}")

    def _saved(self, configs: Configs) -> CaptureFolder:
        files, path = configs.sources.files, os.path.normpath(configs.path(self.folder or ""))
        names = files.listing(path) if self.folder else []
        if names is None:
            raise KeyProblem("folder", f"there is no folder {path}")
        return CaptureFolder(path, names, files.text)

    def _ads(self, configs: Configs, dump: str, keys: Sequence[str] | None = None) -> list[Ad]:
        named = getattr(self, dump, None)
        path = configs.path(named) if named else self._saved(configs).file(dump)
        return configs.sources.ads(path, keys) if path else []

    def ran_under(self, configs: Configs, blank: Config) -> Config:
        """The real pool's configuration. Every daemon reads its own part before the scenario's files."""
        from matchmaker.accounting.reported import with_reported_quotas

        saved = self._saved(configs)
        if self.config:
            return blank.extended([configs.path(self.config)])
        if saved.has_config:
            return saved.config(blank, lambda: self._ads(configs, "userprio"))
        return blank if configs.pool_files else with_reported_quotas(blank, self._ads(configs, "userprio"))

    def time(self, configs: Configs) -> int | None:
        dumps = [self._ads(configs, key) for key in ("slots", "jobs", "userprio")]
        if not (dumps[0] or dumps[1]):
            raise KeyProblem("", "these dumps hold no slots and no jobs")
        return (None if self.slots or self.jobs else self._saved(configs).index.time) or dump_time(*dumps)

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        from matchmaker.pool.captured import RunTimes, in_a_paragraph, load

        configs, pool, saved = stage.configs, stage.pool, self._saved(stage.configs)
        slots, jobs, repeats = once_each(self._ads(configs, "slots"), self._ads(configs, "jobs"))
        userprio, daemons, users = (self._ads(configs, key) for key in ("userprio", "daemons", "users"))
        snapshot = Snapshot(configs.before_any_change(), pool.start, slots, jobs, userprio, daemons, users)
        stage.warn(repeats)
        stage.count_jobs(len(snapshot.jobs))
        rate = _number("load", configs.pool_changes.get("load", self.load), _MOST_LOAD)
        history = self._ads(configs, "history", None if rate else _OF_FINISHED_JOBS)
        times = RunTimes(history, self.runtime.expr, self.remaining.expr)
        assumed = load(pool, snapshot, times)
        stage.machines.update(pool.wiring.machines)
        _change_machines(stage, snapshot, configs.pool_changes)
        parts = [
            part for part in ("slots", "jobs", "userprio", "history", "config") if not getattr(self, part)
        ]
        stage.warn(saved.warnings(*parts, "users", *([] if self.config else ["map"])))
        stage.warn(slot_warnings(snapshot.slots))
        if any(len(each.hosts) > 1 for each in saved.index.configs) and not self.config:
            message = "each machine has the settings of the one of its kind that was asked"
            assumed.append(Diagnostic(message, None, "note", "assumed-policy"))
        cues = _arrivals(stage, snapshot, times, rate, assumed) if rate else ()
        stage.warn(in_a_paragraph(assumed))
        return cues


def _number(name: str, given: str | float, most: int) -> float:
    try:
        number = float(given)
    except ValueError:
        number = -1
    if not 0 <= number <= most or (name != "load" and number % 1):
        raise InputError(f"{name} needs a number from 0 to {most:,}, not {given!r}")
    return number


def _change_machines(stage: Stage, snapshot: Snapshot, changes: Mapping[str, str]) -> None:
    from matchmaker.pool.captured.machines import add_copies, machines_named

    for change, value in changes.items():
        verb, _, pattern = change.partition(":")
        if verb == "load":
            continue
        named = machines_named(pattern, snapshot.slots)
        count = (
            len(named) if (verb, value) == ("remove", "all") else int(_number(change, value, MAX_MACHINES))
        )
        if verb == "add":
            new = stage.machine_names(f"added{{n}}-{named[0]}", count)
            add_copies(stage.pool, snapshot.slots, snapshot.config, named[0], new)
        elif count > len(named):
            raise InputError(
                f"cannot remove {count:,} machines: the capture has {len(named):,} named {pattern}"
            )
        else:
            for name in filter(stage.pool.wiring.machines.__contains__, named[len(named) - count :]):
                stage.pool.remove_machine(name)


def _arrivals(
    stage: Stage, snapshot: Snapshot, times: RunTimes, load: float, assumed: list[Diagnostic]
) -> Iterable[Cue]:
    from matchmaker.pool.captured.runtimes import Estimator
    from matchmaker.scenario.arrivals import Arrivals
    from matchmaker.scenario.past import Past

    if not times.history:
        message = "no new jobs arrive, because the capture has no history to draw them from"
        assumed.append(Diagnostic(message, None, "warning", "assumed-arrivals"))
        return ()
    arrivals = Arrivals(Past(snapshot, times.history), Estimator(times, (), snapshot.now, stage.seed))
    stage.count_jobs(int(arrivals.jobs * load * stage.until / arrivals.period))
    rate = "" if load == 1 else f", at {load:g} times the rate"
    message = f"new jobs are drawn from the {arrivals.jobs:,} of the last {span(arrivals.period)}{rate}"
    is_short = stage.until > _ROUNDS * arrivals.period
    message += ", which is little for a run this long" if is_short else ""
    assumed.append(Diagnostic(message, None, "warning" if is_short else "note", "assumed-arrivals"))
    return arrivals.cues(stage, load)
