"""A run warns once of what it does not model, and follows the small settings that it does."""

import pytest

from tests.matchmaker.pool.rig import Rig


def test_every_job_of_a_cluster_is_checked_and_named_once():
    pool = Rig()
    pool.queue("+SkipIfDataflow = $(Process) > 2", count=5)
    pool.queue("skip_if_dataflow = true")
    assert pool.codes() == ["unmodelled"]


def test_a_job_that_materialises_late_is_checked():
    pool = Rig()
    pool.queue("+SkipIfDataflow = $(Process) == 2\nmax_materialize = 1", count=3, runtime=5)
    assert pool.codes() == []
    pool.run_until(60)
    assert pool.codes() == ["unmodelled"]


def test_an_attribute_that_machines_publish_is_named_once():
    pool = Rig("WantClaiming = false\nSTARTD_ATTRS = WantClaiming", machines=2)
    assert pool.codes() == ["unmodelled"]


def test_a_setting_that_only_one_host_reads():
    pool = Rig("Hooked_n2 = true\nif $(Hooked_$(HOSTNAME):false)\nSTARTER_JOB_HOOK_KEYWORD = X\nendif")
    assert pool.codes() == []
    pool.add_machine("n2", 4, 8192)
    assert [warning.message.split()[0] for warning in pool.warnings] == ["STARTER_JOB_HOOK_KEYWORD"]


@pytest.mark.parametrize(
    ("config", "end"),
    [
        ("", "held"),
        ("CGROUP_MEMORY_LIMIT_POLICY = soft", "terminated"),
        ("CGROUP_MEMORY_LIMIT_POLICY = custom", "terminated"),
        ("BASE_CGROUP =", "terminated"),
    ],
)
def test_when_a_job_is_held_for_its_memory(config, end):
    pool = Rig(config)
    pool.queue("request_memory = 128", runtime=30, memory=1000)
    assert pool.timeline("1.0", 60)[-1][1] == end


def test_the_other_name_of_is_owner_wins():
    pool = Rig("IS_OWNER = false\nIsOwner = true")
    pool.run_until(5)
    assert pool.slot("slot1@n1").get("state") == "Owner"
