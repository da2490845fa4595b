import contextlib
import pickle
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classad.config import load_config, manual
from classad.diagnostics import InputError


def read(text):
    return load_config().with_text(text, "a.conf")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if type(text) is bytes else text.encode())
    return folder


def test_the_manual_is_current():
    page = (Path(__file__).parents[3] / "docs/settings.md").read_text(encoding="utf-8")
    assert page == manual.refreshed(page), "run: python -m classad.config.manual docs/settings.md"


def test_each_piece_points_at_its_own_text():
    config = read("A = one \\\n  two\nB = <$(A)> $(U:three)\nB = $(B) four\nC @=x\n  $(B)\n  five\n@x\n")
    pieces = [piece for piece in config.pieces("C") if piece.text != "\n"]
    for piece in pieces:
        place = piece.location
        assert place.source[place.column - 1 :][: place.length] == piece.text
    assert [(piece.text, piece.location.line, [use.within for use in piece.uses]) for piece in pieces] == [
        ("<", 3, ["C", "B"]),
        ("one ", 1, ["C", "B"]),
        ("two", 2, ["C", "B"]),
        ("> ", 3, ["C", "B"]),
        ("three", 3, ["C", "B"]),
        (" four", 4, ["C"]),
        ("five", 7, []),
    ]
    assert str(config.locate("C", config.text("C").index("wo"))) == "a.conf:2:4"


def test_a_templates_text_belongs_to_the_use_line():
    config = read("START = x\nuse POLICY : Limit_Job_Runtimes(1 +)\n")
    with pytest.raises(InputError, match=r"a\.conf:2:14: error"):
        config.expr("PREEMPT")
    assert config.definition("preempt").template == "POLICY:Limit_Job_Runtimes"


def test_overridden_definitions_are_kept():
    definitions = read("A = 1\nif false\nA = 2\nendif\na = $(A) 3\n").definitions
    assert [(one.name, one.written.text, one.location.line) for one in definitions] == [
        ("A", "1", 1),
        ("a", "$(A) 3", 5),
    ]


def test_typed_lookups():
    config = read("N = 2 * $(HOUR)\nR = 7 / 2.0\nB = 3 > 2\nL = a, b  c\nNEGOTIATOR_INTERVAL =\nBAD = soon\n")
    assert (config.integer("n"), config.real("R"), config.integer("R"), config.boolean("B")) == (
        7200,
        3.5,
        3,
        True,
    )
    assert (config.list("L"), config.integer("UNSET", 4), config.expr("UNSET")) == (["a", "b", "c"], 4, None)
    assert (config.text("NEGOTIATOR_INTERVAL"), config.integer("NEGOTIATOR_INTERVAL")) == (None, 60)
    assert (config.text("SCHEDD_INTERVAL"), config.integer("SCHEDD_INTERVAL")) == (None, 300)
    assert (config.is_set("N"), config.is_set("START"), config.names("b")) == (True, False, ["B", "BAD"])
    with pytest.raises(InputError, match=r"a\.conf:6:7: error: BAD must be a whole number"):
        config.integer("BAD")


def test_views_hosts_and_copies_leave_the_original_alone():
    config = read(
        "BIG = $(DETECTED_CPUS) > 8\nif $INT(BIG)\nK = big\nendif\nif $(IsSchedd)\nK = schedd\nendif\n"
    )
    changed = pickle.loads(pickle.dumps(config.with_values({"K": "$(K)!"}).view("SCHEDD")))
    assert changed.text("K") == "schedd!"
    assert config.on_host({"DETECTED_CPUS": "16"}).text("K") == "big"
    assert config.text("K") is None


def test_a_copy_of_etc_condor(tmp_path):
    main = "X = main\nLOCAL_CONFIG_DIR = /etc/condor/config.d\nLOCAL_CONFIG_FILE = /etc/condor/local\n"
    files = {
        "condor_config": main,
        "config.d/1": "X = $(X) 1",
        "config.d/1~": "X = old",
        "local": "X = $(X) local",
    }
    folder = write(tmp_path / "my site", files)
    assert load_config([folder]).text("X") == "main 1 local"
    assert load_config([folder / "config.d"]).text("X") == " 1"
    write(
        folder,
        {"condor_config": "X = main\nLOCAL_CONFIG_DIR = $(CONFIG_ROOT)/config.d", "more": "X = $(X) more"},
    )
    for path in (folder, folder / "condor_config"):
        config = load_config([path, folder / "more"])
        assert (config.text("X"), config.warnings) == ("main 1 more", ())


