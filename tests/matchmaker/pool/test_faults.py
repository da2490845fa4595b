"""Faults in a scenario, and the incidents that a run finds from its events."""

import json

import pytest

from classad.diagnostics import InputError
from matchmaker.runs.events import EventFilter, events
from matchmaker.runs.moments import history_at, snapshot_at
from matchmaker.runs.reading import open_run
from matchmaker.runs.summary import summary_of
from matchmaker.scenario.simulation import simulate
from tests.matchmaker.pool.scenarios import write


def table(name, /, **keys):
    return f"[[{name}]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def fault(kind, **keys):
    return table("fault", kind=kind, **keys)


def jobs(runtime="20m", owner="ada", file="a.sub", **keys):
    return table("submit", owner=owner, file=file, runtime=runtime, **keys)


@pytest.fixture
def play(tmp_path):
    """Plays some tables on machines n1, n2 and so on, and stores the run."""

    def play(*tables, machines=1, cpus=1, count=1, submit="", config="", until="3h", **options):
        pool = table("machine", name="n{n}", count=machines, cpus=cpus, memory="64GB")
        files = {
            "scenario.toml": f"until = '{until}'\nconfig = 'pool.config'\n{pool}{''.join(tables)}",
            "pool.config": config,
            "a.sub": f"executable = a\n{submit}\nqueue {count}\n",
        }
        return simulate(write(tmp_path, files), out=tmp_path / "run", **options)

    def job_events():
        with open_run(tmp_path / "run") as run:
            return list(events(run, EventFilter(["job"])))

    play.run, play.events = tmp_path / "run", job_events
    play.timeline = lambda: [(event["t"], event["event"]) for event in job_events()][2:]
    return play


def warned(summary, code):
    return [warning.message for warning in summary.warnings if warning.code == code]


# The job starts at 0, and its starter reports at 8, 308, 608 and 908. The machine goes at 1000.
LOST = [(1293, "disconnected"), (3328, "reconnect_failed"), (3328, "evicted")]


@pytest.mark.parametrize(
    ("kind", "until", "submit", "expected"),
    [
        ("crash", 99999, "", LOST),
        ("unreachable", 99999, "", LOST),
        ("unreachable", 1200, "", [(3600, "terminated")]),
        ("unreachable", 1400, "", [LOST[0], (1409, "reconnected"), (3600, "terminated")]),
        ("crash", 1400, "", [LOST[0], (1409, "reconnect_failed"), (1409, "evicted"), (1560, "execute")]),
        ("unreachable", 3400, "", [*LOST, (3660, "execute")]),
        (
            "unreachable",
            4000,
            "job_lease_duration = 7200",
            [LOST[0], (4157, "reconnected"), (4157, "terminated")],
        ),
        ("unreachable", 1200, "job_lease_duration = 60", [LOST[0], (1293, "reconnect_failed")]),
        ("crash", 99999, "job_lease_duration = 0", [(1293, "reconnect_failed"), (1293, "evicted")]),
    ],
)
def test_a_job_on_a_machine_that_vanishes(play, kind, until, submit, expected):
    play(jobs("1h"), fault(kind, machine="n1", at=1000, until=until), submit=submit)
    assert play.timeline()[: len(expected)] == expected


def test_a_job_removed_meanwhile_leaves_when_its_shadow_is_done(play):
    remove = table("event", at=1100, action="remove", job="1.0")
    play(jobs("1h"), fault("unreachable", machine="n1", at=1000, until=1400), remove)
    assert play.timeline()[1:] == [(1409, "reconnected"), (1409, "evicted"), (1409, "aborted")]
    play(jobs("1h"), fault("crash", machine="n1", at=1000), remove)
    assert play.timeline() == [*LOST, (3328, "aborted")]


