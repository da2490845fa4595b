"""Reading a `-from` folder, and giving each daemon its own configuration.

There are three kinds. One with capture.json has a configuration for each role. One that release 0.1.0
captured has a `.matchmaker` file, and its pool.config is that of the one host where it was taken. In any
other, pool.config is the whole pool's.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Final

from classad.ad import Ad
from classad.diagnostics import Diagnostic, InputError, Location
from classad.formats.files import read_ads
from matchmaker.capture.index import DUMPS, INDEX, CaptureIndex, Missing, whole_name
from matchmaker.doubts import Doubt
from matchmaker.snapshot import Snapshot, dump_time, once_each

if TYPE_CHECKING:
    from classad.config import Config
    from classad.config.layers import ReadStep

POOL_CONFIG: Final = "pool.config"
FILES: Final = {"config": POOL_CONFIG} | {dump: f"{dump}.ads" for dump in DUMPS}
_MANIFEST: Final = ".matchmaker"
_OF_ONE_HOST: Final = "release 0.1.0 saved only the configuration of the host where it ran"


def _text(path: str) -> str:
    return Path(path).read_text(encoding="utf-8-sig", errors="surrogateescape")


def open_folder(path: str) -> CaptureFolder:
    if not os.path.isdir(path):
        raise InputError("-from needs a folder", Location(path))
    folder = CaptureFolder(path)
    if not any(map(folder.file, FILES)):
        if Path(path, "run.sqlite").exists():
            raise InputError("this is a stored run: give it to -sim", Location(path))
        raise InputError(
            f"-from needs a folder with at least one of {', '.join(FILES.values())}", Location(path)
        )
    return folder


def read_capture(path: str | os.PathLike[str]) -> Snapshot:
    """A folder as `-from` reads it. Its finished jobs are in history.ads."""
    from classad.config import load_config

    folder = open_folder(os.fspath(path))
    slots, jobs, _ = once_each(folder.ads("slots"), folder.ads("jobs"))
    userprio, daemons, users = map(folder.ads, ("userprio", "daemons", "users"))
    now = folder.index.time or dump_time(slots, jobs, userprio) or 0
    config = folder.config(load_config(), lambda: userprio)
    return Snapshot(config, now, slots, jobs, userprio, daemons, users, folder.doubts())


class CaptureFolder:
    """`names` are the folder's files, and `read` gives the text of one: for those who keep what is read."""

    def __init__(
        self, path: str, names: Sequence[str] | None = None, read: Callable[[str], str | None] = _text
    ) -> None:
        self.path, self._read = path, read
        self._names = os.listdir(path) if names is None else names

    def file(self, part: str) -> str | None:
        """The path of a dump, gzipped or not, or of pool.config."""
        names = (FILES[part] + ending for ending in ("", ".gz"))
        return next((str(Path(self.path, name)) for name in names if name in self._names), None)

    def ads(self, dump: str) -> list[Ad]:
        path = self.file(dump)
        return read_ads(path) if path else []

    @property
    def is_captured(self) -> bool:
        """Whether `capture` made it, so that no one file is the whole pool's configuration."""
        return INDEX in self._names or _MANIFEST in self._names

    @property
    def has_config(self) -> bool:
        return self.is_captured or POOL_CONFIG in self._names

    @cached_property
    def index(self) -> CaptureIndex:
        if INDEX in self._names:
            path = os.path.join(self.path, INDEX)
            return CaptureIndex.parse((self._read(path) or "").removeprefix("\ufeff"), path)
        if self.is_captured and not self._one_host_says(r"DAEMON_LIST\s*=.*\bNEGOTIATOR\b"):
            return CaptureIndex(missing=(Missing("config", "negotiator", reason=_OF_ONE_HOST),))
        return CaptureIndex()

    def _one_host_says(self, pattern: str) -> bool:
        path = self.file("config")
        return bool(path and re.search(rf"(?im)^(?:\w+\.)?{pattern}", self._read(path) or ""))

    @property
    def schedds(self) -> list[str]:
        """The first is the default."""
        saved = [each.name for each in self.index.configs if each.role == "schedd"]
        return saved + [each.name for each in self.lacks("config", "schedd")]

    def schedd(self, typed: str) -> str:
        """The whole name of a schedd, or with no name that of the default."""
        return whole_name(typed, self.schedds) if typed else self.schedds[0]

    @property
    def has_several_queues(self) -> bool:
        return self.index.queues > 1

    def lacks(self, part: str, role: str = "") -> list[Missing]:
        return [each for each in self.index.missing if each.part == part and role in ("", each.role)]

    def warnings(self, *parts: str, role: str = "") -> list[Diagnostic]:
        """For an answer that depends on these parts."""
        return [each.warning(self.path) for part in parts for each in self.lacks(part, role)]

    def doubts(self) -> list[Doubt]:
        return [doubt for each in self.index.missing for doubt in each.doubts()]

    def config(self, beneath: Config, userprio: Callable[[], Sequence[Ad]] | None = None) -> Config:
        """What the pool ran under. Without the negotiator's own settings, the priorities give the quotas."""
        from matchmaker.accounting.reported import with_reported_quotas

        if not self.is_captured:
            return beneath.extended(filter(None, [self.file("config")]))
        config = beneath.with_steps(self._of_each_role() if INDEX in self._names else self._of_one_host())
        if self.lacks("config", "negotiator") and not config.view("NEGOTIATOR").is_set("GROUP_NAMES"):
            return with_reported_quotas(config, userprio() if userprio else self.ads("userprio"))
        return config

    def _of_each_role(self) -> Iterator[ReadStep]:
        from classad.config.layers import ROLES, Audience, ReadStep

        configs = self.index.configs
        of_defrag = ("DEFRAG", "MASTER") if any(each.role == "defrag" for each in configs) else ()
        subsystems = {**ROLES, "defrag": of_defrag}
        subsystems["negotiator"] = tuple([each for each in ROLES["negotiator"] if each not in of_defrag])
        schedds = self.schedds
        for saved in configs:
            path = str(Path(self.path, "config", os.path.basename(saved.file)))
            if saved.role == "schedd" and saved.name == schedds[0]:  # also for one that a scenario adds
                yield ReadStep("path", path, "", Audience(ROLES["schedd"], tuple(schedds[1:]), others=True))
            elif saved.role:
                yield ReadStep("path", path, "", Audience(subsystems[saved.role], saved.hosts))

    def _of_one_host(self) -> Iterator[ReadStep]:
        """That host had the queue. One that names groups shares the central manager's files, or is it."""
        from classad.config.layers import Audience, ReadStep

        is_central = not self.index.missing or self._one_host_says(r"GROUP_NAMES\s*=")
        if path := self.file("config"):
            yield ReadStep(
                "path", path, "", Audience.of(["schedd", "negotiator"] if is_central else ["schedd"])
            )
