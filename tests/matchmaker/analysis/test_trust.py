"""What `why` says is true of each job that it is said of, or else it says that it cannot tell."""

import pytest
from attrs import evolve

from matchmaker.analysis import Verdict, why
from matchmaker.doubts import Doubt, StartStep
from matchmaker.pool.captured import on_demand
from tests.matchmaker.analysis.pools import NOW, ad, asked, claimed, job, pslot, slot, snapshot, submitted

HOOK = "STARTER_JOB_HOOK_KEYWORD = SITE"


def told(answer):
    return " ".join([answer.summary, *(cause.text for cause in answer.causes)])


def test_a_setting_that_is_not_modelled_takes_away_only_the_verdicts_that_it_bears_on():
    report = why(snapshot([slot("a")], [job("1.0"), job("2.0", RequestMemory=10**6)], f"\n{HOOK}"))
    assert report["2.0"].verdict is Verdict.JOB_REQUIREMENTS
    assert "cannot tell" in report["1.0"].summary and "STARTER_JOB_HOOK_KEYWORD" in report["1.0"].summary
    assert "starts in the next" not in str(report) and "Of 1 more we cannot tell" in str(report)
    entry = report.to_json()["jobs"][0]
    assert (entry["verdict"], entry["otherwise"], entry["slot"]) == ("cannot-tell", "starts", None)
    assert [(each["name"], each["line"]) for each in entry["doubts"]] == [("STARTER_JOB_HOOK_KEYWORD", 2)]


@pytest.mark.parametrize("few", [0, 500])
def test_every_job_is_checked_and_not_only_a_clusters_first(few, monkeypatch):
    monkeypatch.setattr(on_demand, "FEW_JOBS", few)
    jobs = [job(f"1.{proc}", HookKeyword='"X"' if proc == 2 else None) for proc in range(4)]
    report = why(snapshot([slot(name) for name in "abcd"], jobs))
    assert [report[f"1.{proc}"].verdict for proc in range(4)] == ["starts", "starts", "cannot-tell", "starts"]


@pytest.mark.parametrize(
    ("doubt", "unsure"),
    [
        (Doubt("ap3", "Its queue is missing.", StartStep.SHARE), ["ap1#1.0", "ap2#1.0", "ap1#3.0"]),
        (Doubt("ap2", "Its settings are missing.", schedd="ap2"), ["ap2#1.0"]),
        (Doubt("b", "Its settings are missing.", StartStep.CLAIM, machine="b"), ["ap2#1.0"]),
    ],
)
def test_what_a_capture_could_not_get(doubt, unsure):
    def of(name, **more):
        return job(name.partition("#")[2], GlobalJobId=f'"{name}#1"', **more)

    on_a, on_b = ({"Requirements": f'Machine == "{name}"'} for name in "ab")
    jobs = {"ap1#1.0": on_a, "ap2#1.0": on_b, "ap1#2.0": {"RequestMemory": 10**6}, "ap1#3.0": on_a}
    pool = snapshot([slot("a"), slot("b")], [of(name, **more) for name, more in jobs.items()])
    report = why(evolve(pool, doubts=[doubt]))
    assert [name for name in jobs if report[name].verdict is Verdict.CANNOT_TELL] == unsure
    assert "Job ap2#1.0" in str(report) or "ap2#1.0)" in str(report)
    assert why(pool, "ap2#1").answers[0].slots == ["slot1@b"]


def test_a_parallel_job():
    assert asked([slot("a")], job(JobUniverse=11)).verdict is Verdict.DEDICATED
    dedicated = slot("a", DedicatedScheduler='"DedicatedScheduler@ap1"')
    assert asked([dedicated], job(JobUniverse=11)).verdict is Verdict.CANNOT_TELL


def test_the_negotiator_reads_its_own_prefix():
    slots = [claimed("a", "bo", ConcurrencyLimits='"db"'), slot("b")]
    answer = asked(slots, job(ConcurrencyLimits='"db"'), config="DB_LIMIT = 9\nNEGOTIATOR.DB_LIMIT = 1")
    assert answer.verdict is Verdict.CONCURRENCY_LIMIT and answer.causes[0].text == "DB_LIMIT = 1"


def test_an_ads_policy_stands_against_the_configuration_of_another_host():
    assert asked([slot("a")], job(), config="START = false").verdict is Verdict.STARTS


def test_the_schedds_own_rules_reach_the_answer():
    held = submitted([slot("a")], "arguments = $$(NapSeconds)")["1.0"]
    assert held.verdict is Verdict.HELD and "NapSeconds" in held.summary
    jobs = [job("1.0", RequestMemory=10**6), job("1.1", RequestMemory=10**6), job("2.0")]
    report = why(snapshot([slot("a")], jobs, "MAX_JOBS_RUNNING = 2"))
    assert (report["1.1"].verdict, report["2.0"].verdict) == ("job-requirements", "schedd-limit")


def test_the_negotiators_own_rules_reach_the_answer():
    report = why(snapshot([slot("a", Offline="true"), slot("b")], [job("1.0"), job("1.1"), job("1.2")]))
    assert report["1.0"].slots == ["slot1@b"] and "offline" in report["1.1"].summary
    assert report["1.2"].verdict is Verdict.QUEUE_ORDER


