"""Writing a survey as a folder that is frozen, can be moved, is private to its owner and holds no secret."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Final

from attrs import evolve, frozen

from classad.config.policy import assignment
from classad.config.recorded import literally
from classad.diagnostics import Diagnostic, InputError
from classad.formats.files import write_ads
from classad.values import fold
from matchmaker.capture.index import INDEX, KIND, PARTS, CaptureIndex, Missing, SavedConfig
from matchmaker.capture.survey import HISTORY, DaemonConfig, Survey, survey
from matchmaker.capture.tools import TIME_LIMIT, Tools
from matchmaker.output.files import AnyPath, output_folder
from matchmaker.output.progress import Progress
from matchmaker.secrets import Secrets
from matchmaker.snapshot import SAME_SITTING, dump_time
from schedd.autocluster import schedd_name

_MAP_FILE: Final = "classad_user_mapfile_"


@frozen
class CaptureResult:
    files: dict[str, int]  # how many ads each has, or settings
    missing: list[Missing]
    left_out: list[str]  # the names of attributes and settings that held secrets
    kept: list[str]  # those that look secret, and stay because an expression reads them
    queries: int

    @property
    def is_whole(self) -> bool:
        return not any(each.failed for each in self.missing)


def capture(
    folder: AnyPath,
    pool: str = "",
    schedds: Sequence[str] = (),
    history: int = HISTORY,
    *,
    ssh: str = "",
    share: bool = False,
    time_limit: int = TIME_LIMIT,
    parts: Collection[str] = PARTS,
    progress: Progress = lambda done, total: None,
) -> CaptureResult:
    """Save a real pool. A query that fails costs only its own part, and the folder records that."""
    tools = Tools(pool, ssh, time_limit)
    with output_folder(folder, KIND) as partial:
        partial.chmod(0o700)
        found = survey(tools, schedds, history, parts, progress)
        if not found.ads:
            notes = tuple([each.warning() for each in found.missing[:3]])
            raise InputError(Diagnostic("no tool gave any ads", notes=notes))
        result = save(found, partial, history)
    Path(folder).chmod(0o700)  # an earlier capture's mode may have been wider
    return result


def save(found: Survey, folder: Path, history_limit: int) -> CaptureResult:
    secrets, files = Secrets(), {}
    for ads in found.ads.values():
        secrets.note_ads(ads)
    for daemon in found.configs:
        for definition in daemon.config.definitions:
            secrets.note_setting(definition.name, definition.written.text)
    for dump, ads in found.ads.items():
        _write(folder / f"{dump}.ads", write_ads(secrets.ads(ads)))
        files[f"{dump}.ads"] = len(ads)
    configs: dict[str, SavedConfig] = {}
    for daemon in found.configs:
        file = _file_name(daemon, configs)
        _write(folder / "config" / file, _config_lines(daemon, secrets))
        configs[fold(file)] = SavedConfig(daemon.role, daemon.name, file, daemon.hosts)
        files[f"config/{file}"] = len(daemon.config.definitions)
    missing = [evolve(each, reason=secrets.text(each.reason)) for each in found.missing]
    queues = len(set(map(schedd_name, found.ads.get("jobs", ()))))
    index = CaptureIndex(_time(found), tuple(configs.values()), tuple(missing), history_limit, queues)
    _write(folder / INDEX, [index.text()])
    left_out, kept = (sorted(names, key=fold) for names in (secrets.left_out, secrets.kept))
    return CaptureResult(files, missing, left_out, kept, found.queries)


def _time(found: Survey) -> int | None:
    """A schedd stamps its jobs as it hands them over. With no jobs, only our clock is as fresh."""
    told = dump_time(*[found.ads.get(dump, ()) for dump in ("jobs", "daemons", "slots", "userprio")])
    now = int(time.time())
    return now if told and not found.ads.get("jobs") and 0 < now - told < SAME_SITTING else told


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


def _write(path: Path, pieces: Iterable[str]) -> None:
    path.parent.mkdir(0o700, exist_ok=True)
    path.touch(0o600)
    with open(path, "w", encoding="utf-8", errors="surrogateescape", newline="\n") as file:
        file.writelines(pieces)
