"""Starting from the dumps of a real pool."""

import shutil
import sqlite3
import zlib
from pathlib import Path

import pytest

from classad.ad import Ad
from classad.config import load_config
from classad.diagnostics import InputError
from classad.formats.files import read_ads, write_ads
from classad.syntax.parser import parse
from matchmaker.pool.captured import RunTimes, load, start_from
from matchmaker.pool.pool import Pool
from matchmaker.runs.moments import snapshot_at
from matchmaker.scenario.simulation import simulate
from matchmaker.snapshot import Snapshot, dump_time

RECORDED = Path(__file__).parents[2] / "recorded"
SLOTS, JOBS, USERPRIO = (
    read_ads(RECORDED / f"dumps/condor_{tool}.long") for tool in ("status", "q", "userprio")
)
NOW = dump_time(SLOTS)
SHOWN = """machine slotid slottype state activity cpus memory disk gpus assignedgpus start rank requirements
    maxjobretirementtime remoteuser accountinggroup currentrank jobid jobstart enteredcurrentactivity loadavg
    opsysandver totalcpus"""


def snapshot(slots=SLOTS, jobs=JOBS, config=""):
    return Snapshot(load_config().with_text(config), NOW, slots, jobs, USERPRIO)


def table(ads, keys):
    return {ad.get("name") or ad.get("globaljobid"): [ad.expr(key) for key in keys] for ad in ads}


def slots_at(pool, t):
    pool.run_until(t)
    return {ad.get("name").removesuffix(".example.org"): ad for ad in pool.snapshot().slots}


def changed(name, ads=SLOTS, **attrs):
    return [ad.updated(attrs) if ad.get("name") == f"{name}.example.org" else ad for ad in ads]


def without(*names):
    return [ad for ad in SLOTS if ad.get("name").removesuffix(".example.org") not in names]


def endings(pool):
    pool.run_until(86400)
    return {
        f"{ad.get('clusterid')}.{ad.get('procid')}": ad.get("completiondate") - NOW for ad in pool.history()
    }


def test_second_0_is_the_pool_that_went_in():
    pool, _ = start_from(snapshot())
    pool.run_until(0)
    shown = pool.snapshot()
    keys = [*SHOWN.split(), "speed", "project", "childcpus", "slot1_state", "slot3_1_remoteowner"]
    assert table(shown.slots, keys) == table(SLOTS, keys)
    keys = sorted({key for ad in (*JOBS, *shown.jobs) for key in ad.flat()} - {"servertime"})
    assert table(shown.jobs, keys) == table(JOBS, keys)
    real = read_ads(RECORDED / "dumps/condor_userprio_modular.long")
    for name, figures in table(real, ["priority", "weightedresourcesused"]).items():
        if "@" in name:
            assert table(shown.userprio, ["priority", "weightedresourcesused"])[name] == pytest.approx(
                figures, 0.05
            )


def test_the_ospool_slots_go_in_and_come_free(public):
    slots = read_ads(public / "ads/ospool-slots.ads")
    pool, assumptions = start_from(Snapshot(load_config(), dump_time(slots), slots))
    pool.run_until(0)
    assert table(pool.snapshot().slots, SHOWN.split()) == table(slots, SHOWN.split())
    assert any("parents the dump lacks (116)" in each.message for each in assumptions)
    pool.run_until(30 * 86400)
    assert [ad.get("state") for ad in pool.snapshot().slots] == ["Unclaimed"] * 143


@pytest.mark.parametrize(
    ("times", "first", "next_on_its_gpu"),
    [
        (RunTimes(), 60, 60 + 102),  # it has run for 51 s
        (RunTimes(runtime=600), 549, 549 + 600),
        (RunTimes(runtime=10), 1, 11),
        (RunTimes(runtime=600, remaining=parse("100 * RequestGPUs")), 100, 700),
        (RunTimes(runtime=parse("Nowhere")), 60, 162),
        (RunTimes([Ad.of({"JobStatus": 4, "JobStartDate": 1, "CompletionDate": 301})]), 249, 549),
    ],
)
def test_run_times(times, first, next_on_its_gpu):
    ended = endings(start_from(snapshot(), times).pool)
    assert (ended["3.0"], ended["3.2"]) == (first, next_on_its_gpu)
    assert not {"2.0", "6.0", "7.0", "8.0"} & ended.keys()


def test_a_run_time_must_be_a_number():
    with pytest.raises(InputError, match="must be a number"):
        start_from(snapshot(), RunTimes(runtime="long"))


