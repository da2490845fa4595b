"""`[[event]]`: what an owner, a user or an administrator does at a given second."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Final, Literal

from attrs import asdict, frozen

from matchmaker.output.units import Seconds
from matchmaker.scenario.settings import misspelt_settings
from matchmaker.scenario.stage import Cue, Reconfig, Stage
from matchmaker.scenario.values import Attributes, FileName, KeyProblem, Knobs, Name

if TYPE_CHECKING:
    from matchmaker.pool.pool import Pool

# Each action's method of the pool, the keys that are its arguments, and the keys that it may also have.
ACTIONS: Final = {
    "set": ("set_attributes", ("machine", "attrs"), ()),
    "drain": ("drain", ("machine",), ("how", "resume")),
    "cancel_drain": ("cancel_drain", ("machine",), ()),
    "shutdown": ("remove_machine", ("machine",), ()),
    "vacate": ("vacate", ("job",), ("schedd",)),
    "hold": ("hold", ("job",), ("schedd",)),
    "release": ("release", ("job",), ("schedd",)),
    "remove": ("remove", ("job",), ("schedd",)),
    "qedit": ("edit", ("job", "attrs"), ("schedd",)),
    "reconfig": ("", (), ("config", "settings", "machine")),
}


@frozen
class Event:
    at: Seconds
    action: Literal[
        "set", "drain", "cancel_drain", "shutdown", "vacate", "hold", "release", "remove", "qedit", "reconfig"
    ]
    machine: tuple[Name, ...] | None = None  # names, with shell wildcards
    job: str | None = None
    schedd: Name | None = None
    attrs: Attributes | None = None
    how: Literal["graceful", "quick", "fast"] | None = None
    resume: bool | None = None
    config: tuple[FileName, ...] | None = None
    settings: Knobs | None = None

    def __attrs_post_init__(self) -> None:
        _, needed, optional = ACTIONS[self.action]
        for key, value in asdict(self, recurse=False).items():
            if value is None and key in needed:
                raise KeyProblem("action", f"{self.action} needs the key {key}")
            if value is not None and key not in ("at", "action", *needed, *optional):
                raise KeyProblem(key, f"{self.action} takes no {key}")
        if self.action == "reconfig" and not (self.config or self.settings):
            raise KeyProblem("action", "reconfig needs the key config or settings")
        if self.machine == ():
            raise KeyProblem("machine", "machine needs at least one name")
        if self.job is not None and not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?", self.job):
            raise KeyProblem("job", 'job must be such as "12.0", or "12" for a whole cluster')

    def reconfig(self) -> Reconfig:
        return Reconfig(
            self.at, self.config or (), self.settings.texts if self.settings else {}, self.machine or ()
        )

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        names = list(
            dict.fromkeys(name for pattern in self.machine or () for name in stage.machines_like(pattern))
        )
        if self.action == "reconfig":
            self._read_ahead(stage)
            return [(self.at, partial(self._reconfigure, stage, names))]
        if not self.machine:
            return [(self.at, partial(self._act, stage.pool, None))]
        return [(self.at, partial(self._act_on_machines, stage.pool, names))]

    def _act_on_machines(self, pool: Pool, names: list[str]) -> None:
        """A wildcard stands for those that are there. A machine that is named in full must be."""
        for name in names:
            if name in pool.wiring.machines or name in (self.machine or ()):
                self._act(pool, name)

    def _act(self, pool: Pool, machine: str | None) -> None:
        method, needed, optional = ACTIONS[self.action]
        given = {**asdict(self, recurse=False), "attrs": self.attrs and self.attrs.exprs, "machine": machine}
        options = {key: given[key] for key in optional if given[key] is not None}
        getattr(pool, method)(*(given[key] for key in needed), **options)

    def _read_ahead(self, stage: Stage) -> None:
        """A fault then shows before the run, and a worker is given only what has been read."""
        config = stage.configs.at(self.at)
        stage.warn([*config.warnings, *misspelt_settings(self.reconfig().settings)])
        for name in stage.pool.wiring.schedds:
            stage.configs.at(self.at, stage.schedd_files.get(name, ())).view("SCHEDD", host=name)
        for timer in stage.pool.wiring.machines.values():
            if reread := timer.daemon.settings.reread:
                reread(config)

    def _reconfigure(self, stage: Stage, named: list[str]) -> None:
        pool, config_of = stage.pool, partial(stage.configs.at, self.at)
        for name in named or sorted(stage.machines):
            if name in pool.wiring.machines or not pool.cycles.collector.hears(name):
                pool.reconfigure_machine(name, config_of(stage.machine_files.get(name, ())))
        if not named:
            for name in pool.wiring.schedds:
                pool.reconfigure_schedd(name, config_of(stage.schedd_files.get(name, ())))
            pool.reconfigure_manager(config_of())