def test_a_file_as_windows_saves_it(tmp_path):
    text = '\ufeff# café\r\nsTart\t=\tName == "Zoë" \\\r\n\t&& B\r\n'
    config = load_config([write(tmp_path, {"a": text}) / "a"])
    assert config.text("START") == 'Name == "Zoë" && B'
    assert ([finding.code for finding in config.findings], config.warnings) == (["byte-order-mark"], ())
    with pytest.raises(InputError, match="UTF-16"):
        load_config([write(tmp_path, {"b": text.encode("utf-16")}) / "b"])


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        (
            "SEC_DEFAULT_INTEGRITY = REQUIRED\nALLOW_WRITE = *\nuse SECURITY : Strong\nuse FEATURE : GPUs",
            [],
        ),
        ("USE_GLOBAL_JOB_PRIOS = False\nFLOCK_TO =", []),
        ("SCHEDD.FLOCK_TO = other", ["unmodelled"]),
        ("if $(IsSchedd)\nFLOCK_TO = other\nendif", ["unmodelled"]),
        ("use FEATURE : StartdCronPeriodic(a, 5m, /bin/a)", ["unmodelled"]),
        ("A = 1 \\\n# note\n", ["comment-in-continuation"]),
        ('START Owner == "a"', ["missing-equals"]),
        ("use FEATURE : PartitionableSlot(2), StaticSlots", ["inherited-arguments"]),
    ],
)
def test_warnings(text, codes):
    assert [warning.code for warning in read(text).warnings] == codes


def test_the_policy_alone():
    config = read(
        "SEC_PASSWORD_FILE = /secret\nUnrelated = 1\nKIND = gpu\nLimit_gpu = 4\n"
        "START = Cpus < $(Limit_$(KIND))\n"
        'STARTD_ATTRS = Room\nRoom = "a"\nSLOT1_Room = "b"\nRANK = 1\nSTARTD.RANK = $(RANK) + 2\n'
        "if $(IsNegotiator)\nNEGOTIATOR_INTERVAL = 5\nendif\nMaxVacateTime = 9\n"
        "JOB_TRANSFORM_A @=x\nSET A $(ForJobs)\nSET B 1\n@x\nForJobs = 3\n"
    )
    text = config.policy_text()
    assert "secret" not in text
    assert "Unrelated" not in text
    names = [
        "START",
        "Room",
        "SLOT1_Room",
        "RANK",
        "NEGOTIATOR_INTERVAL",
        "MachineMaxVacateTime",
        "JOB_TRANSFORM_A",
    ]
    for daemon in ("STARTD", "NEGOTIATOR"):
        assert [*map(read(text).view(daemon).text, names)] == [*map(config.view(daemon).text, names)]


