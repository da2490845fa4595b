"""`why` says that a job starts exactly when a simulation with the same seed starts it."""

import pytest

from classad.vocabulary import job_id, schedd_name
from matchmaker.analysis import Verdict, why
from matchmaker.pool.captured import RunTimes, on_demand, start_from
from matchmaker.pool.captured.fates import Starts, fates_of
from matchmaker.pool.captured.first_cycle import FirstCycle
from tests.matchmaker.analysis.pools import NOW, job, pslot, slot, snapshot
from tests.matchmaker.analysis.random_pools import CYCLE, numbers, random_pool
from tests.matchmaker.pool.rig import Log

SETTLED = 30  # seconds after the cycle, by which a preempted job has made room


def said_to_start(report):
    starting = [answer for answer in report.answers if answer.verdict is Verdict.STARTS]
    return {(schedd_name(ad), job_id(ad)) for answer in starting for ad in answer.jobs}


def started(log, dump):
    idle = {(schedd_name(ad), job_id(ad)) for ad in dump.jobs if ad.get("jobstatus") == 1}
    events = [event for event in log.jobs if event.event == "execute" and event.time >= dump.now]
    return idle & {(event.facts.schedd, f"{event.cluster}.{event.proc}") for event in events}


@pytest.mark.parametrize("number", sorted({*numbers(30), 810}))
def test_a_job_is_said_to_start_exactly_when_it_does(number, monkeypatch):
    monkeypatch.setattr(on_demand, "FEW_MATCHES", 16 * (number % 2))
    monkeypatch.setattr(on_demand, "FEW_JOBS", 500 * (number % 2))
    pool, log = random_pool(number), Log()
    dump = pool.snapshot()
    said = said_to_start(why(dump, seed=pool.seed))
    start_from(dump, RunTimes(runtime=99_999), pool.seed, log).pool.run_until(SETTLED)
    pool.run_until(CYCLE + SETTLED)
    assert said == started(log, dump), "in a simulation from the dump"
    # Between two schedds, the age of their last ads breaks ties, and this dump does not have those ads.
    if len(set(map(schedd_name, dump.jobs))) == 1:
        assert said == started(pool.log, dump), "in the run of which it is a dump"


def told(cycle):
    return {
        (ad, type(fate), fate.slots[at] if isinstance(fate, Starts) and fate.slots else "")
        for fate in fates_of(cycle)
        for at, ad in enumerate(fate.jobs)
    }


@pytest.mark.parametrize("number", numbers(20))
def test_the_shortcuts_change_no_fate(number, monkeypatch):
    monkeypatch.setattr(on_demand, "FEW_MATCHES", 0)
    monkeypatch.setattr(on_demand, "FEW_JOBS", 0)
    pool = random_pool(10_000 + number)
    dump = pool.snapshot()
    plain = told(FirstCycle(dump, None, pool.seed, shortcuts=False))
    assert told(FirstCycle(dump, None, pool.seed)) == plain
    asked = set(dump.jobs[number % 3 :: 5])
    assert told(FirstCycle(dump, asked, pool.seed)) == {each for each in plain if each[0] in asked}


def built(monkeypatch, slots, jobs, config=""):
    """How many jobs start, and how many machines are built to tell."""
    names, build = set(), on_demand.OnDemand.build

    def noting(self, machines):
        names.update(machines := list(machines))
        build(self, machines)

    monkeypatch.setattr(on_demand.OnDemand, "build", noting)
    return len(said_to_start(why(snapshot(slots, jobs, config)))), len(names)


@pytest.mark.parametrize(
    ("make", "start", "outcome"),
    [
        (slot, 'Owner != "bo"', (30, 1)),
        (slot, "LastHeardFrom > 0", (0, 30)),
        (pslot, "Cpus > 1", (0, 30)),
        (pslot, 'Owner != "bo"', (30, 1)),
    ],
)
def test_machines_are_built_only_where_they_must_be(make, start, outcome, monkeypatch):
    slots = [make(f"n{n}", Start=start, LastHeardFrom=5) for n in range(30)]
    assert built(monkeypatch, slots, [job(f"1.{proc}") for proc in range(30)]) == outcome


def test_one_refusal_that_nothing_foretold_has_every_machine_built(monkeypatch):
    slots, jobs = [slot(f"n{n}") for n in range(30)], [job(f"1.{proc}") for proc in range(30)]
    assert built(monkeypatch, slots, jobs, 'IS_OWNER = TARGET.Owner =?= "ada"') == (0, 30)


@pytest.mark.parametrize("config", ["", "MAX_JOBS_RUNNING = 25", "DB_LIMIT = 3", "JOB_START_DELAY = 5"])
@pytest.mark.parametrize("make", [slot, pslot])
def test_a_job_stands_only_for_those_that_fare_as_it_does(make, config, monkeypatch):
    monkeypatch.setattr(on_demand, "FEW_JOBS", 0)
    old = {"Start": f"MyCurrentTime < {NOW - 10}", "MyCurrentTime": NOW - 60}  # it will refuse
    slots = [make(f"n{n}", 2, **(old if n % 9 == 4 else {"Start": "Size =!= 7"})) for n in range(30)]
    jobs = [job(f"1.{n}", ConcurrencyLimits='"db"', Args=f'"{n}"') for n in range(5)]
    jobs += [job(f"2.{n}", Args='"$$(Nothing)"' if n == 6 else f'"{n}"') for n in range(40)]
    jobs += [job(f"3.{n}", "bo", Size=n) for n in range(12)] + [job(f"4.{n}", "cy") for n in range(40)]
    dump = snapshot(slots, jobs, config)
    quick, plain = FirstCycle(dump), told(FirstCycle(dump, shortcuts=False))
    assert told(quick) == plain
    if make is slot and not config:
        assert len(quick.dumped) < len(jobs) / 2
    for asked in ({jobs[20]}, set(jobs[57:])):
        assert told(FirstCycle(dump, asked)) == {each for each in plain if each[0] in asked}
