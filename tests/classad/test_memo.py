"""Remembered answers are shared by all who agree in what is read, and by nobody else."""

import itertools
from functools import partial
from types import SimpleNamespace

import pytest

from classad.ad import Ad
from classad.evaluate import Env, evaluate
from classad.horizon import watch
from classad.memo import AnyClause, Form, JobSignatures, Question, SignedJob, forms
from classad.references import reads
from classad.syntax.parser import parse
from classad.values import UNDEFINED

ROOM = parse("Memory - TARGET.RequestMemory")


def asker():
    """Returns a function that asks ROOM, and the list of the answers that had to be worked out."""
    shapes, form, worked_out = JobSignatures((), ()), Form(Ad({}), {"memory": "memory"}), []
    shapes.watch(["requestmemory", "owner"])

    def answer(slot, job, env):
        worked_out.append(evaluate(ROOM, slot, job, env))
        return worked_out[-1]

    question = Question(answer, [ROOM])

    def ask(memory, **attributes):
        job = Ad.of(attributes)
        return form.ask(question, SimpleNamespace(memory=memory), SignedJob(job, shapes.of(job)), Env())

    return ask, worked_out


def test_jobs_that_differ_only_in_what_is_not_read_share_an_answer():
    ask, worked_out = asker()
    assert [ask(8, RequestMemory=3, Owner=owner) for owner in ("ada", "bob", "cy")] == [5, 5, 5]
    assert worked_out == [5]


def test_values_that_python_calls_equal_are_kept_apart():
    ask, _ = asker()
    assert [repr(ask(8, RequestMemory=value)) for value in (1, 1.0, 2, parse("1 + 2"))] == [
        "7",
        "7.0",
        "6",
        "5",
    ]


def test_a_form_that_has_kept_too_much_starts_again(monkeypatch):
    monkeypatch.setattr(forms, "_MAX_ANSWERS", 3)
    ask, worked_out = asker()
    assert [ask(memory, RequestMemory=1) for memory in (1, 2, 1, 3, 4, 1)] == [0, 1, 0, 2, 3, 0]
    assert worked_out == [0, 1, 2, 3, 0]


@pytest.mark.parametrize(
    "text",
    [
        "time() - Since > 5",
        "time() - 100 > 5",
        "105 - time() > 0",
        "Since - 100 > 2",
        "time() + Since > 210",
        "time() - Since + CurrentTime > 108",
        "(time() - Since) % 2 == 0",
        "time() % 2 == 0",
        "time() > Since + 2",
    ],
)
def test_an_answer_is_remembered_by_age_only_if_it_depends_on_nothing_else(text):
    expr, form = parse(text), Form(Ad({}), {"since": "since"}, stamps=frozenset({"since"}))
    question = Question(lambda slot, job, env: evaluate(expr, slot, job, env), [expr])
    job = SignedJob(Ad({}), JobSignatures((), ()).of(Ad({})))
    for now, age in itertools.product(range(100, 112), (0, 3, 6)):
        remembered = form.ask(question, SimpleNamespace(since=now - age), job, Env(now))
        assert remembered == evaluate(expr, Ad({"since": now - age}), None, Env(now)), (now, age)


def signed(job, watched=(), stamps=()):
    signatures = JobSignatures(stamps, stamps)
    signatures.watch(watched)
    return SignedJob(job, signatures.of(job))


def test_an_instant_in_the_job_is_remembered_by_its_age():
    expr, form = parse("time() - TARGET.QDate > 5"), Form(Ad({}))
    job = signed(Ad({"qdate": 0}), stamps=["qdate"])
    for now, queued in itertools.product(range(100, 112), range(94, 100)):
        job.ad.attrs["qdate"] = queued
        assert form.holds(expr, None, job, Env(now)) == (now - queued > 5)


def test_a_changing_attribute_hides_the_expression_of_the_base():
    form = Form(Ad({"start": parse("1 > 0")}), {"start": "start"})
    slots = [SimpleNamespace(start=value) for value in (True, False)]
    assert [form.holds(parse("Start"), slot, signed(Ad({})), Env()) for slot in slots] == [True, False]


def test_a_condition_that_names_itself_is_not_true():
    form = Form(Ad({"start": parse("true && Start")}))
    assert not form.holds(parse("Start"), None, signed(Ad({})), Env())


