"""What the benchmarks share: generated inputs, timers, and the row that each one reports."""

import compileall
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("classad", "matchmaker", "schedd", "startd")
RELEASE, RELEASE_COMMIT = "0.1.0", "9c39392"

POOLS = {
    "tiny": "--slots 100 --jobs 500 --shapes 20 --users 5",
    "small": "--slots 1000 --jobs 5000 --shapes 100 --users 20",
    "large": "--slots 10000 --jobs 50000 --shapes 500 --users 50",
    "large-p": "--slots 10000 --jobs 50000 --shapes 500 --users 50 --kind partitionable",
    "huge": "--slots 100000 --jobs 500000 --shapes 500 --users 50",
}

# HTCondor's tools then work from files, and look for no pool.
CONDOR_ENV = {
    "CONDOR_CONFIG": "ONLY_ENV",
    "TZ": "UTC",
    "_CONDOR_NO_DNS": "true",
    "_CONDOR_NETWORK_INTERFACE": "127.0.0.1",
    "_CONDOR_DEFAULT_DOMAIN_NAME": "example.org",
    "_CONDOR_NETWORK_HOSTNAME": "ap1.example.org",
}


@dataclass
class Row:
    """One figure. The ratio is the peer's over ours, so above 1 means that we are faster or smaller."""

    what: str
    ours: float
    peer: float | None = None
    peer_name: str = ""
    unit: str = "s"


@dataclass
class Usage:
    seconds: float  # CPU
    megabytes: float  # peak


@dataclass
class Bench:
    folder: Path  # generated inputs stay here between runs
    seed: int = 1
    repeat: int = 3

    def generated(self, name: str, script: str, *words: object) -> Path:
        """The folder that a generator in this package writes, made on first use."""
        out = self.folder / f"{name}-seed{self.seed}"
        if not out.exists():
            partial = Path(tempfile.mkdtemp(dir=self.folder))
            command = [sys.executable, "-m", f"benchmarks.{script}", partial, *words, "--seed", self.seed]
            subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
            partial.rename(out)
        return out

    def pool(self, name: str) -> Path:
        return self.generated(name, "make_pool", *POOLS[name].split())

    def week(self, machines: int) -> Path:
        return self.generated(f"week{machines}", "make_week", "--machines", machines)

    def workloads(self, scale: int = 1) -> Path:
        return self.generated(f"workloads{scale}", "make_workloads", "--scale", scale)

    def process(
        self,
        *words: object,
        repeat: int | None = None,
        ok: tuple[int, ...] = (0,),
        env: Mapping[str, str] | None = None,
    ) -> Usage:
        """The best of several runs of a whole process, start-up included."""
        runs = [_run(list(map(str, words)), ok, env) for _ in range(repeat or self.repeat)]
        return min(runs, key=lambda run: run.seconds)

    @cached_property
    def release(self) -> Path:
        """The packages of release 0.1.0, from this repository's history."""
        out = self.folder / f"release-{RELEASE}"
        if not out.exists():
            archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE_COMMIT, *PACKAGES])
            with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
                packed.extractall(out)
            compileall.compile_dir(out, quiet=1)
        return out

    def beside_release(
        self,
        package: str,
        *words: object,
        repeat: int | None = None,
        ok: tuple[int, ...] = (0,),
        stores: bool = False,
    ) -> tuple[Usage, Usage]:
        """A command of ours, and the same of release 0.1.0. They take turns, so that noise meets both."""

        def run(root: Path) -> Usage:
            with tempfile.TemporaryDirectory(dir=self.folder) as folder:
                command = (
                    sys.executable,
                    "-P",
                    "-m",
                    package,
                    *words,
                    *(("-out", f"{folder}/run") if stores else ()),
                )
                return self.process(*command, repeat=1, ok=ok, env={"PYTHONPATH": str(root)})

        pairs = [(run(ROOT), run(self.release)) for _ in range(repeat or self.repeat)]
        ours, theirs = (min(runs, key=lambda run: run.seconds) for runs in zip(*pairs, strict=True))
        return ours, theirs

    def call(self, work: Callable[[], object], number: int = 1) -> float:
        """The best CPU time of one call, from several rounds of `number` calls."""
        rounds = []
        for _ in range(self.repeat):
            start = time.process_time()
            for _ in range(number):
                work()
            rounds.append((time.process_time() - start) / number)
        return min(rounds)

    @cached_property
    def unit(self) -> float:
        """`condor_status -ads` on the large pool: the yardstick where the peer itself cannot run."""
        return self.process("condor_status", "-ads", self.pool("large") / "slots.ads").seconds


def _run(command: list[str], ok: tuple[int, ...], env: Mapping[str, str] | None = None) -> Usage:
    child = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env={**os.environ, **CONDOR_ENV, **(env or {})}
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in ok:
        raise subprocess.CalledProcessError(child.returncode, command)
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
