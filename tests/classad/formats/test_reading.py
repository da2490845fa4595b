"""Files as people save them give the same ads, and damaged ones an error that says where."""

import gzip
import io
import random
from pathlib import Path

import pytest

from classad.diagnostics import InputError
from classad.formats.files import FORMS, parse_ads, parse_chunks, read_ads, write_ads
from classad.syntax.printer import unparse

DUMPS = Path(__file__).parents[2] / "recorded" / "dumps"
TWO = ['[ A = 1; Name = "é" ]', "[ A = 2; b = A + 1 ]"]
BANNER = "\n\n-- Schedd: ap1.example.org : <127.0.0.1:9618?... @ 01/01/27 10:00:00\n"
CHANGES = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "gzip": lambda text: gzip.compress(text.encode(), mtime=0),
    "no final newline": lambda text: text.rstrip().encode(),
    "banner": lambda text: (BANNER + text).encode(),
    "prompt": lambda text: f"$ condor_q -long -constraint 'A == 1'\n{text}".encode(),
    "login": lambda text: f"Last login: Fri Jan 1\n(base) [a@ap1 ~]$ TZ=UTC condor_q -l\n{text}".encode(),
    "arrow prompt": lambda text: f"\u279c  ~ condor_status -l\n{text}".encode(),
    "bracketed prompt": lambda text: f"[alice@ap1 ~]$ condor_status -long\n{text}".encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
}


def two_ads(form):
    return "".join(write_ads(parse_ads("".join(TWO)), form))


@pytest.fixture
def read(tmp_path):
    def run(data):
        (tmp_path / "my ads").write_bytes(data if type(data) is bytes else data.encode())
        return [unparse(ad) for ad in read_ads(tmp_path / "my ads")]

    return run


EXPECTED = [unparse(ad) for ad in parse_ads("".join(TWO))]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("change", CHANGES)
def test_a_file_as_saved(read, form, change):
    assert read(CHANGES[change](two_ads(form))) == EXPECTED


@pytest.mark.parametrize("form", FORMS)
def test_the_output_of_several_schedds(read, form):
    assert read((BANNER + two_ads(form)) * 2) == EXPECTED * 2


@pytest.mark.parametrize("form", FORMS)
def test_a_line_at_a_time(form):
    lines = two_ads(form).splitlines(keepends=True)
    assert [unparse(ad) for ad in parse_chunks(lines, "lines")] == EXPECTED


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(monkeypatch, pack):
    stdin = io.TextIOWrapper(io.BytesIO(pack(two_ads("old").encode())), encoding="utf-8")
    monkeypatch.setattr("sys.stdin", stdin)
    assert [unparse(ad) for ad in read_ads("-")] == EXPECTED
    assert not stdin.closed


@pytest.mark.parametrize(
    ("text", "ads"),
    [
        ("a = 1\n*** Offset = 0 ClusterId = 1\na = 2\n*** Offset = 9\n", ["[ a = 1 ]", "[ a = 2 ]"]),
        ("*** first\na = 1\n*** second\na = 2", ["[ a = 1 ]", "[ a = 2 ]"]),
        ("# note\n  a=1\n// note\n/* note */\nb\t= 2;\n \t\nc = 3", ["[ a = 1; b = 2 ]", "[ c = 3 ]"]),
        ("Ab = 1\n\nAB = 2\nab = 3\n\nAb = 4", ["[ Ab = 1 ]", "[ AB = 3 ]", "[ Ab = 4 ]"]),
        ("slot1.1_State = 1\nbig-mem1_Cpus = 2", ["[ 'big-mem1_Cpus' = 2; 'slot1.1_State' = 1 ]"]),
        ('Iwd = "C:\\temp\\"', ['[ Iwd = "C:\\\\temp\\\\" ]']),
        (b'a = "\xe9"', ['[ a = "\\351" ]']),
        ("[a = 1; // b = 2; ]\n c = 3] /* ] */ [ ]", ["[ a = 1; c = 3 ]", "[  ]"]),
        ('{"a": 1}\n{"a": {"b": null}}\n', ["[ a = 1 ]", "[ a = [ b = undefined ] ]"]),
        (r'[{"a": "\/Expr(b)\/", "c": "/Expr(b)/"}]', ['[ a = b; c = "/Expr(b)/" ]']),
        ("[]\n", []),
        ("", []),
    ],
)
def test_layouts(read, text, ads):
    assert read(text) == ads


