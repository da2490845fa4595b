"""Jobs that slots do match, jobs that the negotiator never sees, and whether a job starts at all."""

import json
from pathlib import Path

import pytest

from matchmaker.analysis import Verdict, why
from matchmaker.cli.inputs import Inputs
from matchmaker.cli.why import COMMAND
from matchmaker.negotiator import negotiate
from matchmaker.pool.captured import on_demand
from tests.matchmaker.analysis.pools import NOW, ad, asked, claimed, job, pslot, slot, snapshot, submitted
from tests.matchmaker.pool.rig import Rig

CYCLES = Path(__file__).parents[2] / "recorded" / "negotiation"


def told(answer):
    return " ".join(
        [answer.summary, *(text for cause in answer.causes for text in (cause.text, *cause.details))]
    )


def test_a_better_priority_comes_first():
    users = [
        ad({"Name": f'"{name}@example.org"', "PriorityFactor": factor})
        for name, factor in [("bo", 1), ("ada", 99)]
    ]
    answer = asked([slot("a")], job("1.0", "bo"), job("2.0"), userprio=users)
    assert answer.verdict is Verdict.PRIORITY and "go first to bo@example.org" in answer.summary
    assert "number 2 of 2" in told(answer)


def test_the_key_that_decides_the_place_in_the_queue():
    jobs = [job("1.0"), job("1.1"), job("2.0", JobPrio=5), job("3.0", PreJobPrio1=1, JobPrio=-1)]
    report = why(snapshot([slot("a"), slot("b")], jobs))
    assert [report[name].places for name in ("3.0", "2.0", "1.0", "1.1")] == [[1], [2], [3], [4]]
    assert report["1.0"].verdict is Verdict.QUEUE_ORDER
    assert "behind 2.0, which has a higher JobPrio (5 against 0)" in told(report["1.0"])


def test_a_suggestion_that_the_cycle_does_not_bear_out_is_dropped():
    assert [each.text for each in asked([slot("a")], job("1.0"), job("2.0")).suggestions] == ["priority = 1"]
    assert not asked([slot("a")], job("1.0", PreJobPrio1=1), job("2.0")).suggestions


def test_a_concurrency_limit():
    slots = [claimed("a", "bo", ConcurrencyLimits='"db:2"'), slot("b")]
    answer = asked(slots, job(ConcurrencyLimits='"db"'), config="\nDB_LIMIT = 2")
    assert answer.verdict is Verdict.CONCURRENCY_LIMIT and "2 of 2 in use" in answer.summary
    assert answer.causes[0].location.line == 2 and answer.suggestions[0].settings == {"DB_LIMIT": "3"}
    assert "count as unlimited" in told(asked(slots, job(ConcurrencyLimits='"db"')))


def test_a_ceiling():
    users = [ad({"Name": '"ada@example.org"', "Ceiling": 1})]
    assert asked([claimed("a", "ada"), slot("b")], job(), userprio=users).verdict is Verdict.CEILING


def test_busy_slots_and_why_the_free_ones_will_not_do():
    answer = asked([claimed("a", "bo"), slot("b", Start='Owner == "bo"')], job())
    assert answer.verdict is Verdict.BUSY and "PREEMPTION_REQUIREMENTS" in told(answer)
    assert '1 slot with cores to spare, because START needs `Owner == "bo"`' in told(answer)


def test_an_idle_claim_takes_its_submitters_next_job():
    report = why(snapshot([claimed("a", "ada", "Idle")], [job("1.0"), job("1.1"), job("2.0", "bo")]))
    assert "idle claim on slot1@a" in report["1.0"].summary
    assert report["1.1"].verdict is report["2.0"].verdict is Verdict.BUSY


