"""The one way in which the product writes files and folders.

A result is made under a hidden name beside its place, and takes that place only once it is whole. It
replaces nothing but an earlier result of the same kind. A symbolic link is followed, and stays a link.

No other user can read a result who cannot read all its `inputs`. They are looked at only once it is whole,
so a list of them may grow meanwhile; until then it is its owner's alone.
"""

from __future__ import annotations

import json
import os
import shutil
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final, TextIO

from classad.diagnostics import InputError, Location

MANIFEST: Final = ".matchmaker"  # in a folder: what kind of result it is, and which files we put there
_SIGNATURE_WITHIN: Final = 4096
_FINGERPRINTED: Final = 4 * 2**20

AnyPath = str | os.PathLike[str]


@contextmanager
def output_text(path: AnyPath, signature: str = "", inputs: Iterable[AnyPath] = ()) -> Iterator[TextIO]:
    """A stream for `output_file`. A pipe or a device such as /dev/null is written through."""
    if Path(path).is_fifo() or Path(path).is_char_device():
        with _open_text(path) as stream:
            yield stream
    else:
        with output_file(path, signature.encode(), inputs) as partial, _open_text(partial) as stream:
            yield stream


@contextmanager
def output_file(
    path: AnyPath,
    signature: bytes = b"",
    inputs: Iterable[AnyPath] = (),
    additions: Callable[[Path], str] = lambda earlier: "",
) -> Iterator[Path]:
    """Where to write what becomes `path` when the block ends well.

    A file that is there already is replaced only if it is empty or has `signature` in its first 4 KiB, and
    `additions` names nothing that its user has added to it.
    """
    target = _target(path)
    _check_file(path, target, signature, additions)
    with _partial(path, target) as partial:
        partial.touch()
        usual = _make_private(partial)
        yield partial
        _sync(partial)
        _check_file(path, target, signature, additions)
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else usual
        partial.chmod(mode & _readers(inputs, partial))
        partial.replace(target)


