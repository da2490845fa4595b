"""The quick ways through a `-long` dump give what parsing each line gives."""

import random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from classad.diagnostics import InputError
from classad.formats import repeats
from classad.formats.files import parse_ads, read_ads
from classad.syntax.parser import parse
from classad.values import fold, identity

PIECES = ['"', "\\", "[ ", " ]", "; ", " = ", "a", "A", "0", "1", "9" * 18, "-", ".", "//", "'", "\0", "٣"]
ODD_LINES = [
    "# remark",
    "Fresh = 7",
    "FRESH = 8",
    "  Arch=2",
    "Const3 = 0",
    'Text = "a\\b"',
    'Text = "a\\"',
    "Real = 1e5",
    "Real = 04.5",
    "Zebra = 1",
    "",
]


def plainly(text):
    ads = [{}]
    for line in text.split("\n"):
        if not line or line.startswith("***"):
            ads.append({})
        elif not line.startswith("#"):
            name, _, value = line.partition("=")
            ads[-1][fold(name.strip())] = identity(parse(value, True))
    return [ad for ad in ads if ad]


def contents(ads):
    return [{key: identity(expr) for key, expr in ad.flat().items()} for ad in ads]


def dump(count, end="\n", odd=0.0):
    chance, lines = random.Random(count), []
    for number in range(count):
        own = [f'Arch = "{chance.choice("ab")}"', *[f'Const{n} = "{"x" * 99}"' for n in range(8)]]
        own += [f"Fresh = {number - 50}", f"Gpu_{number} = [ Id = {number} ]"][: 1 + (number % 7 == 0)]
        own += [f"Late = {number > count * 0.6}", f"Real = {chance.random():.9f}"]
        own += ["Start = Rule && MY.Real > 0", "Rule = Fresh > 0", f'Text = "é \\"{number}\\" \udce9"']
        if chance.random() < odd:
            own.insert(chance.randrange(len(own)), chance.choice(ODD_LINES))
        lines.append("\n".join(own) + "\n" + end)
    return "".join(lines)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(repeats, "_LESSON", 2**15)

    def save(text):
        (tmp_path / "ads").write_text(text, encoding="utf-8", errors="surrogateescape")
        return tmp_path / "ads"

    return save


@settings(max_examples=400, phases=[Phase.generate])
@given(st.lists(st.sampled_from(PIECES), max_size=6), st.sampled_from(["{}", '"{}"', "[ a = {} ]"]))
def test_a_value_reads_as_the_parser_reads_it(pieces, around):
    value = around.format("".join(pieces))

    def outcome(read):
        try:
            return identity(read())
        except InputError:
            return None

    ours = outcome(lambda: next(parse_ads(f"v = 1\nv = {value}")).expr("v"))
    assert ours == outcome(lambda: parse(value.strip().removesuffix(";"), True))


@pytest.mark.parametrize("end", ["\n", "*** Offset = 0\n", "\n\n"])
@pytest.mark.parametrize("odd", [0, 0.01])
def test_a_long_dump(saved, end, odd):
    text = dump(1200, end, odd)
    ads = read_ads(saved(text))
    assert contents(ads) == plainly(text)
    assert odd or (ads[-1].base is ads[-2].base and "const1" in ads[-1].base)
    assert {ad.spelling("const1") for ad in ads if "const1" in ad} == {"Const1"}


BAD_VALUES = ["010", "9223372036854775808", "16 GB", "1 +* (", '"cut', "1.", "{ a,is }", "[ true = 1 ]", ""]


@pytest.mark.parametrize("keys", [None, ["fresh"], ["real"]])
@pytest.mark.parametrize("bad", [*(f"Fresh = {value}" for value in BAD_VALUES), "Fresh 1", "Fre"])
def test_a_late_fault_has_its_line(saved, keys, bad):
    text = dump(1200)
    line = text.count("\n", 0, text.index("Fresh = 1100\n")) + 1
    with pytest.raises(InputError, match=f"ads:{line}:"):
        read_ads(saved(text.replace("Fresh = 1100\n", bad + "\n")), keys)


@pytest.mark.parametrize("end", ["\n", "*** Offset = 0\n"])
def test_keys_bring_what_they_refer_to(saved, end):
    text = dump(300, end, 0.1)
    ads, needed = read_ads(saved(text), ["START"]), ("start", "rule", "fresh", "real")
    found, expected = (
        [[ad.get(key) for key in needed] for ad in all] for all in (contents(ads), plainly(text))
    )
    assert found == expected
    assert sum("const5" in ad for ad in ads) < 10


def test_keys_keep_an_ad_that_has_none_of_them(saved):
    assert len(read_ads(saved("a = 1\nb = 1\n\nc = 1\n\n"), ["z"])) == 2


def test_keys_give_way_to_an_expression_that_may_read_anything(saved):
    (ad,) = read_ads(saved('a = eval(b)\nb = "c"\nc = 1\n\n'), ["a"])
    assert ad.get("c") == 1
