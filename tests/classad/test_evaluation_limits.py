"""Input that makes HTCondor crash or hang gives a value or a clear error."""

import tracemalloc

import pytest

from classad import limits
from classad.diagnostics import ExpressionSyntaxError
from classad.evaluate import Env
from classad.syntax.parser import parse
from classad.values import ERROR
from tests.classad.evaluating import value_of


def chain(first, step, links=40):
    """An ad in which each attribute is `step` with the one before in place of `@`, up to `last`."""
    steps = "".join(f"a{link + 1} = {step.replace('@', f'a{link}')}; " for link in range(links))
    return f"[a0 = {first}; {steps}last = a{links}]"


def failure(text, my):
    env = Env()
    assert value_of(text, my, env=env) is ERROR
    return env.failure


def test_ten_thousand_alternatives():
    text = " || ".join(f"x == {number}" for number in range(10_000))
    assert value_of(text, "[x = 9999]") is True
    assert value_of(text, "[x = -1]") is False


@pytest.mark.parametrize(
    ("my", "cycle"),
    [
        ("[x = x]", "x -> x"),
        ("[x = y; y = Z + 1; Z = x]", "Z -> x -> y -> Z"),
        ('[x = MY["x"]]', "x -> x"),
        ('[x = eval("x")]', "eval -> x -> eval"),
        ("[x = sum({x})]", "x -> a list member"),
        ("[x = [y = x.y].y]", "x -> y -> x"),
        ("[x = countMatches(x > 0, {[], []})]", "x -> a context"),
    ],
)
def test_a_cycle_is_error_and_is_named(my, cycle):
    reason = failure("x", my)
    assert reason.startswith("a cycle of references: ")
    assert cycle in reason


@pytest.mark.parametrize(
    ("opening", "closing", "depth"), [("(", ")", 100_000), ("!", "", 5_000), ("", "+1", 5_000)]
)
def test_deep_nesting_is_refused(opening, closing, depth):
    with pytest.raises(ExpressionSyntaxError, match="nested more than 2,000 levels deep"):
        parse(opening * depth + "x" + closing * depth)


@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("int(", ")"), ("{", "}[0]")])
def test_nesting_within_the_limit_evaluates(opening, closing):
    assert value_of(opening * 990 + "x" + closing * 990, "[x = 7]") == 7


def test_a_chain_of_references_has_a_limit():
    assert value_of("last", chain("0", "@ + 1", 1_900)) == 1_900
    assert failure("last", chain("0", "@ + 1", 2_100)) == "a chain of more than 2,000 references"


@pytest.mark.parametrize("step", ["@ + @", "sum({@, @})", 'eval("@ + @")', "[x = @].x + [y = @].y"])
def test_a_number_that_doubles_forty_times(step):
    assert value_of("last", chain("1", step)) == 2**40


@pytest.mark.parametrize(
    ("text", "first", "step", "reason"),
    [
        ("last", '"abc"', 'replaceAll(".", @, @)', "longer than 16,777,216 bytes"),
        ("last", '"ab"', r'replaceAll(".", @, "\\0\\0")', "more than 50,000 replacements"),
        ("last", "random(2)", "@ + @", "more than 200,000 evaluation steps"),
        ("last.x", "{[x = 1]}", "{@, @}", "more than 200,000 evaluation steps"),
        ("string(last)", "{1}", "{[x = @], [x = @]}.x", "more than 500,000 members"),
        ("eval(a22)", '"1+"', "strcat(@, @)", "more than 200,000 evaluation steps"),
        ("split(a22)", '"a,"', "strcat(@, @)", "more than 500,000 members"),
    ],
)
def test_other_things_that_double_forty_times(text, first, step, reason):
    assert reason in failure(text, chain(first, step))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("last", f"longer than {limits.MAX_STRING:,} bytes"),
        ("strcat(" + ", ".join(["toUpper(a22)"] * 200) + ")", "more than 200,000 evaluation steps"),
    ],
    ids=["one string", "many strings"],
)
def test_strings_that_double_take_bounded_memory(text, reason):
    my = chain('"ab"', "strcat(@, @)")
    parse(my), parse(text)
    tracemalloc.start()
    try:
        assert reason in failure(text, my)
        assert tracemalloc.get_traced_memory()[1] < 250 * 2**20
    finally:
        tracemalloc.stop()
