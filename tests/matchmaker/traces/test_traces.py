import gzip
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from classad.diagnostics import InputError
from classad.formats.files import read_ads
from matchmaker.traces.ads import finished_ad
from matchmaker.traces.jobs import JOBS, ImportCounts, TraceJob
from matchmaker.traces.reading import read_trace
from tests.matchmaker.pool.damage import damaged

ROOT = Path(__file__).parents[3]
LSF = (ROOT / "examples/lsf-import/lsb.events").read_text(encoding="utf-8")
SWF = """\
; UnixStartTime: 1000
1  0  5 100  4 99.5 2048  4 200 1024 1  7  2 -1  1 -1 -1 -1
2 10 -1  -1 -1   -1   -1  2 200   -1 5  7  2 -1  1 -1 -1 -1
3 20  0  50  1   -1   -1 -1  -1   -1 0 -1 -1 -1 -1 -1 -1 -1
3 20  0  25  1   -1   -1 -1  -1   -1 2 -1 -1 -1 -1 -1 -1 -1
"""
EVENT_LOG = """\
000 (007.000.000) 12/31 23:59:00 Job submitted from host: <192.0.2.1:9618>
...
001 (007.000.000) 12/31 23:59:30 Job executing on host: <192.0.2.2:9618?alias=node1&noUDP>
\tCpus = 4
\tMemory = 2048
...
006 (007.000.000) 12/31 23:59:40 Image size of job updated: 3940
...
010 (007.000.000) 01/01 00:00:00 Job was suspended.
...
011 (007.000.000) 01/01 00:01:00 Job was unsuspended.
...
005 (007.000.000) 01/01 00:01:10 Job terminated.
\t(0) Abnormal termination (signal 9)
\tPartitionable Resources :    Usage  Request Allocated
\t   Cpus                 :                 3         4
\t   Memory (MB)          :      700     2000      2048
...
000 (008.000.000) 01/01 00:02:00 Job submitted from host: <192.0.2.1:9618>
...
001 (008.000.000) 01/01 00:0
"""
HISTORY = """\
ClusterId = 3
ProcId = 1
Owner = "alice"
QDate = 100
JobStatus = 4
JobCurrentStartDate = 110
CompletionDate = 170
CommittedTime = 60
CommittedSuspensionTime = 15
ExitCode = 2
RequestMemory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 1)
MemoryUsage = 300
NumberOfEvents = 5
Environment = "TOKEN=hunter2"
LastPublicClaimId = "hunter2"

ClusterId = 4
ProcId = 0
QDate = 90
JobStatus = 4
JobUniverse = 7
"""
SAMPLES = {"lsf": LSF, "swf": SWF, "eventlog": EVENT_LOG.rpartition("001 ")[0], "history": HISTORY}


@pytest.fixture
def read(tmp_path):
    def read(data, format=None):
        (tmp_path / "a trace").write_bytes(data if isinstance(data, bytes) else data.encode())
        account = ImportCounts()
        return list(read_trace(tmp_path / "a trace", account, format)), account

    return read


def test_swf(read):
    (first, cancelled, failed), account = read(SWF)
    assert first == TraceJob(
        "1", "user7", "group2", "1", 1000, 1005, 1105, 100, 200, 4, 4, None, None, 8, "completed", 0
    )
    assert (cancelled.status, failed.exit_code, failed.cpus) == ("removed", 1, 1)
    assert account == ImportCounts("swf", 3, {"no run time": 1}, {"a part of a job's run": 1})


def test_an_event_log(read):
    (job, _), account = read(EVENT_LOG.replace("00:0\n", "00:03:00 Job exec"))
    assert (job.id, job.host, job.ended - job.submitted, job.runtime) == ("7.0", "node1", 130, 40)
    assert (job.cpus, job.memory, job.memory_used, job.exit_code) == (3, 2000, 700, 137)
    assert account.problems == {"had not ended": 1}
    assert account.skipped == {"the last event, which is cut short": 1}


def test_history_keeps_what_was_submitted_and_no_secrets(read):
    (job, _), account = read(HISTORY)
    assert (job.id, job.owner, job.runtime, job.exit_code, job.memory) == ("3.1", "alice", 45, 2, 300)
    assert [line.split()[0] for line in job.attributes.splitlines()] == ["NumberOfEvents", "RequestMemory"]
    assert account.problems == {"scheduler universe, which uses no slot": 1}


