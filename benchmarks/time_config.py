"""Configuration and submit files, beside condor_config_val and condor_submit."""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row
from classad.config import load_config
from schedd.submit import read_submit
from schedd.transforms import Admission

MATCHMAKER = (sys.executable, "-m", "matchmaker")
ALIKE = "executable = /bin/sh\nrequest_memory = 2G\naccounting_group = physics\nlog = $(Cluster).log\n"
VARIED = ALIKE + "arguments = -n $(Process)\noutput = $(Process).out\nerror = $(Process).err\n"
RULES = """
JOB_TRANSFORM_NAMES = Floor
JOB_TRANSFORM_Floor = EVALSET RequestMemory max({RequestMemory, 4096})
SUBMIT_REQUIREMENT_NAMES = Memory
SUBMIT_REQUIREMENT_Memory = RequestMemory <= 8192
"""


def written(bench: Bench, name: str, text: str) -> Path:
    path = bench.folder / name
    path.write_text(text, encoding="utf-8")
    return path


def time_config_val(bench: Bench) -> Iterator[Row]:
    draw = random.Random(bench.seed)
    for count in (200, 20_000):
        lines = [f"K{n} = $(K{draw.randrange(n // 2 + 1)}) && Memory > {n}\n" for n in range(1, count)]
        path = written(bench, "site.config", "".join(["use POLICY : Desktop\nK0 = true\n", *lines]))
        names = ("START", f"K{count - 1}")
        ours = bench.process(*MATCHMAKER, "config-val", "-config", path, *names)
        peer = bench.process("env", f"CONDOR_CONFIG={path}", "condor_config_val", *names)
        yield Row(f"`config-val`, {count:,} settings", ours.seconds, peer.seconds, "condor_config_val")


def time_submit(bench: Bench) -> Iterator[Row]:
    for what, text, count in (("alike", ALIKE, 1), ("alike", ALIKE, 100_000), ("varied", VARIED, 100_000)):
        path = written(bench, "job.sub", f"{text}queue {count}\n")
        ours = bench.process(*MATCHMAKER, "submit", path)
        peer = bench.process("condor_submit", "-disable", "-dry-run:full", "-", path, repeat=1)
        yield Row(
            f"`submit`, `queue {count}`, jobs {what}", ours.seconds, peer.seconds, "condor_submit -dry-run"
        )


def time_cluster(bench: Bench) -> Iterator[Row]:
    config = load_config().with_text(RULES)
    admission = Admission(config)
    for what, text in (("alike", ALIKE), ("varied", VARIED)):
        file = read_submit(written(bench, "job.sub", f"{text}queue 100\n"))
        cluster = file.cluster(1, "alice", config, 0)
        seconds = bench.call(lambda file=file: file.cluster(2, "alice", config, 60), 50)
        yield Row(f"a repeated cluster of 100, jobs {what}", seconds * 1e6, unit="us")
    seconds = bench.call(lambda: admission.admit(cluster, 0), 50)
    yield Row("a transform and a submit requirement on those", seconds * 1e6, unit="us")
