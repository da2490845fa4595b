import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from classad.cli import editing
from classad.cli.main import main
from classad.cli.session import Session
from classad.diagnostics import InputError
from tests.conftest import Outcome

EXAMPLE = Path(__file__).parents[2] / "examples" / "policy-library"
JOBS, SLOTS = EXAMPLE / "jobs.ads", EXAMPLE / "slots.ads"


@pytest.fixture
def classad(capsys, monkeypatch):
    def run(*words, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin), encoding="ascii"))
        return Outcome(main([str(word) for word in words]), *capsys.readouterr())

    return run


@pytest.fixture
def session():
    session = Session()
    assert session.execute(f":load {JOBS}") == "2 ads; MY is 1.0"
    assert session.execute(f':load "{SLOTS}"') == "3 ads; TARGET is slot1@desk1.example.org"
    return session


def answers(session, *lines):
    return [session.execute(line) for line in lines]


def test_picks_ads(session):
    assert answers(
        session, ":my 2", ":target SLOT1@desk3", "Memory / RequestMemory", ":my #4", ":target none"
    ) == [
        "MY is 2.0",
        "TARGET is slot1@desk3.example.org",
        "1",
        "MY is slot1@desk2.example.org",
        "there is no TARGET ad",
    ]
    assert session.execute(":ads Memory > 20000").split() == ["#4", "slot1@desk2.example.org"]


def test_assignments_keep_expressions_and_stay_with_their_ad(session):
    answers(session, "Twice = 2 * TARGET.Cpus", "target.Cpus = 5", ":my 2.0", ":my 1.0")
    assert answers(session, "Twice", "Twice == 10", "Twice =?= 10", ":show twi", ":unset Twice", "Twice") == [
        *["10", "true", "true", "Twice = 2 * TARGET.Cpus", "", "undefined"]
    ]
    assert answers(session, ":swap", "MY.Cpus")[1] == "5"


def test_clock_and_seed(session):
    answers(session, ":now 2027-01-01T00:00:00Z", ":now time() + 60")
    assert session.execute("time()") == "1798761660"
    draws = answers(session, ":seed 1", "random(1000000)", "random(1000000)", ":seed 1", "random(1000000)")
    assert draws[1] == draws[4] != draws[2]


def test_match_explains_the_side_that_refuses(session):
    assert session.execute(":match").splitlines()[:2] == [
        "match",
        "MY.Requirements is true; its Rank is 8192",
    ]
    report = answers(session, ":my 2.0", ":target slot1@desk2", ":match")[-1].splitlines()
    assert report[0] == "no match"
    assert report[2:4] == ["TARGET.Requirements is undefined", "because ProjectName is missing from MY"]


def test_partial_and_help(session):
    assert session.execute(":partial") == "TARGET.Cpus >= 2 && TARGET.Memory >= 4096"
    assert session.execute(":help SUBSTR").startswith("substr(")
    assert "stringListMember" in session.execute(":help functions")
    assert ":explain [EXPR]" in session.execute(":help")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (":my slot1", "3 ads start with slot1"),
        (":my slot1@desk1.exmple.org", "did you mean slot1@desk1.example.org?"),
        (":my #9", "from #1 to #5"),
        (":explian", "did you mean :explain?"),
        (":s", ":s could be :swap or :show or :seed"),
        (":load no such file", "no such file: error: No such file"),
        (":now soon", "the clock needs"),
        (":unset Ownr", "did you mean Owner?"),
        (":help strcta", "did you mean strcat?"),
    ],
)
def test_bad_commands_say_what_is_wrong(session, line, message):
    with pytest.raises(InputError) as caught:
        session.execute(line)
    assert message in str(caught.value)


@pytest.mark.parametrize("line", ["1 + * 2", "x = 1 + * 2", ":explain 1 + * 2"])
def test_the_caret_is_under_the_fault(line):
    with pytest.raises(InputError) as caught:
        Session().execute(line)
    _, source, carets = str(caught.value).splitlines()
    assert source.endswith(line)
    assert carets.index("^") == source.index("*")


def test_control_characters_never_reach_the_terminal(tmp_path):
    path = tmp_path / "odd.ads"
    path.write_text(
        'Name = "a\x1b[2Jb"\nNote = {"\x1b]0;x\x07"}\nRequirements = Name == "\x9b"\n', encoding="utf-8"
    )
    session = Session()
    shown = answers(
        session, f":load {path}", ":target #1", "Name", "Note", ":show", ":ads", ":match", ":partial Note"
    )
    shown += [
        text for line in ("N", ":my a") for offer in editing.completions(session, line)[1] for text in offer
    ]
    assert "".join(shown).replace("\n", "").isprintable()
    assert session.execute(session.execute("Name") + " =?= Name") == "true"


def test_a_pipe_gives_one_result_a_line(classad):
    script = '\ufeff1 + 1\r\n\r\n# note\r\nx = {1,\r\n  2.5}\r\nx\r\n1 +\r\n"José\\n"\r\n:my 3\r\n:quit\r\n7'
    outcome = classad(stdin=script.encode())
    assert outcome.out.splitlines() == ["2", "{ 1,2.5 }", '"José\\n"']
    assert "<stdin>:7:3: error: expected a value after '+'" in outcome.err
    assert "<stdin>:9: error: no ads are loaded" in outcome.err
    assert outcome.status == 2


