"""`-pool`, `-name` and `-ssh`: a command captures just what it needs of a real pool, and reads that."""

from __future__ import annotations

import atexit
import os
from collections.abc import Collection

from classad.cli.options import Arguments, Given, Option
from classad.diagnostics import InputError

REAL_POOL_OPTIONS = (
    Option("pool", "HOST", "the collector to ask; default: the one that HTCondor's tools are configured for"),
    Option("name", "SCHEDD", "only this schedd's jobs; repeatable"),
    Option("ssh", "HOST", "run HTCondor's tools there", shortest=2),
    Option("timeout", "SECONDS", "for each query; default: 60", shortest=4),
)
_SAVED = ("from", "sim", "slots", "jobs")


def time_limit(arguments: Arguments) -> int:
    from matchmaker.capture.tools import TIME_LIMIT

    given = arguments.integer("timeout")
    if given is not None and not 1 <= given <= 86400:
        raise InputError(f"-timeout needs from 1 to 86400 seconds, not {given}")
    return given or TIME_LIMIT


def capture_if_asked(arguments: Arguments, parts: Collection[str]) -> None:
    """Adds a `-from` for a private folder that lasts as long as the command."""
    if saved := [option for option in _SAVED if option in arguments]:
        for option in ("pool", "ssh"):
            if option in arguments:
                raise InputError(f"-{option} and -{saved[0]} each name a pool; give one of them")
    elif any(option in arguments for option in ("pool", "name", "ssh", "global")):
        arguments.given.append(Given("from", (_captured(arguments, parts),)))


def _captured(arguments: Arguments, parts: Collection[str]) -> str:
    from tempfile import TemporaryDirectory

    from matchmaker.capture.saving import capture_pool
    from matchmaker.output.progress import progress_bar

    scratch = TemporaryDirectory(prefix="matchmaker-")
    atexit.register(scratch.cleanup)
    folder = os.path.join(scratch.name, "pool")
    pool, ssh = arguments.get("pool") or "", arguments.get("ssh") or ""
    # Whether a job starts depends on the other queues too, so only a listing leaves them out.
    schedds = [] if "config" in parts else arguments.all("name")
    with progress_bar("asking the pool") as progress:
        capture_pool(
            folder, pool, schedds, ssh=ssh, time_limit=time_limit(arguments), parts=parts, progress=progress
        )
    return folder