def test_stale_ads_draw_matches_until_the_collector_drops_them(play):
    play(
        jobs(60, at=1100),
        fault("crash", machine="n1", at=1000),
        machines=2,
        config='NEGOTIATOR_PRE_JOB_RANK = Machine == "n1"',
    )
    assert [(event["t"], event["slot"]) for event in play.events() if event["event"] == "execute"] == [
        (2720, "slot1_1@n2")
    ]
    assert [len(snapshot_at(play.run, t).slots) for t in (2699, 2700)] == [2, 1]


def test_htcondor_reads_the_events_of_a_lost_connection(play, classad2):
    import htcondor2

    outages = [
        fault("unreachable", machine="n1", at=at, until=at + long) for at, long in ((100, 600), (2000, 5000))
    ]
    play(jobs("1h"), *outages)
    logged = list(htcondor2.JobEventLog(str(play.run / "events.log")).events(0))
    assert [int(event.type) for event in logged] == [0, 1, 22, 23, 22, 24, 4, 1, 5]
    assert {event["StartdName"] for event in logged[2:6]} == {"slot1_1@n1"}
    assert "JobLeaseDuration (2400 seconds) expired" in logged[5]["Reason"]


@pytest.mark.parametrize("seed", range(2))
def test_shortcuts_change_nothing_and_no_job_is_mislaid(play, seed):
    tables = [
        jobs("100 + random(900)", every="10m", times=6, memory=10),
        jobs("random(2000)", "bob", at=500),
        fault("crash", machine="n1", at=300 + seed * 397, until=900 + seed * 2400),
        *(fault("unreachable", machine="n2", at=at, until=at + 200 + seed * 600) for at in (5, 1000, 2000)),
        *(fault(kind, chance=0.1) for kind in ("exit", "input", "output")),
        table("event", at=1100, action="vacate", job="2"),
    ]
    config = """SYSTEM_PERIODIC_RELEASE = true\nCLAIM_WORKLIFE = 600
        RANK = Owner == "bob"\nPOLLING_INTERVAL = 30
        WANT_SUSPEND = true\nSUSPEND = time() % 1000 < 100\nCONTINUE = time() % 1000 >= 100"""
    options = {"machines": 3, "cpus": 2, "count": 4, "config": config, "seed": seed, "until": "5h"}
    options["submit"] = f"job_lease_duration = {(2400, 500)[seed % 2]}"
    plain, plain_events = play(*tables, shortcuts=False, **options), play.events()
    assert (play(*tables, **options), play.events()) == (plain, plain_events)
    assert plain.statuses == {"completed": 28}


@pytest.mark.parametrize(("kind", "code", "starts", "t"), [("input", 13, 0, 1), ("output", 12, 1, 1200)])
def test_a_transfer_that_fails_holds_the_job(play, kind, code, starts, t):
    play(jobs(), fault(kind, errno=28))
    (job,) = snapshot_at(play.run, None).jobs
    keys = ("jobstatus", "holdreasoncode", "holdreasonsubcode", "numjobstarts", "numholds")
    assert [job.get(key) for key in keys] == [5, code, 28, starts, 1]
    assert [(event["t"], event["event"]) for event in play.events()][-2:] == [(t, "evicted"), (t, "held")]


def test_a_fault_holds_from_its_start_to_its_repair(play):
    play(jobs(10, every=1000, times=4), fault("exit", at=900, until=2900, exit_code=7))
    assert [job.get("exitcode") for job in history_at(play.run)] == [0, 7, 7, 0]


def test_luck_goes_by_seed_job_and_attempt_and_not_by_policy(play):
    def starts(lasting=False, **options):
        play(
            jobs(5),
            fault("exit", chance=0.3, lasting=lasting),
            count=100,
            submit="max_retries = 9",
            **options,
        )
        return {job.get("procid"): job.get("numjobstarts") for job in history_at(play.run)}

    luck = starts(machines=4)
    assert luck == starts(cpus=7, config="CLAIM_WORKLIFE = 0") != starts(machines=4, seed=1)
    assert 15 < sum(count > 1 for count in luck.values()) < 45
    assert set(starts(True, cpus=20).values()) == {1, 10}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (fault("crash"), "needs the key machine"),
        (fault("crash", machine="n1", chance=0.5), "takes no chance"),
        (fault("exit", machine="m*"), "no machine is named m*"),
        (fault("exit", chance=5), "from 0 to 1"),
        (fault("exit", at=5, until=5), "must come after"),
        (fault("crash", machine="n1") * 2, "out of reach already"),
    ],
)
def test_a_bad_fault_is_refused_at_its_line(play, text, message):
    with pytest.raises(InputError, match=message) as refused:
        play(text)
    assert refused.value.diagnostic.location.line > 7


