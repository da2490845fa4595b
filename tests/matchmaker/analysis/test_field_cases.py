"""Questions that were put to a real pool. Each test holds the facts in the last section of its case.md."""

import json
from pathlib import Path

import pytest
from attrs import evolve

from classad.config import load_config
from classad.formats.files import read_ads
from matchmaker.analysis import Verdict, why_submit
from matchmaker.analysis.slot_set import emptied
from matchmaker.snapshot import Snapshot, dump_time
from schedd.submit import read_submit

CASES = Path(__file__).parents[2] / "recorded" / "field-cases"


@pytest.fixture
def ask(matchmaker, monkeypatch):
    """The text, on one line after its first, and the JSON by job."""

    def run(case, *words):
        monkeypatch.chdir(CASES / case)
        words = words if "-slots" in words else (*words, "-from", ".")
        text, data = matchmaker("why", *words), matchmaker("why", *words, "-json")
        assert text.status == data.status == 0, text.err
        assert len(text.out.splitlines()) < 30
        first, _, rest = text.out.partition("\n")
        return first, " ".join(rest.split()), {job["job"]: job for job in json.loads(data.out)["jobs"]}

    return run


def changes(job):
    return [suggestion["changes"] for suggestion in job["suggestions"]]


def test_unquoted_attribute(ask):
    first, rest, jobs = ask("unquoted-attribute")
    assert "the only slot refuses it" in first
    assert "Experiment is undefined: glacier is written without quotes" in first
    assert 'TARGET.Experiment == "glacier" || TARGET.Experiment == "tundra" [pool.config:3]' in rest
    (cause,) = jobs["1.0"]["causes"]
    assert (cause["slots"]["undefined"], cause["slots"]["false"]) == (1, 0)
    assert cause["undefined"] == ["Experiment", "glacier"]
    assert changes(jobs["1.0"]) == [{"Experiment": '"glacier"'}]


def test_unquoted_attribute_before_submission(ask):
    first, rest, _ = ask("unquoted-attribute", "job.sub", "-slots", "slots.ads")
    assert "without quotes" in first
    assert "(job.sub:5)" in rest and '+Experiment = "glacier"' in rest
    assert ask("unquoted-attribute", "fixed.sub", "-slots", "slots.ads")[2]["1.0"]["verdict"] == "starts"


@pytest.mark.parametrize("config", [(), ("-config", "pool.config")])
def test_pilot_lifetime(ask, config):
    _, rest, jobs = ask("pilot-lifetime", "-slots", "slots.ads", "-jobs", "jobs.ads", *config)
    assert [job["verdict"] for job in jobs.values()] == ["slot-requirements", "running", "slot-requirements"]
    assert "WallMinutes = 720" in jobs["1.0"]["summary"] and "(in 9h59m)" in jobs["1.0"]["summary"]
    assert "Waiting does not help" in rest
    assert changes(jobs["1.0"]) == [{"WallMinutes": "599"}]
    assert 'WantSites = "south" and the slot has SiteName = "north"' in jobs["1.2"]["summary"]
    assert [jobs[job]["causes"][0]["line"] for job in ("1.0", "1.2")] == ([7, 8] if config else [None, None])


def test_pilot_lifetime_at_another_moment(ask):
    _, _, jobs = ask("pilot-lifetime", "1.0", "-now", 1798827032 - 3600)
    assert changes(jobs["1.0"]) == [{"WallMinutes": "59"}]


@pytest.mark.parametrize("config", [(), ("-config", "pool.config")])
def test_matched_but_refused(ask, config):
    first, _, jobs = ask("matched-but-refused", "-slots", "slots.ads", "-jobs", "jobs.ads", *config)
    assert jobs["1.0"]["verdict"] == "claim-refused"
    assert "matched in every cycle" in first and "DaemonStartTime, which is in the published ad" in first
    assert jobs["1.0"]["suggestions"][0]["settings"] == {"START": "time() < 1798791121 + 10 * 3600"}


def test_memory_ladder(ask):
    first, rest, jobs = ask("memory-ladder")
    assert "27000 MB" in first and "16384 MB" in first
    assert "1000, 3000, 9000 and 27000. Try 4 is the first" in rest
    assert "No rule removes or holds it" in rest
    assert jobs["1.0"]["causes"][0]["added_by"] == "submit"


def test_memory_ladder_before_submission(ask):
    first, rest, _ = ask("memory-ladder", "job.sub")
    assert "starts in the next cycle" in first
    assert "1000, 3000, 9000 and 27000. Try 4 would be the first" in rest and "[job.sub:5]" in rest