def test_lsf_records_of_every_length(read):
    jobs, account = read(LSF)
    by_id = {job.id: job for job in jobs}
    assert sorted(by_id) == ["101", *(f"102.{index}" for index in range(1, 7)), "103", "104", "105", "106"]
    start = 1798790400
    assert by_id["101"] == TraceJob(
        "101", "alice", "bio", "normal", start + 10, start + 15, start + 3615, 3600, 7200, 4, 4000,
        memory_used=1600, status="completed", exit_code=0, host="node1",
    )  # fmt: skip
    assert [by_id[id].runtime for id in ("103", "104", "105")] == [1200, 600, None]
    assert (by_id["102.3"].exit_code, by_id["105"].status) == (1, "removed")
    assert account.skipped == {"record type MBD_START": 1}  # so no record had a field left over


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LSF[: LSF.index(' "normal"')], r":3: error: this JOB_NEW record ends before its field queue"),
        (LSF.replace(" 101 4 0 0 ", ' 101 "x" 0 0 '), r":4: .* needs a number for status, field 5"),
        (LSF.replace("scan[1-6]", "scan[1-999999999]"), "an array of more than"),
        (SWF + "4 30 0\n", r":6: error: field 4 of 18 is missing"),
        (SWF.replace("99.5", "nan"), r":2: error: field 6 of 18 is not a number"),
        (EVENT_LOG.replace("...\n", "", 1), r":2: error: the event before this line does not end"),
        (SWF.encode("utf-16"), "UTF-16"),
        (gzip.compress(SWF.encode(), mtime=0)[:-12], "cannot read the file to its end"),
        ("", "holds no jobs"),
    ],
    ids=lambda value: value[-12:],
)
def test_faults_name_their_place(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("format", SAMPLES)
def test_files_as_people_save_them(read, format):
    text = SAMPLES[format]
    clean = read(text)
    assert clean[1].format == format
    for saved in (
        "\ufeff" + text.replace("\n", "\r\n"),
        f"\n\n{text.rstrip()}",
        gzip.compress(text.encode()),
    ):
        assert read(saved) == clean


@pytest.mark.parametrize("format", SAMPLES)
def test_damaged_files_give_jobs_or_our_own_error(read, format):
    rng, refused = random.Random(1), 0
    for _ in range(100):
        try:
            jobs, account = read(damaged(SAMPLES[format], rng), format)
            assert len([finished_ad(job) for job in jobs]) == account.jobs
        except InputError:
            refused += 1
    assert 0 < refused < 100


def test_import_makes_a_table_or_ads(matchmaker, tmp_path):
    trace = ROOT / "examples/lsf-import/lsb.events"
    for _ in range(2):
        assert json.loads(matchmaker("import", trace, "-out", tmp_path / "t.db", "-json").out)["jobs"] == 11
        assert matchmaker("import", trace, "-out", tmp_path / "t.ads").status == 0
    with closing(sqlite3.connect(tmp_path / "t.db")) as database:
        work = database.execute("SELECT owner, sum(cpus * runtime) FROM jobs GROUP BY owner").fetchall()
    assert work == [("alice", 19200), ("bob", 5340), ("carol", 600)]
    failed = [ad for ad in read_ads(tmp_path / "t.ads") if ad.get("exitcode")]
    assert [(ad.get("clusterid"), ad.get("procid"), ad.get("owner")) for ad in failed] == [(102, 3, "bob")]


def test_a_fault_late_in_a_trace_leaves_no_result(matchmaker, tmp_path):
    (tmp_path / "bad.swf").write_text(SWF * 100 + "4 30 0\n", encoding="utf-8")
    for name in ("t.db", "t.ads"):
        assert matchmaker("import", tmp_path / "bad.swf", "-out", tmp_path / name).status == 2
    assert [path.name for path in tmp_path.iterdir()] == ["bad.swf"]


def test_an_event_log_gives_memory_and_holds(read):
    held = """\
006 (008.000.000) 01/01 00:03:00 Image size of job updated: 3000000
\t2900  -  MemoryUsage of job (MB)
...
012 (008.000.000) 01/01 00:04:00 Job was held.
\tcannot fetch https://ada:hunter2@example.org/x
\tCode 13 Subcode 2
...
"""
    (_, job), _ = read(SAMPLES["eventlog"] + held)
    assert (job.memory_used, job.holds, job.hold_code) == (2900, 1, 13)
    assert finished_ad(job)["LastHoldReason"] == "cannot fetch https://removed@example.org/x"


@pytest.mark.parametrize(("between", "hours"), [("02/28", 1), ("02/29", 25)])
def test_a_year_has_a_leap_day_only_if_the_log_shows_it(read, between, hours):
    events = [("001", "02/28 23:30"), ("006", f"{between} 23:40"), ("005", "03/01 00:30")]
    (job,), account = read("".join(f"{kind} (001.000.000) {when}:00 x\n...\n" for kind, when in events))
    assert job.runtime == hours * 3600
    assert "no years" in account.warnings[0]


@pytest.mark.parametrize("format", SAMPLES)
def test_a_job_that_two_files_list_counts_once(read, tmp_path, format):
    jobs, _ = read(SAMPLES[format].replace(") 12/", ") 2026-12-").replace(") 01/", ") 2027-01-"))
    (tmp_path / "empty").touch()
    account = ImportCounts()
    assert list(read_trace([tmp_path / name for name in ("a trace", "empty", "a trace")], account)) == jobs
    assert account.skipped["a job that is listed twice"] >= len(jobs)


def test_a_job_may_end_in_the_next_file(read, tmp_path):
    start, mark, end = SAMPLES["eventlog"].partition("010 (")
    (tmp_path / "old").write_text(start, encoding="utf-8")
    (tmp_path / "new").write_text(mark + end, encoding="utf-8")
    assert (
        list(read_trace([tmp_path / "old", tmp_path / "new"], ImportCounts())) == read(SAMPLES["eventlog"])[0]
    )


@pytest.mark.parametrize(
    ("format", "damage"),
    [
        ("swf", "4 30 0\n"),
        ("lsf", '"JOB_NEW" "40" 1\n'),
        ("history", "\nA = (\n\n"),
        ("eventlog", "x\ny\n...\n"),
    ],
)
def test_damaged_records_are_skipped_on_request(read, tmp_path, format, damage):
    clean, _ = read(SAMPLES[format])
    with pytest.raises(InputError):
        read(damage + SAMPLES[format], format)
    account = ImportCounts()
    assert list(read_trace(tmp_path / "a trace", account, format, skip_damaged=True)) == clean
    assert account.skipped["a damaged record"] == 1


def test_a_site_s_unit_of_memory(read, tmp_path):
    first = "".join(line for line in LSF.splitlines(True) if " 101 " in line)
    _, account = read(first.replace("mem=4000", "mem=4096000"))
    assert "-memory-unit" in account.warnings[0]
    account = ImportCounts()
    (job,) = read_trace(tmp_path / "a trace", account, memory_unit="KB")
    assert (job.memory, account.warnings) == (4000, [])


def test_history_keeps_a_user_s_attributes_and_what_is_read(read):
    own = 'AssignedProject = "ice"\nShadowTest = 1\nMaxTokens = 7\nArgs = "-v"\nRank = Args == "-v"\n'
    (job, _), account = read(own + HISTORY)
    assert set(own.splitlines()) <= set(job.attributes.splitlines())
    assert account.left_out == {"Environment"}


def test_a_deferred_job_waits_as_long_again(read):
    (job, _), _ = read("DeferralTime = 130\n" + HISTORY)
    assert (job.started, job.runtime) == (130, 25)
    assert "DeferralTime = QDate + 30" in job.attributes


def test_the_page_gives_the_table():
    assert JOBS.names == TraceJob._fields
    assert JOBS.markdown() in (ROOT / "docs/traces.md").read_text(encoding="utf-8")


def test_real_lsf_files_agree_with_each_other(public):
    events, acct, lava = (
        {job.id: job for job in read_trace(public / "lsf" / name, ImportCounts())}
        for name in ("lsb.events", "lsb.acct", "lava-1.0.events")
    )
    assert (len(events), len(acct)) == (87, 82)
    for id, job in acct.items():
        for field in ("owner", "queue", "submitted", "cpus", "exit_code", "status", "host"):
            assert getattr(job, field) == getattr(events[id], field)
    assert lava["18894"][:5] == ("18894", "lavaadmin", "", "normal", 1223460002)
