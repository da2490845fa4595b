"""What the schedd itself decides about the start of a job, in a pool, and the reason that it gives."""

import json
from datetime import UTC, datetime

import pytest
from attrs import evolve

from classad.ad import Ad
from classad.evaluate import Env
from classad.syntax.parser import parse
from matchmaker import why
from matchmaker.pool.captured import start_from
from matchmaker.pool.pool import FIRST_SCHEDD, START
from schedd.autocluster import ResourceRequest, within_budget
from schedd.deferral import InvalidCron, next_cron_time
from schedd.match_macros import CannotExpand, as_sent, expansions
from schedd.obstacles import obstacle
from schedd.rounding import rounded
from tests.matchmaker.pool.rig import Rig

STATIC = "SLOT_TYPE_1 = cpus=1\nSLOT_TYPE_1_PARTITIONABLE = false\nNUM_SLOTS_TYPE_1 = {}\n"
EVERY_MINUTE = "NEGOTIATOR_INTERVAL = 60\n"


def schedd_of(pool):
    return pool.wiring.schedds[FIRST_SCHEDD].daemon


def stopped_by(pool, job):
    schedd = schedd_of(pool)
    return obstacle(schedd, next(each for each in schedd.jobs if each.id == job))


def starts(pool, until):
    """The seconds at which each job executed."""
    pool.run_until(until)
    found = {job: [t for t, name in rows if name == "execute"] for job, rows in pool.log.by_job().items()}
    return {job: times for job, times in found.items() if times}


@pytest.mark.parametrize(
    ("first", "second", "reused"),
    [("lic", "lic", True), ("lic", "other", False), ("lic", "", False), ("", "lic", False)],
)
def test_a_claim_is_reused_only_by_a_job_with_the_same_limits(first, second, reused):
    pool = Rig(STATIC.format(1), timers="")
    pool.queue(f"concurrency_limits = {first}", runtime=10)
    pool.queue(f"concurrency_limits = {second}")
    assert starts(pool, 70)["2.0"] == [10 if reused else 60]


def test_a_second_match_of_a_request_does_not_go_to_a_job_whose_limit_is_reached():
    pool = Rig(STATIC.format(3) + "LIC_LIMIT = 0")
    pool.queue("concurrency_limits = lic\npriority = 1")
    pool.queue(count=2)
    assert starts(pool, 5) == {"2.0": [0], "2.1": [0]}


@pytest.mark.parametrize(("hopeless", "started"), [(9, ["2.0", "2.1"]), (10, [])])
def test_jobs_that_match_nothing_use_up_the_offers(hopeless, started):
    pool = Rig("MAX_JOBS_RUNNING = 10")
    pool.queue("request_gpus = 1", hopeless)
    pool.queue(count=2)
    assert list(starts(pool, 20)) == started
    assert stopped_by(pool, "1.0") is None
    if not started:
        found = stopped_by(pool, "2.0")
        assert (found.knob, "up to job 1.9" in found.text) == ("MAX_JOBS_RUNNING", True)


@pytest.mark.parametrize(
    ("counts", "budget", "offered"),
    [([3, 3, 3], 5, [3, 2]), ([2, 3, 4], 5, [2, 3]), ([1, 1, 1, 9, 1], 5, [1, 1, 1, 5]), ([1], 0, [])],
)
def test_each_full_batch_of_requests_has_its_own_budget(counts, budget, offered):
    requests = [ResourceRequest(None, count) for count in counts]
    assert [request.count for request in within_budget(requests, budget, 3)] == offered


def test_the_curb_reads_the_last_count():
    pool = Rig("CURB_MATCHMAKING = TotalRunningJobs > 0\nSCHEDD_INTERVAL = 30")
    pool.queue(runtime=50)
    pool.at(10, lambda: pool.queue(owner="bob"))
    assert starts(pool, 40) == {"1.0": [0]}
    assert stopped_by(pool, "2.0").knob == "CURB_MATCHMAKING"
    assert 70 < starts(pool, 90)["2.0"][0] <= 73


