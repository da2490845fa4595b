"""Columns against their plain twin: the evaluator, run on one row at a time."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classad.ad import Ad
from classad.columns import Table, term
from classad.evaluate import Env, evaluate
from classad.match import symmetric_match
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from classad.values import INT_MAX, INT_MIN, LITERAL_TYPES, UNDEFINED, identity, is_true
from tests.classad import strategies
from tests.classad.evaluating import ad_of


def shown(value):
    return identity(value) if type(value) in LITERAL_TYPES else type(value)


def kept(table, expr, other):
    """For each way round: the arguments of the plain twin, and the formula and filter to compare with it."""
    ways = [({}, lambda row: (row, None)), ({"target": other}, lambda row: (row, other))]
    ways.append(({"my": other}, lambda row: (other, row)))
    return [(expr, pair, table.formula(expr, **side), table.filter(expr, **side)) for side, pair in ways]


def check(table, views):
    for expr, pair, column, where in views:
        plain = [evaluate(expr, *pair(row), table.env) for row in table.ads]
        assert [*map(shown, column.column().values())] == [*map(shown, plain)], unparse(expr)
        assert where.mask().tolist() == [*map(is_true, plain)], unparse(expr)
        odd_rows = range(1, len(plain), 2)
        expected = sum(1 << row for row in odd_rows if where.random or is_true(plain[row]))
        assert where.possible(sum(1 << row for row in odd_rows)) == expected, unparse(expr)


@pytest.mark.parametrize("few", [0, term.FEW])
@settings(max_examples=25)
@given(strategies.expressions(), st.lists(strategies.ads(), min_size=3, max_size=6))
def test_any_expression_on_any_ads(few, expr, ads):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(term, "FEW", few)
        table = Table(ads[2:], Env())
        views = kept(table, expr, ads[0]) + kept(table, expr, ads[1])
        check(table, views)
        table[0] = ads[0]
        check(table, views)


NUMBERS = {
    "i": lambda draw: draw.randint(-40, 40),
    "p": lambda draw: draw.randint(1, 500),
    "h": lambda draw: draw.choice([INT_MAX, INT_MIN, 2**53, 0]) ^ draw.randint(0, 20),
    "r": lambda draw: draw.choice([0.0, -0.0, 1e308, draw.uniform(-9, 9), draw.uniform(0, 9)]),
    "g": lambda draw: draw.choice([UNDEFINED, draw.randint(0, 99), draw.randint(0, 99)]),
    "b": lambda draw: draw.random() < 0.5,
    "m": lambda draw: draw.choice([1, 1.0, True, 0, False, "x", "X", draw.randint(0, 99)]),
}


def random_text(draw, depth):
    if depth == 0 or draw.random() < 0.15:
        name = draw.choice(["", "", "MY.", "TARGET."]) + draw.choice([*NUMBERS, "e", "f"])
        return draw.choice([name] * 6 + ["3", "0", "2.5", "true", "time()"])
    a, b, c = (f"({random_text(draw, depth - 1)})" for _ in range(3))
    operator = draw.choice(
        ["+", "-", "*", "/", "%", "<", "<=", ">", ">=", "==", "!=", "=?=", "&&", "&&", "||"]
    )
    others = [
        f"{a} ? {b} : {c}",
        f"ifThenElse({a}, {b}, {c})",
        f"-{a}",
        f"!{a}",
        f"{a} ?: {b}",
        f"eval(strcat({a}))",
    ]
    return draw.choice([f"{a} {operator} {b}"] * 14 + others)


@pytest.mark.parametrize("seed", range(4))
def test_many_distinct_numbers_while_rows_and_the_time_change(seed):
    draw = random.Random(seed)
    policies = [parse(random_text(draw, 2)) for _ in range(4)]

    def new_ad(keep):
        attrs = {key: make(draw) for key, make in NUMBERS.items() if key != "m" or draw.random() < 0.8}
        attrs |= {"e": draw.choice([*policies[:2], 7]), "f": draw.choice(policies)}
        return Ad({key: expr for key, expr in attrs.items() if draw.random() < keep})

    table = Table([new_ad(1) for _ in range(50)], Env(5))
    exprs = [parse(random_text(draw, 3)) for _ in range(12)]
    views = [view for expr in exprs for _ in range(2) for view in kept(table, expr, new_ad(0.6))]
    for step in range(4):
        check(table, views)
        table.env.now += 9
        for _ in range(3):
            table[draw.randrange(len(table))] = new_ad(1 if step else 0.9)
        if step == 2:
            table.append(new_ad(1))


def test_comparing_numbers_that_some_rows_lack():
    table = Table([Ad({"b": n * 0.75} | ({"a": n} if n % 3 else {})) for n in range(60)], Env())
    texts = ["a < 30", "a >= b + 4", "MY.a == MY.a", "a > undefined", 'a < "x"', "b != TARGET.a"]
    check(table, [view for text in texts for view in kept(table, parse(text), Ad({"c": 1}))])


@pytest.mark.parametrize("word", ["host1", "HOST12", " host3", "t2ho", "", "nobody"])
def test_searching_many_strings(word):
    rows = [Ad({"s": f"Host{n}" if n % 2 else f"host{n}, host{n + 1}"}) for n in range(40)]
    table = Table([*rows, Ad({}), Ad({"s": 1}), Ad({"s": ""})], Env())
    texts = [f"MY.s {operator} w" for operator in ("==", "!=", "=?=", "=!=")]
    texts += ["w == s", "stringListMember(w, s)", "!stringListIMember(w, s)", "stringListMember(s, w)"]
    views = [view for text in texts for view in kept(table, parse(text), Ad({"w": word}))]
    check(table, views)
    table[3] = Ad({"s": "nobody"})
    check(table, views)


def gpu_slot(number, capability):
    names = [f"GPU_{number}_{index}" for index in range(2)]
    devices = "; ".join(f"{name} = [Capability = {capability + index}]" for index, name in enumerate(names))
    return ad_of(f"[Requirements = true; AvailableGPUs = {{{', '.join(names)}}}; {devices}]")


def test_rows_that_each_name_attributes_of_their_own():
    table = Table([gpu_slot(number, number % 4 + 5) for number in range(30)] + [ad_of("[a = 1]")], Env())
    jobs = [
        ad_of(
            f"[Want = Capability >= {least}; Requirements = countMatches(MY.Want, TARGET.AvailableGPUs) > 1]"
        )
        for least in (6, 8)
    ]
    for _ in range(2):
        for job in jobs:
            assert table.matches(job).tolist() == [symmetric_match(job, row, table.env) for row in table.ads]
        table[0] = gpu_slot(0, 9)  # the same list, of better devices
    assert table.matches(jobs[1]).sum() == 8


def test_a_policy_of_its_own_in_every_row():
    rows = [
        ad_of(f"[Requirements = Start; Start = TARGET.Size < {n} && time() < {n % 7}]") for n in range(300)
    ]
    table = Table(rows, Env(3))
    views = [
        view for size in (100, 200) for view in kept(table, parse("MY.Requirements"), Ad({"size": size}))
    ]
    check(table, views)
    table[4], table.env.now = rows[250], 5
    check(table, views)


def test_an_attribute_that_hides_the_word_target():
    table = Table([ad_of("[TARGET = [a = 1]]"), ad_of("[b = 2]")], Env())
    assert table.column(parse("TARGET.a"), target=ad_of("[a = 5]")).values() == [1, 5]


def test_random_is_drawn_for_each_row_and_each_time():
    table = Table([ad_of("[a = 1]")] * 50, Env())
    first, second = (table.column(parse("a + random(1000000)")).values() for _ in range(2))
    assert len(set(first + second)) > 90


def test_counts_of_a_clause():
    table = Table(map(ad_of, ["[m = 8]", "[m = 1]", "[m = 2]", "[]", '[m = "x"]']), Env())
    counts = table.column(parse("TARGET.m >= Want"), my=ad_of("[Want = 2]")).counts()
    assert counts == {"true": 2, "false": 1, "undefined": 1, "error": 1}


def test_an_empty_table():
    table = Table([], Env())
    assert table.column(parse("a + 1 > b")).values() == []
    assert table.matches(ad_of("[Requirements = true]")).tolist() == []