def test_the_schedds_own_limit():
    answer = asked([slot("a"), slot("b")], job("1.0"), job("1.1"), config="MAX_JOBS_RUNNING = 1")
    assert answer.verdict is Verdict.SCHEDD_LIMIT


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (pslot("a", Start="Cpus > 2"), "in the new dynamic slot START needs `Cpus > 2`"),
        (slot("a", Start="LastHeardFrom > 5", LastHeardFrom=NOW), "START reads LastHeardFrom"),
        (slot("a", Start="time() < End", End="DaemonStartTime + 99", DaemonStartTime=NOW), "DaemonStartTime"),
        (slot("a", Start="false", NegotiatorRequirements="true"), "START is simply false"),
    ],
)
@pytest.mark.parametrize("few", [0, 100])
def test_a_claim_that_the_startd_refuses(node, reason, few, monkeypatch):
    monkeypatch.setattr(on_demand, "FEW_MATCHES", few)
    answer = asked([node], job())
    assert answer.verdict is Verdict.CLAIM_REFUSED and reason in answer.summary


@pytest.mark.parametrize(
    ("attributes", "verdict", "words"),
    [
        ({"JobStatus": 5, "HoldReason": '"No disk."', "HoldReasonCode": 13}, "held", "No disk (code 13)"),
        ({"JobStatus": 5, "PeriodicRelease": f"time() >= {NOW + 600}"}, "held", "will release it in 10m"),
        ({"JobUniverse": 12}, "starts", "on the access point"),
        ({"JobUniverse": 7, "Requirements": "Cpus > 99"}, "job-requirements", "Cpus > 99"),
        ({"JobUniverse": 9}, "no-slot-needed", "GridResource"),
        ({"JobCoolDownExpiration": NOW + 59}, "cooling-down", "in 1m"),
        ({"JobStatus": 2, "RemoteHost": '"slot1@a"'}, "running", "running on slot1@a"),
        ({"JobStatus": 3}, "finished", "removed"),
        (
            {"RequestMemory": 10**6, "PeriodicRemove": f"time() >= {NOW + 60}"},
            "job-requirements",
            "remove it in 1m",
        ),
    ],
)
def test_the_state_of_the_job(attributes, verdict, words):
    answer = asked([slot("a")], job(**attributes))
    assert answer.verdict == verdict and words in told(answer)


def test_a_submit_requirement():
    config = "SUBMIT_REQUIREMENT_NAMES = M\nSUBMIT_REQUIREMENT_M = RequestMemory <= 2048\n"
    config += 'SUBMIT_REQUIREMENT_M_REASON = "too big"'
    answer = submitted([slot("a")], "request_memory = 3000", config)["1.0"]
    assert answer.verdict is Verdict.SUBMIT_REFUSED and "too big" in answer.summary
    assert answer.causes[0].location.line == 2


@pytest.mark.parametrize("case", sorted(path.name for path in CYCLES.iterdir())[::4])
def test_every_job_of_a_recorded_cycle_has_one_answer_that_agrees_with_the_plan(case):
    now = json.loads((CYCLES / case / "expected.json").read_text(encoding="utf-8"))["now"]
    pool = Inputs(COMMAND.parse(["-from", str(CYCLES / case), "-now", str(now)])).snapshot()
    report = why(pool)
    assert sorted(id(ad) for answer in report.answers for ad in answer.jobs) == sorted(map(id, pool.jobs))
    given_slots = [answer for answer in report.answers if answer.verdict in ("starts", "claim-refused")]
    by_match = {
        ad for answer in given_slots if answer.topic not in ("leftovers", "idle claim") for ad in answer.jobs
    }
    assert by_match == {match.job for match in negotiate(pool).matches}
    assert len(report.lines()) < 30


@pytest.mark.parametrize("memory", [1000, 9000])
def test_a_claim_that_is_kept_idle_is_used_as_in_the_simulated_pool(memory):
    pool = Rig("SLOT_TYPE_1 = cpus=4\nNUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1_PARTITIONABLE = false")
    pool.queue("keep_claim_idle = 500", runtime=10)
    pool.run_until(30)
    before = pool.snapshot()
    pool.queue(f"request_memory = {memory}")
    new = pool.job("2.0")
    idle = snapshot(before.slots, [new.updated({"JobStatus": 1})])
    assert (why(idle)["2.0"].verdict is Verdict.STARTS) == (new.get("jobstatus") == 2) == (memory == 1000)
