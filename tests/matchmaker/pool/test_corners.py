"""Corners of the startd and schedd, from HTCondor's source and from the dumps of a real pool."""

import pytest

from tests.matchmaker.pool.rig import Rig

ONE_SLOT = "NUM_SLOTS_TYPE_1 = 1\n"


@pytest.mark.parametrize("shortcuts", [True, False])
def test_policy_sees_the_present_run_in_the_wall_clock_time(shortcuts):
    pool = Rig(shortcuts=shortcuts)
    pool.queue("periodic_remove = RemoteWallClockTime > 15")
    pool.queue("on_exit_hold = RemoteWallClockTime < 10", runtime=20)
    pool.queue("on_exit_remove = RemoteWallClockTime > 30", runtime=20)
    pool.run_until(10)
    assert pool.job("1.0").get("remotewallclocktime") == 0.0
    assert pool.timeline("1.0", 60)[-1] == (16, "aborted")
    assert pool.timeline("2.0", 60)[-1] == (20, "terminated")
    assert [pool.job("3.0").get(key) for key in ("jobstatus", "numjobstarts")] == [4, 2]
