"""The options by which every command is given a pool, and the reading of what they name."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from classad.ad import Ad
from classad.cli.options import Arguments, Option
from classad.cli.running import warn
from classad.diagnostics import InputError, Location
from classad.formats.files import read_ads
from matchmaker.snapshot import Snapshot, dump_time

if TYPE_CHECKING:
    from classad.config import Config

CONFIG = Option("config", "PATH", "a configuration file or folder; repeatable", shortest=4)
JSON = Option("json", help="print JSON", shortest=2)
SIM = Option("sim", "DIR", "a stored run", shortest=3)
POOL_OPTIONS = (
    CONFIG,
    Option("slots", "FILE", "output of condor_status -long", ("ads", "slotads"), 5, modifiers=True),
    Option("jobs", "FILE", "output of condor_q -long", ("jobads",), 4, modifiers=True),
    Option("userprio", "FILE", "output of condor_userprio -allusers -long", ("userprios",), 5),
    Option("from", "DIR", "a folder with pool.config, slots.ads, jobs.ads or userprio.ads", shortest=3),
    SIM,
    Option(
        "when", "T", "with -sim: the moment, as seconds or a time such as 90m; default: the end", shortest=3
    ),
    Option("now", "EPOCH", "the clock; default: the dump's own time", shortest=3),
)


class Inputs:
    """Reads each part of the pool when it is first asked for."""

    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        folder = arguments.get("from")
        if folder is not None and not Path(folder).is_dir():
            raise InputError("-from needs a folder", Location(folder))
        if "when" in arguments and "sim" not in arguments:
            raise InputError("-when needs -sim DIR")

    def paths(self, option: str) -> list[str]:
        """The files that an option names, or else the one for it in the `-from` folder."""
        folder = self.arguments.get("from")
        if option in self.arguments or folder is None:
            return self.arguments.all(option)
        path = Path(folder, "pool.config" if option == "config" else f"{option}.ads")
        return [str(found) for found in (path, path.with_name(path.name + ".gz")) if found.exists()][:1]

    @cached_property
    def simulated(self) -> Snapshot | None:
        folder = self.arguments.get("sim")
        if folder is None:
            return None
        from matchmaker.pool.replay import snapshot_at

        return snapshot_at(Path(folder), self.arguments.get("when"))

    def _ads(self, option: str) -> Sequence[Ad]:
        paths = self.paths(option)
        if not paths and self.simulated:
            return getattr(self.simulated, option)  # type: ignore[no-any-return]
        return [ad for path in paths for ad in read_ads(path)]

    @cached_property
    def slots(self) -> Sequence[Ad]:
        return self._ads("slots")

    @cached_property
    def jobs(self) -> Sequence[Ad]:
        return self._ads("jobs")

    @cached_property
    def userprio(self) -> Sequence[Ad]:
        return self._ads("userprio")

    @cached_property
    def config(self) -> Config:
        from classad.config import load_config

        paths = self.paths("config")
        if not paths and self.simulated:
            return self.simulated.config
        config = load_config(paths)
        warn(config.warnings)
        return config

    @cached_property
    def now(self) -> int:
        given = self.arguments.integer("now")
        if given is not None:
            return given
        if self.simulated:
            return self.simulated.now
        return dump_time(self.slots, self.jobs, self.userprio) or int(time.time())

    def snapshot(self) -> Snapshot:
        return Snapshot(self.config, self.now, self.slots, self.jobs, self.userprio)
