"""Requirements and Rank between two ads (manual: "Matchmaking")."""

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.values import as_float, is_true


def accepts(ad: Ad, other: Ad, env: Env) -> bool:
    """Whether the Requirements of `ad` hold for `other`."""
    return is_true(attribute(ad, "requirements", other, env))


def symmetric_match(one: Ad, other: Ad, env: Env) -> bool:
    return accepts(one, other, env) and accepts(other, one, env)


def rank(ad: Ad, other: Ad, env: Env) -> float:
    """How much `ad` likes `other`. A Rank that is missing or no number counts as 0."""
    return as_float(attribute(ad, "rank", other, env))