@pytest.mark.parametrize("slots", ["", STATIC.format(4)], ids=["leftovers", "matches"])
def test_a_users_limit_holds_for_that_user_alone(slots):
    pool = Rig(slots)
    schedd_of(pool).edit_user("ada@example.org", 2)
    pool.queue("accounting_group_user = both", 3, runtime=10)
    pool.queue("accounting_group_user = both", owner="bob")
    assert sorted(starts(pool, 9)) == ["1.0", "1.1", "2.0"]
    assert "ada may run 2 jobs" in stopped_by(pool, "1.2").text
    assert starts(pool, 15)["1.2"] == [10]


def test_start_vanilla_universe_also_judges_leftovers_and_reuse():
    pool = Rig("START_VANILLA_UNIVERSE = JOB.Banned =!= true && SLOT.TotalCpus > 1")
    pool.add_machine("small", 1, 1000)
    pool.queue(runtime=5)
    pool.queue("+Banned = true")
    pool.queue(count=4, runtime=50)
    assert starts(pool, 20) == {"1.0": [0], "3.0": [0], "3.1": [0], "3.2": [0], "3.3": [5]}
    assert stopped_by(pool, "2.0").knob == "START_VANILLA_UNIVERSE"


def test_a_cool_down_ends_though_nothing_else_happens():
    pool = Rig(timers="")
    pool.queue(f"+JobCoolDownExpiration = {START + 600}")
    pool.run_until(10)
    assert stopped_by(pool, "1.0").until == START + 601
    assert starts(pool, 700) == {"1.0": [660]}


def test_jobs_that_are_alike_but_for_the_moment_cool_down_apart():
    pool = Rig()
    for at in (0, 20):
        pool.at(at, lambda: pool.queue(f"+JobCoolDownExpiration = {START + 9}"))
    assert starts(pool, 30) == {"1.0": [10], "2.0": [20]}


def test_a_submitter_is_advertised_as_it_was_at_the_last_count():
    pool = Rig(timers="")
    pool.queue("request_cpus = 3", 2, runtime=1000)
    [queue] = schedd_of(pool).queues()
    pool.run_until(300)
    assert queue.advertised[:4] == (2, 0, 6, 0)
    pool.run_until(301)
    assert queue.advertised[:4] == (1, 1, 3, 3)
    pool.hold("1.1")
    assert queue.advertised[:4] == (1, 1, 3, 3)
    pool.release("1.1")  # too soon after the count at 300
    pool.at(302, lambda: pool.hold("1.1"))
    pool.run_until(305)
    assert queue.advertised[:4] == (0, 1, 0, 3)


@pytest.mark.parametrize(
    ("config", "weight"),
    [
        ("SCHEDD_SLOT_WEIGHT = RequestMemory / 50.0", 4),
        ("SLOT_WEIGHT = Memory\nSCHEDD_USE_SLOT_WEIGHT = false", 6),
    ],
)
def test_the_weight_of_idle_jobs(config, weight):
    pool = Rig(config, machines=0)
    pool.queue("request_cpus = 3", 2)
    assert [queue.advertised.idle_weight for queue in schedd_of(pool).queues()] == [weight]


def test_the_accounting_domain_names_the_submitter():
    pool = Rig("ACCOUNTING_DOMAIN = all.example")
    pool.queue()
    pool.run_until(1)
    assert [queue.name for queue in schedd_of(pool).queues()] == ["ada@all.example"]
    assert pool.job("1.0")["User"] == "ada@example.org"


def test_a_deferred_job_is_matched_shortly_before_and_waits_on_its_slot():
    pool = Rig(timers="")
    pool.queue(f"deferral_time = {START + 1000}")
    pool.run_until(10)
    assert stopped_by(pool, "1.0").until == START + 400
    pool.run_until(430)
    assert (pool.job("1.0")["JobStatus"], stopped_by(pool, "1.0").until) == (2, START + 1000)
    assert starts(pool, 1010) == {"1.0": [1000]}