def test_quota_overrun(ask):
    first, rest, _ = ask("quota-overrun")
    assert "group_soil holds 16 against a quota of 4" in first
    assert "leftovers" in rest and "CLAIM_PARTITIONABLE_LEFTOVERS = false" in rest


@pytest.mark.parametrize("source", [("-config", "no-leftovers.config"), ("-userprio", "userprio.ads")])
def test_quota_holds_without_leftovers(ask, source):
    files = ("-slots", "no-leftovers-slots.ads", "-jobs", "no-leftovers-jobs.ads")
    first, rest, jobs = ask("quota-overrun", *files, *source)
    assert "group_soil is at its quota, holding 4 of 4" in first
    assert [job["verdict"] for job in jobs.values()] == ["running"] * 2 + ["quota"] * 8
    assert "LEFTOVERS" not in rest


def test_quota_overrun_is_foreseen():
    case = CASES / "quota-overrun"
    slots = read_ads(case / "slots.ads")
    pool = Snapshot(load_config([case / "pool.config"]), dump_time(slots))
    pool = evolve(pool, slots=list(emptied({slot.get("name"): slot for slot in slots}).values()))

    def starting(report):
        return [len(answer.jobs) for answer in report.answers if answer.verdict is Verdict.STARTS]

    report = why_submit(pool, read_submit(case / "job.sub"), "alice")
    assert starting(report) == [1, 7]
    assert "will hold 16 against a quota of 4" in str(report)
    pool = evolve(pool, config=load_config([case / "no-leftovers.config"]))
    report = why_submit(pool, read_submit(case / "job.sub"), "alice")
    assert starting(report) == [1]
    assert "will hold 2 against a quota of 4" in str(report) and "one new job in each cycle" in str(report)


def test_gpu_conflict(ask):
    first, rest, jobs = ask("gpu-conflict")
    assert "no single GPU meets both" in first
    assert "GPU-aaaa0001: fails on Capability = 7.0; passes on GlobalMemoryMb = 32000" in rest
    assert "GPU-bbbb0002: fails on GlobalMemoryMb = 12000; passes on Capability = 8.6" in rest
    assert "GPUsMinMemory = 16384" in rest
    assert changes(jobs["1.0"]) == [{"GPUsMinCapability": "7.0"}, {"GPUsMinMemory": "12000"}]
    relaxed = ask("gpu-conflict", "relaxed.sub")[2]
    assert [job["verdict"] for job in relaxed.values()] == ["starts", "starts"]


def test_wide_job_starves(ask):
    first, rest, jobs = ask("wide-job-starves", "2.0")
    assert jobs["2.0"]["verdict"] == "needs-draining"
    assert "fragmentation" in first and "only if drained" in first and "needs 4 Cpus" in first
    assert "6 smaller idle jobs of alice@example.org" in rest and "Nothing sets cores aside" in rest


def test_a_held_job_is_explained_in_spite_of_a_broken_setting(matchmaker):
    outcome = matchmaker("why", "-from", CASES / "hold-reason-syntax")
    assert outcome.out.startswith("Job 1.0 is held") and "SYSTEM_PERIODIC_HOLD expression" in outcome.out
    assert "pool.config:5:37: warning: the schedd ignores SYSTEM_PERIODIC_HOLD_REASON" in outcome.err


def test_ospool(matchmaker, public):
    pool = ("-slots", public / "ads" / "ospool-slots.ads", "-jobs", public.parent / "ospool" / "jobs.ads")
    lines = matchmaker("why", "1.0", *pool).out.splitlines()
    assert "the job has no ProjectName" in lines[0] and len(lines) < 30
    assert "+ProjectName" in lines[-1] and "matches 60 slots, 1 free now" in lines[-1]
    assert "slot1@glidein_2160706_379063793@c218" in matchmaker("why", "1.1", *pool).out


def test_wide_job_gets_an_estimate(ask):
    """In the real pool it started 68 seconds after this dump, and each job took 3 more than its argument."""
    first, rest, jobs = ask("wide-job-starves", "2.0", "-estimate", "-runtime", "int(Args) + 3")
    assert abs(jobs["2.0"]["starts_in"] - 68) <= 5  # one negotiation interval
    assert "By estimate it starts in about 1m" in first and "int(Args) + 3" in rest
    _, rest, jobs = ask("wide-job-starves", "2.0", "-estimate")
    assert 45 < jobs["2.0"]["starts_in"] < 90 and "finished jobs" in rest
    first, _, jobs = ask("wide-job-starves", "2.0", "-span", "30s")
    assert jobs["2.0"]["starts_in"] is None and "does not start within 30s" in first