def test_it_names_the_policy_that_it_assumed():
    def assumed(config):
        return " ".join(each.message for each in start_from(snapshot(config=config)).assumptions)

    assert "PREEMPT = false" in assumed("")
    assert "PREEMPT =" not in assumed("PREEMPT = TotalJobRunTime > 100")
    assert "Start replaces" in assumed("START = false")


def test_the_configuration_evicts_by_the_real_age():
    pool, _ = start_from(
        snapshot(config='PREEMPT = TotalJobRunTime > 100 && Owner == "carol"'), RunTimes(runtime=999)
    )
    assert "slot3_1@node2" in slots_at(pool, 49)
    assert "slot3_1@node2" not in slots_at(pool, 55)


def test_a_change_adds_to_each_machines_start_and_sets_its_attributes():
    was = snapshot(config="STARTD_ATTRS = Speed, OwnerPresent\nSpeed = 7\nOwnerPresent = true")
    change = 'START = $(START) && TARGET.Owner != "carol"\nOwnerPresent = false\nNUM_CPUS = 99'
    pool = Pool(was.config.with_text(change), NOW)
    assert any("NUM_CPUS does not change" in each.message for each in load(pool, was))
    slots = slots_at(pool, 0)
    assert (slots["slot1@node1"].get("speed"), slots["slot1@node3"].get("ownerpresent")) == (2, False)
    ended = endings(pool)
    assert "5.2" in ended
    assert not {"3.2", "8.0"} & ended.keys()  # node3 still wants only erin


def test_claims_whose_jobs_are_missing_stay_busy():
    pool, _ = start_from(snapshot(jobs=[]), RunTimes(remaining=500))
    assert slots_at(pool, 499)["slot1@node2"].get("remoteuser") == "bob@example.org"
    assert pool.cycles.accountant.usage("alice@example.org") == 6
    assert [ad.get("state") for ad in slots_at(pool, 500).values()].count("Claimed") == 0


def test_such_claims_can_be_evicted():
    pool, _ = start_from(snapshot(jobs=[], config="PREEMPT = true"), RunTimes(remaining=500))
    assert len(slots_at(pool, 10)) == 6


def test_missing_dynamic_slots_hold_their_resources_for_a_while():
    pool, _ = start_from(snapshot(without("slot3_1@node2"), []), RunTimes(runtime=100, remaining=999))
    slots = slots_at(pool, 99)
    assert (slots["slot3@node2"].get("gpus"), slots["slot3_2@node2"].get("assignedgpus")) == (0, "GPU-b")
    parent = slots_at(pool, 100)["slot3@node2"]
    assert (parent.get("cpus"), parent.get("gpus"), parent.expr("availablegpus")) == (
        1,
        1,
        parse("{GPUs_GPU_a}"),
    )


def test_jobs_go_on_without_their_slots_and_slots_without_their_parents():
    assert endings(start_from(snapshot([]), RunTimes(remaining=70)).pool)["4.2"] == 70
    pool, _ = start_from(snapshot(without("slot3@node2")), RunTimes(runtime=100))
    assert slots_at(pool, 0).keys() == slots_at(pool, 999).keys() | {"slot1_1@node1", "slot1_2@node1"}
    assert "3.2" in endings(pool)


@pytest.mark.parametrize(
    ("state", "activity", "soon"),
    [
        ("Claimed", "Suspended", "Claimed"),
        ("Claimed", "Retiring", "Unclaimed"),
        ("Preempting", "Vacating", "Unclaimed"),
        ("Preempting", "Killing", "Unclaimed"),
    ],
)
def test_other_activities_go_on(state, activity, soon):
    slots = changed("slot1@node2", State=state, Activity=activity)
    pool, _ = start_from(snapshot(slots), RunTimes(runtime=999))
    assert slots_at(pool, 0)["slot1@node2"].get("activity") == activity
    assert slots_at(pool, 6)["slot1@node2"].get("state") == soon
    assert {"5.0", "5.1", "5.2"} <= endings(pool).keys()


def test_a_defrag_drain_ends_and_the_machine_takes_jobs_again():
    slots = SLOTS
    for name in ("slot1@node1", "slot1_1@node1", "slot1_2@node1"):
        phase = {"Activity": "Retiring"} | ({} if "_" in name else {"State": "Drained"})
        drain = {"Draining": True, "DrainReason": "Defrag cm", "Requirements": False}
        slots = changed(name, slots, MaxJobRetirementTime=9999, **drain, **phase)
    pool, _ = start_from(snapshot(slots), RunTimes(remaining=100))
    assert slots_at(pool, 99)["slot1@node1"].get("state") == "Drained"
    parent = slots_at(pool, 400)["slot1@node1"]
    assert (parent.get("state"), parent.expr("requirements")) == ("Unclaimed", SLOTS[0].expr("requirements"))