@pytest.mark.parametrize("own", [parse("Memory > 5"), True], ids=["by the slot", "by the job"])
def test_expressions_that_no_plan_foresaw_get_the_attributes_that_they_read(own):
    form = Form(Ad({}), {"memory": "memory", "own": "own"})
    job = signed(Ad({"wants": parse("TARGET.Memory > 5") if own is True else True}))
    slots = [SimpleNamespace(memory=memory, own=own) for memory in (8, 2, 8)]
    assert [form.holds(parse("Own == TARGET.Wants"), slot, job, Env()) for slot in slots] == [
        True,
        False,
        True,
    ]


def test_jobs_whose_requests_are_sums_of_literals_share_a_schema():
    signatures = JobSignatures((), ())
    signatures.watch(["requestmemory"])
    one, other, open_one = (signatures.of(Ad({"requestmemory": parse(text)})) for text in ("1 + 2", "7", "X"))
    assert (one is other, one.schema is other.schema, one.schema is open_one.schema) == (False, True, False)


@pytest.mark.parametrize(
    ("cpus", "memory", "keys"),
    [
        (0, 9, {"requestcpus"}),
        (1, 2, {"requestmemory"}),
        (1, parse("TARGET.Limit"), {"requestmemory", "limit"}),
        (1, 9, None),
    ],
)
def test_a_refusal_names_what_it_read_of_the_job(cpus, memory, keys):
    form = Form(Ad({}), {"cpus": "cpus", "memory": "memory"})
    job = signed(Ad({"requestcpus": 1, "requestmemory": 3}), ["requestcpus", "requestmemory"])
    expr, slot = (
        parse("Cpus >= RequestCpus && Memory >= RequestMemory"),
        SimpleNamespace(cpus=cpus, memory=memory),
    )
    assert form.refused_for(expr, slot, job, Env()) == keys


def test_jobs_of_many_sizes_share_a_signature_and_still_get_their_own_answers():
    signatures, form = JobSignatures((), (), ("requestmemory",)), Form(Ad({}), {"memory": "memory"})
    room = Question(lambda slot, job, env: evaluate(ROOM, slot, job, env), [ROOM])
    sizes = [*range(1, 40), 1.5, parse("TARGET.Memory"), *range(1, 40)]
    jobs = [SignedJob(ad, signatures.of(ad)) for ad in (Ad({"requestmemory": size}) for size in sizes)]
    assert len({job.signature for job in jobs}) < 12
    for job in jobs:
        plain = evaluate(ROOM, Ad({"memory": 20}), job.ad, Env())
        slot = SimpleNamespace(memory=20)
        assert form.ask(room, slot, job, Env()) == plain
        assert form.holds(parse("Memory > RequestMemory"), slot, job, Env()) == (plain > 0)


def test_an_answer_that_reaches_another_slot_is_not_taken_for_one_that_did_not():
    form = Form(
        Ad({}),
        {"dynamic": "dynamic"},
        more=lambda slot: {"slot2_cpus": slot.other},
        is_more=lambda key: key.startswith("slot2_"),
        more_versions=["other"],
    )
    expr, job = parse("Dynamic || slot2_Cpus > 1"), signed(Ad({}))
    for dynamic, other in [*itertools.product((True, False), (1, 2))] * 2:
        slot = SimpleNamespace(dynamic=dynamic, other=other)
        assert form.holds(expr, slot, job, Env()) == (dynamic or other > 1)


@pytest.mark.parametrize("first", ["Used > 5", "Absent", "Used", 'Used > "a"'])
def test_clauses_that_are_asked_apart_give_the_value_of_the_whole(first):
    form = Form(Ad({}), {"used": "used", "since": "since"}, stamps=frozenset({"since"}))
    clauses, job = [parse(first), parse("time() - Since > 50")], signed(Ad({}))
    policy = AnyClause(
        form, clauses, lambda each: reads(each).clock, lambda each: Question(partial(watch, each), [each])
    )
    for used, age in itertools.product((0, 9), (0, 20, 60)):
        slot, env = SimpleNamespace(used=used, since=100 - age), Env(100)
        value, lasts = watch(parse(f"{first} || time() - Since > 50"), form.ad(slot), job.ad, env)
        is_quiet = value is False or value is UNDEFINED
        assert policy.unless_true(slot, job, env) == ((value, lasts) if is_quiet else None)
