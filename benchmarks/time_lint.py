"""`lint`, beside the nearest that HTCondor has: tools that read the same files and check far less."""

import random
from collections.abc import Iterator

from benchmarks.harness import Bench, Row
from benchmarks.time_config import MATCHMAKER, VARIED, written

POLICY = """use POLICY : Desktop
GROUP_NAMES = group_a, group_b
GROUP_QUOTA_DYNAMIC_group_a = 0.5
SYSTEM_PERIODIC_HOLD = JobStatus == 2 && MemoryUsage > RequestMemory
SYSTEM_PERIODIC_RELEASE = NumHolds < 3
"""


def time_configuration(bench: Bench) -> Iterator[Row]:
    draw = random.Random(bench.seed)
    for count in (20, 2_000):
        lines = [f'Site{n} = Memory > {draw.randrange(99, 9999)} && Owner == "u{n}"\n' for n in range(count)]
        lines += [f"OTHER_SETTING_{n} = /var/{n}\n" for n in range(4 * count)]
        lines.append("START = " + " || ".join(f"$(Site{n})" for n in range(count)))
        path = written(bench, "site.config", POLICY + "".join(lines))
        ours = bench.process(*MATCHMAKER, "lint", path, ok=(0, 1))
        peer = bench.process("env", f"CONDOR_CONFIG={path}", "condor_config_val", "-summary")
        yield Row(f"`lint`, {5 * count:,} settings", ours.seconds, peer.seconds, "condor_config_val -summary")


def time_submit_file(bench: Bench) -> Iterator[Row]:
    path = written(
        bench, "job.sub", f'{VARIED}requirements = OpSysMajorVer == 9 && Arch == "X86_64"\nqueue\n'
    )
    ours = bench.process(*MATCHMAKER, "lint", path)
    peer = bench.process("condor_submit", "-disable", "-dry-run:full", "-", path)
    yield Row("`lint`, a submit file", ours.seconds, peer.seconds, "condor_submit -dry-run")
    ours = bench.process(*MATCHMAKER, "lint", path, "-slots", bench.pool("large") / "slots.ads")
    yield Row("the same, against the large pool", ours.seconds, bench.unit, "condor_status -ads")
