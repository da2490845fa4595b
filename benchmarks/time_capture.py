"""`capture`, `check` and `backtest` as whole processes. Scripts stand in for HTCondor's tools."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row

_OURS = (sys.executable, "-m", "matchmaker")
_SCHEDD = 'MyType = "Scheduler"\\nName = "submit.example.org"\\n\\n'
_CHANGES = {
    "large": "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && time() - EnteredCurrentStatus > 3 * 86400",
    "large-p": "START = $(START) && TARGET.RequestMemory < 8000",
}


def _stand_ins(bench: Bench, pool: Path) -> Path:
    folder = bench.folder / f"tools-for-{pool.name}"
    folder.mkdir(exist_ok=True)
    scripts = {
        "status": f"case $* in *-any*) printf '{_SCHEDD}';; *) cat '{pool}/slots.ads';; esac",
        "q": f"cat '{pool}/jobs.ads'",
        "userprio": "echo 'WeightedResourcesUsed = 0'",
        "config_val": f"echo '# DAEMON $CondorVersion$'; cat '{pool}/pool.config'; echo",
        "qusers": "",
        "history": "",
    }
    for name, script in scripts.items():
        (folder / f"condor_{name}").write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
        (folder / f"condor_{name}").chmod(0o755)
    return folder


def time_capture(bench: Bench) -> Iterator[Row]:
    for name in ("large", "large-p", "tiny"):
        pool = bench.pool(name)
        path = {"PATH": f"{_stand_ins(bench, pool)}{os.pathsep}{os.environ['PATH']}"}
        ours = bench.process(*_OURS, "capture", bench.folder / f"capture-of-{name}", env=path)
        listing = sum(bench.process(*_OURS, tool, "-from", pool).seconds for tool in ("status", "q"))
        yield Row(f"`capture`, {name}", ours.seconds, listing, "`status` and `q`")


def time_check(bench: Bench) -> Iterator[Row]:
    change = bench.folder / "change.conf"
    for name, line in _CHANGES.items():
        change.write_text(f"{line}\n", encoding="utf-8")
        usage = bench.process(*_OURS, "check", "-from", bench.pool(name), change, repeat=1, ok=(0, 1))
        yield Row(f"`check` of a new {line.split()[0]}, {name}", usage.seconds)


def time_backtest(bench: Bench) -> Iterator[Row]:
    """The history is that of a simulated week, so the replay must agree with it."""
    week, folder = bench.week(47), bench.folder / f"past-seed{bench.seed}"
    played = bench.process(*_OURS, "simulate", week / "scenario.toml", "-out", folder / "run", repeat=1)
    shutil.copy(week / "pool.config", folder)
    for dump, tool in (("slots", "status"), ("jobs", "q"), ("history", "history"), ("userprio", "userprio")):
        with open(folder / f"{dump}.ads", "wb") as file:
            subprocess.run([*_OURS, tool, "-sim", folder / "run", "-long"], stdout=file, check=True)
    jobs = (folder / "history.ads").read_bytes().count(b"\n\n")
    usage = bench.process(*_OURS, "backtest", "-from", folder, repeat=1)
    yield Row(f"`backtest` of {jobs:,} jobs", usage.seconds, played.seconds, "`simulate -out` of them")
    yield Row("its peak memory", usage.megabytes, unit="MB")
