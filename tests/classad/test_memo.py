"""Remembered answers are shared by all who agree in what is read, and by nobody else."""

import itertools
from types import SimpleNamespace

import pytest

from classad.ad import Ad
from classad.evaluate import Env, evaluate
from classad.memo import Form, JobSignatures, Question, SignedJob, forms
from classad.syntax.parser import parse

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
