"""At any moment, a stored run's ads are those that the live pool had.

If this fails after a change to a daemon: an attribute that now moves with the clock, or with other slots,
needs a formula in `startd/versions.py` or `accounting/versions.py`. A change to a job must pass through
`Jobs.write`, `count_as` or `look_ahead`, and one to a slot through `Machine.touch`.
"""

import random
from pathlib import Path

import pytest

from classad.formats.old import write_old
from matchmaker.runs import versions
from matchmaker.runs.moments import history_at, snapshot_of
from matchmaker.runs.reading import open_run
from matchmaker.scenario.player import Player
from matchmaker.scenario.simulation import simulate
from matchmaker.scenario.sources import Sources
from matchmaker.scenario.stage import RunRequest
from tests.matchmaker.pool.scenarios import write

DUMPS = (Path(__file__).parents[2] / "recorded/dumps").as_posix()
UNTIL = 2400
POLICIES = [
    "WANT_SUSPEND = true\nSUSPEND = Typing =?= true\nCONTINUE = Typing =!= true",
    "PREEMPT = TotalJobRunTime > 400\nMAXJOBRETIREMENTTIME = 500\nWANT_VACATE = true",
    'NUM_SLOTS = 3\nRANK = TARGET.Owner == "bob"\nMAXJOBRETIREMENTTIME = 90\n'
    "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION = true",
    "STARTD_SLOT_ATTRS = State, RemoteOwner, TotalJobRunTime\nSTARTD_EVAL_SLOT_ATTRS = false",
    "STARTD_SLOT_ATTRS = Cpus, Age\nAge = time() - EnteredCurrentState\nSTARTD_ATTRS = Age\n"
    "STARTD_EVAL_SLOT_ATTRS = true",
    "STARTD_PARTITIONABLE_SLOT_ATTRS = Owner, JobStart\nSTARTD_JOB_ATTRS = Owner",
    "DAEMON_LIST = DEFRAG\nDEFRAG_INTERVAL = 200\nDEFRAG_DRAINING_MACHINES_PER_HOUR = 20\n"
    "MAXJOBRETIREMENTTIME = 300",
    "GROUP_NAMES = bio, bio.a\nGROUP_QUOTA_bio = 4\nGROUP_QUOTA_bio.a = 2\nGROUP_ACCEPT_SURPLUS = true",
    "UPDATE_INTERVAL = 47\nPRIORITY_HALFLIFE = 300\nCLAIM_WORKLIFE = 200",
    "STARTD_LATCH_EXPRS = Typing\nSTART = JobBusyTimeAvg =!= 1 && RecentJobDurationCount =!= 99",
    "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && time() - JobCurrentStartDate > 350\n"
    "SYSTEM_PERIODIC_RELEASE = NumHolds < 2",
]
COMMANDS = [
    "accounting_group = bio.a",
    "max_idle = 2",
    "max_retries = 1",
    "request_gpus = 1",
    "keep_claim_idle = 100",
    "leave_in_queue = time() - CompletionDate < 200",
    "want_graceful_removal = true",
    "request_cpus = 1 + $(Process) % 2",
    'arguments = "$$(Name)"',
    "universe = local",
]
HAPPENINGS = [
    '[[event]]\nat = {t}\naction = "set"\nmachine = "node1"\nattrs = {{ Typing = true, Rack = 7 }}',
    '[[event]]\nat = {t}\naction = "drain"\nmachine = "node2"\nresume = true',
    '[[event]]\nat = {t}\naction = "hold"\njob = "1"\n[[event]]\nat = {later}\naction = "release"\njob = "1"',
    '[[event]]\nat = {t}\naction = "qedit"\njob = "1"\nattrs = {{ JobPrio = 3, Note = 1.0 }}',
    '[[event]]\nat = {t}\naction = "remove"\njob = "1.1"',
    '[[event]]\nat = {t}\naction = "reconfig"\nconfig = "later.config"',
    '[[event]]\nat = {t}\naction = "reconfig"\nmachine = "node?"\nsettings = {{ UPDATE_INTERVAL = 700 }}',
    '[[fault]]\nkind = "crash"\nmachine = "node3"\nat = {t}\nuntil = {later}',
    '[[fault]]\nkind = "unreachable"\nmachine = "node4"\nat = {t}',
    '[[fault]]\nkind = "input"\nmachine = "node1"\nat = {t}\nuntil = {later}\nafter = 40',
    '[[machine]]\nname = "pilot"\ncpus = 2\nmemory = 4096\nat = {t}\nlifetime = 500\naway = 100\n'
    'attrs = {{ Ends = "time() + Lifetime" }}',
    f'[captured]\nslots = "{DUMPS}/condor_status.long"\nuserprio = "{DUMPS}/condor_userprio.long"\n'
    f"runtime = 300",
]


