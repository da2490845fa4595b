"""A job's files on their way to its scratch folder and back (manual: "File Transfer Mechanism")."""

from __future__ import annotations

import errno
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Final

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.values import as_int, as_str, is_true
from schedd.submit.program import url_scheme
from schedd.submit.transfer import file_list

JOB_AD, MACHINE_AD = ".job.ad", ".machine.ad"
_STREAMS: Final = {"out": "_condor_stdout", "err": "_condor_stderr"}
_REMAP: Final = re.compile(r"((?:\\.|[^=;\\])+)=((?:\\.|[^;\\])*)")


class JobValues:
    """The attributes of a job that starts. A user may have made any of them an expression."""

    def __init__(self, ad: Ad, now: int) -> None:
        self.ad, self._env = ad, Env(now)

    def text(self, key: str) -> str:
        return as_str(attribute(self.ad, key, None, self._env))

    def number(self, key: str, default: int = 0) -> int:
        return as_int(attribute(self.ad, key, None, self._env), default)

    def flag(self, key: str, default: bool = False) -> bool:
        return is_true(attribute(self.ad, key, None, self._env)) if key in self.ad else default


class TransferFailure(Exception):
    """The first of the files that could not be copied. The others have been tried."""

    def __init__(self, failures: list[tuple[str, OSError]]) -> None:
        doing, error = failures[0]
        self.errno, self.is_reading = error.errno or errno.EINVAL, doing.startswith("reading")
        cause = f"(errno {self.errno}) {error.strerror or error}"
        super().__init__(f"{len(failures)} total failures: first failure: {doing}: {cause}")


class Sandbox:
    """Unless its files move, a job runs in its Iwd, and the scratch folder is only for its own use."""

    def __init__(self, job: JobValues, scratch: Path, spool: Path, moves: bool) -> None:
        self._job, self.scratch, self._spool, self._moves = job, scratch, spool, moves
        self._iwd = Path(job.text("iwd"))
        self.folder = scratch if moves else self._iwd
        self._sent = {key for key in ("executable", "in", *_STREAMS) if moves and _is_sent(job, key)}
        self._as_fetched: dict[str, tuple[int, int]] = {}

    @cached_property
    def program(self) -> Path:
        name = self._job.text("cmd")
        return self.scratch / Path(name).name if "executable" in self._sent else self._iwd / name

    def stream(self, key: str) -> Path:
        """The file to open for "in", "out" or "err"."""
        name = self._job.text(key) or os.devnull
        if key in self._sent:
            if key == "in":
                return self.scratch / Path(name).name
            is_joined = name == self._job.text("out") and "out" in self._sent
            return self.scratch / _STREAMS["out" if is_joined else key]
        return (self._iwd if self._job.flag(f"stream{key}") else self.folder) / name

    def _placed(self, name: str) -> Path:
        """Where a listed file goes in the folder that receives it. `data/` means what is in that folder."""
        path = Path(name)
        if self._job.flag("preserverelativepaths") and not (
            path.is_absolute() or url_scheme(name) or ".." in path.parts
        ):
            return path
        return Path() if name.endswith("/") or path.name == ".." else Path(path.name)

    def fetch(self) -> None:
        """Raises TransferFailure."""
        if not self._moves:
            return
        job = self._job
        names = file_list(job.text("transferinput"))
        names = [name for name in names if name != job.text("containerimagefullpath")]
        pairs = [(_located(self._iwd, name), self.scratch / self._placed(name)) for name in names]
        pairs += [(self._iwd / job.text("in"), self.stream("in"))] if "in" in self._sent else []
        pairs += [(self._iwd / job.text("cmd"), self.program)] if "executable" in self._sent else []
        _copy_all(pairs)
        if "executable" in self._sent:
            self.program.chmod(0o755)
        self._as_fetched = self._files()
        if self._spool.exists():
            _copy_all([(self._spool, self.scratch)])

    def _files(self) -> dict[str, tuple[int, int]]:
        with os.scandir(self.scratch) as entries:
            files = [(entry.name, entry.stat()) for entry in entries if entry.is_file()]
        return {name: (status.st_mtime_ns, status.st_size) for name, status in files}

    def _results(self, key: str) -> list[str]:
        """Those that an attribute lists, or else the files at the top that are new or changed."""
        if key in self._job.ad:
            return file_list(self._job.text(key))
        ours = (JOB_AD, MACHINE_AD, self.program.name, *_STREAMS.values())
        files = self._files() if self.scratch.is_dir() else {}
        return [name for name in files if name not in ours and files[name] != self._as_fetched.get(name)]

    def _streams(self) -> Iterator[tuple[Path, str]]:
        return ((self.stream(key), self._job.text(key)) for key in _STREAMS if key in self._sent)

    def keep(self, key: str) -> None:
        """Save the files that this attribute lists, for the job's next start. Raises TransferFailure."""
        if self._moves:
            names = [*self._results(key), *(path.name for path, _ in self._streams())]
            inside = [name for name in names if not os.path.isabs(name) and ".." not in Path(name).parts]
            _copy_all((self.scratch / name, self._spool / name) for name in inside)

    def deliver(self, exit_code: int) -> None:
        """Raises TransferFailure."""
        if not self._moves:
            return
        job = self._job
        is_wanted = job.text("whentotransferoutput") != "ON_SUCCESS" or exit_code == job.number(
            "jobsuccessexitcode"
        )
        pairs = list(self._streams())
        for name in self._results("transferoutput") if is_wanted else ():
            source = self.scratch / name
            if name.endswith("/") and source.is_dir():  # each of its files may have a remap
                pairs += [(inner, str(self._placed(name) / inner.name)) for inner in source.iterdir()]
            else:
                pairs.append((source, str(self._placed(name))))
        remaps = {
            _unescaped(name): _unescaped(place)
            for name, place in _REMAP.findall(job.text("transferoutputremaps"))
        }
        _copy_all((source, self._destination(name, remaps)) for source, name in pairs)

    def _destination(self, name: str, remaps: dict[str, str]) -> Path | str:
        for part in (Path(name), *Path(name).parents):  # a folder's remap moves all that is in it
            if str(part) in remaps:
                name = remaps[str(part)] + str(Path(name)).removeprefix(str(part))
                break
        if (url := self._job.text("outputdestination")) and not url_scheme(name):
            name = f"{url}/{name}"
        return _located(self._iwd / self._job.text("outputdirectory"), name)


