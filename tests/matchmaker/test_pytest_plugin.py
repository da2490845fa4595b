from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from classad import InputError
from matchmaker.pytest_plugin.account import section
from matchmaker.scenario.simulation import simulate
from schedd.transforms import Refused

pytest_plugins = ["pytester"]

EXAMPLE = Path(__file__).parents[2] / "examples" / "policy-tests"
JOB = "executable = a\nqueue\n"
SITE_TESTS = """
import sys
import pytest

def test_nothing_is_loaded_before_use():
    ours = [name for name in sys.modules if name.startswith(("classad", "matchmaker", "startd", "schedd"))]
    doors = ["classad", "classad.doors", "classad.release", "matchmaker"]
    assert sorted(ours) == [*doors, "matchmaker.pytest_plugin"]

@pytest.fixture
def pool(simulated_pool):
    pool = simulated_pool("site.config")
    pool.add_machine("desk", cpus=1, memory="1GB")
    return pool

def test_evicted(pool):
    (job,) = pool.submit(text="executable = a\\nqueue", owner="bob", runtime="1h")
    pool.advance("10m")
    pool.event("set", machine="desk", attrs={"Typing": True})
    pool.advance("1m")
    assert job.status == "running"

def test_misspelt(pool):
    pool.add_machine("other", cpu=1, memory=1)

class TestOwnFixture:
    @pytest.fixture
    def simulated_pool(self):
        return 7

    def test_own(self, simulated_pool):
        assert simulated_pool == 8
"""


def test_a_site_runs_its_tests_and_reads_why_one_failed(pytester):
    pytester.makepyfile(**{"a site/test_site": SITE_TESTS})
    pytester.makefile(".config", **{"a site/site": "START = Typing =!= true\nPREEMPT = Typing =?= true"})
    result = pytester.runpytest_subprocess("--junitxml=report.xml")
    result.assert_outcomes(passed=1, failed=3)
    result.stdout.fnmatch_lines(
        [
            "*- the pool at 11m -*",
            "Job 1.0 *START*Typing*",
            "Job 1.0 was stopped:",
            "*evicted on slot1_1@desk*PREEMPT*",
            "*unknown key cpu; did you mean cpus?",
        ]
    )
    result.stdout.no_fnmatch_line("*reading.py*")
    assert "Job 1.0 was stopped" in (pytester.path / "report.xml").read_text("utf-8")


def test_steps_give_what_the_same_scenario_gives(simulated_pool):
    pool = simulated_pool(EXAMPLE / "pool.config")
    pool.add_machine("node1.example.org", cpus=16, memory="64GB")
    pool.add_machine("desk1.example.org", cpus=4, memory="8GB", config=[EXAMPLE / "desktop.config"])
    pool.submit(EXAMPLE / "simulation.sub", owner="alice", runtime="6h")
    pool.add("submit", at="10m", file=EXAMPLE / "analysis.sub", owner="bob", runtime="2h")
    pool.event("set", at="1h", machine="desk1.example.org", attrs={"OwnerPresent": True})
    pool.advance("12h")
    bob = pool.jobs('Owner == "bob"')
    assert [job.machines for job in bob] == [["desk1.example.org", "node1.example.org"]] * 4
    assert sum(job["RemoteWallClockTime"] for job in bob) == simulate(EXAMPLE / "scenario.toml").users[1].work


def test_submissions_of_one_second_meet_in_one_cycle(simulated_pool):
    pool = simulated_pool()
    pool.add_machine("n", cpus=1, memory="1GB")
    pool.add("user", name="bob", factor=1)
    (first,), (second,) = (pool.submit(text=JOB, owner=owner, runtime="1h") for owner in ("ada", "bob"))
    assert first.status == second.status == "idle"
    pool.advance(0)
    assert (first.why().verdict.waits, second.status) == (True, "running")


