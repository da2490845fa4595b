"""Tests of the site's policy. Paths are relative to this file."""

import pytest

from schedd import Refused


@pytest.fixture
def pool(simulated_pool):
    pool = simulated_pool("pool.config")
    pool.add_machine("desk1.example.org", cpus=4, memory="8GB", config="desktop.config")
    return pool


def test_a_desktop_is_given_back_to_its_owner(pool):
    jobs = pool.submit("analysis.sub", owner="bob", runtime="2h")
    pool.advance("90m")
    assert [job.status for job in jobs] == ["running"] * 4

    pool.event("set", machine="desk1.example.org", attrs={"OwnerPresent": True})
    pool.advance("1m")
    assert [job.status for job in jobs] == ["idle"] * 4
    assert [slot["Cpus"] for slot in pool.slots()] == [4]


def test_a_wide_job_waits_for_a_node(pool):
    (job,) = pool.submit(text="executable = a\nrequest_cpus = 4\nqueue", owner="alice", runtime="1h")
    pool.advance("10m")
    assert job.why().verdict == "slot-requirements"

    pool.add_machine("node1.example.org", cpus=16, memory="64GB")
    pool.advance("2h")
    assert (job.status, job.machines) == ("completed", ["node1.example.org"])


@pytest.mark.parametrize(("runtime", "status"), [("7h", "completed"), ("9h", "held")])
def test_a_job_may_run_for_eight_hours(pool, runtime, status):
    job = pool.submit("analysis.sub", owner="bob", runtime=runtime)[0]
    pool.advance("10h")
    assert job.status == status


def test_a_job_that_fits_no_node_is_refused(pool):
    with pytest.raises(Refused, match="more than 16 cores"):
        pool.submit(text="executable = a\nrequest_cpus = 32\nqueue", owner="alice", runtime="1h")