DOUBLING = "A0 = xx\n" + "".join(f"A{n + 1} = $(A{n})$(A{n})\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A = $(B)\nB = $(C)\nC = $(A)\n", r"(?s)without end.*a\.conf:\d.*a\.conf:\d"),
        (DOUBLING + "A = $(A40)", r"(?s)a\.conf:\d+:\d+: error: the value grows.*by way of"),
        ("A = xx\n" + "A = $(A)$(A)\n" * 40, r"a\.conf:23:\d+: error: the value grows"),
        ("".join(f"A{n or ''} = $(A{n + 1})\n" for n in range(2000)), "a chain of more than 1,000"),
        ("N = 1\nA = $INT($(N) + 1)", "put the expression in a macro"),
        ("A\xa0= 1", "1:2: error: a no-break space"),
        ("use POLICY : Desktp", "did you mean POLICY:Desktop"),
    ],
    ids=[
        "cycle",
        "doubling",
        "doubling itself",
        "chain",
        "nested function",
        "no-break space",
        "misspelt template",
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        read(text).text("A")


def test_a_value_built_by_many_appends():
    pieces = read("A = $(A) x\n" * 3000).pieces("A")
    assert (len(pieces), len(pieces[0].uses), pieces[-1].location.line) == (3000, 2999, 3000)


def test_doubling_nothing_is_quick():
    config = read(DOUBLING.replace("xx", "") + "A = <$(A40)>")
    assert [piece.text for piece in config.pieces("A")] == ["<", ">"]


def test_an_include_loop_names_its_lines(tmp_path):
    write(tmp_path, {"a": "X = 1\ninclude : b\n", "b": "include : a\n"})
    with pytest.raises(InputError, match="includes itself") as refusal:
        load_config([tmp_path / "a"])
    assert "a:2:11" in str(refusal.value)
    assert "b:1:11" in str(refusal.value)


@pytest.mark.parametrize(
    "line",
    ["include command : {}", "include : {} |", "LOCAL_CONFIG_FILE = {}|", "include command into x : {}"],
)
def test_no_program_runs(line, tmp_path):
    write(tmp_path, {"a": line.format(f"touch {tmp_path}/ran")})
    with pytest.raises(InputError, match="save its output"):
        load_config([tmp_path / "a"])
    assert not (tmp_path / "ran").exists()


def test_a_programs_saved_output_is_read(tmp_path):
    write(tmp_path, {"a": "include command into saved : prog", "saved": "X = 1"})
    assert load_config([tmp_path / "a"]).text("X") == "1"


def test_the_command(matchmaker, tmp_path):
    path = write(tmp_path, {"a": "RANK = $(HOUR)\nB @=end\n1\n2\n@end\n"}) / "a"
    verbose = matchmaker("config-val", "-config", path, "-v", "rank").out
    assert verbose.startswith(f"rank = 3600\n # at: {path}, line 1\n # raw: $(HOUR)\n")
    missing = matchmaker("config-val", "-config", path, "RANKK")
    assert (missing.status, missing.err) == (1, "error: Not defined: RANKK; did you mean RANK?\n")
    dump = matchmaker("config-val", "-config", path, "-dump").out
    assert [*map(read(dump).text, ["RANK", "B", "START"])] == ["3600", "1\n2", "True"]
    assert matchmaker("config-val", "-config", path, "-summary", "-expand", "^r").out.endswith(
        "\nRANK = 3600\n"
    )


FRAGMENTS = [
    *[
        "\nA = ",
        "\nB = ",
        "\nSTARTD.A = ",
        "\nif ",
        "\nelif ",
        "\nelse",
        "\nendif",
        "\nA @=x\n",
        "\n@x",
        "\n",
        "\\\n",
    ],
    *[
        "\nuse POLICY : ",
        "Want_Hold_If",
        "Desktop_Hours",
        "\ninclude : ",
        "\nwarning : ",
        "defined ",
        "version >= ",
    ],
    *[
        "$(",
        "$(A)",
        "$(B:",
        "$$(",
        "$ENV(",
        "$INT(",
        "$REAL(",
        "$STRING(",
        "$EVAL(",
        "$CHOICE(",
        "$SUBSTR(",
        "$Fdqx(",
    ],
    *[
        "$RANDOM_INTEGER(",
        "$RANDOM_CHOICE(",
        "$BASENAME(",
        "$(DOLLAR)",
        "(",
        ")",
        ")",
        ")",
        ",",
        ",",
        ":",
        "=",
        "#",
    ],
    *[
        "A",
        "B",
        " ",
        "1",
        "-7",
        "1e999",
        "9" * 30,
        "%d",
        "%5.2f",
        "%s",
        "%",
        '"',
        "!",
        "/",
        "é",
        "\udcff",
        "\xa0",
    ],
]


def survives(text):
    with contextlib.suppress(InputError):
        config = read(text).view("STARTD")
        assert all(str(warning) for warning in config.warnings)
        config.policy_text()
        for name in config.names():
            with contextlib.suppress(InputError):
                assert "".join(piece.text for piece in config.pieces(name)) == (config.text(name) or "")
                config.integer(name)


@settings(max_examples=100)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14))
def test_any_text_reads_or_is_refused(parts):
    survives("A = " + "".join(parts))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows can spell any name")
def test_a_name_that_the_locale_cannot_spell_is_an_error():
    with pytest.raises(InputError, match="UTF-8 locale"):
        load_config(["\ud800.config"])
