import json

import pytest
from hypothesis import given, settings

from classad.evaluate import Env, evaluate
from classad.explain import explain
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from classad.values import ERROR, UNDEFINED
from tests.classad.small_policies import ad, ads, expressions

JOB = ad(
    RequestMemory="2 * 1024",
    Owner='"ann"',
    RequireGPUs="Capability >= 8 && GlobalMemoryMb > 20000",
    Loop="Pool + 1",
    Pool="Loop",
    Unset="undefined",
)
SLOT = ad(
    Memory=1024,
    Cpus=4,
    Requirements="START && Cpus > 0",
    START='(TARGET.ProjectName == "x" || Owner == "bob") && Memory > 0',
    GPU0='[Id = "GPU-a"; Capability = 7.5; GlobalMemoryMb = 32000]',
    GPU1='[Id = "GPU-b"; Capability = 8.0; GlobalMemoryMb = 16000]',
    AvailableGPUs="{GPU0, GPU1}",
)


def explained(text, my=JOB, target=SLOT):
    return explain(parse(text), my, target, Env())


def test_every_clause_has_its_value_even_after_the_first_false_one():
    found = explained("Memory >= RequestMemory && (Cpus > 1 && Cpus > 8)")
    assert [(clause.text, clause.value, clause.skipped) for clause in found.clauses] == [
        ("Memory >= RequestMemory", False, False),
        ("Cpus > 1", True, True),
        ("Cpus > 8", False, True),
    ]
    assert [clause.text for clause in found.deciding] == ["Memory >= RequestMemory", "Cpus > 8"]
    memory, request = found.clauses[0].reads
    assert (memory.name, memory.value, memory.side, memory.definition) == ("Memory", 1024, "target", None)
    assert (request.value, request.side, request.definition.text) == (2048, "my", "2 * 1024")


def test_undefined_is_traced_through_the_other_ad():
    found = explained("TARGET.Requirements")
    [clause], [cause] = found.deciding, found.causes
    assert (clause.text, clause.side, clause.attribute) == ('TARGET.ProjectName == "x"', "target", "START")
    assert (cause.attribute, cause.lacking) == ("ProjectName", ("my",))
    assert str(found).splitlines() == [
        "undefined",
        "because ProjectName is missing from MY",
        "  undefined  TARGET.Requirements (where MY and TARGET swap) = all of",
        "  undefined    START = all of",
        "  undefined      any of",
        '* undefined        TARGET.ProjectName == "x"',
        "                     TARGET.ProjectName is missing",
        '  false            Owner == "bob"',
        '                     Owner = "ann"',
        "  true           Memory > 0",
        "                   Memory = 1024",
        "  true         Cpus > 0",
        "                 Cpus = 4",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("isUndefined(Guarded) && Absent", "Absent is missing from MY and TARGET"),
        ("TARGET.GPU0.Absent", "Absent is missing from the nested ad and TARGET"),
        ('eval("MY.Absent")', "Absent is missing from MY"),
        ("Unset + 1", "Unset is set to undefined in MY"),
        ("Cpus > 1 && undefined", "undefined is written in `Cpus > 1 && undefined`"),
        ("Owner > Cpus", '`Owner > Cpus` cannot be applied to a string ("ann") and an integer (4)'),
        ("true && Owner", '`true && Owner` uses a string ("ann") as a condition'),
        ("1 + Cpus / 0", "`Cpus / 0` divides by zero"),
        ("AvailableGPUs[2]", "`AvailableGPUs[2]` asks for member 2 of a list of 2"),
        ("toUper(Owner)", "there is no function toUper; did you mean toUpper?"),
        ("time(1)", "`time(1)` has the wrong number of arguments for time()"),
        ("size(Cpus)", "`size(Cpus)` gives error for (4)"),
        ("Cpus > 0 && Pool", "a cycle of references: Loop -> Pool -> Loop"),
    ],
)
def test_names_the_origin(text, message):
    assert [cause.message for cause in explained(text).causes] == [message]


def test_says_when_there_is_no_target():
    assert explained("TARGET.Cpus", target=None).causes[0].message == "Cpus is missing: there is no TARGET ad"


def test_card_by_card():
    [clause] = explained("countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= 1").deciding
    assert {card.label: [part.text for part in card.clause.deciding()] for card in clause.contexts} == {
        "GPU-a": ["Capability >= 8"],
        "GPU-b": ["GlobalMemoryMb > 20000"],
    }


def test_skipped_clauses_leave_the_callers_random_numbers_alone():
    expr, plain, watched = parse("random(1000) < 0 && random(5) > 1"), Env(seed=3), Env(seed=3)
    evaluate(expr, JOB, None, plain)
    explain(expr, JOB, None, watched)
    assert plain.draw().random() == watched.draw().random()


@settings(max_examples=200)
@given(expressions, ads, ads)
def test_the_value_is_the_evaluators_and_a_failure_has_a_cause(expr, my, target):
    found = explain(expr, my, target, Env())
    assert unparse(found.value) == unparse(evaluate(expr, my, target, Env()))
    assert bool(found.causes) == (found.value is UNDEFINED or found.value is ERROR)
    assert found.deciding
    assert str(found).startswith(json.loads(json.dumps(found.to_json()))["value"][:20])


def test_ten_thousand_clauses():
    found = explained(" || ".join(f"Cpus == {n + 5}" for n in range(10_000)))
    assert len(found.deciding) == 10_000
    assert len(str(found).splitlines()) < 30


@pytest.mark.parametrize(("step", "length"), [("{0} + {0}", 40), ("{0} && {0}", 40), ("{0} + 1", 1_900)])
def test_long_chains_stay_small(step, length):
    chain = ad(a0="Absent", **{f"a{n + 1}": step.format(f"a{n}") for n in range(length)})
    found = explained(f"a{length}", chain, None)
    assert found.missing == ["Absent"]
    assert len(str(found).splitlines()) < 70
    assert len(found.to_json()["clauses"]) < 200


def test_past_the_limit_the_value_is_still_right(monkeypatch):
    monkeypatch.setattr("classad.explain.observer.MAX_TRACES", 5)
    found = explained(" || ".join(f"Cpus == {n}" for n in range(9)))
    assert (found.value, found.complete) == (True, False)


def test_control_characters_are_spelt_out():
    assert "\x1b" not in str(explained("Note > 1", ad(Note=r'"\033[2J"')))


def test_a_chain_too_deep_to_watch_keeps_its_value():
    chain = ad(a0=1, **{f"a{n + 1}": f"ifThenElse(true, (a{n} + 1) * 1, 0)" for n in range(1_990)})
    assert explained("a1990", chain, None).value == 1_991
