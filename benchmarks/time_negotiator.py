"""One negotiation cycle, against the real negotiator's cost and against matching pair by pair."""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import CONDOR_ENV, Bench, Row
from classad.formats.files import read_ads
from classad.formats.old import write_old
from schedd.autocluster import AutoclusterTable

# The real negotiator's matchmaking phase in units of `Bench.unit`, and its digest for seed 1.
REAL = {
    "small": (0.31 / 1.28, "40215b0e785e685a"),
    "large": (12.5, "7f2ce029fd181acc"),
    "large-p": (12.0, "0df1de2c4e4b13cc"),
}
REAL_CYCLE_ON_LARGE = 17.2 / 1.28
OSPOOL = Path(__file__).resolve().parents[2] / "shared" / "reference" / "public" / "ads" / "ospool-slots.ads"


def _command(pool: Path) -> list[object]:
    return [sys.executable, "-m", "matchmaker", "negotiate", "-from", pool, "-userprio", pool / "users.ads"]


def _cycle(bench: Bench, pool: Path) -> tuple[float, str]:
    """The best `cycle_seconds`, and the digest of the matches."""
    command = [*map(str, _command(pool)), "-json"]
    plans = [json.loads(subprocess.check_output(command)) for _ in range(bench.repeat)]
    if not plans[0]["matches"]:
        raise SystemExit(f"nothing matches in {pool}, so its time says nothing")
    lines = "".join(f"{match['submitter']} {match['slot']}\n" for match in plans[0]["matches"])
    return min(plan["cycle_seconds"] for plan in plans), hashlib.sha256(lines.encode()).hexdigest()[:16]


def time_cycle(bench: Bench) -> Iterator[Row]:
    for name, (units, real_digest) in REAL.items():
        seconds, digest = _cycle(bench, bench.pool(name))
        if bench.seed == 1 and digest != real_digest:
            raise SystemExit(f"the matches on {name} are not those of the real negotiator")
        yield Row(f"cycle, {name}", seconds, units * bench.unit, "real matchmaking phase")


def time_command(bench: Bench) -> Iterator[Row]:
    usage = bench.process(*_command(bench.pool("large")))
    yield Row("negotiate, large", usage.seconds, REAL_CYCLE_ON_LARGE * bench.unit, "real cycle")
    yield Row("negotiate, large, memory", usage.megabytes, unit="MB")


def _pair_by_pair(bench: Bench, pool: Path) -> float:
    """`symmetricMatch` on every shape and slot, from a sample of each."""
    os.environ.update(CONDOR_ENV)
    import classad2
    import htcondor2  # noqa: F401  (it adds the daemons' functions)

    table, slots = AutoclusterTable(["owner", "projectname", "maxruntime"]), read_ads(pool / "slots.ads")
    clusters = {job.get("clusterid"): job for job in read_ads(pool / "jobs.ads") if job.get("jobstatus") == 1}
    jobs = list(dict.fromkeys(table.of(job).ad for job in clusters.values()))
    ours, theirs = (
        [classad2.parseOne(write_old(ad)) for ad in ads[:: len(ads) // most + 1]]
        for ads, most in ((jobs, 40), (slots, 400))
    )
    seconds = bench.call(lambda: [job.symmetricMatch(slot) for job in ours for slot in theirs])
    return seconds * len(jobs) * len(slots) / (len(ours) * len(theirs))


def time_busy(bench: Bench) -> Iterator[Row]:
    pool = bench.generated("busy", "make_busy_pool")
    yield Row("cycle, 90% claimed", _cycle(bench, pool)[0], _pair_by_pair(bench, pool), "symmetricMatch")


def time_ospool(bench: Bench) -> Iterator[Row]:
    if not OSPOOL.exists():
        print("skipped: the OSPool slots are not beside the checkout", file=sys.stderr)
        return
    pool = bench.generated("ospool", "make_busy_pool", "--copies", OSPOOL, "--slots", 5000, "--jobs", 25_000)
    yield Row("cycle, OSPool copies", _cycle(bench, pool)[0], _pair_by_pair(bench, pool), "symmetricMatch")
