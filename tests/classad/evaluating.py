"""Shorthand for tests that evaluate text."""

from classad.ad import Ad
from classad.evaluate import Env, evaluate
from classad.syntax.parser import parse
from classad.syntax.printer import unparse

NOW = 1_709_296_245  # Friday 2024-03-01 12:30:45 UTC


def ad_of(text):
    record = parse(text)
    return Ad.of(dict(zip(record.names, record.values, strict=True)))


def value_of(text, my="[]", target=None, env=None):
    return evaluate(parse(text), ad_of(my), target and ad_of(target), env or Env(NOW))


def gives(text, expected, my="[]", target=None, env=None):
    """Compares printed values, which keeps 1, 1.0 and true apart."""
    assert unparse(value_of(text, my, target, env)) == unparse(parse(expected))