def test_a_job_that_waits_on_its_slot_can_be_removed():
    pool = Rig()
    pool.queue(f"deferral_time = {START + 100}", vacate_delay=50)
    pool.at(10, lambda: pool.remove("1.0"))
    assert pool.timeline("1.0", 200) == [(0, "submit"), (10, "evicted"), (10, "aborted")]
    assert pool.job("1.0")["NumVacatesPreExecution"] == 1


def test_a_deferral_that_has_passed_is_for_good_but_cron_comes_round():
    pool = Rig(machines=0, timers=EVERY_MINUTE)
    pool.queue(f"deferral_time = {START + 600}")
    pool.queue("cron_minute = */10\non_exit_remove = false", runtime=30)
    pool.at(700, lambda: pool.add_machine("n1", 2, 1000))
    assert starts(pool, 2000) == {"2.0": [1200, 1800]}
    assert stopped_by(pool, "1.0").kind == "missed"


@pytest.mark.parametrize(
    ("fields", "time"),
    [
        ({"CronMinute": "*"}, "2027-01-01 00:01"),
        ({"CronMinute": "0"}, "2027-01-01 01:00"),
        ({"CronMinute": "5-20/10", "CronHour": "3,1"}, "2027-01-01 01:10"),
        ({"CronDayOfWeek": "7"}, "2027-01-03 00:00"),
        ({"CronDayOfWeek": "1", "CronDayOfMonth": "2"}, "2027-01-02 00:00"),
        ({"CronMonth": "2", "CronDayOfMonth": "29"}, "2028-02-29 00:00"),
    ],
)
def test_the_next_cron_time(fields, time):
    assert f"{datetime.fromtimestamp(next_cron_time(Ad.of(fields), Env(START)), UTC):%Y-%m-%d %H:%M}" == time


@pytest.mark.parametrize("fields", [{"CronMinute": "*/0"}, {"CronHour": "x"}, {"CronHour": "9-3"}])
def test_bad_cron_fields(fields):
    with pytest.raises(InvalidCron):
        next_cron_time(Ad.of(fields), Env(START))


def test_a_job_whose_cron_day_never_comes_is_held():
    pool = Rig()
    pool.queue("cron_month = 2\ncron_day_of_month = 30")
    assert pool.job("1.0")["HoldReasonCode"] == 25


def test_macros_are_filled_in_from_the_slot():
    slot = Ad.of({"OpSys": "LINUX", "Cpus": 2})
    given = {"Cmd": "job.$$(opsys)", "Args": "$$(Nap:9) $$([Cpus * N]) $$(DOLLARDOLLAR)(x)", "N": 3}
    job = Ad.of({**given, "List": parse('{"$$(Cpus)"}')})
    sent = as_sent(job.updated(expansions(job, slot, Env())))
    assert (sent["Cmd"], sent["Args"], sent["List"]) == ("job.LINUX", "9 6 $$(x)", ["2"])


@pytest.mark.parametrize("macro", ["Nap", "[Nap + 1]", "[1 +]", "MY.Cpus:1"])
def test_a_macro_that_cannot_be_filled_in(macro):
    with pytest.raises(CannotExpand):
        expansions(Ad.of({"Args": f"$$({macro})"}), Ad.of({"Cpus": 1}), Env())


def test_each_job_that_a_free_claim_cannot_fill_in_is_held():
    pool = Rig(STATIC.format(1), timers="")
    pool.queue(runtime=5)
    pool.queue("arguments = $$(Nap)", 1200)
    pool.queue()
    assert starts(pool, 6) == {"1.0": [0], "3.0": [5]}
    assert pool.job("2.1199")["HoldReason"] == "Cannot expand $$ expression (Nap)."


def test_a_job_can_ask_for_a_pause_after_its_start():
    pool = Rig(STATIC.format(3) + "MAX_NEXT_JOB_START_DELAY = 7")
    pool.queue("next_job_start_delay = 100", 3)
    pool.at(8, lambda: pool.hold("1.2"))
    pool.run_until(1)
    assert stopped_by(pool, "1.1").kind == "timer"
    assert starts(pool, 30) == {"1.0": [0], "1.1": [7]}


