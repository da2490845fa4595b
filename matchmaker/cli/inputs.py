"""The options by which every command is given a pool, and the reading of what they name."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import define, evolve

from classad.ad import Ad
from classad.cli.options import Arguments, Option
from classad.cli.running import warn
from classad.diagnostics import Diagnostic, InputError, Location
from classad.formats.files import read_ads
from matchmaker.snapshot import Snapshot, dump_time, once_each

if TYPE_CHECKING:
    from classad.config import Config
    from matchmaker.capture.folder import CaptureFolder
    from matchmaker.live.pool import LivePool
    from matchmaker.live.remote import RemotePool

_POOL_CONFIG = "pool.config"
CONFIG = Option("config", "PATH", "a configuration file or folder; repeatable", shortest=4)
JSON = Option("json", help="print JSON", shortest=2)
SIM = Option("sim", "DIR", "a stored run", shortest=3)
POOL_OPTIONS = (
    CONFIG,
    Option("slots", "FILE", "output of condor_status -long", ("ads", "slotads"), 5, modifiers=True),
    Option("jobs", "FILE", "output of condor_q -long", ("jobads",), 4, modifiers=True),
    Option("userprio", "FILE", "output of condor_userprio -allusers -long", ("userprios",), 5),
    Option(
        "from",
        "DIR",
        "a capture, or a folder with pool.config, slots.ads, jobs.ads or userprio.ads",
        shortest=3,
    ),
    SIM,
    Option(
        "when", "T", "with -sim: the moment, as seconds or a time such as 90m; default: the end", shortest=3
    ),
    Option("now", "EPOCH", "the clock; default: the dump's own time", shortest=3),
)


@define
class LiveArguments(Arguments):
    """Those of a stand-in, which runs in the live pool's own process."""

    pool: LivePool | None = None
    ads: Sequence[Ad] | None = None  # to list, if the stand-in has chosen them already


