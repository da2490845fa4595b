import json
import math
import re
import shutil
import sqlite3
import subprocess
import zlib
from contextlib import closing
from itertools import product
from pathlib import Path

import pytest

from classad.ad import Ad
from classad.config import files
from classad.diagnostics import InputError
from classad.formats.old import write_old
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from matchmaker.output.sqlite import SqlColumn, SqlTable
from matchmaker.pool import pool
from matchmaker.runs import schema
from matchmaker.runs.events import events
from matchmaker.runs.moments import history_at, snapshot_at
from matchmaker.runs.packing import pack, unpack
from matchmaker.runs.reading import open_run
from matchmaker.runs.summary import Waits, summary_of
from matchmaker.scenario.simulation import simulate
from matchmaker.traces.jobs import ImportCounts
from matchmaker.traces.reading import read_trace
from schedd.eventlog import EVENTS, log_text
from schedd.records import Attempt, JobEvent, JobFacts
from tests.matchmaker.pool.scenarios import BUSY, MACHINE, write

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/stored-run.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A stored run that has moved, and whose inputs have gone."""
    folder = tmp_path_factory.mktemp("busy")
    summary = simulate(write(folder / "inputs", BUSY), out=folder / "first", keep=[350])
    shutil.rmtree(folder / "inputs")
    return (folder / "first").rename(folder / "a run?#%41"), summary


@pytest.fixture
def run(busy):
    return busy[0]


def altered(run, folder, sql):
    shutil.copy(run / schema.DATABASE, folder)
    with closing(sqlite3.connect(folder / schema.DATABASE)) as database:
        database.executescript(sql)
    return folder


def texts(snapshot):
    return [list(map(write_old, ads)) for ads in (snapshot.slots, snapshot.jobs, snapshot.userprio)]


def all_events(folder):
    with open_run(folder) as stored:
        return list(events(stored))


def test_any_moment_opens_with_no_file_at_hand(run, monkeypatch):
    monkeypatch.setattr(files, "_read", None)
    assert "Suspended" in [slot.get("activity") for slot in snapshot_at(run, "5m51s").slots]


def test_keeping_storing_and_ending_early_change_nothing(busy, tmp_path):
    scenario = write(tmp_path, BUSY)
    assert simulate(scenario) == busy[1] == summary_of(busy[0])
    simulate(scenario, out=tmp_path / "run", until=1000, keep=range(1, 1000, 77))
    short, whole = ([e for e in all_events(run) if e["t"] < 1000] for run in (tmp_path / "run", busy[0]))
    assert short == whole


def test_history_at_any_moment(run):
    ends = [e for e in all_events(run) if e.get("event") in ("terminated", "aborted")]
    for t in (0, ends[2]["t"] - 1, ends[2]["t"], 1200, 1800):
        jobs = [f"{ad.get('clusterid')}.{ad.get('procid')}" for ad in history_at(run, t)]
        assert jobs == [event["job"] for event in reversed(ends) if event["t"] <= t]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 99", "needs a later"),
        ("PRAGMA application_id = 0", "never finished"),
        ("DROP TABLE ads", "damaged"),
        ("UPDATE ads SET data = x'00'", "damaged"),
        ("UPDATE inputs SET json = '7'", "damaged"),
        ("DELETE FROM ads; UPDATE versions SET data = x'00'", "damaged"),
        ("DELETE FROM ads; DROP TABLE versions", "damaged"),
        ("UPDATE run SET until = 'x'", "damaged"),
    ],
)
def test_a_damaged_run(run, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        snapshot_at(altered(run, tmp_path, change))


def test_moments_outside_the_run(run):
    for when, message in (("31m", "ends at 30m"), ("soon", "must be a time")):
        with pytest.raises(InputError, match=message):
            snapshot_at(run, when)


def test_a_run_of_the_first_format_still_opens_whole():
    """Never make this file again: it stands for the runs that users have."""
    old = ROOT / "tests/recorded/stored-run/format-1.sqlite"
    assert summary_of(old).statuses == {"completed": 12, "idle": 1, "removed": 1}
    assert (len(snapshot_at(old).jobs), len(snapshot_at(old, 350).slots), len(history_at(old))) == (1, 5, 13)
    assert snapshot_at(old).config.text("SUBMIT_REQUIREMENT_Size") == "RequestCpus <= 64"
    assert {event["kind"] for event in all_events(old)} == {"machine", "job", "slot", "refused"}


def test_tables_and_columns_that_are_newer_than_a_run(run):
    wider = SqlTable("run", "", *schema.RUN.columns[1:2], SqlColumn("newer", "TEXT", ""))
    with open_run(run) as stored:
        assert list(stored.rows(wider)) == [(pool.START, None)]
        assert list(stored.rows(SqlTable("newer", "", *wider.columns))) == []


def test_no_secret_of_the_configuration_is_stored(run):
    assert not any(b"hunter2" in path.read_bytes() for path in run.iterdir())
    assert snapshot_at(run).config.location("SUSPEND").line == 5


def test_secrets_are_left_out_unless_an_expression_reads_them(tmp_path):
    files = {
        "scenario.toml": f"until = 99\nconfig = 'c'\n{MACHINE}"
        "[[submit]]\nowner = 'a'\nfile = 'a.sub'\nruntime = 50",
        "c": 'STARTD_ATTRS = ApiToken, LicenseKey\nApiToken = "hunter2"\nLicenseKey = "read"\n'
        "SYSTEM_PERIODIC_HOLD = ProcId == 5\nSTARTD_JOB_ATTRS = Password",
        "a.sub": 'executable = a\nenvironment = "A=hunter2$(Process)"\n'
        "arguments = --token=hunter2$(Process)\n"
        '+Password = 271828$(Process)\nrequirements = TARGET.LicenseKey == "read"\nqueue 6',
    }
    summary = simulate(write(tmp_path, files), out=tmp_path / "run", settings={"DB_PASSWORD": "hunter2"})
    with open_run(tmp_path / "run") as stored:
        blocks = stored.database.execute(
            "SELECT data FROM ads UNION ALL SELECT data FROM versions"
        ).fetchall()
    everything = [
        *(zlib.decompress(data) for (data,) in blocks),
        *map(Path.read_bytes, (tmp_path / "run").iterdir()),
    ]
    assert summary.pool.completed == 4 and not re.search(b"hunter2|271828[0-5]", b"".join(everything))
    assert snapshot_at(tmp_path / "run", 20).slots[0].get("licensekey") == "read"
    assert ["LicenseKey" in each.message for each in summary.warnings if each.code == "secret-kept"] == [True]


def test_a_run_of_the_second_format_shows_what_it_showed():
    """Never make these files again: they stand for the runs that users have."""
    recorded = ROOT / "tests/recorded/stored-run"
    for t, digest in json.loads((recorded / "format-2.json").read_bytes()).items():
        then, gone = snapshot_at(recorded / "format-2.sqlite", t), history_at(recorded / "format-2.sqlite", t)
        found = [
            [sorted((name, unparse(expr)) for name, expr in ad.spelt_items()) for ad in ads]
            for ads in (then.slots, then.jobs, then.userprio, gone)
        ]
        assert [*map(len, found), zlib.crc32(json.dumps(found).encode())] == digest, t
    assert snapshot_at(recorded / "format-2.sqlite").config.text("CLAIM_WORKLIFE") == "200"


def test_packed_ads_come_back_the_same():
    sources = [
        "1",
        "1.0",
        "-0.0",
        "true",
        "undefined",
        "error",
        '"\udce9 \\"e\\""',
        "[ e = 1 ]",
        "{ 1, A + 1 }",
    ]
    values = [*map(parse, sources), parse('absTime("2027-01-01T00:00:00Z")'), 2**63 - 1, float("inf")]
    base = Ad.of({"e": "x", "Shared": 1})
    ads = [Ad({"own": value}, base.attrs, {**base.names, "own": "Own"}) for value in values]
    ads += [
        base,
        Ad({}),
        *(Ad.of({"A": a, "B": b, "C": a, "D": 0}) for a, b in ((1, 1.0), (0, False), (2, 2))),
    ]
    assert list(map(write_old, unpack(pack(ads)))) == list(map(write_old, ads))


def test_a_column_keeps_values_that_python_calls_equal_or_json_lacks():
    values = [0, 0.0, -0.0, False, 1e22, math.inf, -math.inf, math.nan, "\udce9", "é", "null,", 2**63 - 1]
    for one, other in product(values, repeat=2):
        ads = [Ad({"a": one, "b": other}), Ad({"a": other, "b": one}), Ad({"a": one, "b": one})]
        assert [repr(ad.attrs) for ad in unpack(pack(ads))] == [repr(ad.attrs) for ad in ads]


def test_the_summary_adds_up(tmp_path, matchmaker):
    machine = MACHINE.replace("count = 2", "count = 1")
    submit = "[[submit]]\nowner = '=1+1'\nfile = 'a.sub'\nruntime = 100\n"
    hold = "[[event]]\nat = 130\naction = 'hold'\njob = '1.1'\n"
    job = "executable = a\nrequest_cpus = 2 + 9 * ($(Process) == 2)\nqueue 3"
    scenario = write(tmp_path, {"scenario.toml": f"until = 200\n{machine}{submit}{hold}", "a.sub": job})
    summary = simulate(scenario)
    party = summary.pool
    assert (summary.utilisation, party.waits) == (
        0.65,
        Waits(100, 100, 200, 200, unfinished=1, exact_below=200),
    )
    assert (party.jobs, party.completed, party.never_started, party.evictions, party.work_lost) == (
        3,
        1,
        1,
        1,
        60,
    )
    assert matchmaker("simulate", scenario).out.splitlines()[:2] == [
        "3m20s on 1 machine with 2 cores, seed 0: 65.0% of the cores ran jobs",
        "3 jobs: 1 completed, 1 held, 1 idle; 1 never started",
    ]
    options = ("-until", "50s", "-seed", 7, "-set", "NUM_CPUS = 4", "-json")
    printed = json.loads(matchmaker("simulate", scenario, *options).out)
    assert (printed["seed"], printed["capacity"], printed["statuses"]) == (7, 200, {"idle": 1, "running": 2})


def test_a_jobs_own_paths_are_never_opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate(write(tmp_path, {**BUSY, "kept.txt": "mine"}), out="run", until=600)
    assert (tmp_path / "kept.txt").read_bytes() == b"mine"


def test_an_interrupted_run_leaves_the_earlier_one(tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    scenario = write(tmp_path / "inputs", BUSY)
    earlier = simulate(scenario, out=tmp_path / "run", until=100)
    with pytest.raises(KeyboardInterrupt):
        simulate(scenario, out=tmp_path / "run", progress=interrupt)
    assert summary_of(tmp_path / "run") == earlier
    assert sorted(path.name for path in tmp_path.iterdir()) == ["inputs", "run"]


def test_text_that_is_not_utf_8_or_would_drive_a_terminal(tmp_path, matchmaker):
    job = 'executable = a\nperiodic_hold = true\nperiodic_hold_reason = "caf\udce9 \x1b[2J"\nqueue\n'
    text = "until = 400\n[[submit]]\nowner = 'a'\nfile = 'a.sub'\nruntime = 1"
    simulate(write(tmp_path, {"scenario.toml": text, "a.sub": job}), out=tmp_path / "run")
    assert "1.0 held: caf\\xe9 \\x1b[2J" in matchmaker("events", "-sim", tmp_path / "run").out
    assert snapshot_at(tmp_path / "run", 399).jobs[0].get("holdreason") == "caf\udce9 \x1b[2J"


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("", lambda e: True),
        ("-job 2", lambda e: e.get("job", "").startswith("2.")),
        ("-job 1.1 -job 2.1", lambda e: e.get("job") in ("1.1", "2.1")),
        ("-kind refused,held", lambda e: e["kind"] == "refused" or e.get("event") == "held"),
        ("-machine NODE2.*", lambda e: "node2" in e.get("slot", e.get("machine", ""))),
        ("-since 5m -until 400", lambda e: 300 <= e["t"] <= 400),
    ],
)
def test_events_filters(run, matchmaker, options, wanted):
    printed = json.loads(matchmaker("events", "-sim", run, "-json", *options.split()).out)
    assert printed == list(filter(wanted, all_events(run))) != []
    assert printed == sorted(printed, key=lambda event: event["t"])
    assert len(matchmaker("events", "-sim", run, *options.split()).out.splitlines()) == len(printed)


def test_events_with_nothing_to_list(run, matchmaker):
    assert json.loads(matchmaker("events", "-sim", run, "-job", 999, "-json").out) == []
    assert "did you mean held?" in matchmaker("events", "-sim", run, "-kind", "hold").err


def test_the_tables_are_as_their_page_says(run):
    assert "\n".join(table.markdown() for table in schema.TABLES) in PAGE
    assert schema.FIRST_SCHEDD == pool.FIRST_SCHEDD
    with open_run(run) as stored:
        query = stored.database.execute
        assert {name for (name,) in query("SELECT name FROM sqlite_master")} == {
            t.name for t in schema.TABLES
        }
        for table in schema.TABLES:
            for name, kind, meaning in table.columns:
                found = {row[0].upper() for row in query(f"SELECT typeof({name}) FROM {table.name}")}
                assert found <= ({kind, "NULL"} if "NULL" in meaning else {kind}), (table.name, name)


def one_of_each_event():
    facts = JobFacts("submit.example.org", "alice", "alice@example.org", "", 1, 1000, 1048576, 0)
    attempt = Attempt("slot1_1@node1.example.org", "node1.example.org", 0, 1, 1024, 1048576, 0)
    details = [
        ("submit", {}),
        ("execute", {}),
        ("suspended", {}),
        ("unsuspended", {}),
        ("evicted", {"reason": "PREEMPT is true", "code": 1012}),
        ("held", {"reason": "over its\n...\ntime limit", "code": 26, "subcode": 1}),
        ("released", {"reason": "via condor_release"}),
        ("evicted", {"exit_code": 2}),
        ("terminated", {"exit_code": 3, "memory_used": 700}),
        ("aborted", {"reason": "via condor_rm"}),
        ("disconnected", {"reason": "Socket between submit and execute hosts closed unexpectedly"}),
        ("reconnected", {}),
        ("reconnect_failed", {"reason": "Job not found at execution machine"}),
    ]
    assert {name for name, _ in details} == set(EVENTS)
    return [
        JobEvent(pool.START + 61 * index, name, 12, 0, facts, attempt, **more)
        for index, (name, more) in enumerate(details)
    ]


def test_the_event_log_is_as_its_page_says():
    assert re.sub(" +\n", "\n", log_text(one_of_each_event())) in PAGE


def test_htcondor_reads_every_kind_of_event(classad2, tmp_path):
    import htcondor2

    (tmp_path / "log").write_text(log_text(one_of_each_event()), encoding="utf-8")
    read = list(htcondor2.JobEventLog(str(tmp_path / "log")).events(0))
    assert [(int(e.type), e.timestamp) for e in read] == [
        (int(EVENTS[e.event][0]), e.time) for e in one_of_each_event()
    ]
    assert (read[1]["SlotName"], read[4]["Reason"]) == ("slot1_1@node1.example.org", "PREEMPT is true")
    assert (read[5]["HoldReasonCode"], read[7]["ReturnValue"]) == (26, 2)
    assert [read[8][name] for name in ("ReturnValue", "MemoryUsage", "RequestMemory", "Memory")] == [
        3,
        700,
        1000,
        1024,
    ]


def test_condor_q_reads_a_runs_log(run, condor_env):
    command = ["condor_q", "-userlog", run / "events.log", "-af:j", "JobStatus"]
    listed = subprocess.run(command, env=condor_env, capture_output=True, text=True, check=True).stdout
    statuses = [None, "idle", "running", "removed", "completed", "held"]
    with open_run(run) as stored:
        jobs = stored.database.execute("SELECT cluster || '.' || proc, status FROM jobs").fetchall()
    assert {job: statuses[int(status)] for job, status in map(str.split, listed.splitlines())} == dict(jobs)


def test_a_runs_log_is_a_trace(busy):
    jobs = list(read_trace(busy[0] / "events.log", ImportCounts()))
    assert len(jobs) == busy[1].pool.jobs
    assert sum(job.exit_code == 1 for job in jobs) == busy[1].pool.failed > 0
