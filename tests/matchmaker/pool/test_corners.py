"""Corners of the startd and schedd, from HTCondor's source and from the dumps of a real pool."""

import pytest

from matchmaker.pool.faults.outages import Outage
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


def test_without_rank_a_slot_takes_the_job_s_own_rank_and_its_claim_is_reused():
    pool = Rig(ONE_SLOT)
    pool.queue("rank = TARGET.Cpus", count=2, runtime=5)
    pool.run_until(1)
    assert [pool.slot("slot1@n1").get(key) for key in ("rank", "currentrank")] == [0.0, 4.0]
    assert pool.timeline("1.1", 8) == [(0, "submit"), (5, "execute")]


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize(
    ("config", "rank", "owner"),
    [
        ('PREEMPTION_REQUIREMENTS = RemoteUser == "ada@example.org"', 0, "bob"),
        ('PREEMPTION_REQUIREMENTS = RemoteUser == "ada@example.org"', 1, "ada"),
        ("RANK = 0", -1, "ada"),
        ("", -1, "bob"),
    ],
)
def test_without_rank_the_job_s_own_rank_bears_on_preemption(config, rank, owner, shortcuts):
    pool = Rig(ONE_SLOT + config, shortcuts=shortcuts)
    pool.queue(f"rank = {rank}")
    pool.at(5, lambda: pool.queue(owner="bob"))
    pool.run_until(20)
    assert pool.slot("slot1@n1").get("remoteowner") == f"{owner}@example.org"


@pytest.mark.parametrize("cause", ["rank", "drain"])
def test_want_vacate_is_asked_only_after_preempt(cause):
    pool = Rig(ONE_SLOT + 'WANT_VACATE = false\nRANK = Owner == "bob"')
    pool.queue(vacate_delay=7)
    pool.at(10, lambda: pool.queue(owner="bob") if cause == "rank" else pool.drain("n1"))
    assert pool.timeline("1.0", 30)[-1] == (17, "evicted")


def test_a_suspension_does_not_restart_entered_current_status():
    pool = Rig("WANT_SUSPEND = true\nSUSPEND = Busy =?= true\nCONTINUE = Busy =!= true")
    pool.queue("periodic_hold = JobStatus == 2 && time() - EnteredCurrentStatus > 25")
    pool.at(4, lambda: pool.set_attributes("n1", {"Busy": True}))
    pool.at(14, lambda: pool.set_attributes("n1", {"Busy": False}))
    assert pool.timeline("1.0", 60)[-1] == (26, "held")


@pytest.mark.parametrize("config", ["CLAIM_WORKLIFE = 5", "PREEMPT = true\nMAXJOBRETIREMENTTIME = 1000"])
def test_a_closing_claim_is_preempted_when_its_job_is_stopped(config):
    pool = Rig(ONE_SLOT + config)
    pool.queue(vacate_delay=7)
    pool.at(10, lambda: pool.hold("1.0"))
    assert pool.timeline("1.0", 30)[-2:] == [(17, "evicted"), (17, "held")]
    assert (10, "slot1@n1", "Preempting", "Vacating") in pool.log.steps()


def test_devices_without_properties_have_no_nested_ad():
    pool = Rig("MACHINE_RESOURCE_GPUs = GPU-a GPU-b")
    pool.queue('request_gpus = 1\nrequire_gpus = Id == "GPU-b"')
    assert pool.timeline("1.0", 5) == [(0, "submit")]
    assert "gpus_gpu_a" not in pool.slot("slot1@n1")


def test_a_claim_of_leftovers_has_no_negotiating_group():
    pool = Rig("GROUP_NAMES = a\nGROUP_QUOTA_a = 4")
    pool.queue("accounting_group = a", count=2)
    pool.run_until(1)
    keys = ("accountinggroup", "remotegroup", "remotenegotiatinggroup", "remoteautoregroup")
    assert [pool.slot("slot1_1@n1").get(key) for key in keys] == ["a.ada@example.org", "a", "a", False]
    assert [pool.slot("slot1_2@n1").get(key) for key in keys] == ["a.ada@example.org", None, None, None]


@pytest.mark.parametrize("shortcuts", [True, False])
def test_the_starter_s_first_report_sets_off_periodic_policy(shortcuts):
    pool = Rig("PERIODIC_EXPR_INTERVAL = 60", shortcuts=shortcuts)
    pool.queue("request_memory = 1000\nperiodic_hold = MemoryUsage > 500", memory=600)
    pool.queue("periodic_hold = JobStatus == 2 && time() - EnteredCurrentStatus > 5")
    pool.queue("periodic_hold = JobStatus == 2 && time() - EnteredCurrentStatus > 15")
    assert [pool.timeline(f"{n}.0", 90)[-1] for n in (1, 2, 3)] == [(9, "held"), (9, "held"), (60, "held")]


@pytest.mark.parametrize(
    ("config", "text", "when"),
    [
        ("", "want_graceful_removal = false", 10),
        ("GRACEFULLY_REMOVE_JOBS = false", "", 10),
        ("GRACEFULLY_REMOVE_JOBS = false", "want_graceful_removal = true", 17),
    ],
)
def test_removal_need_not_be_graceful(config, text, when):
    pool = Rig(config)
    pool.queue(text, vacate_delay=7)
    pool.at(10, lambda: pool.remove("1.0"))
    assert pool.timeline("1.0", 30)[-1] == (when, "aborted")