def test_shortcuts_change_nothing():
    def played(shortcuts):
        seen = []
        config = "PREEMPT = TotalJobRunTime > 70 && Speed > 1\nSTART = $(START) && KeyboardIdle > 0"
        pool, _ = start_from(snapshot(config=config), observer=seen.append, shortcuts=shortcuts)
        pool.run_until(400)
        return [
            (each.time, each.event, each.cluster, each.proc, each.attempt)
            for got in seen
            for each in got.jobs
        ]

    events = played(True)
    assert events == played(False)
    assert any(event[1] == "evicted" for event in events)


@pytest.fixture
def scenario(tmp_path):
    (folder := tmp_path / "my pool").mkdir()
    secret = {"Environment": "KEY=hunter2", "ClaimId": "<10.0.0.1:1>#1#2#hunter2"}
    for name, ads in (("slots", SLOTS), ("jobs", JOBS)):
        (folder / f"{name}.ads").write_text("".join(write_ads(ad.updated(secret) for ad in ads)))
    (folder / "pool.config").write_text("CLAIM_WORKLIFE = 0\n")
    (path := tmp_path / "s.toml").write_text(
        'until = "1h"\n[captured]\nfolder = "my pool"\nruntime = "10m"\n'
    )
    return path


def test_a_stored_run_opens_alone_and_holds_no_secrets(scenario, tmp_path):
    summary = simulate(scenario, out=tmp_path / "run")
    assert summary.statuses == {"completed": 9, "held": 2, "idle": 2}
    assert not any("CLAIM_WORKLIFE" in each.message for each in summary.warnings)
    shutil.rmtree(tmp_path / "my pool")
    first = snapshot_at(tmp_path / "run", 0)
    assert (first.now, table(first.slots, SHOWN.split())) == (NOW + 1, table(SLOTS, SHOWN.split()))
    assert len(snapshot_at(tmp_path / "run", 700).jobs) == 6
    database = sqlite3.connect(tmp_path / "run/run.sqlite")
    blocks = database.execute("SELECT data FROM ads UNION ALL SELECT data FROM versions").fetchall()
    database.close()
    text = b"".join(zlib.decompress(data) for (data,) in blocks)
    assert b"node1" in text
    assert b"hunter2" not in text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "needs one of"),
        ('folder = "nowhere"', "there is no folder"),
        ('folder = "."', "no slots and no jobs"),
        ('slots = "nowhere"', "nowhere"),
    ],
)
def test_faults(scenario, matchmaker, keys, message):
    scenario.write_text(f"until = 9\n[captured]\n{keys}\n")
    outcome = matchmaker("simulate", scenario)
    assert (outcome.status, message in outcome.err, "Traceback" in outcome.err) == (2, True, False)


@pytest.mark.parametrize(
    ("remedy", "longest"),
    [
        ("DAEMON_LIST = DEFRAG\nDEFRAG_DRAINING_MACHINES_PER_HOUR = 6", 15),
        ("DAEMON_LIST = DEFRAG\nDEFRAG_DRAINING_MACHINES_PER_HOUR = 6\nMAXJOBRETIREMENTTIME = 9999", 40),
        (
            "ALLOW_PSLOT_PREEMPTION = true\nPREEMPTION_REQUIREMENTS = RemoteUserPrio > 2 * SubmitterUserPrio",
            10,
        ),
    ],
)
def test_remedies_for_the_recorded_wide_job(remedy, longest):
    case = RECORDED / "field-cases/wide-job-starves"
    slots, jobs, history = (read_ads(case / f"{name}.ads") for name in ("slots", "jobs", "history"))

    def wait(text):
        config = load_config([case / "pool.config"]).with_text(text)
        pool, _ = start_from(Snapshot(config, dump_time(slots), slots, jobs), RunTimes(history))
        pool.set_user("bob", factor=1)
        pool.run_until(600)
        (wide,) = [ad for ad in pool.history() if ad.get("owner") == "bob"]
        return wide.get("jobstartdate") - pool.start

    assert wait(remedy) <= longest < 55 < wait("") < 90  # the real one waited another 68 s


def test_a_machine_does_not_copy_the_spellings_of_the_whole_dump():
    others = {f"gpus_gpu_{n}": f"GPUs_GPU_{n}" for n in range(5000)}
    slots = [Ad(ad.attrs, ad.base, {**ad.names, **others}) for ad in SLOTS]
    pool, _ = start_from(snapshot(slots))
    assert max(len(ad.names) for ad in pool.snapshot().slots) < 1000