def test_local_and_scheduler_jobs_take_turns_and_no_slot():
    """The events are those of a real schedd."""
    pool = Rig("START_LOCAL_UNIVERSE = TotalLocalJobsRunning < 1\nMAX_RUNNING_SCHEDULER_JOBS_PER_OWNER = 1")
    pool.queue("universe = local", 2, runtime=5)
    pool.queue("universe = scheduler", 2, runtime=5)
    pool.queue("universe = scheduler", owner="bob")
    pool.queue("universe = scheduler\nrequest_cpus = 4096", owner="carol")
    pool.queue("universe = scheduler\non_exit_remove = false", owner="dave", runtime=12)
    pool.run_until(1)
    assert [stopped_by(pool, job).knob for job in ("1.1", "2.1", "4.0")] == [
        "START_LOCAL_UNIVERSE",
        "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER",
        "DETECTED_CPUS",
    ]
    pool.at(9, lambda: pool.remove("3.0"))
    assert starts(pool, 20) == {"1.0": [0], "1.1": [6], "2.0": [0], "2.1": [6], "3.0": [0], "5.0": [0, 13]}
    assert pool.timeline("3.0", 20)[2:] == [(9, "evicted"), (9, "aborted")]
    assert (pool.log.ran_on("1.0"), len(pool.snapshot().slots)) == ([""], 1)
    assert [pool.job(job).get("numshadowstarts") for job in ("1.0", "2.0")] == [1, None]


def test_a_job_leaves_the_queue_once_leave_in_queue_turns_false():
    pool = Rig()
    pool.queue("leave_in_queue = JobStatus == 4 && time() - CompletionDate < 100", runtime=10)
    pool.run_until(109)
    assert ([job["JobStatus"] for job in pool.snapshot().jobs], pool.history()) == ([4], [])
    pool.run_until(110)
    assert (list(pool.snapshot().jobs), len(pool.history())) == ([], 1)


def test_a_late_cluster_waits_for_room_under_its_owners_limit():
    pool = Rig("MAX_JOBS_PER_OWNER = 2\nSCHEDD_INTERVAL = 10")
    pool.queue(count=2, runtime=15)
    pool.queue("max_idle = 5", 3, runtime=5)
    assert [name for _, name in pool.timeline("2.2", 60)] == ["submit", "execute", "terminated"]
    assert pool.log.by_job()["2.0"][0][0] > 15


def test_cluster_numbers_step_and_start_again():
    knobs = {"INITIAL": 10, "INCREMENT": 5, "MAXIMUM": 20}
    pool = Rig("".join(f"SCHEDD_CLUSTER_{name}_VALUE = {n}\n" for name, n in knobs.items()))
    assert [pool.queue(runtime=1) for _ in range(4)] == [10, 15, 20, None]
    pool.run_until(10)
    assert pool.queue() == 15


@pytest.mark.parametrize(
    ("value", "rule", "result"),
    [
        (1, "25%", 1),
        (43, "25%", 45),
        (1_126_400, "25%", 1_250_000),
        (0, "25%", 0),
        (101, "2", 200),
        (1.5, "1", 10.0),
    ],
)
def test_rounding(value, rule, result):
    assert (rounded(value, rule), type(rounded(value, rule))) == (result, type(result))


def test_the_queue_has_memory_rounded_and_the_shadow_has_it_true():
    pool = Rig("SCHEDD_ROUND_ATTR_RequestMemory = 3")
    pool.queue("request_memory = 1500\nperiodic_hold = MemoryUsage > 1100", runtime=30, memory=1100)
    pool.run_until(40)
    job = pool.job("1.0")
    assert (job["JobStatus"], job.eval("MemoryUsage"), job["ResidentSetSize_RAW"]) == (4, 1221, 1100 * 1024)
    assert (job["RequestMemory"], job["RequestMemory_RAW"]) == (2000, 1500)


