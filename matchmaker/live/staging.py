"""Making the pool: from a configuration and one machine, or from a scenario. Tables can be added later."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any, Final

import psutil
from attrs import Factory, define

from classad.cli.running import warn
from classad.config import load_config
from classad.diagnostics import InputError
from matchmaker.pool.pool import Pool
from matchmaker.pool.records import Observer

if TYPE_CHECKING:
    from matchmaker.scenario.stage import RunRequest, Stage

MACHINE: Final = "node1.example.org"
# Laid over the site's configuration, unless its own timers are asked for.
QUICK_TIMERS: Final = {
    "NEGOTIATOR_INTERVAL": "2",
    "NEGOTIATOR_CYCLE_DELAY": "1",
    "NEGOTIATOR_MIN_INTERVAL": "1",
    "SCHEDD_INTERVAL": "2",
    "SCHEDD_MIN_INTERVAL": "0",
    "PERIODIC_EXPR_INTERVAL": "1",
    "POLLING_INTERVAL": "1",
    "UPDATE_INTERVAL": "1",
    "DAGMAN_HOLD_CLAIM_TIME": "0",
}
# With no site to stand for, it is like a personal pool, which has no cgroups.
_PERSONAL: Final = {"CGROUP_MEMORY_LIMIT_POLICY": "none"}
_CONTAINERS: Final = (
    "HasContainer",
    "HasDocker",
    "HasDockerURL",
    "HasSIF",
    "HasSandboxImage",
    "HasSingularity",
)


@define
class Staging:
    """The scenario's code is loaded only when it is needed, since the pool must be ready at once."""

    config: list[str] = Factory(list)
    settings: dict[str, str] = Factory(dict)
    scenario: str | None = None
    cpus: int | None = None
    memory: int | None = None  # MiB
    site_timers: bool = False
    _pool: Pool | None = None
    _stage: Stage | None = None

    def _settings(self) -> dict[str, str]:
        personal = {} if self.config or self.scenario else _PERSONAL
        return personal | ({} if self.site_timers else QUICK_TIMERS) | self.settings

    def _request(self, scenario: str) -> RunRequest:
        from matchmaker.scenario.stage import RunRequest

        return RunRequest(scenario, tuple(map(os.path.abspath, self.config)), self._settings())

    def make_pool(self, observer: Observer) -> Pool:
        if self.scenario:
            from matchmaker.scenario.player import Player
            from matchmaker.scenario.sources import Sources
            from matchmaker.scenario.values import Epoch

            player = Player(self._request(os.path.abspath(self.scenario)), Sources())
            player.start = Epoch(int(time.time()))
            self._stage = stage = player.begin(observer)
            pool, has_machines = stage.pool, bool(stage.machines)
            warn(stage.warnings)
        else:
            config = load_config(self.config).with_values(self._settings())
            pool, has_machines = Pool(config, int(time.time()), 0, observer, keep_history=False), False
            warn(config.warnings)
        if self.cpus or self.memory or not has_machines:
            names = " ".join(_CONTAINERS)
            own = pool.config.above(dict.fromkeys(_CONTAINERS, "true"))
            pool.add_machine(
                MACHINE,
                self.cpus or os.cpu_count() or 1,
                self.memory or psutil.virtual_memory().total >> 20,
                config=own.with_text(f"STARTD_ATTRS = $(STARTD_ATTRS) {names}"),
            )
        self._pool = pool
        return pool

    def add(self, table: str, keys: dict[str, Any], beside: str) -> None:
        """A `[[table]]` whose times count from now. Without a scenario, its files are `beside` that one."""
        from matchmaker.scenario.player import HORIZON, add_table
        from matchmaker.scenario.sources import Sources
        from matchmaker.scenario.stage import Configs, Stage
        from matchmaker.scenario.values import KeyProblem

        assert self._pool
        if self._stage is None:
            configs = Configs(Sources(), self._request(os.path.abspath(beside)), ())
            self._stage = Stage(self._pool, configs, configs.sources, 0, HORIZON)
        self._stage.machines.update(self._pool.wiring.machines)
        try:
            add_table(self._stage, table, keys, self._pool.elapsed)
        except KeyProblem as problem:
            raise InputError(problem.message) from None
