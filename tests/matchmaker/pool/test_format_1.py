"""Runs that release 0.1.0 stored. Never make these files again: they stand for the runs that users have."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from matchmaker.runs.moments import snapshot_at
from matchmaker.runs.reading import open_run

RECORDED = Path(__file__).parents[2] / "recorded/stored-run"
SHOWN = {
    "slots": ("name", "state", "activity", "remoteowner"),
    "jobs": ("clusterid", "procid", "jobstatus", "remotehost", "numjobstarts"),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A run with faults, holds and machines that leave: as it was stored, and without its kept moments."""
    whole, bare = (tmp_path_factory.mktemp("format-1") / name for name in ("whole", "bare"))
    for path in (whole, bare):
        path.write_bytes(gzip.decompress((RECORDED / "format-1-faults.sqlite.gz").read_bytes()))
    with closing(sqlite3.connect(bare)) as database, database:
        database.execute("DELETE FROM ads WHERE kind != 'history' AND t < (SELECT until FROM run)")
    return whole, bare


def test_following_the_events_gives_what_that_release_showed_and_invents_nothing(runs):
    whole, bare = runs
    sized = []
    with open_run(whole) as run:
        for t in run.kept_moments():
            followed = snapshot_at(bare, t)
            for kind, keys in SHOWN.items():
                for ad, real in zip(getattr(followed, kind), run.ads(kind, t), strict=True):
                    assert [*map(ad.get, keys)] == [*map(real.get, keys)], t
                    assert {key: real.expr(key) for key in ad.flat()} == ad.flat(), t
            sized += ["cpus" in slot and "memory" in slot for slot in followed.slots]
    assert all(sized) and len(sized) > 100
