"""A capture played forward, and its past played again."""

import json
from pathlib import Path

import pytest
from attrs import evolve

from classad.formats.files import read_ads
from matchmaker import backtest, history_at, read_capture, simulate, snapshot_at
from matchmaker.pool.captured import RunTimes, start_from
from matchmaker.scenario.past import Past
from matchmaker.snapshot import once_each

POOL = Path(__file__).parents[3] / "examples" / "four-questions" / "pool"


@pytest.fixture(scope="module")
def history():
    return read_ads(POOL / "history.ads.gz")


def test_the_replay_agrees_with_a_real_pool_and_not_under_another_policy(matchmaker):
    right = matchmaker("backtest", "-from", POOL, "-seeds", 3, "-json")
    assert (right.status, json.loads(right.out)["agrees"]) == (0, True)
    wrong = matchmaker("backtest", "-from", POOL, "-seeds", 1, "-set", "START = TARGET.RequestCpus < 2")
    assert wrong.status == 1
    assert "never started in the replay" in wrong.out


def test_a_history_that_is_cut_off_is_replayed_from_its_first_end(history):
    pool = read_capture(POOL)
    latest = sorted(history, key=lambda job: job["CompletionDate"])[10:]
    assert Past(pool, history).begin == min(job["QDate"] for job in history)
    result = backtest(pool, latest, seeds=1)
    assert result.begin == latest[0]["CompletionDate"]
    assert result.pool.predicted.core_hours == pytest.approx(result.pool.real.core_hours, rel=0.1)


@pytest.mark.parametrize("history_until", [630, 1500])
def test_jobs_that_were_preempted_count_with_their_earlier_attempts(tmp_path, history_until):
    scenario = Path(__file__).parents[2] / "recorded" / "load" / "preemption" / "scenario.toml"
    simulate(scenario, until=history_until, out=tmp_path / "run")
    result = backtest(snapshot_at(tmp_path / "run", 630), history_at(tmp_path / "run"), seeds=2)
    assert result.agrees and result.pool.real.evictions > 15
    if history_until == 630:  # all 32 cores were busy from second 30 on
        assert result.pool.real.core_hours == pytest.approx(32 * 600 / 3600, rel=0.03)


def test_load_and_machines_vary_as_settings_do():
    def played(**settings):
        return simulate(POOL, until=600, settings=settings)

    none, usual, twice = (played(load=load).pool.jobs for load in ("0", "1", "2"))
    assert (none, twice - usual) == (43, pytest.approx(usual - none, abs=10))
    assert played(**{"load": "0", "add:node1": "3", "remove:node*": "1"}).machines == 5 + 3 - 1


def test_the_first_cycle_keeps_to_the_negotiators_timer():
    pool = read_capture(POOL)
    last = pool.userprio[0]["LastUpdate"]
    waiting = [job for job in pool.jobs if job["QDate"] <= last]
    assert start_from(evolve(pool, jobs=waiting)).pool.cycles.next_cycle() == last + 60


def test_a_factory_goes_on(site):
    pool = read_capture(site)
    late = {"JobMaterializeNextProcId": 4, "TotalSubmitProcs": 9, "JobMaterializeMaxIdle": 2}
    jobs = [job.updated(late) if job["Owner"] == "dave" else job for job in pool.jobs]
    running, _ = start_from(evolve(pool, jobs=jobs), RunTimes(runtime=100))
    running.run_until(1500)
    assert sorted(job["ProcId"] for job in running.history() if job["Owner"] == "dave") == list(range(9))


def test_a_draining_machine_gets_its_own_start_back(site):
    pool = read_capture(site)
    drained = {"Draining": True, "DrainReason": "Defrag cm", "Start": False}
    slots = [slot.updated(drained) if slot["Machine"].startswith("gpu1") else slot for slot in pool.slots]
    running, _ = start_from(evolve(pool, slots=slots), RunTimes(runtime=100))
    running.run_until(1500)
    assert sum(job["RequestGPUs"] for job in running.history() if "RequestGPUs" in job) == 3


def test_of_a_job_that_is_listed_twice_the_newer_counts(site):
    first, second = read_capture(site).jobs[:2]
    newer = first.updated({"ServerTime": first["ServerTime"] + 5})
    _, jobs, warnings = once_each([], [newer, second, first])
    assert (jobs, len(warnings)) == ([newer, second], 1)
