"""Rules of the startd and schedd that no recording shows. They were read from HTCondor's source."""

import runpy
from pathlib import Path

import pytest

from classad.ad import Ad
from classad.diagnostics import InputError
from classad.syntax.parser import parse
from matchmaker.pool import loop
from matchmaker.pool.behaviour import Behaviour
from startd import states
from tests.matchmaker.pool.rig import Rig

ROOT = Path(__file__).parents[3]
ONE_SLOT = "NUM_SLOTS_TYPE_1 = 1\n"


def starts(pool):
    return [f"{event.cluster}.{event.proc}" for event in pool.log.jobs if event.event == "execute"]


def names(timeline):
    return [name for _, name in timeline]


def test_jobs_start_by_priority_and_an_edit_changes_that():
    pool = Rig(ONE_SLOT)
    pool.queue(count=3, runtime=5)
    pool.queue("priority = 1", runtime=5)
    pool.edit("1.2", {"JobPrio": 5})
    pool.run_until(30)
    assert starts(pool) == ["1.2", "2.0", "1.0", "1.1"]


def test_max_jobs_running_holds_for_leftovers_too():
    pool = Rig("MAX_JOBS_RUNNING = 3")
    pool.queue(count=4, runtime=10)
    assert pool.timeline("1.3", 15) == [(0, "submit"), (10, "execute")]


def test_leftovers_do_not_go_to_jobs_with_concurrency_limits():
    pool = Rig("X_LIMIT = 2")
    pool.queue("concurrency_limits = X", count=4)
    assert pool.timeline("1.1", 20) == [(0, "submit"), (2, "execute")]
    assert starts(pool) == ["1.0", "1.1"]


def test_max_materialize_and_removing_the_cluster():
    pool = Rig()
    pool.queue("max_materialize = 2", count=10**6, runtime=10)
    pool.run_until(15)
    pool.remove("1")
    pool.run_until(30)
    assert [names(rows)[-1] for rows in pool.log.by_job().values()] == ["terminated"] * 2 + ["aborted"] * 2


def test_a_queue_limit_refuses_the_submission():
    pool = Rig("MAX_JOBS_PER_OWNER = 2")
    assert (pool.queue(count=2), pool.queue(), pool.queue(owner="bob")) == (1, None, 3)


def test_schedds_count_their_own_clusters_and_share_the_pool():
    pool = Rig(machines=2, cpus=1)
    pool.add_schedd("ap2")
    assert pool.queue() == pool.queue(schedd="ap2") == 1
    pool.run_until(1)
    assert {slot.get("remotescheddname") for slot in pool.snapshot().slots} == {
        None,
        "ap2",
        "submit.example.org",
    }


def test_a_claim_whose_start_has_turned_false_runs_no_second_job():
    pool = Rig(ONE_SLOT + "START = Closed =!= true")
    pool.queue(count=2, runtime=10)
    pool.run_until(5)
    pool.set_attributes("n1", {"Closed": True})
    assert pool.timeline("1.1", 20) == [(0, "submit")]
    assert [pool.job("1.1").get(key) for key in ("numshadowstarts", "numjobstarts")] == [1, 0]
    assert pool.slot("slot1@n1").get("state") == "Unclaimed"


def test_keep_claim_idle():
    pool = Rig(ONE_SLOT)
    pool.queue("keep_claim_idle = 20", runtime=5)
    pool.run_until(10)
    pool.queue(runtime=5)
    pool.run_until(400)
    assert pool.timeline("2.0", 400)[1] == (10, "execute")
    # Its time is over at 35, and nothing looks at it until SCHEDD_INTERVAL after the last submission.
    assert [t for t, _, state, _ in pool.log.steps() if state == "Unclaimed"] == [0, 310]


def test_a_suspended_job_makes_no_progress_and_retirement_waits():
    pool = Rig("WANT_SUSPEND = true\nSUSPEND = Busy =?= true\nCONTINUE = Busy =!= true")
    pool.queue(runtime=20)
    pool.at(4, lambda: pool.set_attributes("n1", {"Busy": True}))
    pool.at(14, lambda: pool.set_attributes("n1", {"Busy": False}))
    assert pool.timeline("1.0", 60)[2:] == [(5, "suspended"), (15, "unsuspended"), (30, "terminated")]
    assert pool.job("1.0").get("cumulativesuspensiontime") == 10


