"""Questions from users, played out as they were on a real pool."""

import subprocess
from pathlib import Path

import pytest

from classad.config import load_config
from classad.evaluate import Env, attribute
from classad.formats.files import read_ads, write_ads
from classad.syntax.parser import parse
from matchmaker.pool.behaviour import Behaviour
from matchmaker.pool.captured.fates import fates_of
from matchmaker.pool.captured.first_cycle import FirstCycle
from matchmaker.pool.pool import Pool
from matchmaker.snapshot import Snapshot
from schedd.submit import read_submit
from startd.claim_checks import FailedCheck
from tests.matchmaker.pool.rig import Log

CASES = Path(__file__).parents[2] / "recorded" / "field-cases"


def pool_of(case, config="pool.config", **options):
    config, log = load_config([CASES / case / config]), Log()
    pool = Pool(config, observer=log, **options)
    pool.add_machine("node1.example.org", config.integer("NUM_CPUS"), config.integer("MEMORY"))
    return pool, log


@pytest.mark.parametrize(
    ("config", "dump", "warnings"),
    [("pool.config", "jobs.ads", ["quota-overrun"]), ("no-leftovers.config", "no-leftovers-jobs.ads", [])],
)
def test_quota_overrun(config, dump, warnings):
    pool, _ = pool_of("quota-overrun", config)
    pool.submit(read_submit(CASES / "quota-overrun" / "job.sub"), "alice", Behaviour(300))
    pool.run_until(40)
    ours, theirs = pool.snapshot().jobs, read_ads(CASES / "quota-overrun" / dump)
    assert [job.get("jobstatus") for job in ours] == [job.get("jobstatus") for job in theirs]
    assert [warning.code for warning in pool.warnings] == warnings


def test_wide_job_starves():
    case = CASES / "wide-job-starves"
    pool, _ = pool_of("wide-job-starves")
    pool.set_user("bob", factor=1)
    runtime = Behaviour(parse("int(Args ?: Arguments) + 3"))  # that pool took 3 s to reap a job
    pool.at(2, lambda: pool.submit(read_submit(case / "stream.sub"), "alice", runtime))
    pool.at(6, lambda: pool.submit(read_submit(case / "job.sub"), "bob", runtime))
    pool.run_until(120)

    def starts(history):
        first = min(job.get("jobstartdate") for job in history)
        return {(job.get("clusterid"), job.get("procid")): job.get("jobstartdate") - first for job in history}

    assert starts(pool.history()) == pytest.approx(starts(read_ads(case / "history.ads")), abs=5)


def test_memory_ladder():
    pool, log = pool_of("memory-ladder")
    pool.submit(read_submit(CASES / "memory-ladder" / "job.sub"), "alice", Behaviour(3, exit_code=1))
    pool.run_until(90)
    assert [event for _, event in log.by_job()["1.0"]] == ["submit"] + ["execute", "held", "released"] * 3
    assert [event.attempt.memory for event in log.jobs if event.event == "execute"] == [1024, 3072, 9088]
    (ours,), (theirs,) = pool.snapshot().jobs, read_ads(CASES / "memory-ladder" / "jobs.ads")
    for key in (
        "jobstatus",
        "numjobstarts",
        "requestmemory",
        "memoryprovisioned",
        "lastholdreason",
        "numholds",
    ):
        assert attribute(ours, key, None, Env()) == attribute(theirs, key, None, Env()), key


@pytest.mark.parametrize(("config", "status"), [("pool.config", 1), ("fixed.config", 2)])
def test_matched_but_refused(config, status):
    pool, _ = pool_of("matched-but-refused", config)
    pool.submit(read_submit(CASES / "matched-but-refused" / "job.sub"), "alice", Behaviour(300))
    pool.run_until(20)
    (job,) = pool.snapshot().jobs
    assert (job.get("jobstatus"), "numjobmatches" in job) == (status, status == 2)
    assert ["DaemonStartTime" in warning.message for warning in pool.warnings] == [True] * (status == 1)


def test_a_refusal_can_be_told_from_the_dumps():
    case = CASES / "matched-but-refused"
    (slot,), (job,) = read_ads(case / "slots.ads"), read_ads(case / "jobs.ads")

    def fate(slot, job=job, **settings):
        pool = Snapshot(load_config([]).with_values(settings), slot.get("mycurrenttime"), [slot], [job])
        return fates_of(FirstCycle(pool))[0]

    assert fate(slot).refusal.unseen == ("DaemonStartTime",)
    assert fate(slot.updated({"Start": True})).route == "match"
    assert fate(slot.updated({"Start": parse("Cpus > 1")})).refusal.why is FailedCheck.DYNAMIC_SLOT
    small, request = slot.updated({"Start": True, "Memory": 200}), job.updated({"RequestMemory": 190})
    assert fate(small, request, MUST_MODIFY_REQUEST_EXPRS="true").refusal.why is FailedCheck.ROUNDING


def test_the_real_tools_read_our_ads(condor_env, tmp_path):
    pool, _ = pool_of("quota-overrun")
    pool.submit(read_submit(CASES / "quota-overrun" / "job.sub"), "alice", Behaviour(300))
    pool.run_until(10)
    shot = pool.snapshot()
    for name, ads in (("slots", shot.slots), ("jobs", shot.jobs)):
        (tmp_path / name).write_text("".join(write_ads(ads)), encoding="utf-8")

    def tool(*words):
        return subprocess.check_output(words, env=condor_env, cwd=tmp_path, text=True)

    assert "Total     9     0       8         1" in tool("condor_status", "-ads", "slots")
    assert "2 idle, 8 running" in tool("condor_q", "-jobads", "jobs", "-allusers")
