"""Simulations, stored runs and traces.

LAPIS needs Python 3.9, so its time is given in units of `condor_status -ads` on the large pool, as measured
once beside it: 39 units for the week of 16 machines, and 227 for one day of 160.
"""

import random
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row

DAY = 86_400
IN_UNITS = "LAPIS, scaled"


def _run(bench: Bench, machines: int) -> Path:
    return bench.folder / f"run{machines}-seed{bench.seed}"


def _simulate(bench: Bench, machines: int) -> tuple[object, ...]:
    scenario = bench.week(machines) / "scenario.toml"
    return "matchmaker", "simulate", scenario, "-out", _run(bench, machines)


def time_small_week(bench: Bench) -> Iterator[Row]:
    usage = bench.process(*_simulate(bench, 16))
    yield Row("simulate, 16 machines for a week, stored", usage.seconds, 39 * bench.unit, IN_UNITS)


def time_large_week(bench: Bench) -> Iterator[Row]:
    usage, lapis = bench.process(*_simulate(bench, 160), repeat=1), 7 * 227
    yield Row("simulate, 160 machines for a week, stored", usage.seconds, lapis * bench.unit, IN_UNITS)
    yield Row("its peak memory", usage.megabytes, unit="MB")


def _trace(bench: Bench, jobs: int) -> str:
    """SWF in which every job is its own cluster, and few are alike. It keeps about 2,100 cores busy."""
    draw = random.Random(bench.seed).randrange
    lines = []
    for n in range(1, jobs + 1):
        cores, limit, kib = 2 ** draw(4), 3600 * (3 + draw(20)), 102_400 * (1 + draw(30))
        lines.append(
            f"{n} {n * 9} 5 {draw(9999)} {cores} -1 -1 {cores} {limit} {kib} 1 {draw(50)} 1 -1 1 -1 -1 -1\n"
        )
    return "".join(lines)


_TRACE = (r"(?s)\[\[submit.*", '[[trace]]\nfile = "trace.swf"\n')
# Edits to all the files of the week of 16 machines.
_WORKLOADS = {
    "as it is": [],
    "no groups": [(r"(GROUP_|accounting_group).*", "")],
    "static slots": [
        ("START =", "NUM_SLOTS_TYPE_1 = 64\nSLOT_TYPE_1 = cpus=1\nSTART ="),
        (r"request_cpus.*\nrequest_memory.*", "request_memory = 1000"),
    ],
    "short jobs that reuse claims": [
        ("count = 16", "count = 1"),
        (r"600 \+ random.13200.", "30 + random(600)"),
    ],
    "too few machines": [("count = 16", "count = 6")],
    "too few, with preemption": [
        ("count = 16", "count = 6"),
        ("START =", "PREEMPTION_REQUIREMENTS = RemoteUserPrio > SubmitterUserPrio * 1.2\nSTART ="),
    ],
    "a trace": [("count = 16", "count = 40"), _TRACE],
    "a trace with a backlog": [_TRACE],
}


def time_other_workloads(bench: Bench) -> Iterator[Row]:
    """A day of each, in this process and not stored."""
    from matchmaker.scenario.simulation import simulate

    folder = bench.folder / "workload"
    folder.mkdir(exist_ok=True)
    (folder / "trace.swf").write_text(_trace(bench, DAY // 9), encoding="utf-8")
    for name, edits in _WORKLOADS.items():
        for path in bench.week(16).iterdir():
            text = path.read_text(encoding="utf-8")
            for pattern, replacement in edits:
                text = re.sub(pattern, replacement, text)
            (folder / path.name).write_text(text, encoding="utf-8")
        start = time.process_time()
        jobs = simulate(folder / "scenario.toml", until=DAY).pool.jobs
        yield Row(f"one job, {name}", (time.process_time() - start) / jobs * 1e6, unit="us")


def time_queries(bench: Bench) -> Iterator[Row]:
    """On the week of 16 machines, which has 33,600 jobs."""
    whole = bench.process(*_simulate(bench, 16), "-keep", "6d", repeat=1).seconds
    run = _run(bench, 16)
    for words in (
        "status",
        "status -when 6d",
        "status -when 6d1h",
        "history -when 6d1h",
        "events -json",
        "events -job 3000",
    ):
        command, *options = words.split()
        yield Row(
            words, bench.process("matchmaker", command, "-sim", run, *options).seconds, whole, "the run"
        )


def time_storing(bench: Bench) -> Iterator[Row]:
    from matchmaker.runs.ledger import Ledger
    from matchmaker.runs.writing import writing_run
    from matchmaker.scenario.player import Player
    from matchmaker.scenario.sources import Sources
    from matchmaker.scenario.stage import RunRequest

    player = Player(RunRequest(str(bench.week(160) / "scenario.toml")), Sources())
    ledger, spent, jobs = Ledger(player.start), [], []
    with writing_run(bench.folder / "storing", player.start) as writer:

        def store(records):
            rows, start = ledger.rows(records), time.process_time()
            writer.add_rows(rows)
            writer.add_events(records)
            spent.append(time.process_time() - start)
            jobs.append(len(records.finished))

        player.begin(store).pool.run_until(DAY)
    yield Row("storing one job, event log included", sum(spent) / sum(jobs) * 1e6, unit="us")


def time_traces(bench: Bench) -> Iterator[Row]:
    swf, draw = bench.folder / f"trace-seed{bench.seed}.swf", random.Random(bench.seed).randrange
    lines = (
        f"{n} {n * 9} {draw(99)} {draw(9999)} 4 -1 -1 4 9999 -1 1 {draw(50)} 1 -1 1 -1 -1 -1\n"
        for n in range(100_000)
    )
    swf.write_text("".join(lines), encoding="utf-8")
    if not _run(bench, 16).exists():
        bench.process(*_simulate(bench, 16), repeat=1)
    log = _run(bench, 16) / "events.log"
    reader = "import sys, htcondor2; sum(1 for _ in htcondor2.JobEventLog(sys.argv[1]).events(0))"

    def imported(trace: Path) -> float:
        return bench.process("matchmaker", "import", trace, "-out", bench.folder / "trace.sqlite").seconds

    yield Row("import, 100,000 jobs of SWF", imported(swf))
    peer = bench.process(sys.executable, "-c", reader, log).seconds
    yield Row("import, an event log of 33,600 jobs", imported(log), peer, "htcondor2 only reading it")
    jobs = bench.pool("large") / "jobs.ads"
    peer = bench.process("condor_q", "-jobads", jobs, "-af", "Owner").seconds
    yield Row("import, 50,000 job ads", imported(jobs), peer, "condor_q -jobads")
