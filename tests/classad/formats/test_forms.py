"""Each form is written as HTCondor writes it, and reads back the same."""

import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from classad import ClassAd
from classad.ad import Ad
from classad.formats.files import FORMS, parse_ads, read_ads, write_ads
from classad.syntax import nodes
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from tests.classad import strategies

DUMPS = Path(__file__).parents[2] / "recorded" / "dumps"
AWKWARD = r"""[ Name = "a"; zz = 1.5; B_x = {1, {}, [b = 1; aa = "<&>; "]}; Ba = x < 3 && y is "a<\"b'";
    'big-mem1.1' = 0.0; s = "é\t\"\\'/"; u = undefined; e = error; t = absTime("2024-01-01T00:00:00Z");
    n = []; m = -3; plain = "/Expr(1)/" ]"""
OPTIONS = {"old": "-long", "new": "-long:new", "json": "-json", "xml": "-xml"}


def written(ads, form, **options):
    return "".join(write_ads(ads, form, **options))


def texts(ads):
    return [unparse(ad) for ad in ads]


@pytest.mark.parametrize(
    ("name", "form"),
    [("condor_status.long", "old"), ("condor_status.json", "json"), ("condor_status.xml", "xml")],
)
def test_a_recorded_dump_is_written_back_byte_for_byte(name, form):
    assert written(read_ads(DUMPS / name), form) == (DUMPS / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("form", FORMS)
def test_writers_agree_with_condor_status(form, condor_env, tmp_path):
    (tmp_path / "ads").write_text(f'{{{AWKWARD}, [Name = "b"]}}', encoding="utf-8")
    command = ["condor_status", "-ads:new", tmp_path / "ads", OPTIONS[form]]
    theirs = subprocess.check_output(command, env=condor_env, encoding="utf-8")
    assert written(read_ads(tmp_path / "ads"), form) == theirs


@pytest.mark.parametrize("form", FORMS)
def test_no_ads_read_back_as_none(form):
    assert list(parse_ads(written([], form))) == []


@pytest.mark.parametrize("form", FORMS)
def test_awkward_values_round_trip(form):
    assert texts(parse_ads(written(parse_ads(AWKWARD), form))) == texts(parse_ads(AWKWARD))


def fits_on_a_line(expr):
    """The old form has no escape for a line end, nor for a backslash before a closing quote."""
    strings = [part for part in nodes.walk(expr) if type(part) is str]
    ends_badly = type(expr) is not str and any(text.endswith("\\") for text in strings)
    return not ends_badly and not any("\n" in text for text in strings)


# Printing and parsing makes a minus part of the number after it.
VALUES = strategies.expressions(strategies.literals, max_leaves=4).map(lambda expr: parse(unparse(expr)))
NAMES = strategies.names | st.sampled_from(["slot1.1_State", "a b", "true", 'é"<', "#x", "a=b"])


@settings(max_examples=100, phases=[Phase.generate])
@given(st.dictionaries(NAMES, VALUES, min_size=1, max_size=3))
def test_every_form_round_trips(attributes):
    ad = ClassAd.wrap(Ad.of(attributes))
    for form in FORMS:
        if form != "old" or all(map(fits_on_a_line, attributes.values())):
            again = list(map(ClassAd.wrap, parse_ads(written([ad.inner] * 2, form))))
            assert again == [ad, ad], form
            assert list(again[1]) == list(ad)


@pytest.mark.parametrize(
    ("form", "tidy", "untidy"), [("json", "\n  ", "\n"), ("xml", "\n    <a", "<a"), ("new", "; ", "; /**/")]
)
def test_another_layout_reads_the_same(form, tidy, untidy):
    ads = [*read_ads(DUMPS / "condor_q.long")[:3], *parse_ads(AWKWARD.replace('; "', '"'))]
    assert texts(parse_ads(written(ads, form).replace(tidy, untidy))) == texts(ads)


def test_a_dump_that_another_program_has_saved_again():
    resaved = json.dumps(json.loads((DUMPS / "condor_q.json").read_text(encoding="utf-8")))
    assert texts(parse_ads(resaved)) == texts(read_ads(DUMPS / "condor_q.json"))


def assert_as_classad2_reads(path, classad2):
    blocks = [block for block in path.read_text(encoding="utf-8").split("\n\n") if block.strip()]
    assert texts(read_ads(path)) == [repr(classad2.parseNext(block)) for block in blocks]


@pytest.mark.parametrize("name", ["condor_status.long", "condor_q.long", "condor_userprio.long"])
def test_recorded_dumps_have_the_values_that_classad2_finds(name, classad2):
    assert_as_classad2_reads(DUMPS / name, classad2)


@pytest.mark.parametrize("name", ["ospool-other.ads", "history-v7.ads", "pslot-v8.ads", "ce-job.ads"])
def test_public_dumps_have_the_values_that_classad2_finds(name, public, classad2):
    assert_as_classad2_reads(public / "ads" / name, classad2)
