"""condor_defrag, pilots and daily patterns."""

from pathlib import Path

import pytest

from classad.ad import Ad
from classad.config import load_config
from classad.diagnostics import InputError
from matchmaker.pool.behaviour import Behaviour
from matchmaker.pool.pool import Pool
from matchmaker.scenario.player import Player
from matchmaker.scenario.sources import Sources
from matchmaker.scenario.stage import RunRequest

EXAMPLE = Path(__file__).parents[3] / "examples/wide-jobs"
BASE = "DAEMON_LIST = $(DAEMON_LIST), defrag\nMAXJOBRETIREMENTTIME = 9999999\n"
RATE = "DEFRAG_DRAINING_MACHINES_PER_HOUR"


def busy_pool(settings, machines=14, jobs=None, runtime=999_999):
    pool = Pool(load_config().with_text(BASE + settings))
    for n in range(machines):
        pool.add_machine(f"n{n}", 2, 1000 + n)
    pool.submit_ads([Ad.of({})] * (jobs or 2 * machines), "alice", Behaviour(runtime))
    return pool


def draining(pool, t):
    pool.run_until(t)
    return [name for name, timer in pool.wiring.machines.items() if timer.daemon.is_draining]


@pytest.mark.parametrize(
    ("settings", "counts"),
    [
        (f"{RATE} = 6", {1: 1, 600: 1, 601: 2, 3601: 7}),
        (f"{RATE} = 8", {3600: 6, 3601: 9}),
        (f"{RATE} = 1", {3600: 0, 3601: 1, 7201: 2}),
        (f"{RATE} = 0.5", {86400: 0, 86401: 12}),
        (f"{RATE} = 12\nDEFRAG_MAX_CONCURRENT_DRAINING = 3", {1: 2, 601: 4, 9000: 4}),
        (f"{RATE} = 12\nDEFRAG_MAX_CONCURRENT_DRAINING = 0", {9000: 0}),
        (f"{RATE} = 12\nDEFRAG_INTERVAL = 0", {9000: 0}),
        (f"{RATE} = 12\nDEFRAG_INTERVAL = 3601", {9000: 0}),
        (f"{RATE} = 12\nDEFRAG_REQUIREMENTS = TotalMemory < 1003", {9000: 3}),
        (f"{RATE} = 12\nDEFRAG_WHOLE_MACHINE_EXPR = TotalMemory > 1004", {9000: 5}),
        (f"{RATE} = 12\nDEFRAG_WHOLE_MACHINE_EXPR = Cpus == 1 || false", {9000: 0}),  # a dynamic slot counts
        (
            f"{RATE} = 12\nDEFRAG_WHOLE_MACHINE_EXPR = TotalMemory > 1011\nDEFRAG_MAX_WHOLE_MACHINES = 2",
            {9000: 0},
        ),
    ],
)
def test_how_many_drain(settings, counts):
    pool = busy_pool(settings)
    assert {t: len(draining(pool, t)) for t in counts} == counts


def test_rank_chooses_and_only_its_own_drains_are_cancelled():
    pool = busy_pool(f"{RATE} = 6\nDEFRAG_RANK = TARGET.TotalMemory\nDEFRAG_CANCEL_REQUIREMENTS = true", 4)
    pool.run_until(0)
    pool.drain("n0")
    assert [draining(pool, t) for t in (1, 601, 1201)] == [["n0", "n3"], ["n0", "n2"], ["n0", "n3"]]


def test_an_empty_machine_resumes_at_its_next_update_and_is_left_alone():
    pool = busy_pool(f"{RATE} = 6", 1, runtime=100)
    assert [draining(pool, t) for t in (299, 300, 601)] == [["n0"], [], []]


@pytest.mark.parametrize(("schedule", "evicted"), [("graceful", 0), ("Quick", 2), ("fast", 2)])
def test_the_schedule(schedule, evicted):
    pool = busy_pool(f"{RATE} = 6\nDEFRAG_DRAINING_SCHEDULE = {schedule}", 1)
    pool.run_until(20)
    assert sum("numvacates" in job for job in pool.snapshot().jobs) == evicted


@pytest.mark.parametrize("setting", ["DEFRAG_DRAINING_SCHEDULE = slow", f"{RATE} = -1", "DEFRAG_RANK = 1 +"])
def test_a_bad_setting_is_shown_at_its_line(setting):
    with pytest.raises(InputError) as caught:
        busy_pool(setting)
    assert caught.value.diagnostic.location.line == 3