def test_a_cancelled_drain_lets_the_job_go_on():
    pool = Rig("MAXJOBRETIREMENTTIME = 1000")
    pool.queue(runtime=20)
    pool.at(5, lambda: pool.drain("n1"))
    pool.at(10, lambda: pool.cancel_drain("n1"))
    assert names(pool.timeline("1.0", 30)) == ["submit", "execute", "terminated"]
    assert (10, "slot1_1@n1", "Claimed", "Busy") in pool.log.steps()


def test_a_consumption_policy_sizes_the_slots():
    pool = Rig("CONSUMPTION_POLICY = true\nCONSUMPTION_MEMORY = 3000")
    pool.queue(count=4)
    pool.run_until(0)
    assert [slot.get("memory") for slot in pool.snapshot().slots] == [2192, 3000, 3000]


def test_a_partitionable_slot_takes_back_several_slots_for_a_better_job():
    pool = Rig('ALLOW_PSLOT_PREEMPTION = true\nRANK = TARGET.Owner == "bob"')
    pool.queue(count=4)
    pool.at(5, lambda: pool.queue("request_cpus = 3", owner="bob"))
    assert pool.timeline("2.0", 9) == [(5, "submit"), (5, "execute")]
    assert [event.event for event in pool.log.jobs].count("evicted") == 3


def test_a_job_gets_the_gpu_that_it_requires():
    pool = Rig(machines=0)
    cards = {name: parse(f'[id = "{name}"; Capability = {n}]') for name, n in (("old", 6.0), ("new", 8.0))}
    pool.add_machine("g", 4, 8192, inventories={"GPUs": Ad.of({"DetectedGPUs": "old, new", **cards})})
    pool.queue("request_gpus = 1\ngpus_minimum_capability = 7.5", count=2)
    pool.run_until(5)
    assert [job.get("assignedgpus") for job in pool.snapshot().jobs] == ["new", None]


@pytest.mark.parametrize(
    ("config", "code"),
    [
        ("", 34),
        ("CGROUP_MEMORY_LIMIT_POLICY = none\nSYSTEM_PERIODIC_HOLD = MemoryUsage > RequestMemory", 26),
        ("CGROUP_MEMORY_LIMIT_POLICY = none\nuse POLICY:Hold_If_Memory_Exceeded", 21),
    ],
)
def test_memory_policies_see_what_the_job_really_uses(config, code):
    pool = Rig(config)
    pool.queue("request_memory = 500", memory=900)
    pool.queue("request_memory = 1000", memory=900)
    pool.run_until(20)
    assert [job.get("holdreasoncode") for job in pool.snapshot().jobs] == [code, None]


def test_retry_request_memory_runs_again_with_more():
    pool = Rig()
    pool.queue("request_memory = 512\nretry_request_memory = 1024", memory=900, runtime=20)
    assert names(pool.timeline("1.0", 60)) == ["submit", "execute", "evicted", "execute", "terminated"]


def test_busy_times_are_published_only_on_request():
    pool = Rig("START = JobBusyTimeCount < 3")
    assert (pool.slot("slot1@n1").get("jobbusytimecount"), pool.codes()) == (None, ["not-set"])


@pytest.mark.parametrize("shortcuts", [True, False])
def test_a_start_that_closes_a_black_hole_opens_again_as_the_window_moves(shortcuts):
    policy = "STATISTICS_TO_PUBLISH_LIST = JobBusyTime\n"
    policy += "START = RecentJobBusyTimeCount < 3 || RecentJobBusyTimeAvg > 60\n"
    pool = Rig(policy + ONE_SLOT, shortcuts=shortcuts)
    pool.queue(count=4, runtime=1)
    assert pool.timeline("1.3", 1300)[1] == (1200, "execute")


