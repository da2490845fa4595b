"""`why` says that a job starts exactly when a simulation with the same seed starts it."""

import pytest

from classad.vocabulary import job_id
from matchmaker.analysis import Verdict, why
from matchmaker.pool.captured import RunTimes, on_demand, start_from
from matchmaker.pool.captured.fates import Starts, fates_of
from matchmaker.pool.captured.first_cycle import FirstCycle
from schedd.autocluster import schedd_name
from tests.matchmaker.analysis.pools import job, pslot, slot, snapshot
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


@pytest.mark.parametrize("number", numbers(30))
def test_a_job_is_said_to_start_exactly_when_it_does(number, monkeypatch):
    monkeypatch.setattr(on_demand, "FEW_MATCHES", 16 * (number % 2))
    monkeypatch.setattr(on_demand, "FEW_JOBS", 500 * (number % 2))
    pool, log = random_pool(number), Log()
    dump = pool.snapshot()
    said = said_to_start(why(dump, seed=pool.seed))
    start_from(dump, RunTimes(runtime=99_999), pool.seed, log).pool.run_until(SETTLED)
    pool.run_until(CYCLE + SETTLED)
    assert said == started(log, dump), "in a simulation from the dump"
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
