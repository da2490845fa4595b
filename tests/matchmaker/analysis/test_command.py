"""`matchmaker why` as it is typed."""

import json
from pathlib import Path

import pytest

from matchmaker.analysis import why
from tests.matchmaker.analysis.pools import job, slot, snapshot

ROOT = Path(__file__).parents[3]
POOL = ("-from", ROOT / "examples" / "why")


def jobs_of(outcome):
    return {job["job"]: job for job in json.loads(outcome.out)["jobs"]}


def test_choosing_jobs(matchmaker):
    def chosen(*words):
        return list(jobs_of(matchmaker("why", *words, *POOL, "-json")))

    assert chosen("3.0") == chosen("3") == ["3.0"]
    assert chosen("3.0", "2") == chosen("-constraint", "ClusterId == 2 || ClusterId == 3") == ["2.0", "3.0"]
    assert chosen("carol") == ["4.0", "5.0"]


def test_the_json_has_the_promised_keys(matchmaker):
    for answer in jobs_of(matchmaker("why", *POOL, "-json")).values():
        assert answer.keys() >= {"job", "verdict", "summary", "causes", "suggestions"}
        assert answer["summary"].startswith(f"Job {answer['job']} ")


def test_q_analyze_is_the_same(matchmaker):
    assert matchmaker("q", "-better-analyze", "3.0", *POOL).out == matchmaker("why", "3.0", *POOL).out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("99.0", *POOL), "no job 99.0"),
        (("nobody", *POOL), "no job of nobody"),
        (("absent.sub", *POOL), "absent.sub"),
        (("-constraint", "false", *POOL), "no job meets"),
        (("1.0",), "needs the slots"),
        (("-slots", POOL[1] / "slots.ads"), "needs jobs"),
        (("-slots", POOL[1] / "jobs.ads", "-jobs", POOL[1] / "slots.ads"), "these are not slots"),
    ],
)
def test_bad_input(matchmaker, words, message):
    outcome = matchmaker("why", *words)
    assert (outcome.status, outcome.out) == (2, "") and message in outcome.err


def test_a_queue_with_many_causes_fits_one_screen():
    jobs = [job(f"{n}.{proc}", Requirements=f"TARGET.Has{n}") for n in range(1, 41) for proc in range(n)]
    report = why(snapshot([slot("a")], jobs))
    lines = report.lines()
    assert lines[0].startswith("820 of 820 jobs wait") and len(lines) < 30
    assert lines[2].startswith("Job 40.0 (like 39 more) cannot start: no slot has Has40")
    assert sum(line.startswith("Job ") for line in report.lines(everything=True)) == 40
    assert len(report.to_json()["jobs"]) == 820


SCENARIO = """
until = "1h"
config = ["pool.config"]
[[machine]]
name = "n1"
cpus = 1
memory = 4096
[[submit]]
owner = "ada"
file = "job.sub"
runtime = "2h"
[[submit]]
at = "1m"
owner = "bo"
file = "job.sub"
runtime = "5m"
"""


def test_a_stored_run_says_when_a_job_started_and_why_it_was_evicted(matchmaker, tmp_path):
    (tmp_path / "scenario.toml").write_text(SCENARIO, encoding="utf-8")
    (tmp_path / "job.sub").write_text("executable = job\nqueue\n", encoding="utf-8")
    policy = "PREEMPT = TotalJobRunTime > 600\nSTART = TARGET.NumJobStarts == 0\nCLAIM_WORKLIFE = 0\n"
    (tmp_path / "pool.config").write_text(policy, encoding="utf-8")
    assert matchmaker("simulate", tmp_path / "scenario.toml", "-out", tmp_path / "run").status == 0

    def told(*words):
        return " ".join(matchmaker("why", *words, "-sim", tmp_path / "run").out.split())

    assert "In the run it started at 11m, 6m later, on slot1_1@n1" in told("2.0", "-when", "5m")
    assert "has completed" in told("2.0") and "first started 10m after submission" in told("2.0")
    assert "it was evicted on slot1_1@n1" in told("1.0") and "TotalJobRunTime > 600" in told("1.0")
    assert "NumJobStarts = 1" in told()