def test_jobs_of_two_schedds_stay_apart_and_repeat(simulated_pool):
    pool = simulated_pool(start=datetime(2030, 1, 1, tzinfo=UTC))
    pool.add_machine("n{n}", count=2, cpus=1, memory="1GB")
    pool.add("schedd", name="second")
    (short,) = pool.submit(text=JOB, owner="ada", runtime="1m", every="10m", times=3)
    (long,) = pool.submit(text=JOB, owner="bob", runtime="1d", schedd="second")
    pool.advance("1h")
    assert (short.id, long.id, short["QDate"]) == ("1.0", "1.0", 1893456000)
    assert [job.status for job in pool.jobs()] == ["completed", "running", "completed", "completed"]
    assert (short.why().verdict, long.why().verdict, long.schedd) == ("finished", "running", "second")
    assert ("RemoteHost" in short, "remotehost" in long) == (False, True)
    assert [slot["RemoteOwner"] for slot in pool.slots("DynamicSlot")] == ["bob@example.org"]


def test_a_refusal_is_raised_once(simulated_pool):
    pool = simulated_pool(EXAMPLE / "pool.config")
    with pytest.raises(Refused, match="16 cores"):
        pool.submit(text=f"request_cpus = 17\n{JOB}", owner="ada", runtime=1)
    assert len(pool.submit(text=JOB, owner="ada", runtime=1)) == 1


def test_the_account_tells_of_holds_and_warnings(simulated_pool):
    pool = simulated_pool(EXAMPLE / "pool.config", settings={"MaxHours": 1})
    pool.add_machine("n", cpus=8, memory="8GB")
    pool.submit(text="executable = a\nqueue 7", owner="ada", runtime="2h")
    pool.event("hold", job="1.9")
    pool.advance("2h")
    title, text = section(pool)
    assert title == "the pool at 2h"
    assert text.count("it was held on") == 5
    assert all(words in text for words in ("more than 1 hours", "2 more were stopped", "[no-such-job]"))


def test_a_fault_in_the_account_does_not_end_the_session(simulated_pool, monkeypatch):
    monkeypatch.setattr("matchmaker.pytest_plugin.account.why", None)
    assert "cannot be explained: TypeError" in section(simulated_pool())[1]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda pool: pool.advance("soon"), "advance needs a time"),
        (lambda pool: pool.advance(-1), "advance needs a time"),
        (lambda pool: pool.submit(owner="a", runtime=1), "either a file or text"),
        (lambda pool: pool.submit(text=JOB, owner="a", runtime=1, at=5), "no at"),
        (lambda pool: pool.submit("absent.sub", owner="a", runtime=1), "there is no file"),
        (lambda pool: pool.submit(JOB, owner="a", runtime=1), "there is no file"),
        (lambda pool: pool.submit(text=JOB, owner="a"), "runtime is missing"),
        (lambda pool: pool.submit(text=JOB, owner="a", runtime=1)[0]["Ownr"], "did you mean Owner"),
        (lambda pool: pool.event("drain", machine="n"), "no machine named n"),
        (lambda pool: pool.event("hold", job="1", at=5), "has passed"),
        (lambda pool: pool.add("expect", summary="true"), "does not act on a pool"),
        (lambda pool: pool.jobs("Owner =="), "expected a value"),
    ],
)
def test_misuse_is_named(simulated_pool, misuse, message):
    pool = simulated_pool()
    pool.advance(10)
    with pytest.raises(InputError, match=message):
        misuse(pool)


def test_it_takes_a_dict_a_timedelta_and_a_job(simulated_pool):
    pool = simulated_pool({"PREEMPT": "TotalJobRunTime > $(MOST)", "MOST": timedelta(hours=1)})
    pool.add_machine("node", cpus=2, memory="1GB")
    first, second = pool.submit(
        {"executable": "a", "+Tag": 7, "queue": 2}, owner="ada", runtime=timedelta(days=1)
    )
    pool.advance(timedelta(minutes=10))
    pool.event("hold", job=first)
    pool.advance(timedelta(minutes=55))
    assert (pool.elapsed, first.status, second["Tag"]) == (3900, "held", 7)
    assert [event.event for event in second.events][:3] == ["submit", "execute", "evicted"]
