"""`[captured]`: the machines, jobs and priorities of a real pool, at second 0."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Final

from attrs import frozen

from classad.ad import Ad
from classad.values import UNDEFINED
from matchmaker.scenario.draws import Duration
from matchmaker.scenario.stage import Configs, Cue, Stage
from matchmaker.scenario.values import FileName, KeyProblem
from matchmaker.snapshot import Snapshot, dump_time

_OF_FINISHED_JOBS: Final = ("owner", "jobstatus", "jobstartdate", "jobcurrentstartdate", "completiondate")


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

    def __attrs_post_init__(self) -> None:
        if not (self.folder or self.slots or self.jobs):
            raise KeyProblem("", "it needs one of the keys folder, slots, jobs")

    def _file(self, configs: Configs, key: str) -> str | None:
        """Relative to the scenario file."""
        if (named := getattr(self, key)) or self.folder is None:
            return named  # type: ignore[no-any-return]
        present = configs.sources.files.listing(configs.path(self.folder))
        if present is None:
            raise KeyProblem("folder", f"there is no folder {configs.path(self.folder)}")
        wanted = ["pool.config"] if key == "config" else [f"{key}.ads", f"{key}.ads.gz"]
        return next((os.path.join(self.folder, name) for name in wanted if name in present), None)

    def _ads(self, configs: Configs, key: str, keys: Sequence[str] | None = None) -> list[Ad]:
        file = self._file(configs, key)
        return configs.sources.ads(configs.path(file), keys) if file else []

    def config_files(self, configs: Configs) -> list[str]:
        """What the real pool ran under. Every daemon reads it before the scenario's own files."""
        return list(filter(None, [self._file(configs, "config")]))

    def time(self, configs: Configs) -> int | None:
        dumps = [self._ads(configs, key) for key in ("slots", "jobs", "userprio")]
        if not (dumps[0] or dumps[1]):
            raise KeyProblem("", "these dumps hold no slots and no jobs")
        return dump_time(*dumps)

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        from matchmaker.pool.captured import RunTimes, load

        configs, pool = stage.configs, stage.pool
        files = [configs.path(name) for name in self.config_files(configs)]
        slots, jobs, userprio = (self._ads(configs, key) for key in ("slots", "jobs", "userprio"))
        stage.count_jobs(len(jobs))
        times = RunTimes(
            self._ads(configs, "history", _OF_FINISHED_JOBS), self.runtime.expr, self.remaining.expr
        )
        stage.warn(
            load(pool, Snapshot(stage.sources.config(files), pool.start, slots, jobs, userprio), times)
        )
        stage.machines.update(pool.wiring.machines)
        return ()
