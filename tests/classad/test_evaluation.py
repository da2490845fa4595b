"""Operators and scopes, where the recorded expressions do not reach."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from classad.ad import Ad
from classad.evaluate import Env, evaluate
from classad.operators import BINARY
from classad.syntax.nodes import Binary, Reference, Select
from classad.syntax.printer import unparse
from tests.classad import strategies
from tests.classad.evaluating import gives

JOB = "[x = 1; Least = 7; Wanted = Capability > Least; inner = [x = 5; list = {x}]]"
SLOT = "[x = 2; list = {x}; GPUs = {g, h}; g = [Capability = 6]; h = [Capability = 8]]"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 << 64", "0"),
        ("-8 >>> 0", "-8"),
        ("{1, 2}[4294967296]", "error"),
        ('split("a") is {"a"}', "error"),
    ],
)
def test_htcondors_slips_get_the_right_answer(text, value):
    gives(text, value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        # A subscript evaluates a member where it is written, and a function where it is called.
        ("TARGET.list[0]", "2"),
        ("sum(TARGET.list)", "1"),
        ("inner.list[0]", "5"),
        ("max(inner.list)", "1"),
        ("{undefined, 1, {[x = 3]}}.x", "{undefined, error, {3}}"),
        ("evalInEachContext(MY.Wanted, TARGET.GPUs)", "{false, true}"),
        ("evalInEachContext(TARGET.x, TARGET.GPUs)", "undefined"),
        ("evalInEachContext(TARGET.x + 0, TARGET.GPUs)", "{1, 1}"),
        ("countMatches(MY.Missing, TARGET.GPUs)", "0"),
        ("countMatches(Capability, GPUs)", "0"),
    ],
)
class TestScopes:
    def test_value(self, text, value):
        gives(text, value, JOB, SLOT)

    def test_classad2_agrees(self, classad2, text, value):
        result = classad2.ExprTree(text).simplify(classad2.ClassAd(JOB), classad2.ClassAd(SLOT))
        assert repr(result) == repr(classad2.ExprTree(value))


@given(st.sampled_from([*BINARY][2:]), strategies.literals, strategies.literals, st.booleans())
def test_each_shortcut_gives_what_the_operator_gives(symbol, left, right, in_base):
    attributes = {"a": left, "b": right}
    ad = Ad({}, attributes) if in_base else Ad(attributes)
    for first in (left, Reference("a"), Select(Reference("MY"), "a")):
        for second in (right, Reference("b")):
            result = evaluate(Binary(symbol, first, second), ad, None, Env())
            assert unparse(result) == unparse(BINARY[symbol](left, right))


@settings(max_examples=200)
@given(strategies.expressions(), strategies.ads(), st.none() | strategies.ads())
def test_random_expressions_equal_classad2(classad2, expr, my, target):
    # Releases of HTCondor differ on cycles, and some crash.
    for ad, other in ((my, target), (target, my)):
        for attribute in ad.attrs.values() if ad else ():
            evaluate(attribute, ad, other, env := Env())
            assume("cycle" not in env.failure)
    ours = evaluate(expr, my, target, env := Env())
    assume("cycle" not in env.failure)
    ads = [classad2.ClassAd(unparse(ad)) for ad in (my, target) if ad]
    assert unparse(ours) == repr(classad2.ExprTree(unparse(expr)).simplify(*ads))