class Inputs:
    """Reads each part of the pool when it is first asked for."""

    def __init__(self, arguments: Arguments, *, warns_of_settings: bool = True) -> None:
        self.arguments, self._warns_of_settings = arguments, warns_of_settings
        if "from" in arguments and "sim" in arguments:
            raise InputError("-from and -sim each name a whole pool; give one of them")
        if "when" in arguments and "sim" not in arguments:
            raise InputError("-when needs -sim DIR")
        self.folder: CaptureFolder | None = None
        if path := arguments.get("from"):
            from matchmaker.capture.folder import open_folder

            self.folder = open_folder(path)
            if self.folder.has_config and "config" in arguments and not self._reads_folder_first():
                message = "its configuration is not read, since -config takes its place"
                fix = f"to lay a change over it, put -config {path} first"
                warn([Diagnostic(message, Location(path), "note", fix=fix)])

    def _reads_folder_first(self) -> bool:
        own = Path(self.arguments.get("from") or "").resolve()
        return any(Path(path).resolve() in (own, own / _POOL_CONFIG) for path in self.arguments.all("config"))

    def paths(self, option: str) -> list[str]:
        """The files that an option names, or else the one for it in the `-from` folder."""
        if option in self.arguments or self.folder is None:
            return self.arguments.all(option)
        return list(filter(None, [self.folder.file(option)]))

    @property
    def has_config(self) -> bool:
        return "config" in self.arguments or bool(self.folder and self.folder.has_config)

    def warn_of_gaps(self, *parts: str, role: str = "") -> None:
        """Say what the capture lacks of these, unless an option gives it."""
        if self.folder:
            warn(self.folder.warnings(*[part for part in parts if not self._replaces(part)], role=role))

    def _replaces(self, part: str) -> bool:
        if part in ("config", "map"):
            return "config" in self.arguments and not self._reads_folder_first()
        return part in self.arguments

    @cached_property
    def live(self) -> LivePool | RemotePool | None:
        """The pool of the `matchmaker run` that this command is under, unless it names another."""
        arguments, folder = self.arguments, os.environ.get("MATCHMAKER_POOL")
        if any(option in arguments for option in ("from", "sim", "slots", "jobs", "userprio")):
            return None
        if isinstance(arguments, LiveArguments):
            return arguments.pool
        if not folder:
            return None
        from matchmaker.live.remote import RemotePool

        return RemotePool(folder)

    @cached_property
    def simulated(self) -> Snapshot | None:
        if live := self.live:
            return Snapshot(live.config, live.now, live.slots, live.jobs, live.userprio, live.daemons)
        folder = self.arguments.get("sim")
        if folder is None:
            return None
        from matchmaker.runs.moments import snapshot_at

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
    def history(self) -> Sequence[Ad]:
        return [ad for path in self.paths("history") for ad in read_ads(path)]

    @cached_property
    def config(self) -> Config:
        if "config" not in self.arguments and self.simulated:
            return self.simulated.config
        config = self.read_config()
        warn(config.warnings if self._warns_of_settings else ())
        return config

    def read_config(self) -> Config:
        from classad.config import load_config

        config, paths = load_config(), self.arguments.all("config")
        if not paths and self.folder:
            config = self.folder.config(config, lambda: self.userprio)
        for path in paths:
            saved = _capture_named_by(path)
            config = saved.config(config) if saved else config.extended([path])
        return config

    @property
    def reads_a_capture(self) -> bool:
        """Whether each role has a configuration of its own."""
        paths = self.arguments.all("config")
        return any(map(_capture_named_by, paths)) if paths else bool(self.folder and self.folder.is_captured)

    @cached_property
    def now(self) -> int:
        given = self.arguments.integer("now")
        if given is not None:
            return given
        if self.simulated:
            return self.simulated.now
        if (
            self.folder
            and self.folder.index.time
            and not ("slots" in self.arguments or "jobs" in self.arguments)
        ):
            return self.folder.index.time
        return dump_time(self.slots, self.jobs, self.userprio) or int(time.time())

    def snapshot(self) -> Snapshot:
        return self._snapshot

    @cached_property
    def _snapshot(self) -> Snapshot:
        from matchmaker.accounting.reported import with_reported_quotas

        self._check_kinds()
        warn(self._doubts())
        self.warn_of_gaps("slots", "jobs", "userprio", "users", "config", "map")
        config = (
            self.config
            if self.has_config or self.simulated
            else with_reported_quotas(self.config, self.userprio)
        )
        slots, jobs, repeats = once_each(self.slots, self.jobs)
        warn(repeats)
        snapshot = Snapshot(config, self.now, slots, jobs, self.userprio)
        if folder := self.folder:
            lacking = [each for each in folder.index.missing if not self._replaces(each.part)]
            doubts = [doubt for each in lacking for doubt in each.doubts()]
            return evolve(snapshot, daemons=folder.ads("daemons"), users=folder.ads("users"), doubts=doubts)
        return evolve(snapshot, doubts=self.simulated.doubts) if self.simulated else snapshot

    def _place(self, option: str) -> Location:
        return Location(", ".join(self.paths(option)))

    def _check_kinds(self) -> None:
        """The dumps are easily swapped. A job that someone typed may have no id."""
        for option, names in (("slots", ("Name",)), ("jobs", ("ProcId", "Owner"))):
            if lacking := _lacking(getattr(self, option), *map(str.lower, names)):
                problem = f"ad {lacking[0]} has no {' or '.join(names)}, so these are not {option}"
                raise InputError(problem, self._place(option))

    def _doubts(self) -> Iterator[Diagnostic]:
        """Signs that a dump is not whole, or not what its option asks for."""
        from matchmaker.accounting.accountant import entries

        for option, ads in (("slots", self.slots), ("jobs", self.jobs)):
            if lacking := _lacking(ads, "requirements"):
                which = f"{len(lacking)} of the {len(ads)} {option}, first in ad {lacking[0]}"
                problem = f"no Requirements in {which}, so they match nothing"
                yield Diagnostic(problem, self._place(option), "warning")
        accounts = (entry for ad in self.userprio for entry in entries(ad))
        if self.paths("userprio") and not any("priority" in ad or "priorityfactor" in ad for ad in accounts):
            problem = "no priorities in this file, so every submitter counts as new"
            yield Diagnostic(problem, self._place("userprio"), "warning")


def _capture_named_by(path: str) -> CaptureFolder | None:
    """As a configuration, a capture's folder stands for that of each role, and so does its pool.config."""
    folder = Path(path).parent if Path(path).name == _POOL_CONFIG else Path(path)
    is_older = (folder / ".matchmaker").exists() and (folder / _POOL_CONFIG).exists()
    if not (is_older or (folder / "capture.json").exists()):
        return None
    from matchmaker.capture.folder import CaptureFolder

    return CaptureFolder(str(folder))


def _lacking(ads: Sequence[Ad], key: str, *others: str) -> list[int]:
    """The numbers of the ads that have none of these attributes."""
    return [n for n, ad in enumerate(ads, 1) if key not in ad and not any(other in ad for other in others)]