@pytest.mark.parametrize("kind", ["exit", "input"])
@pytest.mark.parametrize("workload", [{"count": 100}, {"count": 1}], ids=["one cluster", "single jobs"])
def test_a_black_hole_is_named_and_its_jobs_are_counted(play, kind, workload):
    again = {"every": 5, "times": 100} if workload["count"] == 1 else {}
    summary = play(jobs(**again), fault(kind, machine="n2"), machines=4, cpus=4, **workload)
    eaten = summary.pool.failed + summary.statuses.get("held", 0)
    (message,) = warned(summary, "black-hole")
    assert eaten > 50 and message.startswith(f"n2 is a black hole: it ate {eaten} jobs")
    assert summary_of(play.run) == summary


def test_two_black_holes_are_both_found_and_reported(play, matchmaker, tmp_path):
    broken = fault("exit", machine=["n2", "n5"], until="2h")
    summary = play(jobs("600 + random(1200)"), broken, machines=8, cpus=4, count=600)
    assert sorted(message[:2] for message in warned(summary, "black-hole")) == ["n2", "n5"]
    assert matchmaker("report", play.run, "-out", tmp_path / "page.html").status == 0
    assert "n5 is a black hole: it ate" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    "tables",
    [
        [jobs(1)],
        [jobs(1, exit_code=1)],
        [jobs(1), fault("exit", chance=0.9)],
        [jobs(), fault("exit", chance=0.8)],
        [jobs(20), fault("exit", at=100, until=130)],
        [jobs("ProcId == 0 ? 100 : 9000"), jobs(1, at=10, exit_code=1)],
        [jobs(5), fault("input", jobs="ProcId % 20 == 0")],
    ],
    ids=[
        "short",
        "all fail",
        "most fail",
        "most die young",
        "all machines",
        "a bad cluster",
        "bad jobs, retried",
    ],
)
def test_no_sound_machine_is_blamed(play, tables):
    summary = play(
        *tables, machines=4, cpus=2, count=300, config="SYSTEM_PERIODIC_RELEASE = true", until="2h"
    )
    assert warned(summary, "black-hole") == []


def test_a_bad_cluster_that_runs_only_on_the_one_free_machine_blames_nobody(play, tmp_path):
    (tmp_path / "good.sub").write_text("executable = a\nqueue 15\n", encoding="utf-8")
    summary = play(jobs("2h", file="good.sub"), jobs(1, at=100, exit_code=1), machines=4, cpus=4, count=100)
    assert (summary.pool.failed, warned(summary, "black-hole")) == (100, [])


@pytest.mark.parametrize(
    ("submit", "config", "codes"),
    [
        ("on_exit_remove = ExitCode == 0", "", ["restart-loop"]),
        ("", "PREEMPT = TotalJobRunTime > 200", ["restart-loop"]),
        ("on_exit_hold = true\nperiodic_release = true", "", ["hold-loop"]),
        (
            "periodic_hold = true\nperiodic_release = true\nrequirements = false",
            "",
            ["hold-loop", "fits-no-machine"],
        ),
        ("max_retries = 15", "", []),
        ("on_exit_hold = true\nperiodic_release = NumHolds < 15", "", []),
    ],
)
def test_a_job_that_loops_is_reported_and_one_that_came_to_rest_is_not(play, submit, config, codes):
    summary = play(jobs(300, exit_code=1), submit=submit, config=config)
    assert [warning.code for warning in summary.warnings] == codes
    assert all("job 1.0 of ada" in warning.message for warning in summary.warnings[:1])
