import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classad.ad import EMPTY
from classad.diagnostics import ExpressionSyntaxError
from classad.evaluate import Env, evaluate
from classad.syntax import nodes
from classad.syntax.parser import parse
from classad.syntax.printer import pretty, quote, unparse, unparse_old
from classad.values import identity
from tests.classad import strategies

ODD_NAMES = st.sampled_from(["a", "two words", "true", "parent", "é", "it's", "1st"])
PIECES = [*"()[]{},;.?:=!~+-*/%<>&|^\"'\\ \n\0", "a", "1", "2.5", "e", "is", "size", "absTime", "\ud800", "é"]


@given(strategies.expressions(strategies.literals, ODD_NAMES))
def test_print_then_parse_gives_the_same_tree(expr):
    assert identity(parse(unparse(expr))) == identity(expr)
    assert identity(parse(pretty(expr))) == identity(expr)


@given(strategies.expressions())
def test_the_old_syntax_reads_back_too(expr):
    assert identity(parse(unparse_old(expr), old=True)) == identity(expr)


@given(strategies.strings | strategies.byte_strings)
def test_a_quoted_string_reads_back(text):
    assert parse(quote(text)) == text


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.booleans())
def test_any_text_is_an_expression_or_a_syntax_error(text, old):
    try:
        expr = parse(text, old)
    except ExpressionSyntaxError as error:
        assert "error: " in str(error)
    else:
        assert unparse(evaluate(expr, EMPTY, None, Env()))


def test_equal_trees_are_one_object_even_after_pickling():
    expr = parse("a + f({1, 2.0})")
    assert parse("a+f({1,2.0})") is expr is pickle.loads(pickle.dumps(expr))
    assert parse("a + f({1, 2})") is not expr


def test_a_tree_built_by_a_program_is_printed_with_the_parentheses_that_it_needs():
    assert unparse(nodes.Binary("*", parse("a + 1"), parse("b * c"))) == "(a + 1) * (b * c)"


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("-010", "-10"),
        ("[parent = .parent]", "[ 'parent' = .'parent' ]"),
        ("a.'b c'", "a.'b c'"),
        ('absTime("2024")', 'absTime("2023-12-31T00:00:00-00:00")'),
        ('absTime("20240301 1230-0600")', 'absTime("2024-03-01T12:30:00-06:00")'),
        ('relTime("-1d 2:03")', 'relTime("-1+00:02:03")'),
    ],
)
def test_oddities(text, printed):
    assert unparse(parse(text)) == printed


def test_in_the_old_syntax_a_backslash_is_a_character():
    assert parse(r'"C:\new\"', old=True) == "C:\\new\\"
    assert parse(r'"say \"a\" now"', old=True) == 'say "a" now'


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("", 1, "expected an expression"),
        ("a && && b", 6, "expected a value after '&&'"),
        ("(a + 1", 1, "this '(' is never closed"),
        ('Owner = "x"', 7, "a comparison is written '=='"),
        ("16 GB", 4, "expected an operator before 'GB'"),
        ('a == "x', 6, "this quote is never closed"),
        ("a..b", 3, "expected a name after '.'"),
        ("99999999999999999999", 1, "does not fit in 64 bits"),
        ('1 + absTime("soon")', 5, "absTime cannot read 'soon'"),
        ('"\ud800"', 1, "not valid Unicode"),
    ],
)
def test_an_error_says_where_and_why(text, column, message):
    with pytest.raises(ExpressionSyntaxError) as raised:
        parse(text)
    assert f":1:{column}: " in str(raised.value)
    assert message in str(raised.value)
