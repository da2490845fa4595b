"""Each package has one door. Programs need no other, and using it changes nothing in them."""

import ast
import importlib
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import classad
from classad.ad import Ad

ROOT = Path(__file__).parents[1]
PACKAGES = ("classad", "matchmaker", "schedd", "startd")
SOURCES = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]


def output_of(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("package", PACKAGES)
def test_a_door_gives_what_type_checkers_are_told(package):
    door = importlib.import_module(package)
    tree = ast.parse(Path(door.__file__).read_text(encoding="utf-8"))
    told = [node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.asname]
    assert sorted(told) == door.__all__
    assert all(getattr(door, name) is not None for name in told)
    assert door.__version__ == classad.__version__


def test_no_two_public_classes_share_a_name():
    bindings = ROOT / "matchmaker" / "live" / "bindings"  # these bear the names of HTCondor's own
    homes = defaultdict(list)
    for path in SOURCES:
        if bindings not in path.parents:
            for name in re.findall(r"(?m)^class ([A-Z]\w*)", path.read_text(encoding="utf-8")):
                homes[name].append(path.relative_to(ROOT).as_posix())
    assert homes["Startd"] == ["startd/startd.py"]
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_the_doors_load_nothing_heavy():
    program = "import sys, classad, matchmaker, schedd, startd; print({'numpy', 'rich'} & set(sys.modules))"
    assert output_of(program) == "set()\n"


def test_reading_and_evaluating_leave_the_host_alone():
    program = """
import gc, sys, classad
gc.disable = gc.enable = gc.freeze = gc.set_threshold = sys.setrecursionlimit = None
members = ', '.join(f'"a{n}": "\\/Expr({n} + b)\\/"' for n in range(200))
ad, = classad.parseAds('[{' + members + ', "b": 1}]')
total = classad.ExprTree("sum({" + ", ".join(f"a{n}" for n in range(200)) + "})")
print(total.eval(ad), ad.flatten(classad.ExprTree("a1 + x")), classad.Policy("a1 + TARGET.x").partial(ad))
"""
    assert output_of(program) == "20100 2 + x 2 + TARGET.x\n"


def test_no_pattern_has_a_possessive_group_that_early_python_3_11_gets_wrong():
    def plain_groups(line):
        opened = []
        for found in re.finditer(r"\\.|\[(?:\\.|[^\]])+\]|\(\?>|\(|\)(?:(?:[*+?]|\{[\d,]+\})\+)?", line):
            if found[0][0] == "(":
                opened.append(found[0])
            elif found[0][0] == ")" and opened and opened.pop() == "(" and len(found[0]) > 1:
                yield line

    assert list(plain_groups(r"(?:a|[)])*+"))
    lines = [
        line for path in SOURCES for line in path.read_text(encoding="utf-8").splitlines() if "+" in line
    ]
    assert [bad for line in lines for bad in plain_groups(line)] == []


def test_an_ad_in_a_result_reads_as_a_classad_does():
    whole = classad.ClassAd("[Memory = 4; Twice = 2 * Memory; GPUs = undefined]")
    ad = whole.inner
    assert type(ad) is Ad
    assert dict(ad) == dict(whole)
    assert (ad["MEMORY"], ad.eval("Twice"), "gPUs" in ad, "Disk" in ad, len(ad)) == (4, 8, True, False, 3)
    assert classad.ClassAd(ad) == whole


def test_paths_and_numpy_scalars_are_values(tmp_path):
    given = {
        "Iwd": tmp_path,
        "Big": np.True_,
        "Cpus": np.int8(2),
        "Load": np.float32(0.5),
        "Os": np.str_("x"),
    }
    ad = classad.ClassAd(given)
    assert [(type(ad[name]), ad[name]) for name in given] == [
        (type(value), value) for value in (str(tmp_path), True, 2, 0.5, "x")
    ]
    (tmp_path / "ad").write_text(ad.printOld(), encoding="utf-8")
    assert list(classad.parseAds(tmp_path / "ad")) == classad.read_ads(tmp_path / "ad") == [ad]


def test_ads_of_the_official_bindings_keep_their_meaning(classad2):
    text = "[GPUs = undefined; Bad = error; Cpus = 2 * 2; Devices = {[Size = undefined], error}]"
    theirs, ours = classad2.ClassAd(text), classad.ClassAd(text)
    assert classad.ClassAd(theirs) == classad.ClassAd(dict(theirs)) == ours
    assert classad.Policy("GPUs >= 1").evaluate(theirs) is classad.Value.Undefined
    assert classad.ExprTree("Cpus").eval(theirs) == classad.Policy(theirs.lookup("Cpus")).evaluate() == 4
    assert len(classad.AdCollection([theirs]).filter("GPUs >= 1")) == 0


@pytest.mark.parametrize(
    ("text", "literal"),
    [
        ("relTime(7) / 2", 'relTime("03")'),
        ("relTime(-7) * 1.5", 'relTime("-10")'),
        ("relTime(7) / 2 * 2", 'relTime("07")'),
        ("evalInEachContext(relTime(7) / 2, {[]})[0] * 2", 'relTime("06")'),
    ],
)
def test_a_relative_time_loses_its_fraction_as_a_literal(text, literal):
    assert repr(classad.ExprTree(text).simplify()) == literal
