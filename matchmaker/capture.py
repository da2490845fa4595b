"""Saving a real pool's state as a `-from` folder, by running HTCondor's own tools.

The folder is meant to be shared, so claim ids, tokens and job environments never reach the disk.
"""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path
from typing import IO, Final

from attrs import Factory, define

from classad.ad import Ad, Attributes
from classad.config import load_config
from classad.diagnostics import Diagnostic, InputError
from classad.formats.files import parse_chunks, write_ads
from classad.syntax.nodes import Expr, Node
from classad.syntax.printer import unparse_old
from classad.values import from_bytes
from classad.vocabulary import PRIVATE_ATTRIBUTES as PRIVATE
from classad.vocabulary import PRIVATE_PREFIX
from matchmaker.output.files import output_folder

CONFIG: Final = "pool.config"

_SECRET_KEY: Final = re.compile(r"claimid|token|passw|secret|apikey|(?:^|_|orig)env(?:ironment)?$")
_SECRET_TEXT: Final = re.compile(
    r">#[0-9]+#[0-9]+#|\beyJ[\w-]{1,2000}+\.eyJ"
)  # a claim id, or a JSON web token


@define
class CaptureResult:
    files: dict[str, int] = Factory(dict)  # how many ads each has, or lines for the configuration
    left_out: set[str] = Factory(set)  # names of attributes
    problems: list[Diagnostic] = Factory(list)


def capture(folder: str | PathLike[str], pool: str = "", schedd: str = "", history: int = 0) -> CaptureResult:
    """A tool that fails costs only its own file. `history` is how many finished jobs to keep."""
    where = ["-pool", pool] * bool(pool)
    queue = where + ["-name", schedd] * bool(schedd)
    commands = {
        "slots.ads": ["condor_status", *where, "-long"],
        "jobs.ads": ["condor_q", *queue, "-allusers", "-long"],
        "userprio.ads": ["condor_userprio", *where, "-allusers", "-long"],
        **({"history.ads": ["condor_history", *queue, "-limit", str(history), "-long"]} if history else {}),
        CONFIG: ["condor_config_val", "-summary"],
    }
    if not shutil.which("condor_status"):
        raise InputError("condor_status is not on PATH; run capture where HTCondor's tools work")
    result = CaptureResult()
    with output_folder(folder, "captured pool") as partial:
        for name, command in commands.items():
            try:
                result.files[name] = _save(command, partial / name, result.left_out)
            except InputError as error:
                (partial / name).unlink(missing_ok=True)
                note = Diagnostic(f"{name} was not captured", None, "warning", notes=(error.diagnostic,))
                result.problems.append(note)
        if not result.files.keys() - {CONFIG}:
            raise InputError(Diagnostic("no tool gave any ads", notes=tuple(result.problems)))
    return result


def _save(command: Sequence[str], path: Path, left_out: set[str]) -> int:
    with _output(command) as output, open(path, "w", encoding="utf-8", errors="surrogateescape") as file:
        source = f"<{command[0]}>"
        if path.name == CONFIG:
            text = _without_secrets(load_config().with_text(output.read(), source).policy_text())
            file.write(text)
            return text.count("\n")
        chunks = iter(lambda: output.read(2**16) + output.readline(), "")
        count = 0
        for piece in write_ads(cleaned(parse_chunks(chunks, source), left_out)):
            file.write(piece)
            count += 1
        return count


@contextmanager
def _output(command: Sequence[str]) -> Iterator[IO[str]]:
    program = shutil.which(command[0])
    if program is None:
        raise InputError(f"{command[0]} is not on PATH")
    with tempfile.TemporaryFile() as complaints:
        with subprocess.Popen(
            [program, *command[1:]],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=complaints,
            encoding="utf-8",
            errors="surrogateescape",
        ) as process:
            assert process.stdout is not None
            yield process.stdout
        if process.returncode:
            complaints.seek(0)
            said = from_bytes(complaints.read(1000)).strip()
            raise InputError(f"{' '.join(command)} ended with status {process.returncode}: {said}")


@cache
def _is_secret_key(key: str) -> bool:
    return key in PRIVATE or key.startswith(PRIVATE_PREFIX) or bool(_SECRET_KEY.search(key))


@lru_cache(maxsize=2**16)
def _holds_secret(expr: Expr) -> bool:
    return bool(_SECRET_TEXT.search(unparse_old(expr)))


def cleaned(ads: Iterable[Ad], left_out: set[str]) -> Iterator[Ad]:
    """Numbers and booleans hold no secret, and policy reads some, such as `HasSciTokens`."""

    def without(attrs: Attributes, ad: Ad) -> Attributes:
        secret = {
            key
            for key, expr in attrs.items()
            if isinstance(expr, str | Node) and (_is_secret_key(key) or _holds_secret(expr))
        }
        left_out.update(map(ad.spelling, secret))
        return {key: expr for key, expr in attrs.items() if key not in secret} if secret else attrs

    bases: dict[int, tuple[Attributes, Attributes]] = {}  # the original stays, so that its id does
    for ad in ads:
        if id(ad.base) not in bases:
            bases[id(ad.base)] = ad.base, without(ad.base, ad)
        yield Ad(without(ad.attrs, ad), bases[id(ad.base)][1], ad.names)


def _without_secrets(config: str) -> str:
    """Policy can quote a token, as a transform that sets one does."""
    return re.sub(r"\beyJ[\w-]{1,2000}+\.eyJ[\w.-]*", "removed", config)
