"""Workloads like those of real pools, stored, beside release 0.1.0."""

import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import RELEASE, Bench, Row, Usage
from benchmarks.make_workloads import WORKLOADS

# The release takes long over these.
LONG = ("campus", "preemption-pslot", "slot-attrs-read", "pilots", "backlog-varied", "users")
EVALUATED = ("-set", "STARTD_EVAL_SLOT_ATTRS=true")
# The release would take many minutes over the whole of these.
SHORTENED = dict.fromkeys(("stuck", "preemption-varied", "static-licences"), ("-until", "5400"))
SOONER = "time() - EnteredCurrentState > 200 && RemoteUserPrio > SubmitterUserPrio * 1.2"
CHECKED_SECONDS = 600  # of each workload, with shortcuts and without


def _beside_release(bench: Bench, folder: Path, *more: str) -> tuple[Usage, Usage]:
    """The slow ones are run once."""
    words = ("simulate", folder / "scenario.toml", *more)
    return bench.beside_release("matchmaker", *words, repeat=1 if folder.name in LONG else None, stores=True)


def time_workloads(bench: Bench) -> Iterator[Row]:
    for name, *more in [
        *((name, *SHORTENED.get(name, ())) for name in WORKLOADS),
        ("slot-attrs-read", *EVALUATED),
        ("captured",),
    ]:
        ours, theirs = _beside_release(bench, bench.workloads() / name, *more)
        yield Row(" ".join([name, *more]), ours.seconds, theirs.seconds, RELEASE)


def time_week(bench: Bench) -> Iterator[Row]:
    ours, theirs = _beside_release(bench, bench.week(16))
    yield Row("a week of 16 machines", ours.seconds, theirs.seconds, RELEASE)


def time_captured_cycle(bench: Bench) -> Iterator[Row]:
    words = ("simulate", bench.workloads(10) / "captured" / "scenario.toml", "-until", 1)
    for what, stores in (("10,000 captured slots, one cycle", False), ("the same, stored", True)):
        ours, theirs = bench.beside_release("matchmaker", *words, repeat=1, stores=stores)
        yield Row(what, ours.seconds, theirs.seconds, RELEASE)
        yield Row("its peak memory", ours.megabytes, theirs.megabytes, RELEASE, "MB")


def time_ten_campuses(bench: Bench) -> Iterator[Row]:
    command = (sys.executable, "-m", "matchmaker", "simulate")
    one, ten = (
        bench.process(
            *command,
            bench.workloads(scale) / "campus" / "scenario.toml",
            "-out",
            bench.folder / "campus",
            repeat=1,
        )
        for scale in (1, 10)
    )
    yield Row("campus, scale 10", ten.seconds, 15 * one.seconds, "15 times scale 1")
    yield Row("its peak memory", ten.megabytes, unit="MB")


def time_shortcuts(bench: Bench) -> Iterator[Row]:
    """It fails unless the start of every workload gives the same events with shortcuts and without."""
    from matchmaker import simulate

    for name in (*WORKLOADS, "captured"):
        seconds, logs = [], []
        for shortcuts in (True, False):
            start, out = time.process_time(), bench.folder / "shortcuts"
            shutil.rmtree(out, ignore_errors=True)
            simulate(
                bench.workloads() / name / "scenario.toml",
                until=CHECKED_SECONDS,
                out=out,
                shortcuts=shortcuts,
                settings={"PREEMPTION_REQUIREMENTS": SOONER} if name.startswith("preemption") else {},
            )
            seconds.append(time.process_time() - start)
            logs.append(b"".join(log.read_bytes() for log in sorted(out.glob("events*.log"))))
        if logs[0] != logs[1] or b"Job terminated" not in logs[0]:
            raise SystemExit(f"{name} gives other events without shortcuts, or none")
        yield Row(f"{name}, first {CHECKED_SECONDS} s", seconds[0], seconds[1], "without shortcuts")
