import pickle
import runpy
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from classad import ClassAd, ExprTree, Value
from classad.policy import AdCollection, Policy
from tests.classad.small_policies import ads, texts

EXAMPLE = Path(__file__).parents[2] / "examples" / "policy-library"


def test_filters_sorts_and_projects():
    slots = AdCollection.read(EXAMPLE / "slots.ads")
    large = slots.sort("-Cpus", "Memory").filter("Memory > 10000")
    assert large.project("Cpus", gb="Memory / 1024") == [{"Cpus": 8, "gb": 16}, {"Cpus": 8, "gb": 32}]
    assert large[-1]["Name"] == "slot1@desk2.example.org"
    assert [ad["Memory"] for ad in pickle.loads(pickle.dumps(large[:1]))] == [16384]


def test_matches_and_ranks():
    slots, jobs = AdCollection.read(EXAMPLE / "slots.ads"), AdCollection.read(EXAMPLE / "jobs.ads")
    assert slots.matching(jobs[0]).ranked_by(jobs[0]).values("Memory") == [32768, 8192]
    assert not slots.matching(jobs[1])


def test_mixed_values_sort_with_the_undefined_last():
    mixed = AdCollection([{"x": "b"}, {}, {"x": 2.5}, {"x": "A"}, {"x": "B"}, {"x": 1}])
    assert mixed.sort("x").values("x") == [1, 2.5, "A", "b", "B", Value.Undefined]
    assert mixed.sort("x", reverse=True).values("x") == ["b", "B", "A", 2.5, 1, Value.Undefined]


def test_follows_the_clock_but_not_changes_to_an_ad():
    ad, times = ClassAd({"Until": 10, "Open": ExprTree("time() < Until")}), iter([5, 15])
    held = AdCollection([ad], clock=lambda: next(times))
    ad["Until"] = held[0]["Until"] = 99
    assert [len(held.filter("Open")), len(held.filter("Open"))] == [1, 0]


def test_an_empty_collection():
    assert AdCollection().filter("x").sort("y").matching({}).ranked_by({}).project("z") == []


@settings(max_examples=60)
@given(texts, st.lists(ads.map(ClassAd.wrap), max_size=4), ads.map(ClassAd.wrap))
def test_bulk_equals_one_at_a_time(text, members, target):
    policy, held = Policy(text, clock=lambda: 5), AdCollection(members, clock=lambda: 5)
    assert list(held.filter(text, target)) == [ad for ad in members if policy.holds(ad, target)]
    assert repr(held.values(policy, target)) == repr([policy.evaluate(ad, target) for ad in members])


def test_the_example(capsys):
    runpy.run_path(str(EXAMPLE / "admit.py"))
    assert capsys.readouterr().out.splitlines()[:3] == [
        "1.0 can run on slot1@desk2.example.org, slot1@desk1.example.org",
        "2.0 is refused: START is undefined",
        "because ProjectName is missing from TARGET",
    ]
