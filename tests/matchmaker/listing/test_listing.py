"""The listings against recorded text, and what they add to the real tools."""

import io
import re
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classad.evaluate import Env, evaluate
from classad.formats.files import parse_ads
from classad.functions.versions import versioncmp
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from matchmaker.listing import history
from matchmaker.listing.order import natural_key
from matchmaker.listing.table import AdTable
from tests.matchmaker.listing import odd_ads

DUMPS = Path(__file__).parents[2] / "recorded" / "dumps"
SLOTS, JOBS = DUMPS / "condor_status.long", DUMPS / "condor_q.long"


def recorded(name):
    return (DUMPS / name).read_text(encoding="utf-8")


@pytest.fixture
def dump(tmp_path):
    def write(text, name="dump.ads"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize("source", ["long", "json", "xml"])
@pytest.mark.parametrize(
    ("options", "text"), [([], "condor_status.txt"), (["-compact"], "condor_status_compact.txt")]
)
def test_status_prints_what_the_live_tool_did(matchmaker, source, options, text):
    assert matchmaker("status", "-ads", DUMPS / f"condor_status.{source}", *options).out == recorded(text)


@pytest.mark.parametrize(
    ("option", "text"), [("-batch", "condor_q.txt"), ("-nobatch", "condor_q_nobatch.txt")]
)
def test_q_prints_the_rows_that_the_live_tool_did(matchmaker, monkeypatch, option, text):
    monkeypatch.setattr(time, "localtime", time.gmtime)
    ours = matchmaker("q", "-jobs", JOBS, option).out.splitlines()
    assert [line.rstrip() for line in ours[3:-1]] == [
        line.rstrip() for line in recorded(text).splitlines()[3:-2]
    ]


def test_userprio_reads_modular_ads(matchmaker, monkeypatch):
    monkeypatch.setattr(time, "localtime", time.gmtime)
    ours = matchmaker(
        "userprio", "-userprio", DUMPS / "condor_userprio_modular.long", "-allusers", "-all"
    ).out
    theirs = recorded("condor_userprio.txt")
    assert ours.splitlines()[:5] == theirs.splitlines()[:5]
    assert re.findall(r"\S+@\S+", ours) == re.findall(r"\S+@\S+", theirs)


def test_history_keeps_long_output_newest_first(matchmaker):
    words = ["history", "-file", DUMPS / "condor_history.long", "-af:j", "Owner"]
    assert matchmaker(*words).out == "7.1 dave\n1.1 alice\n1.0 alice\n"
    assert matchmaker(*words, "-forwards", "-limit", 1).out == "1.0 alice\n"


@pytest.mark.parametrize("options", ["-limit 2", "-limit 3 bob", "-since 9", "-limit 999", "-scanlimit 20"])
def test_the_end_of_a_history_gives_what_all_of_it_would(matchmaker, dump, monkeypatch, options):
    words = ["history", "-file", dump(odd_ads.history(1)), *options.split()]
    whole = matchmaker(*words)
    monkeypatch.setattr(history, "_FIRST_TAIL", 600)
    assert matchmaker(*words) == whole
    assert whole.out.count("\n") > 2


@pytest.mark.parametrize(
    "text",
    [
        "Mixed",
        "LoadAvg",
        "string(Mixed)",
        "Nope ?: Cpus",
        "AvailableGPUs[0].Id",
        'eval("Cp" + "us")',
        "time()",
    ],
)
def test_evaluating_once_for_alike_ads_changes_nothing(text):
    ads, expr = list(parse_ads(odd_ads.slots(2))), parse(text)
    plain = [unparse(evaluate(expr, ad, None, Env(7))) for ad in ads]
    assert list(map(unparse, AdTable(ads, lambda: 7).values(expr))) == plain


@given(st.text("0019a.Zé", max_size=6), st.text("0019a.Zé", max_size=6))
def test_natural_keys_sort_as_versioncmp(left, right):
    left, right = left + "\n", right + "\n"
    assert (natural_key(left) < natural_key(right)) == (versioncmp(left, right) < 0)


def test_a_pipe_is_read_and_a_misspelt_attribute_gets_a_hint(matchmaker, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SLOTS.read_bytes()), "utf-8"))
    result = matchmaker("status", "-constraint", "Memroy > 1 || Cpus == 4", "-af", "Name")
    assert result.out == "slot1@node1.example.org\n"
    assert result.err == "note: no ad has the attribute Memroy; did you mean Memory?\n"


