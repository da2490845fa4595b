"""Horizons, remembered answers and skipped cycles change nothing, and nothing polls."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classad.syntax.parser import parse
from startd.publish import published
from tests.matchmaker.pool.rig import Rig

TIMERS = """
NEGOTIATOR_INTERVAL = 30
NEGOTIATOR_CYCLE_DELAY = 7
POLLING_INTERVAL = 5
UPDATE_INTERVAL = 20
PERIODIC_EXPR_INTERVAL = 12
MachineMaxVacateTime = 15
STATISTICS_TO_PUBLISH_LIST = JobBusyTime
"""
STATIC = "NUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1 = 50%\n"
SLOT_CLOCKS = [
    *("time() - JobStart", "time() - EnteredCurrentActivity", "CurrentTime - EnteredCurrentState"),
    *(
        "TotalJobRunTime",
        "TotalClaimRunTime",
        "TotalJobSuspendTime",
        "RetirementTimeRemaining",
        "KeyboardIdle",
    ),
    *("time() % 100", "ClockMin * 30", "RecentJobBusyTimeAvg", "TotalSlots * 20", "time() - TARGET.QDate"),
    *("slot1_1_TotalJobRunTime", "slot2_TotalJobRunTime", "TARGET.MemoryUsage", "random(60)"),
]
JOB_CLOCKS = ["time() - QDate", "time() - EnteredCurrentStatus", "time() - JobCurrentStartDate"]
JOB_CLOCKS += ["time() % 90", "NumJobStarts * 30", "RemoteWallClockTime", "MemoryUsage"]


def conditions(clocks, others):
    comparisons = st.builds(
        "({} {} {})".format, st.sampled_from(clocks), st.sampled_from([">", ">=", "<"]), st.integers(5, 90)
    )
    simple = comparisons | st.sampled_from(others)
    return comparisons | st.builds("{} {} {}".format, simple, st.sampled_from(["&&", "||"]), simple)


def lines(choices):
    return st.fixed_dictionaries({}, optional=choices).map(
        lambda chosen: "".join(f"{name} = {value}\n" for name, value in chosen.items())
    )


of_slots = conditions(
    SLOT_CLOCKS, ["Busy =?= true", 'TARGET.Owner == "bob"', 'slot1_2_State =?= "Claimed"', "Cpus > 1"]
)
of_jobs = conditions(JOB_CLOCKS, ["JobStatus == 2", "JobStatus == 1", "ProcId == 0"])
policies = lines(
    {
        **dict.fromkeys(["PREEMPT", "SUSPEND", "CONTINUE", "KILL"], of_slots),
        "WANT_SUSPEND": st.just("true") | of_slots,
        "WANT_HOLD": st.just('TARGET.Owner == "ada"'),
        "WANT_VACATE": st.just("SlotID == 1"),
        "START": st.sampled_from(
            [
                "time() % 100 < 70",
                "Busy =!= true",
                "RecentJobBusyTimeCount < 2",
                "TotalLoadAvg < 1",
                "ClockMin % 2 == 0",
                'slot1_State =!= "Claimed"',
            ]
        ),
        "IS_OWNER": st.sampled_from(["Busy =?= true", "time() % 100 > 80", "Cpus == 0"]),
        "RANK": st.just('TARGET.Owner == "bob"'),
        "PREEMPTION_REQUIREMENTS": st.just("RemoteUserPrio > SubmitterUserPrio"),
        "MAXJOBRETIREMENTTIME": st.sampled_from(["40", "30 * Cpus", "Busy =?= true ? 20 : 90"]),
        "ALLOW_PSLOT_PREEMPTION": st.just("true"),
        "CONSUMPTION_POLICY": st.just("true"),
        "MACHINE_RESOURCE_GPUs": st.just("a b"),
        "CLAIM_WORKLIFE": st.integers(-1, 90),
        "STARTD_SLOT_ATTRS": st.just("State, TotalJobRunTime"),
        "STARTD_EVAL_SLOT_ATTRS": st.booleans(),
        "SYSTEM_PERIODIC_HOLD": of_jobs,
        "SYSTEM_PERIODIC_RELEASE": of_jobs,
    }
)
submit_texts = lines(
    {
        "request_cpus": st.integers(1, 2),
        "request_memory": st.sampled_from(["100 + $(Process)", "100 * (1 + NumJobStarts)"]),
        "periodic_vacate": of_jobs,
        "periodic_remove": st.sampled_from(
            ["time() - QDate > 200", "JobStatus == 5 && NumHolds > 1", "false"]
        ),
        "on_exit_hold": st.booleans(),
        "requirements": st.sampled_from(
            ["TotalSlots < 3", 'slot1_1_State =!= "Claimed"', "size(ChildName ?: {}) < 1"]
        ),
        "keep_claim_idle": st.just(25),
        "max_retries": st.just(1),
    }
)
conducts = st.fixed_dictionaries(
    {
        "owner": st.sampled_from(["ada", "bob"]),
        "count": st.integers(1, 4),
        "runtime": st.just(parse("10 + random(150)")),
        "vacate_delay": st.sampled_from([0, 8, 99]),
        "exit_code": st.integers(0, 1),
        "memory": st.sampled_from([0, 70]),
    }
)
commands = st.one_of(
    st.builds(lambda text, conduct: ("queue", [text], conduct), submit_texts, conducts),
    st.builds(lambda busy: ("set_attributes", ["n1", {"Busy": busy}], {}), st.booleans()),
    st.builds(lambda how: ("drain", ["n1", how, True], {}), st.sampled_from(["graceful", "quick", "fast"])),
    st.builds(lambda name: (name, ["1"], {}), st.sampled_from(["hold", "release", "vacate"])),
)


def play(config, script, until, shortcuts):
    pool = Rig(config, machines=2, cpus=2, timers=TIMERS, shortcuts=shortcuts)
    for t, (name, arguments, options) in script:
        pool.run_until(t)
        getattr(pool, name)(*arguments, **options)
    pool.run_until(until)
    shot = pool.snapshot()
    return pool.log.jobs, pool.log.steps(), [ad.flat() for ad in (*shot.slots, *shot.jobs, *shot.userprio)]


@settings(max_examples=20)
@given(
    policies,
    st.sampled_from(["", STATIC]),
    submit_texts,
    conducts,
    st.lists(st.tuples(st.integers(1, 200), commands), max_size=5),
)
def test_the_events_are_those_of_evaluating_at_every_tick(policy, layout, text, conduct, later):
    script = [(1, ("queue", [text], conduct)), *sorted(later, key=lambda each: each[0])]
    assert play(policy + layout, script, 300, True) == play(policy + layout, script, 300, False)


@pytest.mark.parametrize("layout", ["", STATIC], ids=["partitionable", "static"])
def test_a_desktop_is_the_same_as_at_every_tick(layout):
    def visit(t, load):
        attributes = {
            "KeyboardIdle": parse(f"time() - {1798761600 + t}"),
            "LoadAvg": parse(f"CondorLoadAvg + {load}"),
        }
        return (t, ("set_attributes", ["n1", attributes], {}))

    config = f"use POLICY:Desktop\nContinueIdleTime = 50\nMaxSuspendTime = 100\nStartIdleTime = 70\n{layout}"
    script = [(1, ("queue", [], {"count": 4, "runtime": 500})), visit(100, 0), visit(250, 1), visit(600, 0)]
    quick = play(config, script, 750, True)
    assert {"suspended", "unsuspended", "evicted"} <= {event.event for event in quick[0]}
    assert quick == play(config, script, 750, False)


def test_a_week_under_a_72_hour_limit_costs_a_few_wake_ups():
    config = "PREEMPT = TotalJobRunTime > 72 * 3600\nSYSTEM_PERIODIC_REMOVE = time() - QDate > 6 * 86400\n"
    pool = Rig(config, timers="")
    pool.queue(count=4, runtime=10**6)
    timeline = pool.timeline("1.0", 7 * 86400)
    assert timeline[:4] == [
        (0, "submit"),
        (0, "execute"),
        (72 * 3600 + 5, "evicted"),
        (72 * 3600 + 360, "execute"),  # the first cycle after the schedd has advertised it as idle
    ]
    assert timeline[-1][1] == "aborted"
    assert pool.wiring.wakes <= 2 * 4
    assert pool.cycles.count <= 12


def test_the_events_do_not_depend_on_the_hash_seed():
    program = """
from startd.publish import published
from tests.matchmaker.pool.rig import Rig
from classad.syntax.parser import parse
pool = Rig("STARTD_SLOT_ATTRS = State, Cpus\\nPREEMPT = random(50) == 0\\nRANK = size(Owner)", 3, seed=4)
for owner in ("ada", "bob", "cy"):
    pool.queue("request_cpus = 1 + $(Process) % 2", 8, owner, parse("random(40)"))
pool.run_until(90)
print(pool.log.jobs, pool.log.slots, [list(ad.flat().items()) for ad in pool.snapshot().slots])
"""
    outputs = [
        subprocess.check_output([sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    ]
    assert b"evicted" in outputs[0]
    assert outputs[0] == outputs[1]


def test_a_snapshot_shares_what_each_slot_would_publish_alone():
    pool = Rig("STARTD_SLOT_ATTRS = State, TotalJobRunTime\nMACHINE_RESOURCE_GPUs = a b\nPREEMPT = GPUs == 0")
    pool.queue("request_gpus = $(Process) % 2", count=4, runtime=parse("5 + 20 * ProcId"), vacate_delay=50)
    pool.run_until(30)
    startd = pool.wiring.machines["n1"].daemon
    shared = {ad.get("name"): dict(ad.spelt_items()) for ad in pool.snapshot().slots}
    startd.env.now = pool.loop.now
    assert shared == {
        name: dict(published(slot).spelt_items()) for name, slot in startd.machine.slots.items()
    }
    assert {ad["State"] for ad in shared.values()} == {"Unclaimed", "Claimed", "Preempting"}


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize(("rank", "victim"), [("TotalJobRunTime", 1), ("-TotalJobRunTime", 3)])
def test_the_negotiator_sees_how_long_each_job_has_run(rank, victim, shortcuts):
    config = (
        f'RANK = TARGET.Owner == "bob"\nPREEMPTION_RANK = {rank}\nNUM_SLOTS_TYPE_1 = 3\nSLOT_TYPE_1 = cpus=1'
    )
    pool = Rig(config, cpus=3, timers=TIMERS, shortcuts=shortcuts)
    for t, owner in enumerate(("ada", "ada", "ada", "bob"), 1):
        pool.queue(owner=owner, runtime=10**4)
        pool.run_until(100 * t)
    assert [event.cluster for event in pool.log.jobs if event.event == "evicted"] == [victim]


def test_cycles_go_on_while_a_slot_constraint_follows_the_clock():
    script = [(1, ("queue", [], {"count": 2, "runtime": 280}))]
    config = "NEGOTIATOR_SLOT_CONSTRAINT = time() % 120 < 90"
    assert play(config, script, 300, True) == play(config, script, 300, False)
