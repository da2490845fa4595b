"""`parseAds`, `parseNext` and `parseOne`."""

import gc
import io
import os
import weakref

import pytest

from classad import ClassAd, ClassAdException, Parser, parseAds, parseNext, parseOne
from classad.formats.files import write_ads

PARSERS = {"old": Parser.Old, "new": Parser.New, "json": Parser.JSON, "xml": Parser.XML}


def numbered(count, form="old"):
    return "".join(write_ads([ClassAd({"N": n, "Pad": "x" * 500}).inner for n in range(count)], form))


@pytest.mark.parametrize("form", PARSERS)
@pytest.mark.parametrize(
    "source", [str, str.encode, io.StringIO, str.splitlines, lambda t: io.BytesIO(t.encode())]
)
def test_every_form_from_every_kind_of_input(form, source):
    for parser in (Parser.Auto, PARSERS[form]):
        assert [ad["n"] for ad in parseAds(source(numbered(3, form)), parser)] == [0, 1, 2]


@pytest.mark.parametrize("form", PARSERS)
def test_calls_on_one_file_go_on_from_each_other(form):
    file = io.StringIO(numbered(900, form))
    assert parseNext(file)["n"] == 0
    assert next(ad for ad in parseAds(file) if ad["n"] == 700)
    assert parseNext(file)["n"] == 701
    assert parseOne(file)["n"] == 899
    assert parseNext(file) is None
    file.seek(0)
    assert parseNext(file)["n"] == 0


@pytest.mark.parametrize("first", ["a = 1\n\n", "[\n a = 1;\n]\n"])
@pytest.mark.parametrize("take", [parseNext, lambda file: next(parseAds(file))])
def test_the_file_is_left_after_the_ad(first, take):
    file = io.StringIO(first + "the rest\n")
    assert take(file)["a"] == 1
    assert file.read() == "the rest\n"


def test_a_pipe_is_not_waited_on_beyond_the_ad():
    reading, writing = os.pipe()
    with open(reading, encoding="utf-8") as pipe, open(writing, "wb", buffering=0) as writer:
        writer.write(b"[a = 1][a = 2]\n")
        assert (parseNext(pipe)["a"], parseNext(pipe)["a"]) == (1, 2)


def test_a_half_read_file_is_not_kept_alive():
    file = io.StringIO(numbered(2))
    parseNext(file)
    alive = weakref.ref(file)
    del file
    gc.collect()
    assert alive() is None


def test_parse_one_merges():
    assert repr(parseOne("a = 1\nb = 1\n\nA = 2\n")) == "[ a = 2; b = 1 ]"
    assert (parseOne(""), parseNext("")) == (ClassAd(), None)


def test_each_ad_keeps_its_own_spelling():
    first = parseNext("Spelt = 1")
    first["later"] = 1
    assert list(parseNext("SPELT = 1\nLATER = 2")) == ["LATER", "SPELT"]
    assert list(first) == ["later", "Spelt"]


def test_a_fault_is_both_kinds_of_error():
    with pytest.raises(ValueError, match="<string>:3:1") as caught:
        list(parseAds("a = 1\n\nb\n"))
    assert isinstance(caught.value, ClassAdException)