@pytest.mark.parametrize(
    ("text", "warns"), [("", False), (f"{RATE} = 1", True), (BASE, True), (f"{BASE}{RATE} = 1", False)]
)
def test_settings_that_drain_nothing_get_a_warning(text, warns):
    assert [each.code for each in Pool(load_config().with_text(text)).warnings] == ["defrag-idle"] * warns


@pytest.mark.parametrize("half", ["starved", "cured"])
def test_the_example_holds_and_its_page_has_its_figures(matchmaker, half):
    outcome = matchmaker("simulate", EXAMPLE / f"{half}.toml")
    assert (outcome.status, outcome.err) == (0, "")
    assert outcome.out.partition(": ")[2].split()[0] in (EXAMPLE / "README.md").read_text("utf-8")


def test_the_example_lints_clean(matchmaker):
    files = [EXAMPLE / name for name in ("pool.config", "defrag.config", "narrow.sub", "wide.sub")]
    assert matchmaker("lint", *files).status == 0


def play(tmp_path, text, config=""):
    (path := tmp_path / "s.toml").write_text(
        f'until = "9d"\nconfig = "c"\n[[machine]]\nname = "m{{n}}"\ncpus = 1\nmemory = 9000\n{text}'
    )
    (tmp_path / "c").write_text(config)
    (tmp_path / "j").write_text("executable = x\nqueue\n")
    return Player(RunRequest(str(path)), Sources()).begin(lambda records: None).pool


def values(pool, t, key):
    pool.run_until(t)
    return {ad.get("machine"): ad.get(key) for ad in pool.snapshot().slots}


def test_pilots_come_and_go(tmp_path):
    pool = play(
        tmp_path,
        'count = 2\nat = 10\nevery = 50\nlifetime = 100\naway = 30\nattrs = {End = "time() + Lifetime"}',
    )
    seen = [
        {name: end - pool.start for name, end in values(pool, t, "end").items()} for t in (9, 60, 110, 140)
    ]
    assert seen == [{}, {"m1": 110, "m2": 160}, {"m2": 160}, {"m1": 240, "m2": 160}]


def test_a_job_outlives_its_pilots(tmp_path):
    pool = play(tmp_path, 'lifetime = 600\naway = 0\n[[submit]]\nowner = "a"\nfile = "j"\nruntime = 900')
    pool.run_until(1900)
    assert pool.snapshot().jobs[0].get("numjobstarts") == 4


def test_a_pattern_runs_over_midnight_and_reaches_late_machines(tmp_path):
    daily = '[[daily]]\nmachine = "m*"\ndays = "thu"\nbegins = "22h"\nlasts = "4h"\n'
    daily += "attrs = {Open = true}\notherwise = {Open = false}"
    pool = play(tmp_path, f"count = 2\nevery = 60\n{daily}")  # it starts on a Friday
    assert values(pool, 60, "open") == {"m1": True, "m2": True}
    assert [values(pool, hour * 3600, "open")["m2"] for hour in (2, 23, 6 * 24 + 22)] == [False, False, True]


def test_an_owner_takes_the_desktop_back(tmp_path):
    daily = '[[daily]]\nmachine = "m1"\nbegins = "9h"\nlasts = "8h"\nkeyboard = true'
    policy = "START = KeyboardIdle > 900\nPREEMPT = KeyboardIdle < 60"
    pool = play(tmp_path, f'{daily}\n[[submit]]\nowner = "a"\nfile = "j"\nruntime = "10h"', policy)
    assert [values(pool, hour * 3600, "keyboardidle")["m1"] for hour in (0, 12, 18)] == [7 * 3600, 0, 3600]
    (job,) = pool.snapshot().jobs
    assert 0 <= job.get("lastvacatetime") - pool.start - 9 * 3600 <= 5
    assert job.get("jobcurrentstartdate") - pool.start - 17 * 3600 == 1200  # the first update after 900 s


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("away = 5", "needs a lifetime"),
        ('[[daily]]\nmachine = "x*"\nbegins = 0\nlasts = 1\nkeyboard = true', "no machine's name fits"),
        ('[[daily]]\nmachine = "m1"\nbegins = "25h"\nlasts = 1\nkeyboard = true', "time of day"),
        ('[[daily]]\nmachine = "m1"\nbegins = 0\nlasts = 1', "needs attrs"),
    ],
)
def test_faults(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        play(tmp_path, text)