def test_named_system_policies_come_with_their_reasons():
    pool = Rig(
        "SYSTEM_PERIODIC_HOLD_NAMES = slow\nSYSTEM_PERIODIC_HOLD_slow = time() - QDate > 5\n"
        'SYSTEM_PERIODIC_HOLD_slow_REASON = "slow"\nSYSTEM_PERIODIC_HOLD_slow_SUBCODE = 9\n'
        "SYSTEM_PERIODIC_RELEASE = true\nSYSTEM_MAX_RELEASES = 4"  # the first hold counts 3
    )
    pool.queue()
    assert names(pool.timeline("1.0", 60)).count("held") == 2
    assert [pool.job("1.0").get(f"holdreason{part}") for part in ("", "code", "subcode")] == ["slow", 26, 9]


def test_a_machine_that_leaves_gives_its_jobs_back():
    pool = Rig()
    pool.queue(vacate_delay=50)
    pool.at(5, lambda: pool.remove_machine("n1"))
    pool.at(9, lambda: pool.add_machine("n2", 1, 1000))
    assert pool.timeline("1.0", 20)[2:] == [(5, "evicted"), (10, "execute")]


def test_ready_ads_get_what_they_lack():
    pool = Rig()
    pool.submit_ads([Ad.of({"RequestCpus": 3}), Ad.of({})], "ada", [Behaviour(4), Behaviour(7)])
    pool.run_until(10)
    assert [(job.get("cpusprovisioned"), job.get("committedtime")) for job in pool.history()] == [
        (1, 7),
        (3, 4),
    ]


def test_a_job_runs_for_the_same_time_under_any_policy():
    def runtimes(config, text):
        pool = Rig(config, seed=3)
        pool.queue(text, count=6, runtime=parse("random(30)"))
        pool.run_until(200)
        return {job.get("procid"): job.get("committedtime") for job in pool.history()}

    assert runtimes("", "") == runtimes(ONE_SLOT + "START = random(2) == 0", "max_idle = 1")


def test_settings_may_depend_on_the_host_name():
    pool = Rig('Here = "$(HOSTNAME)"\nSTARTD_ATTRS = Here', machines=2)
    assert [slot.get("here") for slot in pool.snapshot().slots] == ["n1", "n2"]


def test_a_clock_that_cannot_advance_says_what_loops(monkeypatch):
    with pytest.raises(InputError, match=r"pool.config:\d+.*IS_OWNER undoes itself"):
        Rig('IS_OWNER = State == "Unclaimed"')
    monkeypatch.setattr(loop, "MAX_AT_ONE_INSTANT", 50)
    pool = Rig()

    def again():
        pool.at(1, again)

    again()
    with pytest.raises(InputError, match=r"cannot advance: the callback .*again"):
        pool.run_until(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda pool: pool.drain("n11"), "no machine named n11; did you mean n1"),
        (lambda pool: pool.hold("7.0"), "no job 7.0"),
        (lambda pool: pool.edit("1.0", {"Owner": "bob"}), "Owner cannot be edited"),
        (lambda pool: pool.queue(runtime=parse("Missing")), "runtime of job 2.0 .* undefined"),
        (lambda pool: pool.add_machine("n1", 1, 1), "already a machine"),
    ],
)
def test_bad_calls(call, message):
    pool = Rig()
    pool.queue()
    with pytest.raises(InputError, match=message):
        call(pool)


@pytest.mark.parametrize(
    ("script", "line"),
    [("startd-alone/evict.py", "at 3615: vacate within 60 s"), ("schedd-alone/retry.py", "NumJobStarts = 3")],
)
def test_each_daemon_works_alone(script, line, capsys):
    runpy.run_path(str(ROOT / "examples" / script))
    assert line in capsys.readouterr().out


def test_the_first_example_waits_because_of_a_sibling(matchmaker):
    scenario = ROOT / "examples" / "dynamic-slots" / "scenario.toml"
    assert "3 idle, 1 running" in matchmaker("simulate", scenario, "-until", "5m").out
    assert "4 running" in matchmaker("simulate", scenario, "-until", "5m", "-set", "STARTD_SLOT_ATTRS=").out


def test_the_manual_lists_every_transition():
    page = (ROOT / "docs" / "daemons.md").read_text(encoding="utf-8")
    for phase, rule in states.transitions():
        rows = [row for row in page.splitlines() if f"| {rule.to or 'deleted'} | {rule.because} |" in row]
        assert any((phase or "new") in row.split("|")[1] or "| any |" in row for row in rows), (phase, rule)