def test_a_line_about_a_group_is_true_of_each_job():
    slots = [claimed("a", "bo", memory=8192), claimed("b", "bo")]
    first, example, *_ = why(snapshot(slots, [job("1.0"), job("2.0", RequestMemory=5000)])).lines()
    assert first == "Job 1.0 (like 2.0) waits: every slot that it matches is busy."
    assert example.startswith("  For example, job 1.0 waits: both slots")
    assert why(snapshot([slot("a"), slot("b")], [job("1.0"), job("1.1")])).lines()[0].endswith("next cycle.")


def test_the_key_that_orders_an_owners_jobs_is_in_the_first_line():
    jobs = [job("1.0"), job("1.1"), job("2.0", JobPrio=5), job("3.0")]
    assert why(snapshot([slot("a")], jobs))["1.1"].summary.endswith("as they have a higher JobPrio.")
    answer = why(snapshot([slot("a"), slot("b")], jobs), "3.0").answers[0]
    assert answer.summary.endswith("a higher JobPrio or a lower ClusterId.")
    assert answer.causes[-1].details == ("ahead of it: 1 by a higher JobPrio and 2 by a lower ClusterId",)


@pytest.mark.parametrize(
    ("node", "reason", "more", "is_shown"),
    [
        (slot("a"), "no match found ", {}, True),
        (slot("a"), "no match found", {"LastMatchTime": NOW - 10}, False),
        (claimed("a", "bo"), "no match found", {}, False),
        (claimed("a", "bo"), "PREEMPTION_REQUIREMENTS == False", {}, False),
        (claimed("a", "bo"), "concurrency limit db reached", {}, True),
        (slot("a", Start="false"), "insufficient priority", {}, True),
    ],
)
def test_a_rejection_that_contradicts_the_verdict_is_shown(node, reason, more, is_shown):
    rejected = job("1.1", LastRejMatchReason=f'"{reason}"', LastRejMatchTime=NOW - 40, **more)
    report = why(snapshot([node, node.updated({"Name": "slot1@b"})], [job("1.0"), rejected]))
    assert (f'40s ago: LastRejMatchReason = "{reason.strip()}"' in " ".join(str(report).split())) == is_shown
    assert "LastRej" not in told(report["1.0"])


def test_the_timer_for_which_a_job_waits():
    assert asked([slot("a")], job()).timer == "NEGOTIATOR_INTERVAL"
    users = [ad({"Name": '"ada@example.org"', "LastUpdate": NOW - 45, "Priority": 500})]
    assert "due in 15s" in told(asked([slot("a")], job(QDate=NOW - 99), userprio=users))
    assert asked([slot("a")], job(LastVacateTime=NOW - 20)).timer == "SCHEDD_INTERVAL"
    assert asked([slot("a")], job(JobStatus=5, PeriodicRelease="true")).timer == "PERIODIC_EXPR_INTERVAL"
    assert asked([pslot("a")], job("1.0"), job("2.0", "bo")).timer == "NEGOTIATOR_INTERVAL"
    assert not asked([pslot("a", cpus=1)], job("1.0"), job("2.0", "bo")).timer
    assert not asked([claimed("a", "bo")], job()).timer


@pytest.mark.parametrize(("idle", "timer"), [(0, "SCHEDD_INTERVAL"), (1, "NEGOTIATOR_INTERVAL")])
def test_a_submitter_whose_last_ad_showed_no_idle_job(idle, timer):
    sent = ad({"MyType": '"Submitter"', "Name": '"ada@example.org"', "ScheddName": '"ap"', "IdleJobs": idle})
    pool = snapshot([slot("a")], [job(GlobalJobId='"ap#1.0#1"', LastVacateTime=NOW - 20)])
    assert why(evolve(pool, daemons=[sent]))["1.0"].timer == timer


@pytest.mark.parametrize(("age", "verdict"), [(200, "timer"), (50, "slot-requirements")])
def test_a_slot_whose_old_ad_refuses(age, verdict):
    desk = slot("a", Start="KeyboardIdle > 900", KeyboardIdle=800, MyCurrentTime=NOW - age)
    answer = asked([desk], job())
    assert answer.verdict == verdict and (answer.timer == "UPDATE_INTERVAL") == (verdict == "timer")


def test_a_submit_file_meets_the_schedds_limits():
    slots = [slot(name) for name in "abc"]
    assert submitted(slots, "", "MAX_JOBS_PER_OWNER = 2", 3)["1.0"].verdict is Verdict.SUBMIT_REFUSED
    late = submitted(slots, "max_materialize = 2", count=3)
    assert [late[f"1.{proc}"].verdict for proc in range(3)] == ["starts", "starts", "schedd-limit"]


def test_a_policy_that_the_negotiator_works_out_with_no_job():
    answer = asked([slot("a", Start='eval("TARGET.RequestCpus") == 1')], job())
    assert answer.verdict is Verdict.SLOT_REQUIREMENTS and "eval()" in answer.summary
