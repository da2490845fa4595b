import json
import re
from pathlib import Path

import pytest

from matchmaker.lint import lint
from matchmaker.lint.manual import refreshed

ROOT = Path(__file__).parents[3]
FIELD = ROOT / "tests" / "recorded" / "field-cases"


def findings(outcome):
    return [(Path(each["file"]).name, each["line"], each["code"]) for each in json.loads(outcome.out)]


def test_hold_reason_syntax(matchmaker):
    outcome = matchmaker("lint", FIELD / "hold-reason-syntax" / "pool.config", "-json")
    again, syntax = json.loads(outcome.out)
    assert outcome.status == 1
    assert (syntax["line"], syntax["column"], syntax["severity"]) == (5, 64, "error")
    assert "SYSTEM_PERIODIC_HOLD_REASON does not parse: this bracket is never closed" in syntax["message"]
    assert syntax["fix"] == "add ')' after $(LIMIT)"
    assert (again["line"], again["code"]) == (4, "held-again")
    assert "JobStartDate is the job's first start" in again["message"]
    assert "held again while it is still idle, without running" in again["message"]


def test_slot_layout_too_big(matchmaker):
    case = FIELD / "slot-layout-too-big"
    outcome = matchmaker("lint", case / "pool.config")
    assert outcome.status == 1
    for fact in ("pool.config:6:", "1 of 2 slots of type 2", "904 MB", "17288", "16384", "auto"):
        assert fact in outcome.out
    assert matchmaker("lint", case / "fixed.config").out == "no findings\n"


@pytest.mark.parametrize("pool", [(), ("-from", FIELD / "unquoted-attribute")])
def test_unquoted_attribute(matchmaker, pool):
    case = FIELD / "unquoted-attribute"
    outcome = matchmaker("lint", case / "job.sub", *pool)
    assert outcome.status == 1
    for fact in ("job.sub:5:15:", "Experiment is undefined", 'fix: write "glacier"', " ^^^^^^^\n"):
        assert fact in outcome.out
    assert matchmaker("lint", case / "fixed.sub", *pool).status == 0


@pytest.mark.parametrize(
    "pool", [("-config", "pool.config"), ("-slots", "slots.ads"), ("-memory", 16384), ("pool.config",)]
)
def test_memory_ladder(matchmaker, monkeypatch, pool):
    monkeypatch.chdir(FIELD / "memory-ladder")
    outcome = matchmaker("lint", "job.sub", *pool)
    assert outcome.status == 1
    for fact in (
        "job.sub:5:",
        "1000, 3000, 9000, 27000 MB",
        "try 4",
        "16384 MB",
        "stays idle",
        "4 to 6 never",
    ):
        assert fact in outcome.out
    assert matchmaker("lint", "job.sub", "-memory", 243_000).status == 0


@pytest.mark.parametrize(
    ("case", "code", "cured"),
    [("matched-but-refused", "published-only", "fixed"), ("quota-overrun", "quota-overrun", "no-leftovers")],
)
def test_other_field_cases(case, code, cured):
    assert [each.code for each in lint([FIELD / case / "pool.config"])] == [code]
    assert lint([FIELD / case / f"{cured}.config"]) == []


def test_public_files(public):
    paths = [*(public / "config").iterdir(), *(public / "submit").iterdir()]
    found = {(path.name, each.code) for path in paths for each in lint([path]) if each.severity != "note"}
    assert found == {
        ("galaxy-eu", "syntax"),
        ("galaxy-eu", "held-again"),
        ("glidein", "colon-assignment"),
        ("grid-site", "quota-overrun"),
        ("htcondor-ce", "syntax"),
        *((site, "obsolete") for site in ("galaxy-eu", "glidein", "glidein-pool", "grid-site")),
    }
    bracket = lint([public / "config" / "galaxy-eu"])[-1]
    assert (bracket.location.line, bracket.location.column) == (29, 14)
    assert "never closed" in bracket.message