@contextmanager
def output_folder(path: AnyPath, kind: str, inputs: Iterable[AnyPath] = ()) -> Iterator[Path]:
    """An empty folder that becomes `path` when the block ends well. `kind` is a noun, such as "stored run".

    A folder that is there already is replaced only if it is empty or holds just an untouched `kind`.
    """
    target = _target(path)
    _check_folder(path, target, kind)
    with _partial(path, target) as partial:
        partial.mkdir()
        usual = _make_private(partial)
        yield partial
        manifest = {"kind": kind, "files": dict(sorted(_fingerprints(partial)))}
        (partial / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
        readers = _readers(inputs, partial)
        for file in partial.rglob("*"):
            if file.is_file():
                _sync(file)
            file.chmod(stat.S_IMODE(file.stat().st_mode) & readers)
        _check_folder(path, target, kind)
        partial.chmod((stat.S_IMODE(target.stat().st_mode) if target.exists() else usual) & readers)
        _swap(partial, target)


def _make_private(path: Path) -> int:
    """Returns the mode that the umask gave it."""
    mode = stat.S_IMODE(path.stat().st_mode)
    path.chmod(mode & ~(stat.S_IRWXG | stat.S_IRWXO))
    return mode


def _readers(inputs: Iterable[AnyPath], output: Path) -> int:
    """A mask for modes, which shuts out the group, or all others, unless they can read every input."""
    mask, group = 0o7777, output.stat().st_gid
    files = {Path(os.path.realpath(path)) for path in inputs if os.path.isfile(path)}
    folders = {folder for file in files for folder in file.parents}.difference(output.parents)
    for paths, by_group, by_others in (
        (files, stat.S_IRGRP, stat.S_IROTH),
        (folders, stat.S_IXGRP, stat.S_IXOTH),
    ):
        for found in map(Path.stat, paths):
            if not found.st_mode & by_others:
                mask &= ~stat.S_IRWXO
            if not found.st_mode & (by_group if found.st_gid == group else by_others):
                mask &= ~stat.S_IRWXG
    return mask


def _target(path: AnyPath) -> Path:
    """What would be replaced. Checks look at this: `absent/../data` and `file/` do not exist as typed."""
    if not os.fspath(path):
        raise InputError("the name of the output is empty")
    return Path(os.path.realpath(path))


def _open_text(path: AnyPath) -> TextIO:
    return open(path, "w", encoding="utf-8", errors="surrogateescape", newline="\n")


def _beside(target: Path, word: str) -> Path:
    return target.with_name(f".{target.name[:40]}.{word}-{os.urandom(6).hex()}")


@contextmanager
def _partial(path: AnyPath, target: Path) -> Iterator[Path]:
    partial = _beside(target, "partial")
    try:
        with suppress(FileExistsError):  # if that is a file, writing in it says so
            target.parent.mkdir(parents=True)
        yield partial
    except OSError as error:
        if error.filename and not str(error.filename).startswith(str(partial)):
            raise  # about some other file, such as an input
        raise _refusal(path, f"cannot write this: {error.strerror or error}") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        with suppress(OSError):
            partial.unlink()


def _sync(file: Path) -> None:
    with open(file, "rb+") as stream:
        os.fsync(stream.fileno())


def _swap(partial: Path, target: Path) -> None:
    """No portable call exchanges two folders. Between the renames the earlier result is whole, but hidden."""
    if not target.exists():
        partial.rename(target)
        return
    earlier = _beside(target, "earlier")
    try:
        target.rename(earlier)
        partial.rename(target)
    finally:
        if not target.exists():
            earlier.rename(target)
    shutil.rmtree(earlier, ignore_errors=True)  # the new result stands, whatever becomes of this


def _refusal(path: AnyPath, message: str) -> InputError:
    return InputError(message, Location(os.fspath(path)))


def _check_file(path: AnyPath, target: Path, signature: bytes, additions: Callable[[Path], str]) -> None:
    if not os.path.lexists(target):
        return
    if not target.is_file():
        raise _refusal(path, "this output needs a regular file; choose another name")
    with open(target, "rb") as file:
        head = file.read(_SIGNATURE_WITHIN)
    if head and not (signature and signature in head):
        raise _refusal(path, "this file is not an earlier result of the same kind; choose another name")
    _check_writable(path, [target])
    if head and (added := additions(target)):
        raise _refusal(path, f"this file holds {added}, which would be lost; choose another name")


def _check_writable(path: AnyPath, parts: Iterable[Path]) -> None:
    if not all(os.access(part, os.W_OK) for part in parts):
        raise _refusal(path, "this is read-only, so it is not replaced; choose another name")


def _check_folder(path: AnyPath, target: Path, kind: str) -> None:
    if not os.path.lexists(target):
        return
    if not target.is_dir():
        raise _refusal(path, f"a {kind} is a folder, and this is not; choose another name")
    if os.path.ismount(target) or Path.cwd().is_relative_to(target):
        raise _refusal(path, "the working folder or a mount point cannot be replaced; name a folder in it")
    ours = _manifest(target, kind)
    for name, fingerprint in _fingerprints(target):
        if not ours or (name != MANIFEST and name not in ours):
            raise _refusal(path, f"this folder holds {name}, which is no part of a {kind}; choose another")
        if name != MANIFEST and ours[name] != fingerprint:
            raise _refusal(path, f"{name} has changed since this {kind} was written; choose another folder")
    _check_writable(path, [target, *target.rglob("*")])


def _manifest(folder: Path, kind: str) -> dict[str, str]:
    if (folder / MANIFEST).is_file():
        with suppress(ValueError, KeyError, TypeError):
            manifest = json.loads((folder / MANIFEST).read_bytes())
            return dict(manifest["files"]) if manifest["kind"] == kind else {}
    return {}


def _fingerprints(folder: Path) -> Iterator[tuple[str, str]]:
    return ((path.relative_to(folder).as_posix(), _fingerprint(path)) for path in folder.rglob("*"))


def _fingerprint(path: Path) -> str:
    if path.is_symlink() or not (path.is_file() or path.is_dir()):
        return "special"
    if path.is_dir():
        return "folder"
    with open(path, "rb") as file:
        return f"{path.stat().st_size} {zlib.crc32(file.read(_FINGERPRINTED)):08x}"
