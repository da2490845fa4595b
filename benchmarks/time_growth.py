"""Ten times the large pool: 100,000 slots and 500,000 jobs."""

import sys
from collections.abc import Iterator

from benchmarks.harness import Bench, Row

COMMANDS = {
    "status": "matchmaker status -from {}",
    "q": "matchmaker q -from {}",
    "negotiate": "matchmaker negotiate -from {} -userprio {}/users.ads",
    "why": "matchmaker why -from {}",
    "convert": "classad convert {}/slots.ads -to json",
}


def time_ten_times(bench: Bench) -> Iterator[Row]:
    for what, line in COMMANDS.items():
        large, huge = (
            bench.process(sys.executable, "-m", *[word.format(pool) for word in line.split()], repeat=1)
            for pool in map(bench.pool, ("large", "huge"))
        )
        yield Row(what, huge.seconds, 12 * large.seconds, "12 times large")
        yield Row(f"{what}, memory", huge.megabytes, 12 * large.megabytes, "12 times large", "MB")
