"""`why` beside `condor_q -better-analyze`, and a whole queue beside one job, as whole processes."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row

_WHY = (sys.executable, "-m", "matchmaker", "why")


def _different_jobs(bench: Bench, pool: str, count: int) -> Path:
    """The first job of clusters from all over the queue."""
    path = bench.folder / f"{pool}-{count}-jobs-seed{bench.seed}.ads"
    if not path.exists():
        ads = (bench.pool(pool) / "jobs.ads").read_text(encoding="utf-8").split("\n\n")
        firsts = [ad for ad in ads if re.search(r"(?m)^ProcId = 0$", ad)]
        path.write_text("\n\n".join(firsts[:: len(firsts) // count][:count]) + "\n\n", encoding="utf-8")
    return path


def time_against_condor_q(bench: Bench) -> Iterator[Row]:
    for pool, count in (("large", 20), ("large", 1), ("large-p", 20), ("small", 20)):
        files = ("-jobads", _different_jobs(bench, pool, count), "-slotads", bench.pool(pool) / "slots.ads")
        ours, peer = bench.process(*_WHY, *files), bench.process("condor_q", *files, "-better-analyze")
        yield Row(
            f"a queue of {count}, all different, {pool}",
            ours.seconds,
            peer.seconds,
            "-better-analyze",
        )


def time_whole_queue(bench: Bench) -> Iterator[Row]:
    for pool in ("large", "large-p"):
        folder = ("-from", bench.pool(pool))
        one = bench.process(*_WHY, *folder, "1.0").seconds
        for options in ((), ("-json",)):
            everything = bench.process(*_WHY, *folder, *options).seconds
            yield Row(" ".join([f"all 50,000 jobs, {pool}", *options]), everything, one, "one of them")


def time_against_release(bench: Bench) -> Iterator[Row]:
    for pool in ("large", "large-p", "small"):
        for what, words in (("the whole queue", ()), ("one job", ("1.0",))):
            ours, old = bench.beside_release("matchmaker", "why", "-from", bench.pool(pool), *words)
            yield Row(f"{what}, {pool}", ours.seconds, old.seconds, "0.1.0")


def time_idle_capacity(bench: Bench) -> Iterator[Row]:
    for pool in ("large", "large-p"):
        folder = ("-from", bench.pool(pool))
        ours, jobs = bench.process(*_WHY, "-idle", *folder), bench.process(*_WHY, *folder)
        yield Row(f"`-idle`, {pool}", ours.seconds, jobs.seconds, "why for the whole queue")


def time_estimate(bench: Bench) -> Iterator[Row]:
    """Most of it is building the pool: 10,000 machines and 50,000 jobs."""
    usage = bench.process(*_WHY, "-from", bench.pool("large-p"), "1.0", "-estimate", "-span", "2", repeat=1)
    yield Row("`-estimate` over one cycle, large-p", usage.seconds)
    yield Row("its peak memory", usage.megabytes, unit="MB")
