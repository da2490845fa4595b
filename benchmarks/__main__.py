"""Time every feature beside its peer, and print a Markdown table for each area.

Needs Linux, the `oracle` extra, and HTCondor's tools on PATH.
"""

import argparse
import compileall
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import PACKAGES, Bench, Row

AREAS = sorted(path.stem.removeprefix("time_") for path in Path(__file__).parent.glob("time_*.py"))


def figure(number: float, unit: str = "") -> str:
    if unit == "s" and number < 0.01:
        number, unit = number * 1e6, "us"
    return f"{number:{',.0f' if number >= 100 else '.3g'}} {unit}".rstrip()


def line(row: Row) -> str:
    cells = [row.what, figure(row.ours, row.unit), "", ""]
    if row.peer is not None:
        cells[2:] = f"{figure(row.peer, row.unit)} ({row.peer_name})", figure(row.peer / row.ours)
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"default: {' '.join(AREAS)}")
    parser.add_argument("--only", default="", help="only the benchmarks whose function has this in its name")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"), help="for generated inputs")
    options = parser.parse_args()
    if len(options.areas) != 1:
        # A child starts with its parent's peak memory, so each area gets a fresh process.
        shared = [f"--{name}={value}" for name, value in vars(options).items() if name != "areas"]
        for area in options.areas or AREAS:
            subprocess.run([sys.executable, "-m", "benchmarks", area, *shared], check=True)
        return
    for package in PACKAGES:
        compileall.compile_dir(package, quiet=1)  # as an installation does; else start-up may include it
    options.data.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.data.resolve(), options.seed, options.repeat)
    module = import_module(f"benchmarks.time_{options.areas[0]}")
    print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}\n")
    print("| What | Ours | Peer | Ratio |\n|---|---|---|---|")
    for name, benchmark in vars(module).items():
        if name.startswith("time_") and options.only in name:
            for row in benchmark(bench):
                print(line(row), flush=True)


if __name__ == "__main__":
    main()
