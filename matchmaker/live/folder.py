"""The pool's private folder: its socket, the stand-ins, the jobs' scratch folders, and their clean-up."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from matchmaker.live.bindings.connection import POOL_VARIABLE, SOCKET
from matchmaker.live.families import ProcessFamilies

_BINDINGS: Final = Path(__file__).with_name("bindings")
_ROOT: Final = str(Path(__file__).parents[2])
_LONGEST_PARENT: Final = 70  # bytes, since the path of a socket can have about a hundred
_GRACE: Final = 1.0  # seconds from SIGTERM to SIGKILL, for what is left at the end
_REMOVERS: Final = 4  # threads
_MODULES: Final = {
    "classad2.py": "import sys\nfrom htcondor2 import classad2\nsys.modules[__name__] = classad2\n",
    # The official one would act on a real pool, with job ids from this one.
    "htcondor.py": "raise ImportError('htcondor is not available under `matchmaker run`; use htcondor2')\n",
}


def python_running(module: str, statement: str) -> list[str]:
    """A command that finds our packages whatever its folder and environment."""
    program = f"import sys; sys.path.insert(0, {_ROOT!r}); import {module} as m; {statement}"
    return [sys.executable, "-P", "-c", program]


MATCHMAKER: Final = python_running("matchmaker.cli.main", "sys.exit(m.main())")


class PoolFolder:
    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self.socket, self.bin, self.python = self.path / SOCKET, self.path / "bin", self.path / "python"
        self.execute, self.spool = self.path / "execute", self.path / "spool"
        # Each pool has its own, so that one inside another is found by both.
        self.family_variable = f"_MATCHMAKER_FAMILY_{self.path.name.partition('-')[2]}"
        self._removers = ThreadPoolExecutor(_REMOVERS)

    def fill(self, tools: Iterable[str]) -> None:
        for folder in (self.bin, self.python, self.execute, self.spool):
            folder.mkdir()
        bare = [sys.executable, "-I", "-S"]
        self._script("matchmaker", shlex.join(MATCHMAKER))
        self._script("condor_wait", shlex.join([*bare, str(_BINDINGS / "following.py")]))
        client = shlex.join([*bare, str(_BINDINGS / "connection.py"), str(self.path)])
        self._script(".tool", f'{client} "${{0##*/}}"')
        for tool in tools:
            (self.bin / tool).symlink_to(".tool")
        (self.python / "htcondor2").symlink_to(_BINDINGS)
        for name, text in _MODULES.items():
            (self.python / name).write_text(text, encoding="utf-8")

    def _script(self, name: str, command: str) -> None:
        (self.bin / name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
        (self.bin / name).chmod(0o700)

    def variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """What to change in an environment so that its tools and bindings are this pool's."""
        return {
            POOL_VARIABLE: str(self.path),
            "PATH": _led_by(self.bin, environ.get("PATH", f"/usr/local/bin{os.pathsep}{os.defpath}")),
            "PYTHONPATH": _led_by(self.python, environ.get("PYTHONPATH", "")),
        }

    def discard(self, scratch: Path) -> None:
        """Its name goes at once. Removing it waits for the disk, which would take half of the pool's time."""
        with suppress(OSError):  # it was never made, or has gone already
            self._removers.submit(remove_tree, scratch.rename(scratch.with_suffix(".gone")))

    def clean_up(self, families: ProcessFamilies | None = None) -> None:
        (families or ProcessFamilies(self.family_variable)).end_all(_GRACE)
        self._removers.shutdown()
        remove_tree(self.path)


def _led_by(first: Path, paths: str) -> str:
    others = [path for path in paths.split(os.pathsep) if path != str(first)] if paths else []
    return os.pathsep.join([str(first), *others])


def remove_tree(path: Path) -> None:
    """A job may have taken away the right to write to its folders."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        with suppress(OSError):
            path.chmod(0o700)
            for parent, folders, _ in os.walk(path):
                for folder in folders:
                    if not os.path.islink(inner := os.path.join(parent, folder)):
                        os.chmod(inner, 0o700)
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def pool_folder() -> Iterator[PoolFolder]:
    """Only this user can enter it. If this process is killed, a janitor sees its pipe close and cleans up."""
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_PARENT or os.pathsep in parent:
        parent = "/tmp"
    folder = PoolFolder(tempfile.mkdtemp(prefix="matchmaker-", dir=parent))
    cleaning = python_running(__name__, f"m.PoolFolder({str(folder.path)!r}).clean_up()")
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read _ || exec "$@"', "janitor", *cleaning],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    ) as janitor:
        try:
            yield folder
        finally:
            if not folder.path.exists():
                janitor.kill()
