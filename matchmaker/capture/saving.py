"""Writing a survey as a folder that is frozen, can be moved, is private to its owner and holds no secret."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from attrs import evolve, frozen

from classad.config.policy import assignment
from classad.config.recorded import literally
from classad.diagnostics import Diagnostic, InputError, Location
from classad.values import fold
from matchmaker.capture.folder import CaptureFolder, open_folder
from matchmaker.capture.index import INDEX, KIND, PARTS, CaptureIndex, Missing, SavedConfig
from matchmaker.capture.survey import HISTORY, DaemonConfig, Survey, survey
from matchmaker.capture.tools import TIME_LIMIT, Tools
from matchmaker.capture.writing import write_private
from matchmaker.output.files import AnyPath, output_folder
from matchmaker.output.progress import Progress, no_progress
from matchmaker.secrets import Secrets
from matchmaker.snapshot import SAME_SITTING

_MAP_FILE: Final = "classad_user_mapfile_"


@frozen
class CaptureResult:
    files: dict[str, int]  # how many ads each has, or settings
    missing: list[Missing]
    left_out: list[str]  # the names of attributes and settings that held secrets
    kept: list[str]  # those that look secret, and stay because an expression reads them
    queries: int
    differs: bool = False  # whether the other names of a shared capture change the next cycle

    @property
    def is_whole(self) -> bool:
        return not any(each.failed for each in self.missing)


def capture_pool(
    folder: AnyPath,
    pool: str = "",
    schedds: Sequence[str] = (),
    history: int = HISTORY,
    *,
    ssh: str = "",
    share: bool = False,
    time_limit: int = TIME_LIMIT,
    parts: Collection[str] = PARTS,
    progress: Progress = no_progress,
) -> CaptureResult:
    """Save a real pool. A query that fails costs only its own part, and the folder records that."""
    tools = Tools(pool, ssh, time_limit)
    with (
        _private_folder(folder) as partial,
        closing(survey(tools, schedds, history, parts, progress)) as found,
    ):
        if not found.dumps:
            notes = tuple([each.warning() for each in found.missing[:3]])
            raise InputError(Diagnostic("no tool gave any ads", notes=notes))
        if not share:
            return save(found, partial, history)
        with TemporaryDirectory(dir=partial) as whole:
            return _shared(save(found, Path(whole), history), CaptureFolder(whole), partial)


def share_capture(source: AnyPath, folder: AnyPath) -> CaptureResult:
    """What `capture_pool` with `share` would have written, from an earlier capture."""
    saved = open_folder(os.fspath(source))
    if not saved.index.configs and saved.has_config:
        raise InputError(
            "only a capture with capture.json can be shared; capture the pool again", Location(saved.path)
        )
    if os.path.realpath(source) == os.path.realpath(folder):
        raise InputError("the shared copy needs another folder", Location(saved.path))
    with _private_folder(folder) as partial:
        return _shared(CaptureResult({}, [], [], [], 0), saved, partial)


def _shared(result: CaptureResult, source: CaptureFolder, folder: Path) -> CaptureResult:
    from matchmaker.capture.sharing import gives_the_same_cycle, share

    files = share(source, folder)
    return evolve(result, files=files, differs=not gives_the_same_cycle(source, CaptureFolder(str(folder))))


@contextmanager
def _private_folder(folder: AnyPath) -> Iterator[Path]:
    with output_folder(folder, KIND) as partial:
        yield partial
    Path(folder).chmod(0o700)


def save(found: Survey, folder: Path, history_limit: int) -> CaptureResult:
    secrets, files = Secrets(), {}
    for dump in found.dumps.values():
        dump.tell(secrets)
    for daemon in found.configs:
        for definition in daemon.config.definitions:
            secrets.note_setting(definition.name, definition.written.text)
    for name, dump in found.dumps.items():
        write_private(folder / f"{name}.ads", dump.without(secrets))
        files[f"{name}.ads"] = dump.count
    configs: dict[str, SavedConfig] = {}
    for daemon in found.configs:
        file = _file_name(daemon, configs)
        write_private(folder / "config" / file, _config_lines(daemon, secrets))
        configs[fold(file)] = SavedConfig(daemon.role, daemon.name, file, daemon.hosts)
        files[f"config/{file}"] = len(daemon.config.definitions)
    missing = [evolve(each, reason=secrets.text(each.reason)) for each in found.missing]
    queues = len(found.schedds_with_jobs())
    index = CaptureIndex(_time(found), tuple(configs.values()), tuple(missing), history_limit, queues)
    write_private(folder / INDEX, [index.text()])
    left_out, kept = (sorted(names, key=fold) for names in (secrets.left_out, secrets.kept))
    return CaptureResult(files, missing, left_out, kept, found.queries)


def _time(found: Survey) -> int | None:
    """A schedd stamps its jobs as it hands them over. With no jobs, only our clock is as fresh."""
    for name, stamp in (("jobs", "ServerTime"), ("daemons", "LastHeardFrom"), ("slots", "LastHeardFrom")):
        told = (
            [int(text) for text in found.dumps[name].values(stamp) if text.isdecimal()]
            if name in found.dumps
            else []
        )
        if told:
            now = int(time.time())
            return now if name != "jobs" and 0 < now - max(told) < SAME_SITTING else max(told)
    return None


def _file_name(daemon: DaemonConfig, taken: Collection[str]) -> str:
    stem = "-".join(filter(None, [daemon.role, re.sub(r"(?a)[^\w.@-]", "_", daemon.name)[:100]]))
    return f"{stem}.config" if fold(f"{stem}.config") not in taken else f"{stem}-{len(taken)}.config"


def _config_lines(daemon: DaemonConfig, secrets: Secrets) -> Iterator[str]:
    """The summary again, with the name of the file that set each part, and with the maps inside it."""
    lines = daemon.summary.split("\n")
    sources = [(number, line) for number, line in enumerate(lines, 1) if line.startswith("# from ")]
    yield f"{lines[0]}\n"
    for definition in daemon.config.definitions:
        while sources and sources[0][0] < definition.location.line:
            yield f"\n{secrets.text(sources.pop(0)[1])}\n"
        name, value = definition.name, definition.written.text
        if _MAP_FILE not in fold(name):
            yield assignment(name, secrets.setting(name, value))
    for name, text in daemon.maps.items():
        yield f"\n# the file of the map {name}\n"
        yield assignment(f"CLASSAD_USER_MAPDATA_{name}", literally(text))
