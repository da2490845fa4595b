"""Policy tests. HTCondor has nothing like them, so each peer is the same work without our part."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row
from benchmarks.time_config import MATCHMAKER, written

PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")
TESTS = """import pytest

@pytest.mark.parametrize("seed", range({tests}))
def test_policy(simulated_pool, seed):
    pool = simulated_pool(settings={{"PREEMPT": "TotalJobRunTime > 7200"}}, seed=seed)
    pool.add_machine("node{{n}}", count={machines}, cpus=8, memory="16GB")
    jobs = pool.submit(text="executable = a\\nqueue {jobs}", owner="ada", runtime="600 + random(3000)")
    while jobs[-1].status != "completed":
        pool.advance("1m")
"""
EXPECTATIONS = """
[[expect]]
jobs = 'JobStatus == 4'
that = 'NumJobStarts >= 1'
[[expect]]
at = "12h"
slots = 'PartitionableSlot'
that = 'Cpus >= 0'
[[expect]]
summary = 'PeakCores > 0'
"""


def time_pytest(bench: Bench) -> Iterator[Row]:
    plain = written(bench, "test_plain.py", "def test_nothing(): pass\n")
    bare = bench.process(*PYTEST, plain, "-p", "no:classad_matchmaker").seconds
    yield Row("pytest, the fixture unused", bench.process(*PYTEST, plain).seconds, bare, "no plugin")
    for tests, machines in ((1, 2), (50, 2), (1, 200)):
        path = written(
            bench, "test_pool.py", TESTS.format(tests=tests, machines=machines, jobs=16 * machines)
        )
        what = f"{tests} x a test of {machines} machines that looks every minute"
        yield Row(what, bench.process(*PYTEST, path).seconds, bare, "an empty test")


def time_expectations(bench: Bench) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        scenario = shutil.copytree(bench.week(16), Path(folder, "week")) / "scenario.toml"
        plain = bench.process(*MATCHMAKER, "simulate", scenario).seconds
        scenario.write_text(scenario.read_text("utf-8") + EXPECTATIONS, "utf-8")
        ours = bench.process(*MATCHMAKER, "simulate", scenario).seconds
    yield Row("a week of 16 machines, with three expectations", ours, plain, "none")
