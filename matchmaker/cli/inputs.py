"""The options by which every command is given a pool, and the reading of what they name."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from classad.ad import Ad
from classad.cli.options import Arguments, Option
from classad.cli.running import warn
from classad.diagnostics import Diagnostic, InputError, Location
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

_PARTS = {"config": "pool.config"} | {key: f"{key}.ads" for key in ("slots", "jobs", "userprio", "history")}


def _saved(folder: str, option: str) -> list[str]:
    paths = (Path(folder, _PARTS[option] + ending) for ending in ("", ".gz"))
    return [str(path) for path in paths if path.exists()][:1]


class Inputs:
    """Reads each part of the pool when it is first asked for."""

    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        if "from" in arguments and "sim" in arguments:
            raise InputError("-from and -sim each name a whole pool; give one of them")
        if "when" in arguments and "sim" not in arguments:
            raise InputError("-when needs -sim DIR")
        if folder := arguments.get("from"):
            self._check_folder(folder)

    def _check_folder(self, folder: str) -> None:
        if not Path(folder).is_dir():
            raise InputError("-from needs a folder", Location(folder))
        if not any(_saved(folder, option) for option in _PARTS):
            if Path(folder, "run.sqlite").exists():
                raise InputError("this is a stored run: give it to -sim", Location(folder))
            names = ", ".join(_PARTS.values())
            raise InputError(f"-from needs a folder with at least one of {names}", Location(folder))
        given = {Path(path).resolve() for path in self.arguments.all("config")}
        for saved in _saved(folder, "config") if given else []:
            if given.isdisjoint([Path(saved).resolve(), Path(folder).resolve()]):
                message = "not read, since -config takes its place"
                fix = f"to lay a change over it, put -config {saved} first"
                warn([Diagnostic(message, Location(saved), "note", fix=fix)])

    def paths(self, option: str) -> list[str]:
        """The files that an option names, or else the one for it in the `-from` folder."""
        folder = self.arguments.get("from")
        if option in self.arguments or folder is None:
            return self.arguments.all(option)
        return _saved(folder, option)

    @cached_property
    def simulated(self) -> Snapshot | None:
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
        return self._snapshot

    @cached_property
    def _snapshot(self) -> Snapshot:
        self._check_kinds()
        warn(self._doubts())
        return Snapshot(self.config, self.now, self.slots, self.jobs, self.userprio)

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
        for name, times in Counter(slot.get("name") for slot in self.slots).most_common(1):
            if times > 1:
                problem = f"{times} slots are named {name}; only the last of a name counts"
                yield Diagnostic(problem, None, "warning")


def _lacking(ads: Sequence[Ad], key: str, *others: str) -> list[int]:
    """The numbers of the ads that have none of these attributes."""
    return [n for n, ad in enumerate(ads, 1) if key not in ad and not any(other in ad for other in others)]
