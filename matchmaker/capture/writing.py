"""The files of a capture are their owner's alone."""

from collections.abc import Iterable
from pathlib import Path


def write_private(path: Path, pieces: Iterable[str]) -> None:
    path.parent.mkdir(0o700, exist_ok=True)
    path.touch(0o600)
    with open(path, "w", encoding="utf-8", errors="surrogateescape", newline="\n") as file:
        file.writelines(pieces)