def test_the_tree_puts_dynamic_slots_under_their_parent(matchmaker):
    assert matchmaker("status", "-slots", SLOTS, "-tree", "node1").out.splitlines()[:3] == [
        "node1.example.org  cores [#####.....] 4/8  memory [####......] 6/16 GB",
        "`- slot1          Unclaimed/Idle         4 cores     10 GB  free",
        "   |- slot1_1     Claimed/Busy           2 cores      3 GB  alice@example.org",
    ]


def test_submitters_are_counted_from_a_queue(matchmaker):
    columns = ["-submitters", "-af", "Name", "RunningJobs", "IdleJobs", "HeldJobs"]
    sent = matchmaker("status", "-ads", DUMPS / "condor_status_submitters.long", *columns)
    assert matchmaker("status", "-jobs", JOBS, *columns) == sent


def test_a_column_is_an_attribute_before_it_is_an_expression(matchmaker, dump):
    path = dump('Name = "a"\nbig-mem1_State = "Claimed"\n')
    assert (
        matchmaker("status", "-ads", path, "-af", "big-mem1_State", "big - mem1_State").out
        == "Claimed undefined\n"
    )


def test_analyze_leads_to_why(matchmaker):
    pool = ["-jobads", JOBS, "-slotads", SLOTS, "6.0"]
    assert matchmaker("q", "-better-analyze", *pool) == matchmaker("why", *pool)
    assert "Memory" in matchmaker("q", "-analyze", *pool).out


def test_where_the_real_tools_slip(matchmaker, dump):
    slot, job = dump("Disk = 5000000000\nFits = TARGET.Size < Disk\n"), dump("Size = 3\n", "job.ad")
    assert matchmaker("status", "-ads", slot, "-format", "%d", "Disk").out == "5000000000"
    assert matchmaker("status", "-ads", slot, "-target", job, "-af", "Fits", "TARGET.Size").out == "true 3\n"
    assert re.findall(r"ID: (\d)", matchmaker("q", "-jobs", JOBS, 5, 7).out) == ["5", "7"]
    assert matchmaker("q", "-jobs", JOBS, "-limit", 2, "-af", "MyType").out == "Job\nJob\n"


def test_a_terminal_gets_colour_and_no_control_characters(matchmaker, dump, monkeypatch):
    words = ["status", "-ads", dump('Name = "[red]\x1b[2J"\nState = "Claimed"\n')]
    assert "[red]\x1b[2J" in matchmaker(*words).out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[34m[red]\\x1b[2J" in matchmaker(*words).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in matchmaker(*words).out + matchmaker(*words, "-long").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["status", "-ads", SLOTS, "-compcat"], "did you mean -compact?"),
        (["status", "-ads", SLOTS, "-pool", "cm"], "-pool and -slots each name a pool"),
        (["status", "-ads", SLOTS, "-direct", "node1"], "-direct needs a live pool"),
        (["status", "-ads", SLOTS, "-avail", "-claimed"], "-claimed contradicts -avail"),
        (["status", "-ads", SLOTS, "-format", "%d %d", "Cpus"], "more than one conversion"),
        (["status", "-ads", SLOTS, "-format", "%999999999d", "Cpus"], "characters wide"),
        (["status", "-ads", SLOTS, "-af", "Cpus +"], "expected a value after '+'"),
        (["q", "-jobs", JOBS, "-run", "-hold"], "-run contradicts -hold"),
    ],
)
def test_bad_usage_is_explained(matchmaker, words, message):
    result = matchmaker(*words)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_a_print_format_may_come_from_windows_and_its_faults_have_a_line(matchmaker, tmp_path):
    path = tmp_path / "my format.cpf"
    path.write_bytes(b"\xef\xbb\xbfSELECT BARE\r\n\r\n Cpus WIDTH 0\r\nWHERE Cpus == 4")
    assert matchmaker("status", "-ads", SLOTS, "-pr", path).out == "4\n"
    path.write_bytes(b"SELECT\n Memory PRINTAS READABLE_MIB\n")
    assert (
        "cpf:2: error: unknown PRINTAS name READABLE_MIB; did"
        in matchmaker("status", "-ads", SLOTS, "-pr", path).err
    )


def test_userprio_adds_seconds_before_it_rounds_to_hours(matchmaker, tmp_path):
    accounts = [
        f'Name{n} = "u{n}@x"\nPriority{n} = 500.0\nWeightedAccumulatedUsage{n} = {s}.0\n'
        for n, s in ((1, 228), (2, 150))
    ]
    (tmp_path / "prio").write_text(
        "".join(accounts) + "NumSubmittors = 2\nLastUpdate = 1\n", encoding="utf-8"
    )
    assert matchmaker("userprio", "-userprio", tmp_path / "prio", "-allusers").out.split()[-1] == "0.10"
