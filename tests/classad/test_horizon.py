import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classad.ad import Ad
from classad.evaluate import Env, evaluate
from classad.horizon import horizon, timed_value
from classad.syntax.parser import parse
from classad.values import identity

NOW = 1_800_000_000  # 08:00 UTC
SLOT = Ad.of(
    {
        "JobStart": NOW - 100,
        "State": "Claimed",
        "RunTime": parse("time() - JobStart"),
        "ClockMin": parse("(time() / 60) % 1440"),
        "Since": parse(f"time() - {NOW - 100}"),
        "Loop": parse("Loop + time()"),
    }
)
JOB = Ad.of({"Age": parse(f"CurrentTime - {NOW - 7}")})


def wait(text, now=NOW):
    """Asked twice, since a part that met the clock the first time is followed otherwise the second."""
    value, lasts = timed_value(parse(text), SLOT, JOB, Env(now))
    assert identity(value) == identity(evaluate(parse(text), SLOT, JOB, Env(now)))
    assert horizon(parse(text), SLOT, JOB, Env(now)) == now + lasts
    return lasts


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("true", math.inf),
        ('State == "Claimed"', math.inf),
        ("time() - JobStart > 72 * 3600", 72 * 3600 - 99),
        ("RunTime >= 200", 100),
        ("Since >= 200 && JobStart > 0", 100),
        ("Since", 1),
        ("RunTime >= 100", math.inf),
        ("RunTime > 100", 1),
        ("RunTime == 150", 50),
        ("RunTime > 50", math.inf),
        ("TARGET.Age < 10", 3),
        ('State == "Owner" && RunTime > 500', math.inf),
        ("RunTime > Missing", math.inf),
        ("RunTime =?= undefined", math.inf),
        ("ifThenElse(isUndefined(RunTime), 0, RunTime) > 110", 11),
        ("time() % 86400 >= 9 * 3600", 3600),
        ("RunTime", 1),
        ("ClockMin", 60),
        ("Loop", 1),
        ("random(10) > 5", 1),
    ],
)
def test_seconds_until_a_change(text, seconds):
    assert wait(text) == seconds


@pytest.mark.parametrize(
    "text",
    ["RunTime / 60 > 72 * 60", "RunTime / 3600.0 > 72", "ClockMin >= 17 * 60", "int(RunTime * 0.5) > 9999"],
)
def test_a_distant_change_costs_few_wake_ups(text):
    now, wake_ups = NOW, 0
    while evaluate(parse(text), SLOT, JOB, Env(now)) is False:
        now += wait(text, now)
        wake_ups += 1
    assert wake_ups <= 8
    assert evaluate(parse(text), SLOT, JOB, Env(now - 1)) is False


def combined(parts):
    operators = st.sampled_from(
        ["+", "-", "*", "/", "%", "<", "<=", ">", ">=", "==", "=!=", "&&", "||", "?:"]
    )
    return st.one_of(
        st.builds("({} {} ({}))".format, parts, operators, parts),
        st.builds("({}({}))".format, st.sampled_from(["-", "!", "int", "real", "round", "isError"]), parts),
        st.builds("({} ? {} : {})".format, parts, parts, parts),
        st.builds("max({{{}, {}}})".format, parts, parts),
    )


leaves = st.sampled_from(["RunTime", "Age", "(40 - Age)", "ClockMin", "Missing", "0.3", "true", "relTime(5)"])
expressions = st.recursive(leaves | st.integers(-5, 130).map(str), combined, max_leaves=6)


@settings(max_examples=400)
@given(expressions, st.integers(0, 60))
def test_the_value_holds_until_the_horizon(text, offset):
    now, expr = NOW + offset, parse(text)
    first = identity(evaluate(expr, SLOT, JOB, Env(now)))
    seconds = wait(text, now)
    assert seconds >= 1
    for later in [*range(1, min(seconds, 130)), min(seconds - 1, 10**6)]:
        assert repr(identity(evaluate(expr, SLOT, JOB, Env(now + later)))) == repr(first)
