import itertools
from datetime import timedelta, timezone
from pathlib import Path

import pytest

from classad import functions
from classad.ad import EMPTY, Ad
from classad.compile import compiled
from classad.evaluate import Env, evaluate
from classad.functions import BUILTINS, lookup, manual
from classad.functions.users import UserMap
from classad.references import reads
from classad.syntax.nodes import Call, Reference
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from classad.values import ERROR, UNDEFINED, ListValue
from tests.classad.evaluating import NOW, gives, value_of

AWKWARD = [
    value_of(text)
    for text in [
        *("undefined", "error", "true", "0", "-3", "9223372036854775807", "-9223372036854775808", "-2.5"),
        *('real("nan")', 'real("inf")', '""', '"1,é"', r'"\377("', '"%c %s"', '{1, "a"}', "[Year = 1e300]"),
        *("absTime(9223372036854775807, 1e18)", "relTime(-1e300)", 'relTime(real("nan"))'),
    ]
]


def test_there_are_94_functions_each_with_help_and_an_example():
    assert len(BUILTINS) == 94
    assert all(function.doc and function.examples for function in BUILTINS.values())


def test_examples():
    for function in BUILTINS.values():
        for call, value in function.examples.items():
            gives(call, value)


def test_the_manual_is_current():
    page = Path(__file__).parents[2] / "docs" / "functions.md"
    assert page.read_text(encoding="utf-8") == manual.page()


@pytest.mark.parametrize(
    ("name", "signature"),
    [("SUBSTR", "substr(text, offset[, length])"), ("time", "time()"), ("random", "random([limit])")],
)
def test_signatures(name, signature):
    assert lookup(name).signature == signature


def test_any_arguments_give_a_value_and_every_way_of_calling_gives_the_same():
    for function in BUILTINS.values():
        count = min(max(function.least, 2), function.most)
        for pair in itertools.product(AWKWARD, repeat=min(count, 2)):
            values = [*pair, *pair][:count]
            written = [parse(unparse(each)) if isinstance(each, Ad | ListValue) else each for each in values]
            attributes = dict(zip("abc", written, strict=False))
            ad, references = Ad(attributes), tuple(map(Reference, attributes))
            result = unparse(evaluate(Call(function.name, references), ad, None, Env(NOW)))
            if not function.special:
                one_unknown = Call(function.name, (references[0], *written[1:]))
                assert unparse(evaluate(one_unknown, ad, None, Env(NOW))) == result
                assert unparse(function.apply(*values)) == result


@pytest.mark.parametrize(
    ("call", "value"),
    [
        ("pow(-2, 3)", "-8"),
        ("pow(3, 39)", "4052555153018976267"),
        ("pow(3, 9223372036854775807) is pow(3, 9223372036854775806) * 3", "true"),
        ('stringListMax("-1,-2")', "-1"),
        ('anyCompare("==", {undefined, 1}, 1)', "true"),
        ('join(",", "", "a")', '",a"'),
        ("quantize(-4, 2)", "-4"),
        ('replaceAll("x*", "abc", "-")', '"-a-b-c-"'),
        ('absTime(0) + relTime("1:00")', 'absTime("1970-01-01T00:01:00Z")'),
        ('absTime(strcat("2024-03-01", "T01:00+01:00"))', 'absTime("2024-03-01T01:00:00+01:00")'),
        ('relTime(strcat("1", ":30"))', 'relTime("1:30")'),
        ("absTime(4102444800)", 'absTime("2100-01-01T00:00:00Z")'),
        ('substr("abc", 4294967296)', '""'),
        ("interval(4294967296)", '"49710+06:28:16"'),
        ("int(1e30)", "error"),
    ],
)
def test_htcondors_slips_get_the_right_answer(call, value):
    gives(call, value)


@pytest.mark.parametrize(
    ("call", "value"),
    [
        ('size("é")', "2"),
        ('toUpper("é-a")', '"é-A"'),
        ('strcat(substr("é", 0, 1), substr("é", 1)) is "é"', "true"),
        (r'regexp("^\\x{c3}\\xa9$", "é")', "true"),
        (r'regexp("\\Q\\x{41}\\E", "A")', "false"),
        (r'regexp("\\u0041", "A")', "error"),
        ('replaceAll(".", "é", "x")', '"xx"'),
    ],
)
def test_strings_are_bytes(call, value):
    gives(call, value)