@pytest.mark.parametrize(
    ("data", "place", "message"),
    [
        ("a = 1\n\nMemory = 16 GB\n", ":3:13", "expected an operator before 'GB'"),
        ('a = 1\nName = "slo', ":2:8", "never closed"),
        ("a = 1\nNam", ":2:1", "expected 'Name = value'"),
        ("a == 1\n", ":1:1", "expected 'Name = value'"),
        ("a = 1\n".encode("utf-16"), "", "UTF-16"),
        ("a = 1\n".encode("utf-16-be"), "", "UTF-16"),
        (gzip.compress(b"a = 1\n\n" * 99, mtime=0)[:-9], "", "cannot read the file to its end"),
        ("[a = 1]\n[a = 1;\n b = 2 +]", ":3:9", "expected a value"),
        ("[a = 1]\n[a = 1", ":2:1", "cut short"),
        ('[\n{"a": 1}\n', ":2:8", "cut short"),
        ('[{"a": 1,\n"b": tru}]', ":2:6", "bad JSON"),
        ('[{"a": 99999999999999999999}]', ":1:2", "64 bits"),
        ('{"a": ' + "[" * 100_000, ":1:2006", "nested more than"),
        ('<classads><c><a n="a"><i>1</i></a></c>', ":1:38", "cut short"),
        ('<c><a n="a"><i>1x</i></a></c>', ":1:1", "cannot read <i>1x</i>"),
        ('<c><a n="a"><s>&secret;</s></a></c>', ":1:16", "undefined entity"),
        ('<!DOCTYPE c [<!ENTITY e SYSTEM "secret">]><c></c>', ":1:1", "cannot define XML entities"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults(read, data, place, message):
    with pytest.raises(InputError) as caught:
        read(data)
    assert f"my ads{place}: error: " in str(caught.value)
    assert message in str(caught.value)


@pytest.mark.parametrize("end", ["\nMemory = 1", "\nMemory = 16\n"])
def test_a_dump_cut_where_the_syntax_does_not_show_it(read, end):
    text = (DUMPS / "condor_status.long").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="ends in the middle of an ad"):
        read(text[: text.rindex("\nMemory = ")] + end)
    assert read(text.rstrip()) == read(text)


@pytest.mark.parametrize("keys", [None, ["cpus"], ["absent"]])
@pytest.mark.parametrize("ads", [2, 3000])
def test_ads_that_run_together_are_not_taken_for_one(tmp_path, keys, ads):
    texts = [f'Arch = "x"\nMyType = "Machine"\nName = "n{n}"\nCpus = {n}\n' for n in range(ads)]
    (tmp_path / "ads").write_text("\n".join(texts[:-1]) + texts[-1], encoding="utf-8")
    with pytest.raises(InputError, match=rf"ads:{5 * ads - 5}:1: error: .* run together"):
        read_ads(tmp_path / "ads", keys)


def test_an_ad_may_set_an_attribute_again(read):
    assert read("A = 1\n# x\n# y\nB = 2\nA = 3\n") == read("A = 3\nB = 2\n")


@pytest.mark.parametrize("form", FORMS)
def test_damage_raises_only_our_errors(form):
    chance, text, faults = random.Random(1), two_ads(form), 0
    for _ in range(300):
        start = chance.randrange(len(text))
        damaged = (
            text[:start] + chance.choice("[]{}<>\"'\\;,=&/*\n\0\udce9") + text[start + chance.randrange(3) :]
        )
        try:
            list(parse_ads(damaged))
        except InputError:
            faults += 1
    assert faults > 100
