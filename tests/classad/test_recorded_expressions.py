"""The expressions recorded from HTCondor, through the public API."""

import datetime
import json
import time
from collections import defaultdict
from pathlib import Path

import pytest

import classad
from classad.compile import compiled
from classad.evaluate import Env, guarded
from classad.fuse import fused
from classad.syntax.nodes import Node
from classad.syntax.parser import parse
from classad.syntax.printer import unparse

RECORDED = Path(__file__).parents[1] / "recorded" / "language" / "expressions.jsonl"
FAMILIES = defaultdict(list)
for line in RECORDED.read_text(encoding="utf-8").splitlines():
    case = json.loads(line)
    FAMILIES[case["topic"].partition("/")[0]].append(case)


def as_recorded(value):
    match value:
        case classad.Value():
            return value.name.lower()
        case bool() | str():
            return json.dumps(value)
        case datetime.datetime():
            return f"datetime({value.isoformat()})"
        case list():
            return "{" + ", ".join(map(as_recorded, value)) + "}"
        case classad.ClassAd():
            names = sorted(value, key=str.lower)
            return "[" + "; ".join(f"{name} = {as_recorded(value[name])}" for name in names) + "]"
        case classad.ExprTree():
            return f"expr({value!r})"
    return repr(value)


def observed(case):
    try:
        tree = classad.ExprTree(case["expr"])
    except classad.ClassAdException:
        return {"syntax_error": True}
    ads = classad.ClassAd(case.get("my", "[]")), classad.ClassAd(case["target"]) if "target" in case else None
    literal = repr(tree.simplify(*ads))  # eval() hides a time's zone, and makes a float of a relative time
    is_time = literal.startswith(("absTime(", "relTime("))
    return {"value": literal if is_time else as_recorded(tree.eval(*ads)), "unparsed": str(tree)}


def test_no_recorded_case_is_left_out():
    assert sum(map(len, FAMILIES.values())) == 6_130


@pytest.mark.usefixtures("in_utc")
@pytest.mark.parametrize("family", FAMILIES)
def test_gives_what_htcondor_gave(family):
    wrong = [
        (case, seen) for case in FAMILIES[family] if not (seen := observed(case)).items() <= case.items()
    ]
    assert wrong == []


@pytest.mark.parametrize("family", FAMILIES)
def test_a_hot_expression_gives_the_same(family):
    for case in FAMILIES[family]:
        if not case.get("syntax_error") and isinstance(node := parse(case["expr"]), Node):
            my = parse_ad(case.get("my", "[]"))
            target = parse_ad(case["target"]) if "target" in case else None
            hot, cold = (unparse(guarded(code(node), my, target, Env())) for code in (fused, compiled))
            assert hot == cold, case


def parse_ad(text):
    return classad.ClassAd(text).inner


@pytest.fixture
def in_utc():
    """The cases were recorded in UTC, and the public API uses the host's zone."""
    if not hasattr(time, "tzset"):
        if time.timezone or time.daylight:
            pytest.skip("the host's zone is not UTC, and cannot be changed here")
        yield
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()