def test_a_capture_brings_its_users_limits():
    pool = Rig(machines=1)
    pool.queue(count=3)
    users = [Ad.of({"User": "ada@example.org", "MaxJobsRunning": 1, "ScheddName": FIRST_SCHEDD})]
    users.append(Ad.of({"User": "ada@example.org", "MaxJobsRunning": 2, "ScheddName": "another"}))
    later = start_from(evolve(pool.snapshot(), users=users)).pool
    later.run_until(10)
    assert [job["JobStatus"] for job in later.snapshot().jobs] == [2, 1, 1]


def test_a_scenario_sets_a_users_limit_and_hears_of_an_unset_macro(tmp_path, matchmaker):
    (tmp_path / "job.sub").write_text("executable = job\nrequest_cpus = $(cores)\nqueue 5", encoding="utf-8")
    (tmp_path / "s.toml").write_text(
        'until = 150\n[[machine]]\nname = "n1"\ncpus = 8\nmemory = 8000\n'
        '[[user]]\nname = "ada"\nmax_jobs_running = 2\n'
        '[[submit]]\nowner = "ada"\nfile = "job.sub"\nruntime = 100\n',
        encoding="utf-8",
    )
    outcome = matchmaker("simulate", "-json", tmp_path / "s.toml")
    assert json.loads(outcome.out)["pool"]["completed"] == 2
    assert "nothing sets the macro cores" in outcome.out + outcome.err


def test_submit_takes_macros_and_lines_from_the_command_line(tmp_path, matchmaker):
    path = tmp_path / "size=big.sub"
    path.write_text("executable = job\nrequest_memory = $(mem)\nrequest_cpus = $(n)\nqueue", encoding="utf-8")
    outcome = matchmaker("submit", path, "mem=2GB", "-append", "n = 4")
    assert {"RequestMemory = 2048", "RequestCpus = 4"} <= set(outcome.out.splitlines())
    assert not outcome.err


@pytest.mark.parametrize(
    ("config", "own", "code"),
    [
        ("", "", None),
        ("4", "", 32),
        ("5", "", None),
        ("4", "9", None),
        ("", "4", 32),
        ("RequestCpus", "", 32),
    ],
)
def test_a_job_with_too_much_input_is_held(config, own, code):
    pool = Rig(f"MAX_TRANSFER_INPUT_MB = {config}" if config else "")
    pool.queue(f"+TransferInputSizeMB = 5\nmax_transfer_input_mb = {own}")
    assert pool.job("1.0").get("holdreasoncode") == code


def test_submit_requirements_read_the_schedds_counts_and_settings():
    pool = Rig(
        "Most = 2\nSCHEDD_ATTRS = Most\nSUBMIT_REQUIREMENT_NAMES = Room\n"
        "SUBMIT_REQUIREMENT_Room = SCHEDD.TotalIdleJobs < MY.Most"
    )
    assert [pool.queue() for _ in range(3)] == [1, 2, None]


def test_a_schedd_that_asks_for_no_cycle_waits_for_the_timer():
    pool = Rig("SCHEDD_SEND_RESCHEDULE = false", timers="")
    pool.at(30, pool.queue)
    assert starts(pool, 70) == {"1.0": [60]}


def test_a_claim_that_waits_too_long_for_a_retirement_is_given_up():
    policy = 'RANK = Owner == "bob"\nMAXJOBRETIREMENTTIME = 9000\nNEGOTIATOR_CONSIDER_EARLY_PREEMPTION = true'
    pool = Rig(STATIC.format(1) + policy, timers="")
    pool.queue(runtime=10_000)
    pool.at(100, lambda: pool.queue(owner="bob"))
    pool.at(200, lambda: pool.add_machine("n2", 1, 1000))
    assert starts(pool, 2300)["2.0"] == [1960]  # the count at 1900 sees 1,801 s of waiting


def test_why_names_the_schedds_condition_on_the_slot():
    pool = Rig("START_VANILLA_UNIVERSE = SLOT.TotalCpus > 99")
    pool.queue()
    [answer] = why(pool.snapshot()).answers
    assert any("schedd adds START_VANILLA_UNIVERSE" in cause.text for cause in answer.causes)
    assert "TotalCpus > 99" in answer.predicate
