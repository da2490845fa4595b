"""Running HTCondor's tools, here or through ssh. No text of the user's or the pool's is ever shell code."""

from __future__ import annotations

import io
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from typing import IO, Final

from attrs import frozen

from classad.diagnostics import InputError
from classad.values import from_bytes

TIME_LIMIT: Final = 60  # seconds for one query
_TAIL: Final = 2**16
_LARGEST_FILE: Final = 16 * 2**20
# Quoting is not the same in every login shell, so a word that would need more than plain quotes is refused.
_UNSAFE: Final = re.compile(r"^-|[\x00-\x1f\x7f'\\!]")


class QueryFailed(Exception):
    """The message is the reason, in words."""


def checked(word: str) -> str:
    """A name or path that the user or the pool gave, to be one argument of a tool."""
    if not word or _UNSAFE.search(word):
        raise QueryFailed(f"{word[:80]!r} cannot be given to a tool")
    return word


def _is_whole(tool: str, text: str) -> bool:
    """The tools end their last ad, or their settings, with an empty line. All but one."""
    if tool == "condor_userprio":
        return text.endswith("\n") and "WeightedResourcesUsed" in text.rstrip().rpartition("\n\n")[2]
    return text.endswith("\n\n")


@frozen
class Tools:
    pool: str = ""  # the collector; by default the one that the tools are configured for
    ssh: str = ""  # the host on which they run
    time_limit: int = TIME_LIMIT

    def __attrs_post_init__(self) -> None:
        for option, word in (("pool", self.pool), ("ssh", self.ssh)):
            if _UNSAFE.search(word) or (option == "ssh" and re.search(r"[^\w.@:%\[\]-]", word)):
                raise InputError(f"-{option} needs a host, not {word!r}")
        if self.ssh and not shutil.which("ssh"):
            raise InputError("ssh is not on PATH")
        if not (self.ssh or shutil.which("condor_status")):
            raise InputError(
                "condor_status is not on PATH; run this where HTCondor's tools work, or give -ssh HOST"
            )

    def ask(self, tool: str, *words: str) -> IO[str]:
        """What a tool prints, in a file for the caller to close."""
        command = [tool, *(["-pool", self.pool] if self.pool else []), *words]
        output = self._run(command)
        output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL))
        if (end := from_bytes(output.read()).replace("\r\n", "\n")).strip() and not _is_whole(tool, end):
            output.close()
            raise QueryFailed(f"the answer of {shlex.join(command)} was cut short")
        output.seek(0)
        return _as_text(output)

    def read(self, path: str) -> IO[str]:
        """A file on the host of the tools. A daemon names it, so it might be anything, such as a pipe."""
        if self.ssh:
            return _as_text(self._run(["head", "-c", str(_LARGEST_FILE), checked(path)]))
        if not os.path.isfile(path):
            raise QueryFailed(f"there is no file {path} on this host")
        try:
            with open(path, "rb") as file:
                return _as_text(io.BytesIO(file.read(_LARGEST_FILE)))
        except OSError as error:
            raise QueryFailed(f"cannot read {path}: {error.strerror}") from None

    def _run(self, command: Sequence[str]) -> IO[bytes]:
        shown = shlex.join(command)
        words = ["ssh", "--", self.ssh, shown] if self.ssh else command
        program = shutil.which(words[0])
        if program is None:
            raise QueryFailed(f"{words[0]} is not on PATH")
        # Files, since a child of the tool could hold a pipe open past the time limit.
        with ExitStack() as unless_it_ends_well, tempfile.TemporaryFile() as complaints:
            output = unless_it_ends_well.enter_context(tempfile.TemporaryFile())
            try:
                status = subprocess.call(
                    [program, *words[1:]],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=complaints,
                    timeout=self.time_limit,
                )
            except subprocess.TimeoutExpired:
                raise QueryFailed(f"{shown} gave no whole answer in {self.time_limit} s") from None
            except OSError as error:
                raise QueryFailed(f"{shown} cannot be run: {error.strerror}") from None
            if status:
                complaints.seek(0)
                said = " ".join(from_bytes(complaints.read(400)).split())
                raise QueryFailed(f"{shown} ended with status {status}: {said}".removesuffix(": "))
            unless_it_ends_well.pop_all()
            output.seek(0)
            return output


def _as_text(file: IO[bytes]) -> IO[str]:
    return io.TextIOWrapper(file, encoding="utf-8", errors="surrogateescape")
