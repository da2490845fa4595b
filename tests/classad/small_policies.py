"""Random expressions and ads over a few names, for the properties of `partial` and `explain`."""

from hypothesis import strategies as st

from classad.ad import Ad
from classad.syntax.parser import parse
from classad.syntax.printer import unparse

LEAVES = ["a", "b", "c", "x", "MY.a", "MY.b", "TARGET.a", "TARGET.x", "CurrentTime", "time()", "0", "1", "5"]
LEAVES += ["2.5", '"s"', '"a"', "true", "false", "undefined", "error", "{1, a}", "[p = a; a = 7].p"]
FORMS = [
    "{} && {}",
    "{} || {}",
    "{} && {} && {}",
    "({}) || {} || {}",
    "{} + {}",
    "{} * {}",
    "{} / {}",
    "{} < {}",
]
FORMS += ["{} == {}", "{} =?= {}", "!({})", "({})", "{} ? {} : {}", "({}) ?: ({})", "ifThenElse({}, {}, {})"]
FORMS += ["isUndefined({})", "isError({})", "strcat({}, {})", "member({}, {})", "eval({})", "({})[{}]"]
FORMS += ["countMatches({}, {{[a = 1], [x = 0]}})", "nosuch({})"]

texts = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner),
    max_leaves=9,
)
expressions = texts.map(parse)
ads = st.dictionaries(st.sampled_from("abcx"), st.sampled_from(LEAVES).map(parse) | expressions).map(Ad.of)


def ad(**attributes):
    return Ad.of({name: parse(str(text)) for name, text in attributes.items()})


def same(one, other):
    return unparse(one) == unparse(other)
