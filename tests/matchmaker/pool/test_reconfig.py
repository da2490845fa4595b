"""A scenario that changes its configuration as it goes, and names machines by wildcard."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from classad.diagnostics import InputError
from matchmaker.runs.moments import snapshot_at
from matchmaker.runs.reading import open_run
from matchmaker.scenario.simulation import simulate
from matchmaker.scenario.stage import RunRequest
from matchmaker.whatif.compare.outcome import play
from matchmaker.whatif.sweep.points import sweep
from tests.matchmaker.pool.scenarios import MACHINE, write

DUMPS = (Path(__file__).parents[2] / "recorded/dumps").as_posix()
JOBS = '[[submit]]\nowner = "alice"\nfile = "a.sub"\nruntime = 200\n'


def scenario(folder, event, more="", machines=MACHINE):
    text = f'until = 1500\n{machines}{JOBS}{more}[[event]]\nat = 300\naction = "reconfig"\n{event}\n'
    job = "executable = a\naccounting_group = bio\nrequest_memory = 100\nqueue 40"
    return write(folder, {"scenario.toml": text, "a.sub": job, "closed.config": "START = false"})


def running(folder, t):
    return [
        job.get("remotehost").partition("@")[2] for job in snapshot_at(folder, t).jobs if "remotehost" in job
    ]


@pytest.mark.parametrize(
    ("event", "count"),
    [
        ('config = "closed.config"', 0),
        ('config = "closed.config"\nmachine = "node1*"', 2),
        ('settings = { PREEMPT = true, START = "RequestCpus > 1" }', 0),
        ("settings = { MAX_JOBS_RUNNING = 1, CLAIM_WORKLIFE = 0 }", 1),
        ('settings = { SYSTEM_PERIODIC_HOLD = "ProcId < 38" }', 0),
        ('settings = { GROUP_NAMES = "bio", GROUP_QUOTA_bio = 2, CLAIM_WORKLIFE = 0, '
         'CLAIM_PARTITIONABLE_LEFTOVERS = false }', 2),
        ('settings = { DAEMON_LIST = "DEFRAG", DEFRAG_DRAINING_MACHINES_PER_HOUR = 0.001 }', 4),
    ],
)  # fmt: skip
def test_each_daemon_takes_the_new_settings(tmp_path, event, count):
    path = scenario(tmp_path, event)
    summary = simulate(path, out=tmp_path / "run")
    assert (len(running(tmp_path / "run", 299)), len(running(tmp_path / "run", 1290))) == (4, count)
    assert summary == simulate(path, shortcuts=False)


def test_a_stored_run_has_the_configuration_of_each_moment(tmp_path):
    simulate(scenario(tmp_path, 'config = "closed.config"'), out=tmp_path / "run")
    assert [snapshot_at(tmp_path / "run", t).config.is_set("START") for t in (299, 300)] == [False, True]


def test_machines_that_come_later_or_were_down_read_it_too(tmp_path):
    more = '[[machine]]\nname = "late"\ncpus = 1\nmemory = 999\nat = 400\n'
    more += '[[fault]]\nkind = "crash"\nmachine = "node1*"\nat = 100\nuntil = 500\n'
    path = scenario(tmp_path, 'config = "closed.config"', more)
    simulate(path, out=tmp_path / "run")
    assert [slot.get("start") for slot in snapshot_at(tmp_path / "run").slots] == [False] * 3
    with ThreadPoolExecutor(1) as executor:
        (point,) = sweep(RunRequest(str(path)), {}, seeds=1, executor=executor)
    assert point.outcome == play(RunRequest(str(path)))


def test_a_captured_machine_keeps_its_attributes(tmp_path):
    captured = f'[captured]\nslots = "{DUMPS}/condor_status.long"\nruntime = 100\n'
    simulate(scenario(tmp_path, 'config = "closed.config"', machines=captured), out=tmp_path / "run")
    before, after = (
        {slot.get("machine"): slot for slot in snapshot_at(tmp_path / "run", t).slots} for t in (299, 1400)
    )
    assert running(tmp_path / "run", 299) and not running(tmp_path / "run", 1400)
    assert [(ad.get("start"), ad.get("totalmemory")) for ad in after.values()] == [
        (False, ad.get("totalmemory")) for ad in before.values()
    ]


def test_an_event_reaches_every_machine_that_fits(tmp_path):
    drain = '[[event]]\nat = 50\naction = "drain"\nhow = "fast"\nmachine = "node*"\n'
    summary = simulate(scenario(tmp_path, "settings = { A = 1 }", drain), out=tmp_path / "run")
    with open_run(tmp_path / "run") as run:
        assert run.database.execute("SELECT t, event FROM drain_events").fetchall() == [(50, "began")] * 2
    drains, (cores, _) = summary.drains, summary.resources
    assert (drains.count, drains.idle, drains.evictions, drains.work_lost) == (2, 4 * 1450, 4, 4 * 50)
    assert cores.idle == {"draining": pytest.approx(cores.total - cores.used)}


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("", "needs the key config or settings"),
        ('config = "absent"', "absent"),
        ("settings = { NUM_SLOTS = 2 }", "needs a restart"),
        ("settings = { A = [1] }", "a table such as"),
        ('settings = { A = 1 }\nmachine = "gpu*"', "no machine named gpu"),
    ],
)
def test_faults(tmp_path, event, message):
    with pytest.raises(InputError, match=message):
        simulate(scenario(tmp_path, event))
