import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classad.evaluate import Env, evaluate
from classad.references import reads, reads_through
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from tests.classad.evaluating import ad_of

KEYS = "abcde"
# Every way in which one expression can lead to another: `@` is an expression and `#` a name.
LEAVES = [
    "1",
    "#",
    "MY.#",
    "TARGET.#",
    "other.#",
    ".#",
    'MY["#"]',
    'eval("#")',
    "unparse(#)",
]
FORMS = [
    *("(@ + @)", "(@ ?: @)", "{@}", "{@}[0]", "(@)[0]", "sum({@})", "sum(@)", "sum(debug({@}))", "[# = @]"),
    *("(@).#", '(@)["#"]', "{[# = @]}", "[# = @; z = @].z", "evalInEachContext(@, @)[0]"),
    *("evalInEachContext(@, {[# = @]})[0]", "[# = @; z = sum(@)].z"),
]


def random_text(random, depth):
    form = random.choice(FORMS if depth else LEAVES)
    fill = {"@": lambda: random_text(random, random.randrange(depth)), "#": lambda: random.choice(KEYS)}
    return "".join(fill[character]() if character in fill else character for character in form)


def random_ad(random):
    texts = {key: random_text(random, random.randrange(3)) for key in KEYS if random.random() < 0.5}
    return ad_of("[" + "; ".join(f"{key} = {text}" for key, text in texts.items()) + "]")


def outcome(expr, my, target):
    return unparse(evaluate(expr, my, target, Env()))


@settings(max_examples=300)
@given(st.randoms(use_true_random=True))
def test_changing_an_attribute_that_is_not_named_never_changes_the_value(random):
    expr, my, target = parse(random_text(random, 2)), random_ad(random), random_ad(random)
    target = random.choice([target, target, None])
    found = reads_through([expr], my, target)
    if found.unknown:
        return
    changed_my = my.updated({key: 70 for key in KEYS if key not in found.my})
    changed_target = target and target.updated({key: 90 for key in KEYS if key not in found.target})
    assert outcome(expr, changed_my, changed_target) == outcome(expr, my, target)


@pytest.mark.parametrize(
    ("text", "mine", "theirs"),
    [
        ("MY.a + TARGET.b", "a", "b"),
        ("own", "own", ""),
        ("missing", "missing", "missing"),
        ("TARGET.asks", "own", "asks"),
        ("max({own, MY.a})", "own a", ""),
        ('eval("TARGET.b")', "", "b"),
        ("countMatches([a = 1; z = a].z, {[]})", "a z", "a z"),
        ("countMatches(TARGET.a > 1, {[]})", "a", "a"),
    ],
)
def test_what_is_read_from_each_ad(text, mine, theirs):
    found = reads_through([parse(text)], ad_of("[own = 1]"), ad_of("[asks = TARGET.own]"))
    assert (found.my, found.target, found.unknown) == (set(mine.split()), set(theirs.split()), False)


@pytest.mark.parametrize(
    ("text", "traits"),
    [
        ("time()", {"clock"}),
        ("CurrentTime", {"clock"}),
        ("formatTime()", {"clock"}),
        ("formatTime(QDate)", set()),
        ("random()", {"random"}),
        ("eval(a)", {"unknown"}),
        ("unresolved(a)", {"unknown"}),
        ("size(MY)", {"unknown"}),
    ],
)
def test_what_else_a_value_depends_on(text, traits):
    found = reads(parse(text))
    assert {trait for trait in ("clock", "random", "unknown") if getattr(found, trait)} == traits