@pytest.mark.parametrize("settings", ["", "(*LIMIT_MATCH=4000000000)"])
def test_a_pattern_that_backtracks_without_end_is_given_up(settings):
    env = Env()
    assert value_of(f'regexp("{settings}^(a+)+$", x)', f'[x = "{"a" * 60}b"]', env=env) is ERROR
    assert "match limit" in env.failure


@pytest.mark.parametrize(
    ("pattern", "subject", "value"),
    [
        ("a*[bc]", "a" * 2**22, ERROR),
        ("^(a|b)*$", "ab" * 50_000, True),
        ("(a|b)*[cd]", "ab" * 300, False),
        ("needle", "hay" * 2**20 + "needle", True),
    ],
    ids=["long scans", "many steps from one start", "some steps from many starts", "a long string"],
)
def test_a_search_has_one_budget_for_all_its_starts(pattern, subject, value):
    assert lookup("regexp").apply(pattern, subject) is value


@pytest.mark.parametrize(
    ("call", "value"),
    [
        ("time()", str(NOW)),
        ("currentTime()", 'absTime("2024-03-01T06:30:45-06:00")'),
        ("dayTime()", 'relTime("6:30:45")'),
        ("timeZoneOffset()", 'relTime("-6:00:00")'),
        ('getHours(absTime("2024-03-01T12:00:00+02:00"))', "4"),
        ("splitTime(0).Year", "1969"),
        ("formatTime()", '"Fri Mar  1 06:30:45 2024"'),
        ('formatTime(time(), "%-d %^b %j %I%P %Z %s %q")', f'"1 MAR 061 06am CST {NOW} %q"'),
    ],
)
def test_time_and_zone_are_the_callers(call, value):
    gives(call, value, env=Env(NOW, zone=timezone(timedelta(hours=-6), "CST")))


def test_a_seed_fixes_random_numbers():
    def draws(seed):
        env = Env(seed=seed)
        return [value_of("random(1000)", env=env) for _ in range(5)]

    assert draws(1) == draws(1) != draws(2)
    assert len(set(draws(1))) > 1


GROUPS = """# who may use what
* alice physics,Chemistry\r
* /^(b.b)$/i guests.\\1
* bob hidden
* "carol c" "a, b"
ssl alice certified
* lonely
* /(/ broken
"""


@pytest.mark.parametrize(
    ("call", "value"),
    [
        ('userMap("groups", "alice")', '"physics,Chemistry"'),
        ('userMap("Groups", "ALICE")', "undefined"),
        ('userMap("Groups", "alice", "chemistry")', '"Chemistry"'),
        ('userMap("Groups", "alice", undefined)', '"physics"'),
        ('userMap("Groups", "bob")', '"guests.bob"'),
        ('userMap("Groups", "BIB")', '"guests.BIB"'),
        ('userMap("Groups", "carol c", "b")', '"b"'),
        ('userMap("Groups.SSL", "alice")', '"certified"'),
        ('userMap("Groups", "dan", "physics", 7)', "7"),
        ('userMap("Other", "alice")', "undefined"),
    ],
)
def test_user_maps(call, value):
    gives(call, value, env=Env(user_maps={"Groups": UserMap(GROUPS)}))


def test_a_user_map_lists_the_lines_that_it_cannot_use():
    assert UserMap(GROUPS).skipped == [7, 8]


def test_user_home_does_not_ask_the_host():
    assert value_of('userHome("root")') is UNDEFINED


def test_a_call_compiled_before_its_function_is_registered_finds_it(monkeypatch):
    monkeypatch.setattr(functions, "_registered", {})
    expr = parse("1 + tripled(2)")
    code = compiled(expr)
    assert code(EMPTY, None, Env()) is ERROR
    assert not reads(expr).unknown
    functions.register("Tripled", lambda values, ad: values[0] * 3)
    assert code(EMPTY, None, Env()) == 7
    assert reads(expr).unknown
    assert lookup("tripled").random


def test_a_registered_function_cannot_replace_a_built_in_one(monkeypatch):
    monkeypatch.setattr(functions, "_registered", {})
    functions.register("size", lambda values, ad: -1)
    gives('size("registered")', "10")
