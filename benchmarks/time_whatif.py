"""compare, sweep and report. They have no peer, so each stands beside the runs or cycles that it rests on."""

import shutil
from collections.abc import Iterator

from benchmarks.harness import Bench, Row

CHANGE = ("-set", "GROUP_ACCEPT_SURPLUS=false")


def _report(bench: Bench, machines: int) -> Iterator[Row]:
    run, page = bench.folder / f"run{machines}-seed{bench.seed}", bench.folder / "report.html"
    scenario = bench.week(machines) / "scenario.toml"
    whole = bench.process("matchmaker", "simulate", scenario, "-out", run, repeat=1).seconds
    usage = bench.process("matchmaker", "report", run, "-out", page)
    yield Row(f"report, {machines} machines for a week", usage.seconds, whole, "the run")
    yield Row("its page", page.stat().st_size / 2**20, unit="MB")
    yield Row(
        "compare, two such runs", bench.process("matchmaker", "compare", run, run).seconds, whole, "the run"
    )


def time_small_report(bench: Bench) -> Iterator[Row]:
    return _report(bench, 16)


def time_large_report(bench: Bench) -> Iterator[Row]:
    return _report(bench, 160)


def time_storing(bench: Bench) -> Iterator[Row]:
    scenario, run = bench.week(32) / "scenario.toml", bench.folder / "stored-week"
    plain = bench.process("matchmaker", "simulate", scenario, repeat=1).seconds
    whole = bench.process("matchmaker", "simulate", scenario, "-out", run, repeat=1).seconds
    yield Row("storing a week of 32 machines", whole, plain, "not storing it")
    yield Row("on disk", sum(file.stat().st_size for file in run.iterdir()) / 2**20, unit="MB")
    for command in ("status", "q", "userprio", "why"):
        usage = bench.process("matchmaker", command, "-sim", run, "-when", "6d7h")
        yield Row(f"{command} -when 6d7h", usage.seconds, whole, "the run")


def time_compare_and_sweep(bench: Bench) -> Iterator[Row]:
    day, points = (bench.week(16) / "scenario.toml", "-until", "1d"), bench.folder / "sweep"
    before, after = (bench.process("matchmaker", "simulate", *day, *more).seconds for more in ((), CHANGE))
    ours = bench.process("matchmaker", "compare", *day, *CHANGE, "-seeds", 1).seconds
    yield Row("compare, 16 machines for a day", ours, before + after, "simulate twice")
    shutil.rmtree(points, ignore_errors=True)
    sweep = ("matchmaker", "sweep", *day, "-seeds", 8, "-out", points)
    yield Row("sweep, 8 such days", bench.process(*sweep, repeat=1).seconds, 8 * before, "simulate 8 times")
    yield Row("the same, resumed", bench.process(*sweep).seconds, 8 * before, "simulate 8 times")


def time_compare_on_a_snapshot(bench: Bench) -> Iterator[Row]:
    for name in ("small", "large"):
        pool = ("-from", bench.pool(name))
        one = bench.process("matchmaker", "negotiate", *pool).seconds
        ours = bench.process(
            "matchmaker", "compare", *pool, "-set", "START = $(START) && RequestCpus < 8"
        ).seconds
        yield Row(f"compare -from, {name} pool", ours, 2 * one, "negotiate twice")
