"""DAGs: linting beside `condor_dag_checker`, which reads no submit file, and how a simulation grows."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row
from benchmarks.time_config import MATCHMAKER, written

SUBMIT = """executable = /bin/true
arguments = $(sample)
output = $(sample).out
request_memory = $(memory)
queue
"""
SCENARIO = """until = "100d"
[[machine]]
name = "node{{n}}.example.org"
count = 20
cpus = 16
memory = "64GB"
[[dag]]
owner = "ann"
file = "{}"
runtime = {{ distribution = "exponential", mean = "10m" }}
"""


def tree(node: int) -> str:
    return f"RETRY n{node} 2\n" + (f"PARENT n{node // 4} CHILD n{node}\n" if node else "")


def layers(node: int) -> str:
    """With the commands that have no shortcut."""
    text = f"CATEGORY n{node} steps\nSCRIPT POST n{node} /bin/true $JOB $RETURN\n"
    if node % 100 == 99 and node > 100:
        above, own = (" ".join(f"n{node - back - n}" for n in range(100)) for back in (100, 0))
        text += f"PARENT {above} CHILD {own}\n"
    return text


def dag_file(bench: Bench, nodes: int, more: Callable[[int], str]) -> Path:
    draw = random.Random(bench.seed)
    written(bench, "node.sub", SUBMIT)
    lines = [
        f'JOB n{n} node.sub\nVARS n{n} sample="s{n}" memory="{draw.randint(1, 4)}GB"\n{more(n)}'
        for n in range(nodes)
    ]
    return Path(written(bench, f"{more.__name__}{nodes}.dag", "".join(lines)))


def time_lint(bench: Bench) -> Iterator[Row]:
    for nodes, more in ((100, tree), (100_000, tree), (100_000, layers)):
        path = dag_file(bench, nodes, more)
        ours, peer = bench.process(*MATCHMAKER, "lint", path), bench.process("condor_dag_checker", path)
        what = f"`lint`, {nodes:,} nodes, {more.__name__}"
        yield Row(what, ours.seconds, peer.seconds, "condor_dag_checker")


def time_ten_times(bench: Bench) -> Iterator[Row]:
    for more in (tree, layers):
        small, large = (
            bench.process(
                *MATCHMAKER, "simulate", written(bench, "dag.toml", SCENARIO.format(path.name)), repeat=1
            )
            for path in (dag_file(bench, nodes, more) for nodes in (2_000, 20_000))
        )
        what = f"`simulate`, 20,000 nodes, {more.__name__}"
        yield Row(what, large.seconds, 12 * small.seconds, "12 times 2,000")
