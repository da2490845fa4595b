"""Cycles of the real condor_negotiator 25.7.2."""

import json
from collections import Counter
from pathlib import Path

import pytest

RECORDED = Path(__file__).parents[2] / "recorded" / "negotiation"


@pytest.mark.parametrize("case", sorted(path.name for path in RECORDED.iterdir()))
def test_same_matches_as_htcondor(case, matchmaker):
    expected = json.loads((RECORDED / case / "expected.json").read_text(encoding="utf-8"))
    outcome = matchmaker("negotiate", "-from", RECORDED / case, "-now", expected["now"], "-json")
    assert outcome.status == 0, outcome.err
    plan = json.loads(outcome.out)
    assert Counter(match["submitter"] for match in plan["matches"]) == +Counter(expected["per_submitter"])
    if expected["compare"] == "pairs":
        keys = ("job", "slot", "submitter", "preempting")
        ours = [(*map(match.get, keys), len(match["dynamic_slots"])) for match in plan["matches"]]
        assert ours == [
            (*map(match.get, keys), match.get("preempted_dslots", 0)) for match in expected["matches"]
        ]
    waiting = {job for entry in plan["waiting"] for job in entry["jobs"]}
    assert expected["compare"] == "counts" or waiting >= expected["rejected"].keys()