def test_system_periodic_vacate_does_nothing():
    pool = Rig("SYSTEM_PERIODIC_VACATE = true")
    pool.queue()
    assert pool.timeline("1.0", 20) == [(0, "submit"), (0, "execute")]
    assert pool.codes() == ["no-effect"]


def test_a_suspended_job_cannot_be_vacated():
    pool = Rig("WANT_SUSPEND = true\nSUSPEND = true\nCONTINUE = false")
    pool.queue()
    pool.at(10, lambda: pool.vacate("1.0"))
    assert pool.timeline("1.0", 20)[-1] == (1, "suspended")


def test_jobs_and_slots_have_the_counts_of_a_real_pool():
    pool = Rig("MAXJOBRETIREMENTTIME = 1000")
    pool.queue(count=2)
    pool.queue("max_materialize = 1", count=3)
    pool.at(5, lambda: pool.drain("n1"))
    pool.run_until(6)
    assert [pool.job(job).get("totalsubmitprocs") for job in ("1.1", "2.0")] == [2, 3]
    assert pool.job("2.0").get("jobmaterializedate") == pool.job("2.0").get("qdate")
    assert [pool.slot("slot1_1@n1").get(key) for key in ("issplittable", "drainingrequestid")] == [True, "1"]


def test_recent_counts_fade():
    pool = Rig(ONE_SLOT + 'RANK = Owner == "bob"')
    pool.queue(runtime=5000)
    pool.at(300, lambda: pool.queue(owner="bob", runtime=5000))
    seen = []
    for time in (310, 1210, 1450):
        pool.run_until(time)
        slot = pool.slot("slot1@n1")
        seen.append([slot.get(f"recentjob{key}") for key in ("starts", "preemptions", "userpriopreemptions")])
    assert seen == [[2, 1, 0], [1, 1, 0], [0, 0, 0]]


def test_the_rollup_can_be_turned_off_and_a_consumption_policy_has_claims():
    pool = Rig("ADVERTISE_PSLOT_ROLLUP_INFORMATION = false\nCONSUMPTION_POLICY = true")
    pool.queue()
    pool.run_until(1)
    keys = ("numdynamicslots", "childcpus", "pslotrollupinformation", "numclaims")
    assert [pool.slot("slot1@n1").get(key) for key in keys] == [1, None, None, 4]


@pytest.mark.parametrize("command", ["skip_if_dataflow = true", '+FlockTo = "cm2"'])
def test_a_command_that_is_not_modelled_is_named(command):
    pool = Rig()
    pool.queue("skip_if_dataflow = false")
    assert not pool.warnings
    pool.queue(command)
    assert [warning.code for warning in pool.warnings] == ["unmodelled"]


@pytest.mark.parametrize("shortcuts", [True, False])
def test_jobs_that_differ_only_in_what_a_slot_s_attribute_reads_are_told_apart(shortcuts):
    pool = Rig(ONE_SLOT + "Likes = TARGET.Colour == 1\nSTARTD_ATTRS = Likes", shortcuts=shortcuts)
    pool.queue("requirements = TARGET.Likes\n+Colour = $(Process)", count=2)
    assert pool.timeline("1.1", 1) == [(0, "submit"), (0, "execute")]


def test_jobs_that_differ_only_in_a_literal_keep_their_own_exit_policy():
    pool = Rig()
    for wish in ("false", "true"):
        pool.queue(f"on_exit_hold = {wish}", runtime=10)
    assert [pool.timeline(job, 50)[-1][1] for job in ("1.0", "2.0")] == ["terminated", "held"]


def test_a_claim_that_is_taken_while_draining_lasts_until_its_job_has_started():
    pool = Rig("JOB_START_DELAY = 10\nMAXJOBRETIREMENTTIME = 9000")
    pool.queue()
    pool.run_until(2)
    with pool.startd("n1") as startd:
        startd.drain(pool.loop.now, start=True)
    pool.queue(runtime=20)
    assert [name for _, name in pool.timeline("2.0", 40)] == ["submit", "execute", "terminated"]


def test_the_owner_who_waits_to_preempt_is_published_with_no_domain():
    pool = Rig(
        'RANK = Owner == "bob"\nMAXJOBRETIREMENTTIME = 9000\nNEGOTIATOR_CONSIDER_EARLY_PREEMPTION = true',
        cpus=1,
    )
    pool.queue()
    pool.at(5, lambda: pool.queue(owner="bob"))
    pool.run_until(10)
    assert [pool.slot("slot1_1@n1")[f"Preempting{part}"] for part in ("Owner", "User")] == [
        "bob",
        "bob@example.org",
    ]


def test_a_checkpoint_is_seen_by_the_jobs_policy_at_once():
    pool = Rig("PERIODIC_EXPR_INTERVAL = 1")
    pool.queue("checkpoint_exit_code = 85\nperiodic_hold = CheckpointNumber == 1", runtime=20, exit_code=85)
    assert pool.timeline("1.0", 60) == [(0, "submit"), (0, "execute"), (42, "held")]


def test_a_slot_that_goes_while_another_machine_is_silent_is_no_longer_charged():
    pool = Rig(machines=1)
    pool.queue(runtime=10)
    pool.run_until(1)
    pool.add_machine("n2", 1, 1000)
    pool.run_until(3)
    Outage(pool, "n2", is_crash=False).begin()
    pool.run_until(20)
    assert pool.cycles.accountant.usage("ada@example.org") == 0