def _is_sent(job: JobValues, key: str) -> bool:
    is_file = job.text("cmd" if key == "executable" else key) not in ("", os.devnull)
    return is_file and job.flag(f"transfer{key}", True) and not job.flag(f"stream{key}")


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text.strip())


def _located(folder: Path, name: str) -> Path | str:
    """A URL stays text, unless it names a local file."""
    name = name.removeprefix("file://")
    return name if url_scheme(name) else folder / name


def _copy_all(pairs: Iterable[tuple[Path | str, Path | str]]) -> None:
    failures: list[tuple[str, OSError]] = []
    for source, target in pairs:
        try:
            _copy(source, target, ())
        except OSError as error:
            is_reading = isinstance(source, str) or str(error.filename).startswith(str(source))
            failures.append(
                (f"reading from file {source}" if is_reading else f"writing to file {target}", error)
            )
    if failures:
        raise TransferFailure(failures)


def _copy(source: Path | str, target: Path | str, above: tuple[int, ...]) -> None:
    """The target is written to and never replaced, since it may be /dev/null."""
    if isinstance(source, str) or isinstance(target, str):
        raise OSError(errno.EPROTONOSUPPORT, "`matchmaker run` transfers no URL but file://")
    status = source.stat()
    if stat.S_ISDIR(status.st_mode):
        if status.st_ino in above:  # a link to a folder above it, or the copy itself
            return
        target.mkdir(parents=True, exist_ok=True)
        for inner in list(source.iterdir()):
            _copy(inner, target / inner.name, (*above, status.st_ino, target.stat().st_ino))
        return
    if not stat.S_ISREG(status.st_mode) and str(source) != os.devnull:
        raise OSError(errno.EINVAL, "Not a regular file", str(source))
    target.parent.mkdir(parents=True, exist_ok=True)
    is_new = not target.exists()
    with suppress(shutil.SameFileError):  # the job has made a link to it
        shutil.copyfile(source, target)
    if is_new:
        target.chmod(stat.S_IMODE(status.st_mode) & 0o777 | stat.S_IWUSR)
