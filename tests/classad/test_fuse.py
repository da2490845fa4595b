import math
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classad.ad import Ad
from classad.compile import compiled
from classad.evaluate import Env, evaluate, guarded
from classad.fuse import HOT, fused
from classad.operators import BINARY
from classad.syntax import nodes
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from tests.classad.strategies import ads, expressions, plain_literals, references

STRICT = st.sampled_from([operator for operator in BINARY if operator not in ("&&", "||")])
policies = st.recursive(
    references() | plain_literals | expressions(max_leaves=3),
    lambda parts: (
        st.builds(nodes.Binary, STRICT, parts, parts)
        | st.builds(nodes.Logical, st.sampled_from(["&&", "||"]), st.lists(parts, min_size=2).map(tuple))
        | st.builds(nodes.Conditional, parts, parts, parts)
        | st.builds(nodes.Call, st.just("ifThenElse"), st.tuples(parts, parts, parts))
        | st.builds(nodes.Elvis, parts, parts)
        | st.builds(nodes.Unary, st.sampled_from("!-"), parts)
    ),
    max_leaves=8,
)


def agree(node, my, target):
    answers = [unparse(guarded(code, my, target, Env())) for code in (fused(node), compiled(node))]
    assert answers[0] == answers[1]
    return answers[0]


@settings(max_examples=250)
@given(policies.filter(lambda expr: isinstance(expr, nodes.Node)), ads(), st.none() | ads())
def test_the_fused_function_equals_the_closures(node, my, target):
    agree(node, my, target)


@pytest.mark.parametrize(
    ("my", "expected"),
    [
        (Ad({"x": 1}, base={"x": 5, "y": 2}), "13"),
        (Ad({"x": 1, "y": 2, "target": parse("[x = 70]")}), "73"),
        (Ad({"x": 1}, base={"my": parse("[y = 40]")}), "51"),
        (Ad({"x": 1}, parent=Ad({"y": 2, "target": parse("[x = 70]")})), "73"),
    ],
)
def test_layers_and_hidden_words(my, expected):
    assert agree(parse("x + MY.y + TARGET.x"), my, Ad({"x": 10})) == expected


NUMBERS = [True, 0, -3, 2**47, 2**53 + 1, 2**63 - 1, -(2**63), -0.0, 0.5, 2.0**53, 1e308, math.inf, math.nan]


@pytest.mark.parametrize("operator", ["+", "-", "*", "<", "==", ">="])
def test_numbers_at_their_limits(operator):
    for left, right in product(NUMBERS, NUMBERS):
        for node in (
            nodes.Binary(operator, parse("x"), right),
            nodes.Binary(operator, parse("x"), parse("y")),
        ):
            agree(node, Ad({"x": left, "y": right}), None)


def test_names_and_strings_never_become_source():
    node = parse("""'a") or 1/0 or ("' == "'''\\n1/0" && true""")
    assert agree(node, Ad.of({'a") or 1/0 or ("': "'''\n1/0"}), None) == "true"


@pytest.mark.parametrize(
    "text", ["(n > 0 && " * 300 + "true" + ")" * 300, "||".join(["n == 0"] * 3000) + "|| n"]
)
def test_deep_and_wide_expressions(text):
    assert agree(parse(text), Ad({"n": 3}), None) == "true"


def test_the_answers_stay_the_same_as_an_expression_grows_hot():
    node = parse("n % 3 == 0 && n != 999")
    numbers = range(2 * HOT + 100)
    found = [n for n in numbers if evaluate(node, Ad({"n": n}), None, Env())]
    assert found == [n for n in numbers if n % 3 == 0 and n != 999]
    assert node.entry.__code__.co_filename == "<string>"
