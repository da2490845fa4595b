"""The files behind a configuration or submit file. Each is read once and kept, so a stored run can replay."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable
from typing import Any, Final

from attrs import Factory, define

from classad.diagnostics import InputError, Location
from classad.values import to_bytes

MAX_FILE: Final = 64 * 2**20  # characters
BYTE_ORDER_MARK: Final = "\ufeff"


@define(eq=False)
class Files:
    """`Files(answers, sealed=True)` gives the same answers again and never looks at the disk."""

    answers: dict[str, Any] = Factory(dict)  # by question, such as "text:pool.config"; fit for JSON
    sealed: bool = False

    def _ask(self, kind: str, path: str, look: Callable[[str], Any]) -> Any:
        question = f"{kind}:{path}"
        if question not in self.answers and not self.sealed and "\0" not in path:
            try:
                self.answers[question] = look(path)
            except UnicodeEncodeError:
                raise InputError("this name needs a UTF-8 locale; set PYTHONUTF8=1", Location(path)) from None
        return self.answers.get(question)

    def text(self, path: str) -> str | None:
        """A file's text, byte order mark included, or None if there is no such file."""
        return self._ask("text", path, _read)  # type: ignore[no-any-return]

    def listing(self, path: str) -> list[str] | None:
        """The names of a folder's files in byte order, or None if it is no folder."""
        return self._ask("listing", path, _list)  # type: ignore[no-any-return]

    def absolute(self, path: str) -> str:
        return self._ask("absolute", path, os.path.abspath) or path

    def size(self, path: str) -> int:
        """The bytes in a file or under a folder; 0 if there is neither."""
        return self._ask("size", path, _size) or 0

    def matching(self, pattern: str) -> list[str]:
        """The paths that fit a wildcard, in byte order. A folder's ends in `/`."""
        return self._ask("matching", pattern, _matching) or []

    def texts(self) -> dict[str, str]:
        """Those that have been read, by path."""
        return {
            question.removeprefix("text:"): text
            for question, text in self.answers.items()
            if question.startswith("text:") and text is not None
        }

    def find(self, name: str, folder: str) -> str:
        """A relative name means a file in `folder` if there is one, and else one in the working folder."""
        beside = os.path.join(folder, name)
        return beside if self.text(beside) is not None or self.text(name) is None else name


def _read(path: str) -> str | None:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            text = file.read(MAX_FILE + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise InputError(f"cannot read this: {error.strerror}", Location(path)) from None
    if len(text) > MAX_FILE:
        raise InputError(f"the file is larger than {MAX_FILE >> 20} MiB", Location(path))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError("a NUL byte: the file is binary or UTF-16; save it as UTF-8", Location(path, line))
    return text


def _list(path: str) -> list[str] | None:
    if not os.path.isdir(path):
        return None
    with os.scandir(path) as entries:
        return sorted([entry.name for entry in entries if not entry.is_dir()], key=to_bytes)


def _size(path: str) -> int:
    if not os.path.basename(os.path.abspath(path)):  # the whole disk, as `$(folder)/` is when that is not set
        return 0
    inside = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
    return sum(os.path.getsize(file) for file in inside or [path] if os.path.isfile(file))


def _matching(pattern: str) -> list[str]:
    paths = [path.rstrip("/") + "/" if os.path.isdir(path) else path for path in glob.glob(pattern)]
    return sorted(paths, key=to_bytes)
