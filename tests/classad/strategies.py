"""Hypothesis strategies for values, expressions and ads.

Expressions and ads draw on the same few names, so that references often find something.
"""

from hypothesis import strategies as st

from classad.ad import Ad
from classad.syntax import nodes
from classad.syntax.printer import ad_order
from classad.values import ERROR, INT_MAX, INT_MIN, UNDEFINED, AbsTime, RelTime, from_bytes

NAMES = ("a", "b", "c", "Memory", "Owner")
COMPARISONS = ("==", "!=", "=?=", "=!=", "<", "<=", ">", ">=")
ARITHMETIC = ("+", "-", "*", "/", "%", "&", "|", "^")
# Pure functions on which HTCondor has no fault, with their numbers of arguments.
FUNCTIONS = {
    **dict.fromkeys(["isUndefined", "isError", "isString", "isInteger", "isReal", "isBoolean", "isList"], 1),
    **dict.fromkeys(["real", "string", "bool", "size", "sum", "min", "max", "toUpper", "stringListSize"], 1),
    **dict.fromkeys(["strcat", "strcmp", "member", "stringListMember", "stringListIMember", "regexp"], 2),
    "ifThenElse": 3,
}

names = st.sampled_from(NAMES)
integers = st.integers(-3, 8) | st.integers(INT_MIN, INT_MAX) | st.sampled_from([INT_MIN, INT_MAX, 2**53 + 1])
# HTCondor prints 16 digits, so only reals that need no more read back the same.
reals = st.sampled_from([0.0, -0.0, 0.5, 1.0, -2.5, 1e300]) | st.floats(-1e300, 1e300).map(
    lambda real: float(f"{real:.15E}")
)
words = st.sampled_from(["", "a", "A", "b", "a,b", "alice", "12", "1.5", "true", "é"])
strings = words | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
byte_strings = st.binary(max_size=8).map(lambda data: from_bytes(data.replace(b"\0", b"")))
times = st.builds(AbsTime, st.integers(0, 2**31 - 1), st.sampled_from([0, 3600, -21600, 19800])) | st.builds(
    RelTime, st.integers(-(10**6), 10**6).map(float)
)
plain_literals = st.one_of(st.booleans(), integers, reals, words, st.sampled_from([UNDEFINED, ERROR]))
literals = plain_literals | strings | byte_strings | times


def references(names=names):
    scopes = st.sampled_from(["MY", "TARGET"]).map(nodes.Reference)
    return st.builds(nodes.Reference, names) | st.builds(nodes.Select, scopes, names)


def _records(values, names=names):
    return st.dictionaries(names, values, max_size=3).map(
        lambda attributes: nodes.Record(tuple(attributes), tuple(attributes.values()))
    )


def _call(name, parts):
    return nodes.Call(name, parts[: FUNCTIONS[name]])


def expressions(leaves=plain_literals, names=names, nested=True, max_leaves=8):
    """Trees as the parser makes them. Without `nested` there are no lists and no ads inside."""

    def compounds(parts):
        several = st.lists(parts, min_size=2, max_size=3).map(tuple)
        flat = st.one_of(
            st.builds(nodes.Binary, st.sampled_from(COMPARISONS), parts, parts),
            st.builds(nodes.Binary, st.sampled_from(ARITHMETIC), parts, parts),
            st.builds(nodes.Logical, st.sampled_from(["&&", "||"]), several),
            st.builds(nodes.Unary, st.sampled_from("!-+~"), parts),
            st.builds(nodes.Conditional, parts, parts, parts),
            st.builds(nodes.Elvis, parts, parts),
            st.builds(_call, st.sampled_from(list(FUNCTIONS)), st.tuples(parts, parts, parts)),
        )
        if not nested:
            return flat
        return flat | st.one_of(
            st.builds(nodes.List, st.lists(parts, max_size=3).map(tuple)),
            st.builds(nodes.Subscript, st.builds(nodes.Parentheses, parts), st.integers(0, 2)),
            _records(parts, names),
            st.builds(nodes.Select, _records(parts, names), names),
        )

    trees = st.recursive(leaves | references(names), compounds, max_leaves=max_leaves)
    return trees.map(with_parentheses)


def with_parentheses(expr):
    """The tree with every operator that is an operand put in parentheses, and attributes in printed order."""
    operators = (nodes.Binary, nodes.Logical, nodes.Unary, nodes.Conditional, nodes.Elvis)

    def enclosed(part):
        part = with_parentheses(part)
        return nodes.Parentheses(part) if isinstance(part, operators) else part

    if type(expr) is nodes.Unary and expr.operator == "-" and type(expr.operand) in (int, float):
        return nodes.Unary("-", nodes.Parentheses(expr.operand))  # or the parser reads one negative number
    if type(expr) is nodes.Record:
        pairs = sorted(zip(expr.names, expr.values, strict=True), key=lambda pair: ad_order(pair[0]))
        expr = nodes.Record(tuple(name for name, _ in pairs), tuple(value for _, value in pairs))
    return nodes.map_children(expr, enclosed if isinstance(expr, operators) else with_parentheses)


def ads(values=None, names=names):
    """Ads whose attributes are literals or small expressions, which may refer to one another in a cycle."""
    values = plain_literals | expressions(max_leaves=3) if values is None else values
    return st.dictionaries(names, values, max_size=len(NAMES)).map(Ad.of)