def random_scenario(draw, folder):
    tables = [
        f'until = {UNTIL}\nseed = {draw.randrange(99)}\nconfig = ["pool.config"]',
        '[[schedd]]\nname = "other"\n[[user]]\nname = "bob"\nfactor = 10',
        '[[machine]]\nname = "node{n}"\ncount = 4\ncpus = 3\nmemory = 8192\ngpu = { count = 1 }',
    ]
    files = {"pool.config": "\n".join(draw.sample(POLICIES, 3))}
    files["later.config"] = "\n".join(draw.sample([each for each in POLICIES if "NUM_SLOTS" not in each], 3))
    for owner, more in (("alice", "times = 3"), ("bob", 'at = 200\ntimes = 2\nschedd = "other"')):
        files[f"{owner}.sub"] = "\n".join(["executable = a", *draw.sample(COMMANDS, 3), "queue 7"])
        tables.append(
            f'[[submit]]\nowner = "{owner}"\nfile = "{owner}.sub"\nevery = 330\n{more}\nvacate_delay = 30\n'
            'runtime = "random(600)"\nexit_code = "random(2)"\nmemory = "20 + random(50)"'
        )
    for happening in draw.sample(HAPPENINGS, 5):
        t = draw.randrange(1, 900)
        tables.append(happening.format(t=t, later=t + draw.randrange(1, 900)))
    return write(folder, {**files, "scenario.toml": "\n".join(tables)})


def lines(ads, *keys):
    return {tuple(map(ad.get, keys)): set(write_old(ad).splitlines()) for ad in ads}


def assert_same(stored, live, t, *keys):
    stored, live = lines(stored, *keys), lines(live, *keys)
    assert stored.keys() == live.keys(), t
    for name in live:
        assert stored[name] - live[name] == live[name] - stored[name], (t, name, stored[name] ^ live[name])


def check(scenario, out, moments):
    simulate(scenario, out=out)
    finished = []
    pool = Player(RunRequest(str(scenario)), Sources()).begin(lambda new: finished.extend(new.finished)).pool
    with open_run(out) as run:
        for t in moments:
            pool.run_until(t)
            stored, live = snapshot_of(run, t), pool.snapshot()
            assert_same(stored.slots, live.slots, t, "name")
            assert_same(stored.jobs, live.jobs, t, "globaljobid")
            assert_same(stored.userprio, live.userprio, t, "name")
    assert_same(history_at(out, moments[-1]), finished, moments[-1], "globaljobid")


@pytest.mark.parametrize("seed", range(8))
def test_stored_ads_equal_the_live_ones(seed, tmp_path, monkeypatch):
    if seed % 2:  # many blocks and checkpoints
        monkeypatch.setattr(versions, "IN_A_BLOCK", 20)
        monkeypatch.setattr(versions, "BETWEEN_CHECKPOINTS", 20)
        monkeypatch.setattr(versions, "_FOR_EACH_AD", 1)
        monkeypatch.setattr("matchmaker.pool.pool._BATCH", 10)
    draw = random.Random(seed)
    moments = sorted([*draw.sample(range(1200), 4), *draw.sample(range(1200, UNTIL), 2)])
    check(random_scenario(draw, tmp_path), tmp_path / "run", moments)
