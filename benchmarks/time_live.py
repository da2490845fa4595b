"""A live pool. Its times are on the wall clock, unless they say CPU."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks.harness import Bench, Row
from benchmarks.time_config import MATCHMAKER

# Each runs under the pool, and prints its seconds.
PRELUDE = """
import json, os, pathlib, subprocess, time, psutil
def run(*words):
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
def timed(work, times=1):
    start = time.time()
    for _ in range(times):
        work()
    return (time.time() - start) / times
def pool_cpu():
    return sum(psutil.Process(os.getppid()).cpu_times()[:2])
"""
READY = 'run("condor_status"); print(time.time())'
FIRST_START = """
start = time.time()
run("condor_submit", "executable=/usr/bin/touch", "arguments=begun", "-queue", "1")
while not os.path.exists("begun"):
    time.sleep(0.002)
print(time.time() - start)
"""
THOUSAND = """
def work():
    run("condor_submit", "executable=/bin/true", "log=log", "should_transfer_files={}", "-queue", "1000")
    run("condor_wait", "log")
before = pool_cpu()
print([timed(work), pool_cpu() - before])
"""
IDLE = """
run("condor_submit", "executable=/bin/true", "log=log", "-queue", "1")
run("condor_wait", "log")
time.sleep(3)
before = pool_cpu()
time.sleep(10)
print(pool_cpu() - before)
"""
CALLS = """
import htcondor2
schedd, held = htcondor2.Schedd(), htcondor2.Submit({{"executable": "/bin/true", "hold": "true"}})
schedd.submit(held, count={})
print(json.dumps({{
    "condor_q -af": timed(lambda: run("condor_q", "-af", "JobStatus"), 20),
    "condor_q 1.0 -af": timed(lambda: run("condor_q", "1.0", "-af", "JobStatus"), 20),
    "condor_q": timed(lambda: run("condor_q"), 20),
    "Schedd.query, 3 attributes": timed(lambda: schedd.query("true", ["ProcId", "JobStatus", "Owner"]), 20),
    "condor_submit": timed(lambda: run("condor_submit", "executable=/bin/true", "hold=1", "-q", "1"), 20),
    "Schedd.submit": timed(lambda: schedd.submit(held), 20),
}}))
"""


def under_pool(program: str):
    with tempfile.TemporaryDirectory() as folder:
        command = [*MATCHMAKER, "run", "-cpus", "4", "--", sys.executable, "-c", PRELUDE + program]
        return json.loads(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)


def time_start(bench: Bench) -> Iterator[Row]:
    def ready() -> float:
        start = time.time()
        return under_pool(READY) - start

    yield Row("from `matchmaker run` to the first answer", min(ready() for _ in range(bench.repeat)))
    yield Row("`matchmaker run -- true`, CPU", bench.process(*MATCHMAKER, "run", "--", "true").seconds)
    seconds = min(under_pool(FIRST_START) for _ in range(bench.repeat))
    yield Row("from the first condor_submit to the job's start", seconds)


def time_many_jobs(bench: Bench) -> Iterator[Row]:
    start = time.time()
    subprocess.run("seq 1000 | xargs -n1 -P4 /bin/true", shell=True, check=True)
    plain = time.time() - start
    for transfer in ("NO", "YES"):
        seconds, cpu = under_pool(THOUSAND.format(transfer))
        yield Row(f"1,000 jobs of /bin/true on 4 cores, transfer {transfer}", seconds, plain, "xargs")
        yield Row("the pool's CPU for those", cpu)


def time_idle(bench: Bench) -> Iterator[Row]:
    yield Row("an idle pool's CPU in 10 s", under_pool(IDLE))


def time_calls(bench: Bench) -> Iterator[Row]:
    start = time.time()
    for _ in range(20):
        subprocess.run(["condor_version"], check=True, stdout=subprocess.DEVNULL)
    real = (time.time() - start) / 20
    for jobs in (10, 10_000):
        for call, seconds in under_pool(CALLS.format(jobs)).items():
            yield Row(f"{call}, with {jobs:,} queued", seconds, real, "the real condor_version")
