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
import matchmaker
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


def test_the_page_of_the_api_has_a_row_for_every_name_and_no_other():
    rows = re.findall(r"(?m)^\| ([^|]*) \|", (ROOT / "docs/python.md").read_text(encoding="utf-8"))
    listed = {name for cell in rows for name in re.findall(r"`(\w+)`", cell)} - set(PACKAGES)
    assert listed == {name for package in PACKAGES for name in importlib.import_module(package).__all__}


def ways_past_the_doors(text):
    """Imports of what no door gives, and inner modules that are named in backticks."""
    package = f"({'|'.join(PACKAGES)})"
    text = re.sub(r"<!--.*?-->", "", text)  # how a page is generated is for contributors
    found = re.findall(rf"\b(?:from|import) ({package}\.[\w.]+)|`({package}/[\w/.]+)", text)
    named = re.findall(rf"`{package}\.(\w+)", text) + [
        (door, name.split()[0])
        for door, names in re.findall(rf"\bfrom {package} import (\w.*)", text)
        for name in names.split(",")
    ]
    return [groups[0] or groups[2] for groups in found] + [
        f"{door}.{name}" for door, name in named if name not in importlib.import_module(door).__all__
    ]


def test_the_manual_and_the_examples_use_only_the_doors():
    bad = "from classad.ad import Ad\nfrom startd import Startd, claim\n`schedd.jobs`, `schedd/jobs.py`"
    assert len(ways_past_the_doors(bad)) == 4
    for_contributors = {"architecture.md", "fidelity.md", "performance.md"}
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")]
    found = {
        path.relative_to(ROOT).as_posix(): ways
        for path in (*pages, *ROOT.glob("examples/**/*.py"))
        if path.name not in for_contributors and (ways := ways_past_the_doors(path.read_text("utf-8")))
    }
    assert found == {}


@pytest.mark.parametrize("given", [classad.ClassAd, dict])
def test_any_ad_or_dict_goes_in(given):
    slot = given({"Name": "slot1@node1", "Cpus": 1, "Memory": 64, "Requirements": True})
    job = given({"Owner": "ada", "Requirements": True})
    assert [match.slot for match in matchmaker.negotiate_ads([slot], [job]).matches] == ["slot1@node1"]
    found = matchmaker.lint_files([ROOT / "examples/why/model.sub"], slots=[slot], jobs=[job])
    assert "matches-no-slot" in [each.code for each in found]
    assert matchmaker.RunTimes([job]).history[0]["OWNER"] == "ada"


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
    assert (ad.get("MEMORY"), ad.get("twice"), ad.get("Disk", 7)) == (4, whole["Twice"], 7)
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