def test_a_pipe_loads_no_terminal_library():
    code = "import sys; from classad.cli.main import main; main([]); print(sorted(sys.modules))"
    out = subprocess.run([sys.executable, "-c", code], input="1 + 1", text=True, capture_output=True).stdout
    assert out.startswith("2\n")
    assert not any(f"'{name}'" in out for name in ("prompt_toolkit", "numpy", "rich"))


@pytest.mark.parametrize(
    ("text", "goes_on"),
    [
        ("f(1,", True),
        ("a &&", True),
        (":explain (a", True),
        ('"("', False),
        ("(a\n", False),
        (":load a(", False),
    ],
)
def test_when_a_line_goes_on(text, goes_on):
    assert editing.unfinished(text) is goes_on


def test_highlighting_keeps_every_character():
    text = ':explain size(MY.x) > 1 /* c */ && "open'
    pieces = list(editing.styled(text))
    assert "".join(piece for _, piece in pieces) == text
    assert {("function", "size"), ("keyword", "MY"), ("number", "1"), ("string", ' "open')} <= set(pieces)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("1 + requestm", ["RequestMemory"]),
        ("TARGET.c", ["Cpus"]),
        ("toup", ["toUpper("]),
        (":ex", ["explain"]),
        (":target slot1@desk2", ["slot1@desk2.example.org"]),
    ],
)
def test_completion(session, typed, offered):
    assert [text for text, _ in editing.completions(session, typed)[1]] == offered


def test_the_terminal_joins_lines_and_keeps_a_private_history(tmp_path, monkeypatch, capsys):
    from prompt_toolkit.application import create_app_session
    from prompt_toolkit.input import create_pipe_input
    from prompt_toolkit.output import DummyOutput

    from classad.cli.terminal import interact

    monkeypatch.setenv("CLASSAD_HISTORY", str(tmp_path / "history"))
    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        keys.send_text("1 1\r6 *\r7\r:quit\r")
        assert interact(Session()) == 0
    out, err = capsys.readouterr()
    assert out.endswith("\n42\n")
    assert "expected an operator" in err
    assert "+6 *\n+7" in (tmp_path / "history").read_text("utf-8")
    assert os.name == "nt" or (tmp_path / "history").stat().st_mode & 0o077 == 0


def test_eval(classad):
    outcome = classad(
        "eval", "-my", JOBS, "-my-name", "2.0", "-target", SLOTS, "-now", 5, "Owner", "Cpus + time()"
    )
    assert (outcome.status, outcome.out) == (0, '"user2"\n9\n')
    assert "TARGET is slot1@desk1.example.org, the first of 3 ads" in outcome.err


def test_eval_explains(classad):
    assert classad("eval", "-explain", "x > 1").out.startswith("undefined\nbecause x is missing from MY\n")
    [found] = json.loads(classad("eval", "-explain", "-json", "x > 1").out)
    assert found["causes"][0]["attribute"] == "x"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["eval", "1", "(2"], "never closed"),
        (["eval"], "needs an expression"),
        (["evl"], "did you mean eval?"),
        (["eval", "-my", os.devnull, "1"], "there are no ads"),
    ],
)
def test_bad_usage(classad, words, message):
    outcome = classad(*words)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_eval_prints_json(classad):
    out = classad("eval", "-json", "1 + 1", 'split("a b")', "x").out
    assert json.loads(out)[0] == {"expression": "1 + 1", "value": 2}
    assert [item["value"] for item in json.loads(out)[1:]] == [["a", "b"], None]


@pytest.mark.parametrize("form", ["old", "new", "json", "xml"])
def test_convert_there_and_back(classad, form):
    there = classad("convert", SLOTS, "-to", form).out
    back = classad("convert", "-to", "old", stdin=there.encode()).out
    assert there[0] == {"old": "C", "new": "{", "json": "[", "xml": "<"}[form]
    assert sorted(filter(None, back.splitlines())) == sorted(
        filter(None, SLOTS.read_text("utf-8").splitlines())
    )


def test_convert_prints_nothing_from_a_bad_file(classad):
    outcome = classad("convert", "-json", stdin=b"A = 1\n\nB = (\n")
    assert (outcome.status, outcome.out) == (2, "")
    assert "<stdin>:3" in outcome.err


def test_convert_spells_out_control_characters_on_a_terminal_only(classad, monkeypatch):
    ad = b'A = "\x1b[2J"\n'
    assert classad("convert", "-to", "old", stdin=ad).out.encode() == ad + b"\n"
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert classad("convert", "-to", "old", stdin=ad).out == 'A = "\\x1b[2J"\n\n'


@pytest.mark.parametrize(("value", "status"), [(r'"a\nB = 1"', 2), (r'{"c:\\", "d"}', 2), (r'"c:\\"', 0)])
def test_convert_refuses_what_the_old_form_would_change(classad, value, status):
    assert classad("convert", "-to", "old", stdin=f"[A = {value}]".encode()).status == status


def test_the_words_that_newcomers_type(classad):
    done = classad(stdin=b"help\nhelp toUpper\nexit\n1 + 1\n")
    assert ":load FILE" in done.out and "upper case" in done.out and not done.out.endswith("2\n")


def test_a_pasted_long_ad_is_read_in_its_own_syntax():
    session = Session()
    session.execute('\n-- Schedd: ap1 : <127.0.0.1>\nIwd = "C:\\new"\nHelp = Cpus * 2\nCpus = 4\n')
    assert answers(session, "size(Iwd)", "help") == ["6", "8"]
