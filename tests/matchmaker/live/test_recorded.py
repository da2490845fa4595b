"""Shell scripts print under `matchmaker run` what they printed on a real pool of 4 cores and 8 GB."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CASES = sorted(path.parent for path in (Path(__file__).parents[2] / "recorded" / "live").glob("*/run.sh"))
# The scripts mostly wait, so several run at once, each in a fork of one process that has loaded the pool.
PLAYER = """
import multiprocessing, os, sys
import matchmaker.cli.standins.listings
from matchmaker.cli.main import main

def play(case):
    name = os.path.abspath(os.path.basename(case))
    os.mkdir(name)
    os.chdir(name)
    shell = ["bash", "-c", 'exec > "$0.out" 2> "$0.err"; . "$1/../lib.sh"; . "$1/run.sh"', name, case]
    return main(["run", "-cpus", "4", "-memory", "8GB", "--", *shell])

with multiprocessing.get_context("fork").Pool(5, maxtasksperchild=1) as players:
    players.map(play, sys.argv[1:], chunksize=1)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the scripts use the paths and tools of Linux")
def test_the_scripts(tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run([sys.executable, "-c", PLAYER, *CASES], cwd=tmp_path, env=env, check=True, timeout=600)
    assert CASES
    for case in CASES:
        out, err = ((tmp_path / f"{case.name}.{kind}").read_text("utf-8") for kind in ("out", "err"))
        assert out == (case / "expected.txt").read_text("utf-8"), f"{case.name}: {err}"
