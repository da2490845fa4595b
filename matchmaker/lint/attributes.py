"""The attributes that HTCondor itself gives slots and jobs, with their types, values and units."""

from __future__ import annotations

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, Final

from classad.ad import Ad
from classad.syntax.nodes import Expr
from classad.values import UNDEFINED

KIB: Final = 1024
MIB: Final = 1024**2

# Names that are made from a resource, a device or another attribute.
MADE: Final = re.compile(r"machineattr|match_|child|gpus_|cuda|ocl|recent|last|orig|has_|.*_raw$|null$")

IDENTITY: Final = frozenset({"owner", "user", "osuser", "authtokensubject", "x509userproxysubject"})

VALUES: Final[dict[str, tuple[Expr, ...]]] = {
    "state": ("Owner", "Unclaimed", "Matched", "Claimed", "Preempting", "Backfill", "Drained"),
    "activity": ("Idle", "Busy", "Suspended", "Vacating", "Killing", "Benchmarking", "Retiring"),
    "slottype": ("Static", "Partitionable", "Dynamic"),
    "jobstatus": tuple(range(8)),
    "jobuniverse": tuple(range(1, 15)),
    "clockday": tuple(range(7)),
    "clockmin": tuple(range(24 * 60)),
}

UNITS: Final = {
    **dict.fromkeys(("memory", "totalmemory", "totalslotmemory", "detectedmemory", "globalmemorymb"), MIB),
    **dict.fromkeys(("requestmemory", "memoryusage", "memoryprovisioned"), MIB),
    **dict.fromkeys(("disk", "totaldisk", "totalslotdisk", "requestdisk", "diskprovisioned"), KIB),
    **dict.fromkeys(("diskusage", "imagesize", "residentsetsize", "proportionalsetsizekb"), KIB),
    **dict.fromkeys(("diskusage_raw", "imagesize_raw", "residentsetsize_raw"), KIB),
}

_SAMPLES: Final[dict[str, Expr]] = {"text": "text", "number": 1, "other": UNDEFINED}


@cache
def vocabulary() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text(encoding="utf-8"))


@cache
def standard(kind: str) -> Ad:
    """For a kind of ad, one with a value of each attribute's type, or undefined if that varies."""
    tables = [vocabulary()["both"], vocabulary()[kind]] if kind in ("slot", "job") else [vocabulary()[kind]]
    return Ad.of(
        {name: _SAMPLES[type] for table in tables for type, names in table.items() for name in names.split()}
    )
