"""Slips that a newcomer makes on the command line."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DUMPS = ROOT / "tests" / "recorded" / "dumps"


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples" / "why", tmp_path / "pool")
    shutil.copytree(ROOT / "examples" / "lsf-import", tmp_path, dirs_exist_ok=True)
    (tmp_path / "new.config").write_bytes(b"SOLVER_LIMIT = 2\n")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("simulate scenario.toml -out=", "-out needs DIR, but the name is empty"),
        ("sweep scenario.toml -out=", "the name is empty"),
        ("why -from=", "the name is empty"),
        ("why -from pool -all=no", "-all takes no value"),
        ("why -from pool -sim run", "give one of them"),
        ("config-val -from empty START", "at least one of pool.config"),
        ("negotiate -from pool -jobs pool/slots.ads", "these are not jobs"),
        ("compare -from pool -slots pool/jobs.ads -new new.config", "these are not slots"),
        ("why pool/model.sub -from pool -slots pool/jobs.ads", "these are not slots"),
        ("compare scenario.toml new.config", "-new new.config"),
        ("lint scenario.toml", "name those that this scenario uses"),
        ("lint pool/slots.ads", "goes after -slots"),
        ("lint empty", "the folder is empty"),
        ("import lsb.events -out jobs.csv", "writes no .csv"),
    ],
)
def test_a_slip_is_refused_by_name(matchmaker, words, message):
    outcome = matchmaker(*words.split())
    assert (outcome.status, outcome.out) == (2, "") and message in outcome.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("why -from pool -config new.config", "not read, since -config takes its place"),
        ("why -from pool -userprio pool/jobs.ads", "no priorities in this file"),
        ("compare -from pool -set GROUP_ACEPT_SURPLUS=true", "did you mean GROUP_ACCEPT_SURPLUS?"),
    ],
)
def test_a_likely_slip_gets_a_word(matchmaker, words, message):
    outcome = matchmaker(*words.split())
    assert outcome.status == 0 and message in outcome.err


@pytest.mark.parametrize(
    ("words", "usual"),
    [
        ("help why", "why -help"),
        ("why --from=pool", "why -from pool"),
        ("lint pool/pool.config -cpus 4 -memory 16GB", "lint pool/pool.config -cpus 4 -memory 16384"),
        ("why 4.0 -from pool -config pool/pool.config -config new.config", "why 4.0 -from pool"),
    ],
)
def test_another_spelling_does_the_same(matchmaker, words, usual):
    outcome = matchmaker(*words.split())
    assert outcome == matchmaker(*usual.split()) and outcome.out


@pytest.mark.parametrize("table", ["condor_status.txt", "condor_q.txt", "condor_userprio.txt"])
def test_a_table_in_place_of_a_dump(matchmaker, table):
    assert "again with -long" in matchmaker("why", "-from", "pool", "-slots", DUMPS / table).err


def test_slips_with_a_stored_run(matchmaker):
    matchmaker("simulate", "scenario.toml", "-until", "1m", "-out", "run")
    assert "give it to -sim" in matchmaker("status", "-from", "run").err
    nothing = matchmaker("events", "-sim", "run", "-slot", "absent", "-json")
    assert nothing.out == "[]\n" and "no event" in nothing.err


@pytest.mark.parametrize(
    "trace",
    [
        (ROOT / "examples/lsf-import/lsb.events").read_bytes(),
        (ROOT / "tests/recorded/field-cases/memory-ladder/job.log").read_bytes(),
        (DUMPS / "condor_history.long").read_bytes(),
        b"; Version: 2\n1 0 5 100 2 -1 -1 2 200 -1 1 1 1 -1 1 -1 -1 -1\n",
    ],
    ids=["lsf", "eventlog", "history", "swf"],
)
def test_a_prompt_above_a_trace(matchmaker, trace):
    Path("clean").write_bytes(trace)
    Path("pasted").write_bytes(b"[alice@ap1 ~]$ cat trace\r\n" + trace)
    clean = matchmaker("import", "clean", "-json")
    assert clean.status == 0 and matchmaker("import", "pasted", "-json") == clean


@pytest.mark.parametrize("command", ["negotiate", "why"])
def test_a_typed_job_needs_no_id(matchmaker, command):
    Path("job.ad").write_bytes(b'Owner = "ada"\nJobStatus = 1\nRequirements = false\n')
    outcome = matchmaker(command, "-from", "pool", "-jobs", "job.ad")
    assert (outcome.status, outcome.err) == (0, "") and outcome.out


def test_userprio_on_another_kind_of_dump_says_so(matchmaker, tmp_path):
    (tmp_path / "jobs.ads").write_text("ClusterId = 1\nProcId = 0\n", encoding="utf-8")
    outcome = matchmaker("userprio", "-inputfile", tmp_path / "jobs.ads")
    assert outcome.status == 2
    assert "jobs.ads: error: these ads hold no priorities" in outcome.err
