import pickle

import pytest

from classad.diagnostics import Diagnostic, ExpressionSyntaxError, Location
from classad.syntax.parser import parse


def test_a_diagnostic_points_at_the_text():
    used = Diagnostic("used here", Location("b.conf", 2), "note")
    fault = Diagnostic("expected a value", Location("a.conf", 7, 6, 2, "x && && y"), notes=(used,))
    assert str(fault).splitlines() == [
        "a.conf:7:6: error: expected a value",
        "    7 | x && && y",
        "      |      ^^",
        "b.conf:2: note: used here",
    ]


def test_a_long_line_is_cut_around_the_caret():
    _, source, carets = str(
        Diagnostic("here", Location("f", 1, 5001, 1, "a" * 5000 + "!" + "b" * 5000))
    ).splitlines()
    assert len(source) < 120
    assert source[carets.index("^")] == "!"


def test_control_characters_cannot_reach_the_terminal():
    text = str(Diagnostic("bad \x1b[2J", Location("\x1b]0;f", 1, 1, 1, "\x9b31m\r"), fix="\x07"))
    assert text.replace("\n", "").isprintable()


def test_a_syntax_error_crosses_between_processes():
    with pytest.raises(ExpressionSyntaxError) as caught:
        parse("(1 + 2")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.message, copy.offset) == ("this '(' is never closed", 0)
