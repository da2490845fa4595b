"""Where a name is found (manual: "ClassAd Evaluation Semantics", "Attribute References").

A bare name is looked for in its own ad, then in the ads around that, then in the target. An
expression is evaluated in the ad where it was found, so MY and TARGET swap in the target.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, TypeAlias

from classad.ad import Ad
from classad.operators import refuse
from classad.syntax.nodes import List, Record
from classad.values import ERROR, LITERAL_TYPES, UNDEFINED, ListValue, Value, fold

if TYPE_CHECKING:
    from classad.evaluate import Env

TARGET_WORDS: Final = frozenset({"target", "other"})
# Names with a meaning of their own, unless the ad has an attribute of that name.
SPECIAL: Final = frozenset({"my", "self", "parent", "root", "toplevel", "currenttime"})


# An attribute's expression (or the value of a special name), the ad that holds it, and that ad's target.
Place: TypeAlias = tuple[Any, Ad, Ad | None]


class Context(Ad):
    """A nested ad while `evalInEachContext` evaluates in it, which lets its bare names reach the target."""

    __slots__ = ()


def is_ordinary(key: str) -> bool:
    """Whether a name is undefined wherever no ad has it."""
    return key not in SPECIAL and key not in TARGET_WORDS


def locate(key: str, ad: Ad, target: Ad | None, env: Env, bare: bool = False) -> Place | None:
    """Where a name is defined, as seen from `ad`. Only a bare name in an outermost ad reaches the target."""
    around: Ad | None = ad
    while around is not None:
        if key in around.attrs:
            return around.attrs[key], around, target
        if key in around.base:
            return around.base[key], around, target
        if key in SPECIAL:
            return _special(key, ad, env), ad, target
        around = around.parent
    if target is None:
        return None
    if key in TARGET_WORDS:
        return target, ad, target
    if bare and ad.parent is None:
        return locate(key, target, ad, env)
    return locate(key, target, ad.root, env) if bare and type(ad) is Context else None


def find(key: str, ad: Ad, target: Ad | None, env: Env, bare: bool = False) -> Value:
    """The value of a name as seen from `ad`."""
    place = locate(key, ad, target, env, bare)
    if place is None:
        return UNDEFINED
    expr, ad, target = place
    if type(expr) in LITERAL_TYPES or isinstance(expr, Ad):
        return expr  # type: ignore[no-any-return]
    return env.follow(key, expr, ad, target)


def _special(key: str, ad: Ad, env: Env) -> Value:
    if key == "currenttime":
        return env.now
    if key == "parent":
        return ad.parent or UNDEFINED
    return ad if key in ("my", "self") else ad.root


def opposite(ad: Ad, my: Ad, target: Ad | None) -> Ad | None:
    """What TARGET means inside an ad that an expression between `my` and `target` has produced."""
    root = ad.root
    if root is my.root:
        return target
    return my.root if root is target else None


def opened(members: ListValue, my: Ad, target: Ad | None, env: Env) -> ListValue:
    """A list as a function or `.name` sees it: HTCondor looks its members' names up from the caller's ad.

    Only a subscript keeps to the ad where the list is written, and so do the ads and lists inside it.
    """
    if members.scope is None or members.scope[0] is my:
        return members
    moved = ListValue(members.items, (my, target, env))
    return ListValue.of(
        [
            (members if type(item) in (List, Record) else moved).value(at)
            for at, item in enumerate(members.items)
        ]
    )


def select(base: Value, key: str, my: Ad, target: Ad | None, env: Env) -> Value:
    """`base.name`. It searches the ads around a nested ad too, and selects from each member of a list."""
    if isinstance(base, Ad):
        return find(key, base, opposite(base, my, target), env)
    if type(base) is ListValue:
        members = opened(base, my, target, env).values()
        if inner := sum(len(member.items) for member in members if type(member) is ListValue):
            env.spend(inner)  # lists within lists can double the work at each level
        return ListValue.of([select(member, key, my, target, env) for member in members])
    return refuse(base)


def subscript(base: Value, index: Value, my: Ad, target: Ad | None, env: Env) -> Value:
    """`list[2]`, or `ad["name"]`, which looks in that ad alone."""
    if type(base) is ListValue and type(index) is int:
        return base.value(index) if 0 <= index < len(base.items) else ERROR
    if isinstance(base, Ad) and type(index) is str:
        key = fold(index)
        return select(base, key, my, target, env) if key in base else UNDEFINED
    return refuse(base, index)
