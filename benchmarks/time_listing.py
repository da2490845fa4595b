"""`status`, `q` and `history` beside the real tools, as whole processes."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row


def _row(bench: Bench, pool: str, *words: object) -> Row:
    tool, _, _, *options = words
    ours = bench.process(sys.executable, "-m", "matchmaker", *words)
    peer = bench.process(f"condor_{tool}", *words[1:])
    what = " ".join(map(str, [tool, *options])) + f", {pool}"
    return Row(what, ours.seconds, peer.seconds, f"condor_{tool}")


def _history(bench: Bench) -> Path:
    """The large pool's jobs, as the schedd's history file would hold them."""
    path = bench.folder / f"history-seed{bench.seed}"
    if not path.exists():
        jobs = (bench.pool("large") / "jobs.ads").read_text(encoding="utf-8")
        banner = "\nCompletionDate = 1780000000\n*** Offset = 0 CompletionDate = 1780000000\n"
        path.write_text(re.sub(r"\n\n+", banner, jobs + "\n"), encoding="utf-8")
    return path


def time_status(bench: Bench) -> Iterator[Row]:
    selected = ["-af", "Name", "Cpus", "Memory", "-constraint", "Memory > 4096"]
    for pool in ("large", "large-p"):
        status = ["status", "-ads", bench.pool(pool) / "slots.ads"]
        yield _row(bench, pool, *status)
        yield _row(bench, pool, *status, *selected)
        yield _row(bench, pool, *status, "-compact")
    yield _row(bench, "100 slots", "status", "-ads", bench.pool("tiny") / "slots.ads")


def time_whole_ads(bench: Bench) -> Iterator[Row]:
    for form in ("-long", "-json", "-xml"):
        yield _row(bench, "large", "status", "-ads", bench.pool("large") / "slots.ads", form)


def time_q(bench: Bench) -> Iterator[Row]:
    queue = ["q", "-jobads", bench.pool("large") / "jobs.ads"]
    yield _row(bench, "large", *queue)
    yield _row(bench, "large", *queue, "-nobatch")
    yield _row(bench, "large", *queue, "-long")


def time_history(bench: Bench) -> Iterator[Row]:
    history = ["history", "-file", _history(bench)]
    yield _row(bench, "50,000 jobs", *history)
    yield _row(bench, "50,000 jobs", *history, "-limit", 10)