EXAMPLES = sorted(path for end in ("config", "sub") for path in (ROOT / "examples").rglob(f"*.{end}"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_examples_are_clean(path):
    """Each file is checked on top of its folder's pool.config. Some exist to show a fault."""
    shown = {"quota-overrun/pool.config": ["quota-overrun"], "why/model.sub": ["unquoted-string"]}
    shown |= {"lint/accounting.config": ["drops-entries", "misspelt"], "lint/long.sub": ["misspelt"]}
    shown |= {"pool/pool.config": ["quota-overrun"], "workflow/step.sub": ["unset-macro"]}  # a DAG sets it
    findings = lint([path], config=path.parent.glob("pool.config"))
    codes = [each.code for each in findings if each.code != "overwrites"]
    assert codes == shown.get(f"{path.parent.name}/{path.name}", [])


def test_manual_is_current():
    page = (ROOT / "docs" / "lint.md").read_text("utf-8")
    assert refreshed(page) == page


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.d").mkdir()
    Path("config.d/10-away").write_text("Away = KeyboardIdle > && true\n", "utf-8")
    Path("config.d/20-policy").write_text("START = $(Away)\nSUSPEND = $(Away)\nMEMORY = 8\n", "utf-8")
    Path("job.sub").write_text("executable = a\nrequest_disk = 10\nqueue\n", "utf-8")


def test_a_fault_in_a_macro_is_shown_once_with_its_use(matchmaker, folder):
    outcome = matchmaker("lint", ".", "-json")
    assert findings(outcome) == [
        ("10-away", 1, "syntax"),
        ("20-policy", 3, "size-unit"),
        ("job.sub", 2, "size-unit"),
    ]
    (note,) = json.loads(outcome.out)[0]["notes"]
    assert (Path(note["file"]).name, note["message"]) == ("20-policy", "used here, in START")


@pytest.mark.parametrize(
    ("words", "files"),
    [
        (("-config", "config.d"), ["10-away", "20-policy"]),
        (("-config", "config.d", "job.sub"), ["job.sub"]),
        (("-config", "config.d", "config.d/10-away"), ["10-away"]),
        (("config.d", "job.sub", "-ignore", "size-unit,misspelt"), ["10-away"]),
    ],
)
def test_what_is_reported(matchmaker, folder, words, files):
    assert [file for file, _, _ in findings(matchmaker("lint", "-json", *words))] == files


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "name a configuration file"),
        (("gone.sub",), "gone.sub: error: no such file"),
        (("job.sub", "-config", "gone"), "gone: error: no such file"),
        (("job.sub", "-ignore", "size-units"), "did you mean size-unit?"),
        (("job.sub", "-cpus", "0"), "at least one core"),
    ],
)
def test_bad_usage(matchmaker, folder, words, message):
    outcome = matchmaker("lint", *words)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


@pytest.mark.parametrize("text", ["Note = 1\nSTART = a +", "executable = a\nrank = a +\nqueue"])
def test_a_file_saved_on_windows(tmp_path, text):
    (path := tmp_path / "my file").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert [(each.location.line, each.code) for each in lint([path])] == [
        (1, "byte-order-mark"),
        (2, "syntax"),
    ]


def test_notes_do_not_fail(matchmaker, tmp_path):
    (path := tmp_path / "a.config").write_text("include command : /bin/settings\n", "utf-8")
    outcome = matchmaker("lint", path)
    assert (outcome.status, outcome.out.splitlines()[-1]) == (0, "1 note")


def test_a_file_of_prose_fails_and_is_not_read_for_ever(matchmaker, tmp_path):
    (path := tmp_path / "letter").write_text("dear reader\n" * 500, "utf-8")
    outcome = matchmaker("lint", path)
    assert (outcome.status, outcome.out.splitlines()[-1]) == (1, "50 errors, 1 note")


def test_the_machine_decides_a_layout(tmp_path):
    text = "if $INT(Big)\nSLOT_TYPE_1 = cpus=8\nNUM_SLOTS_TYPE_1 = 2\nendif\n"
    (path := tmp_path / "a.config").write_text("Big = $(DETECTED_CPUS) > 8\n" + text, "utf-8")
    codes = {cpus: [each.code for each in lint([path], cpus=cpus)] for cpus in (8, 12, 16)}
    assert codes == {8: [], 12: ["layout-does-not-fit"], 16: []}


def test_a_loop_between_a_job_and_the_system(tmp_path):
    (config := tmp_path / "a.config").write_text("SYSTEM_PERIODIC_RELEASE = HoldReasonCode == 3\n", "utf-8")
    (job := tmp_path / "a.sub").write_text("executable = a\non_exit_hold = ExitCode != 0\nqueue\n", "utf-8")
    assert lint([config]) == []
    (found,) = lint([job], config=[config])
    assert (found.code, found.location.file) == ("hold-release-loop", str(config))
    assert (found.notes[0].location.file, found.notes[0].location.line) == (str(job), 2)


def test_a_periodic_hold_uses_up_three_holds(tmp_path):
    text = (
        "executable = a\nrequest_memory = 1000 * pow(4, NumJobStarts ?: 0)\nperiodic_release = NumHolds < 5\n"
    )
    (path := tmp_path / "a.sub").write_text(f"{text}on_exit_hold = ExitCode != 0\nqueue", "utf-8")
    assert [each.code for each in lint([path], memory=8000)] == ["ladder-too-high"]
    path.write_text(
        f"{text}periodic_hold = JobStatus == 2 && MemoryUsage > 0.9 * MemoryProvisioned\nqueue", "utf-8"
    )
    assert lint([path], memory=8000) == []


def test_a_terminal_gets_the_same_words_in_colour(matchmaker, folder, monkeypatch):
    Path("job.sub").write_text("executable = a\n+Note = [red]\x1b[2J\nrequest_disk = $(disk)\nqueue", "utf-8")
    plain = matchmaker("lint", "config.d", "job.sub", "disk=10").out
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    coloured = matchmaker("lint", "config.d", "job.sub", "disk=10").out
    assert "\x1b[1;31merror" in coloured and "\x1b" not in plain
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain
