"""What the collector has of a slot is what its startd last sent, and a startd polls when a real one does."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classad.syntax.parser import parse
from matchmaker.pool.races import ClaimRace
from tests.matchmaker.pool.rig import Rig
from tests.matchmaker.pool.test_shortcuts import STATIC, TIMERS, commands, conducts, policies, submit_texts


def spelt(ads):
    return {ad["Name"]: dict(ad.spelt_items()) for ad in ads}


@settings(max_examples=12)
@given(
    policies,
    st.sampled_from(["", STATIC]),
    submit_texts,
    conducts,
    st.dictionaries(st.integers(1, 90), commands, max_size=4),
)
def test_going_back_gives_the_ad_that_was_built_when_it_was_sent(policy, layout, text, conduct, script):
    pool = Rig(policy.replace("random(60)", "30") + layout, cpus=3, timers=TIMERS)
    pool.queue(text, **conduct)
    startd, built = pool.wiring.machines["n1"].daemon, {}
    for t in range(100):
        if t in script:
            name, arguments, options = script[t]
            pool.at(t, lambda: getattr(pool, name)(*arguments, **options))  # noqa: B023 (called at once)
        pool.run_until(t)
        built[pool.loop.now] = spelt(startd.ads(pool.loop.now))
        if t % 7 == 0:
            sent = spelt(pool.snapshot().slots)
            assert sent == {name: built[sent[name]["LastHeardFrom"]][name] for name in built[pool.loop.now]}


def test_an_ad_stands_still_until_its_slot_changes_or_the_next_update():
    pool = Rig("STARTD_SLOT_ATTRS = Activity", timers="")
    pool.queue(runtime=1000)
    pool.queue(runtime=100, memory=50)
    keys = ("TotalJobRunTime", "TotalSlots", "slot1_2_Activity")
    seen = {}
    for t in (99, 299, 300):
        pool.run_until(t)
        seen[t] = [pool.slot("slot1_1@n1").get(key.lower()) for key in keys]
    assert seen == {99: [0, 3, "Busy"], 299: [0, 3, "Busy"], 300: [300, 2, None]}


@pytest.mark.parametrize(("offset", "starts"), [(0, 300), (45, 60), (200, 240)])
def test_the_negotiator_sees_a_clock_as_of_the_last_update(offset, starts):
    pool = Rig(f"START = KeyboardIdle > 1210\nUPDATE_OFFSET = {offset}", timers="")
    pool.queue()
    assert pool.timeline("1.0", 400)[1] == (starts, "execute")


def test_the_poll_timer_starts_with_the_first_claim():
    pool = Rig("PREEMPT = TotalJobRunTime > 100", timers="")
    pool.run_until(22)
    pool.queue(runtime=1000)
    assert pool.timeline("1.0", 130)[1:] == [(22, "execute"), (127, "evicted")]


@pytest.mark.parametrize(
    "config",
    [
        "",
        "RANK = TARGET.RequestCpus\nPREEMPTION_RANK = TotalJobRunTime",
        STATIC + "START = TotalLoadAvg < 1 || ClockMin > 900",
    ],
)
def test_updates_that_change_nothing_that_is_read_cost_nothing(config, monkeypatch):
    pool = Rig(config, timers="")
    pool.queue(count=5, runtime=10**6)
    pool.run_until(100)
    told = []
    monkeypatch.setattr(type(pool.cycles.negotiator), "update", told.append)
    pool.run_until(4 * 3600)
    assert (told, pool.wiring.wakes < 60) == ([], True)


def answered(seed, slots):
    race = ClaimRace(seed, 100)
    for slot in slots:
        race.send(slot, slot)
    return "".join(race.next_answered() for _ in slots)


def test_claims_are_answered_in_order_with_seed_0_and_a_part_of_them_keeps_its_order():
    assert answered(0, "abcdef") == "abcdef"
    orders = {seed: answered(seed, "abcdef") for seed in range(1, 9)}
    assert len(set(orders.values())) > 4
    assert all(answered(seed, "abcde") == order.replace("f", "") for seed, order in orders.items())


def test_pilots_that_differ_in_numbers_share_one_kind_of_slot():
    pool = Rig("START = time() < Retires", machines=3)
    for number in (1, 2, 3):
        pool.set_attributes(f"n{number}", {"Retires": pool.start + 10 * number})
    pool.run_until(25)
    pool.queue(count=12)
    pool.run_until(29)
    assert {slot[-2:] for job in pool.log.by_job() for slot in pool.log.ran_on(job)} == {"n3"}
    assert len({timer.daemon.whole_slots()[0].slot_config for timer in pool.wiring.machines.values()}) == 1


@pytest.mark.parametrize(
    ("config", "events", "leaves"),
    [
        ("STARTD_NOCLAIM_SHUTDOWN = 700", ["terminated"], 1800),  # it last saw a claim at 900
        ('DAEMON_SHUTDOWN = State == "Unclaimed" && JobStarts > 0 && Cpus == 4', ["terminated"], 1001),
        ("DAEMON_SHUTDOWN = TotalJobRunTime > 10\nMAXJOBRETIREMENTTIME = 3600", ["terminated"], 1001),
        ("DAEMON_SHUTDOWN_FAST = TotalJobRunTime > 10\nMAXJOBRETIREMENTTIME = 3600", ["evicted"], 300),
    ],
)
@pytest.mark.parametrize("shortcuts", [True, False])
def test_a_machine_shuts_itself_down(config, events, leaves, shortcuts):
    pool = Rig(config, timers="", shortcuts=shortcuts)
    pool.queue(runtime=1000)
    assert [event for _, event in pool.timeline("1.0", 2000)[2:]] == events
    assert pool.log.steps()[-1] == (leaves, "slot1@n1", None, None)
    assert (pool.snapshot().slots, pool.codes()) == ([], ["self-shutdown"])


@pytest.mark.parametrize(("connected", "idle"), [(1, [0, 1210]), (0, [1210, 1210]), (None, [0, 0])])
def test_only_connected_slots_notice_the_keyboard(connected, idle):
    pool = Rig(STATIC + ("" if connected is None else f"SLOTS_CONNECTED_TO_KEYBOARD = {connected}"))
    pool.run_until(10)
    with pool.startd("n1") as startd:
        startd.set_keyboard(None, pool.loop.now)
    assert [ad["KeyboardIdle"] for ad in pool.snapshot().slots] == idle
    assert pool.codes() == (["not-set"] if connected is None else [])


def test_the_preempting_owner_is_a_bare_name():
    pool = Rig(
        'RANK = Owner == "bob"\nMAXJOBRETIREMENTTIME = 9999\nNEGOTIATOR_CONSIDER_EARLY_PREEMPTION = true',
        cpus=1,
    )
    pool.queue(runtime=parse("1000"))
    pool.run_until(5)
    pool.queue(owner="bob")
    pool.run_until(10)
    slot = pool.slot("slot1_1@n1")
    assert (slot["PreemptingOwner"], slot["PreemptingUser"]) == ("bob", "bob@example.org")


@pytest.mark.parametrize("is_evaluated", [True, False])
def test_a_start_that_sums_over_many_slots_is_the_same_without_shortcuts(is_evaluated):
    heavy = " + ".join(f'(slot1_{n}_Heavy =?= true && slot1_{n}_Activity =?= "Busy")' for n in range(1, 49))
    config = "STARTD_JOB_ATTRS = Heavy\nSTARTD_SLOT_ATTRS = Activity, Heavy\n"
    config += f"STARTD_EVAL_SLOT_ATTRS = {is_evaluated}\n"
    config += f"START = DynamicSlot =?= true || TARGET.Heavy =!= true || {heavy} < 2"
    runs = []
    for shortcuts in (True, False):
        pool = Rig(config, machines=3, timers=TIMERS, shortcuts=shortcuts)
        for t in range(0, 200, 40):
            pool.run_until(t)
            pool.queue("+Heavy = $(Process) % 2 == 0", 8, f"user{t}", parse("10 + random(60)"))
        pool.run_until(300)
        runs.append((pool.log.jobs, pool.log.steps()))
    assert runs[0] == runs[1]
    assert {event.event for event in runs[0][0]} == {"submit", "execute", "terminated"}
