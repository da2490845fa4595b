import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from classad import ClassAd, ClassAdException, ClassAdParseError, ExprTree, Value
from classad.policy import Dependencies, Policy, constraint, load_policies
from classad.syntax.parser import parse
from tests.classad.small_policies import texts

EXAMPLE = Path(__file__).parents[2] / "examples" / "policy-library"


def test_takes_dicts_and_classads_and_gives_public_values():
    policy = Policy("Memory / TARGET.Cpus")
    assert policy.evaluate({"memory": 8}, ClassAd({"Cpus": ExprTree("1 + 1")})) == 4
    assert policy.evaluate({"memory": 8}) is Value.Undefined
    assert not policy.holds({"Memory": "big"}, {"Cpus": 1})
    assert Policy('split("a b")').evaluate() == ["a", "b"]
    with pytest.raises(TypeError, match="a ClassAd or a dict"):
        policy.evaluate([1])
    with pytest.raises(ClassAdParseError):
        Policy("1 +")


def test_sees_a_change_to_an_ad():
    policy, ad = Policy("x"), ClassAd({"x": 1})
    first = policy.evaluate(ad)
    ad["x"] = 2
    assert (first, policy.evaluate(ad)) == (1, 2)


def test_the_caller_supplies_clock_and_seed():
    policy = Policy("time()", clock=lambda: 12.5)
    assert (policy.evaluate(), policy.evaluate(now=0)) == (12, 0)
    one, other = Policy("random(1000000)", seed=1), Policy("random(1000000)", seed=1)
    draws = [one.evaluate() for _ in range(3)]
    assert draws == [other.evaluate() for _ in range(3)]
    assert len(set(draws)) == 3


def test_threads_and_processes_can_share_a_policy():
    policy = Policy("time() + x")
    policy.evaluate()
    policy = pickle.loads(pickle.dumps(policy))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: policy.evaluate({"x": n}, now=n), range(200))) == list(
            range(0, 400, 2)
        )


@given(
    texts, st.dictionaries(st.sampled_from("aAbcx"), st.integers(0, 3) | st.just("b") | texts.map(ExprTree))
)
@example("countMatches([p = a; a = 7].p, {[a = 1], [x = 0]})", {"a": 1})
def test_converting_part_of_a_dict_changes_nothing(text, attributes):
    policy = Policy(text, clock=lambda: 5)
    assert repr(policy.evaluate(attributes)) == repr(policy.evaluate(ClassAd(attributes)))


def test_reads_follows_attributes():
    slot = {
        "Start": ExprTree("KeyboardIdle > time() && ProjectName == Wanted"),
        "KeyboardIdle": 1,
        "Wanted": "x",
    }
    assert Policy("START && TARGET.RequestCpus").reads(slot) == Dependencies(
        ("KeyboardIdle", "ProjectName", "START", "Wanted"), ("ProjectName", "RequestCpus"), True, False, True
    )
    assert not Policy("eval(x)").reads().complete


def test_partial_and_explain():
    policy = Policy("TARGET.Memory >= RequestMemory")
    assert str(policy.partial({"RequestMemory": 2})) == "TARGET.Memory >= 2"
    found = policy.explain({}, {"Memory": 1})
    assert found.missing == ["RequestMemory"]
    assert found.value is found.deciding[0].reads[1].value is Value.Undefined


@given(st.text(st.sampled_from("a\\\"'|$é\n )")))
def test_a_users_text_stays_text(text):
    policy = constraint('Owner =?= $owner && "$owner" != "" && Cpus > $least', owner=text, least=-1)
    for made in (policy, Policy(str(policy))):
        assert made.holds({"Owner": text, "Cpus": 1})
        assert not made.holds({"Owner": text + "x", "Cpus": 1})
    try:
        old = policy.old_syntax()
    except ValueError:
        assert "\\" in text or "\n" in text
    else:
        assert parse(old, old=True) is policy.inner


@pytest.mark.parametrize(("template", "values"), [("a == $b", {}), ('a == "$b"', {"b": 1})])
def test_placeholders_and_values_must_agree(template, values):
    with pytest.raises(ClassAdException, match=r"\$b"):
        constraint(template, **values)


def test_loads_a_configuration():
    policies = load_policies(EXAMPLE / "pool.config", clock=lambda: 30_000)
    assert policies["start"].holds({"KeyboardIdle": 901}, {"ProjectName": "physics"})
    assert policies["PREEMPT"].holds({"JobStart": 0})
    assert policies["START"].location.line == 5
    assert str(policies["OwnerAway"]) == "KeyboardIdle > 15 * 60"
    assert {"START", "PREEMPT", "SUSPEND"} <= dict(policies).keys()
    assert "NoSuchKnob" not in policies


def test_a_bad_setting_names_its_line(tmp_path):
    (tmp_path / "bad.config").write_text("A = 1\nSTART = (a &&\n")
    with pytest.raises(ClassAdException, match=r"bad\.config:2"):
        load_policies(tmp_path / "bad.config")["START"]
