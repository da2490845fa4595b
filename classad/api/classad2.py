"""`ClassAd`, `ExprTree` and `Value`, and how their values cross to Python and back.

This is the edge at which evaluation sees the real clock, the host's time zone and unseeded random numbers.
Scripts tell the two versions of the bindings apart by `"classad2" in str(type(ad))`, hence the module's name.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from numbers import Integral, Real
from os import PathLike, fspath
from time import time
from typing import Any, Final, Self, TypeAlias

from classad import values
from classad.ad import EMPTY, Ad, Draft
from classad.api.arithmetic import Arithmetic
from classad.api.errors import (
    ClassAdEvaluationError,
    ClassAdTypeError,
    ClassAdValueError,
    note_error,
    unreadable,
)
from classad.diagnostics import ClassAdParseError
from classad.evaluate import Env, evaluate
from classad.limits import MAX_NESTING, TOO_DEEP, make_room
from classad.match import accepts, symmetric_match
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node
from classad.syntax.parser import parse
from classad.syntax.printer import pretty, unparse
from classad.values import ERROR, INT_MAX, INT_MIN, UNDEFINED, AbsTime, ListValue, RelTime, fold, identity

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_PLAIN: Final = frozenset({bool, int, float, str})  # the same in both worlds
_SHALLOW: Final = 50

# An evaluation takes an Env from here and puts it back, so threads and nested calls never share one.
_idle: Final[list[Env]] = []


class Value(IntEnum):
    """The two values that Python has no type for. Both are false; tell them apart with `is`."""

    Error = 1
    Undefined = 2

    def __bool__(self) -> bool:
        return False


def live_env() -> Env:
    try:
        env = _idle.pop()
    except IndexError:
        env = Env(seed=None, zone=None)
    env.now = int(time())
    return env


def _evaluate(expr: Expr, my: Ad, target: Ad | None) -> values.Value:
    env = live_env()
    value = evaluate(expr, my, target, env)
    if env.failure:
        note_error(env.failure)
        env.failure = ""
    _idle.append(env)
    return value


class ExprTree(Arithmetic):
    """An expression. One that was read from an ad evaluates in that ad unless given another scope."""

    inner: Expr
    _scope: ClassAd | None = None

    def __init__(self, expr: object = None) -> None:
        if isinstance(expr, ExprTree):
            self.inner, self._scope = expr.inner, expr._scope
            return
        try:
            self.inner = UNDEFINED if expr is None else parse(str(expr))
        except ClassAdParseError as error:
            raise unreadable(error) from None

    @classmethod
    def wrap(cls, expr: Expr, scope: ClassAd | None = None) -> Self:
        tree = object.__new__(cls)
        tree.inner, tree._scope = expr, scope
        return tree

    def eval(self, scope: ClassAd | None = None, target: ClassAd | None = None) -> Any:
        """The value, as a Python object. A target counts only where there is a scope."""
        value = self._value(scope, target)
        return value if type(value) in _PLAIN else to_python(value)

    def simplify(self, scope: ClassAd | None = None, target: ClassAd | None = None) -> ExprTree:
        """The value, as an expression."""
        return ExprTree.wrap(_value_as_expr(self._value(scope, target)))

    def _value(self, scope: ClassAd | None, target: ClassAd | None) -> values.Value:
        if scope is None:
            scope = self._scope
        try:
            other = None if target is None or target is scope else target._ad
            if scope is None:
                my, other = EMPTY, None
            else:
                my = scope._ad
        except AttributeError:
            my, other = EMPTY if scope is None else _ad_in(scope), None if target is None else _ad_in(target)
        return _evaluate(self.inner, my, other)

    def sameAs(self, other: object) -> bool:
        """Whether both have the same structure."""
        return isinstance(other, ExprTree) and _same(self.inner, other.inner)

    def __eq__(self, other: object) -> bool:
        return self.sameAs(other)

    def __hash__(self) -> int:
        return hash(identity(_canonical(self.inner)))

    def __str__(self) -> str:
        return pretty(self.inner)

    def __repr__(self) -> str:
        return unparse(self.inner)

    def __int__(self) -> int:
        return self._number(int)  # type: ignore[no-any-return]

    def __float__(self) -> float:
        return self._number(float)  # type: ignore[no-any-return]

    def _number(self, kind: type) -> Any:
        value = self._value(None, None)
        try:
            return kind(value)
        except (TypeError, ValueError, OverflowError):
            raise ClassAdValueError(f"{unparse(value)} is not a number") from None

    def _build(self, make: Any, *operands: object) -> Built:
        expr = make(*map(to_expr, operands))
        if expr.height > MAX_NESTING:
            raise ClassAdValueError(TOO_DEEP)
        return Built.wrap(expr, self._scope)


class Built(ExprTree):
    """What version 1's builders and operators return. As there, `==` builds and `bool` evaluates."""

    __hash__ = ExprTree.__hash__

    def __eq__(self, other: object) -> Any:
        return self._binary("==", self, other)

    def __ne__(self, other: object) -> Any:
        return self._binary("!=", self, other)

    def __bool__(self) -> bool:
        value, expr = self._value(None, None), self.inner
        if type(value) is not bool and type(expr) is nodes.Binary and expr.operator in ("==", "!="):
            return _same(expr.left, expr.right) == (expr.operator == "==")  # so that sets and `in` work
        if value is ERROR:
            raise ClassAdEvaluationError(f"{self!r} is error")
        return values.is_true(value)


class ClassAd(MutableMapping[str, Any]):
    """A mapping from names, in any letter case, to values and expressions."""

    _ad: Ad  # a Draft from the first change until someone else gets to see it

    def __init__(self, input: str | dict[str, Any] | ClassAd | Ad | None = None) -> None:
        if input is None:
            self._ad = EMPTY
        elif isinstance(input, ClassAd):
            self._ad = input.inner
        elif isinstance(input, dict):
            self._ad = _draft_of(input, 0)
        elif isinstance(input, str):
            self._ad = _parse_ad(input)
        elif isinstance(input, Ad) or _is_official(input, "ClassAd"):
            self._ad = inner_ad(input)
        else:
            raise ClassAdTypeError("input must be None, str, or dict")

    @classmethod
    def wrap(cls, ad: Ad) -> Self:
        cover = object.__new__(cls)
        cover._ad = ad.freeze() if type(ad) is Draft else ad
        return cover

    @property
    def inner(self) -> Ad:
        """The ad as it is now. Later changes to this object do not reach it."""
        ad = self._ad
        if type(ad) is Draft:
            ad = self._ad = Ad(ad.attrs, ad.base, ad.names, ad.parent)
        return ad

    def _draft(self) -> Draft:
        ad = self._ad
        if type(ad) is not Draft:
            names = {key: ad.spelling(key) for key in ad.flat()}  # a reader may still add to the shared table
            ad = self._ad = Draft(ad.attrs.copy(), ad.base, names, ad.parent)
        return ad

    def _expr(self, name: str) -> Expr:
        expr = self._ad.expr(_key(name))
        if expr is None:
            raise KeyError(name)
        return expr

    def __getitem__(self, key: str) -> Any:
        ad, folded = self._ad, _KEYS.get(key) or _key(key)
        expr = ad.attrs.get(folded)
        if expr is None and (expr := ad.base.get(folded)) is None:
            raise KeyError(key)
        return expr if type(expr) in _PLAIN else _member(expr, self)

    def get(self, key: str, default: Any = None) -> Any:
        expr = self._ad.expr(_key(key))
        return default if expr is None else expr if type(expr) in _PLAIN else _member(expr, self)

    def __contains__(self, key: Any) -> bool:
        return _key(key) in self._ad

    def __setitem__(self, key: str, value: object) -> None:
        expr = to_expr(value)
        self._draft()[attribute_name(key)] = expr

    def __delitem__(self, key: str) -> None:
        self._expr(key)
        self._draft().discard(fold(key))

    def __iter__(self) -> Iterator[str]:
        ad = self._ad
        keys = sorted(sorted(ad.flat()), key=len)  # `printer.ad_order`, with no call for each key
        return iter(list(map(ad.names.get, keys, keys)))

    def __len__(self) -> int:
        return len(self._ad.flat())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ClassAd):
            return NotImplemented
        mine, theirs = self._ad.flat(), other._ad.flat()
        return mine.keys() == theirs.keys() and all(_same(mine[key], theirs[key]) for key in mine)

    def __str__(self) -> str:
        return pretty(self._ad)

    def __repr__(self) -> str:
        return unparse(self._ad)

    def __getstate__(self) -> dict[str, Any]:
        """Without the spellings that it shares with the rest of its file."""
        return vars(self) | {"_ad": Ad.of(dict(self._ad.spelt_items()))}

    def lookup(self, attr: str) -> ExprTree:
        """The attribute as an expression, even if it is a literal."""
        return ExprTree.wrap(self._expr(attr), self)

    def eval(self, attr: str) -> Any:
        """The value of the attribute, as a Python object."""
        value = _evaluate(self._expr(attr), self._ad, None)
        return value if type(value) in _PLAIN else to_python(value)

    def matches(self, ad: ClassAd) -> bool:
        """Whether the Requirements of `ad` hold for this one."""
        env = live_env()
        holds = accepts(_ad_in(ad), self._ad, env)
        _idle.append(env)
        return holds

    def symmetricMatch(self, ad: ClassAd) -> bool:
        """Whether the Requirements of each hold for the other."""
        env = live_env()
        holds = symmetric_match(self._ad, _ad_in(ad), env)
        _idle.append(env)
        return holds

    def flatten(self, expr: ExprTree) -> Any:
        """The expression with all that this ad settles worked out: a value, or else an `ExprTree`."""
        from classad.partial import flatten

        result = flatten(_inner(expr), self.inner, live_env())
        return ExprTree.wrap(result, self) if isinstance(result, Node) else to_python(result)

    def externalRefs(self, expr: ExprTree) -> list[str]:
        """The names that evaluating the expression here would not find in this ad."""
        from classad.api.refs import Names

        return Names(_inner(expr), self._ad, live_env()).external

    def internalRefs(self, expr: ExprTree) -> list[str]:
        """The attributes of this ad that the expression uses, directly or through others."""
        from classad.api.refs import Names

        return Names(_inner(expr), self._ad, live_env()).internal

    def printOld(self) -> str:
        """One `Name = value` a line."""
        from classad.formats.old import write_old

        return write_old(self._ad, stored_order=True) or "\n"

    def printJson(self) -> str:
        from classad.formats.json import write_json

        return write_json(self._ad, stored_order=True)

    formatOld = printOld
    formatJson = printJson


_KEYS: Final[dict[str, str]] = {}  # names that programs have asked for, which saves folding them again
_MAX_KEYS: Final = 10_000


def _key(name: str) -> str:
    key = _KEYS.get(name)
    if key is None:
        if not isinstance(name, str):
            raise ClassAdTypeError("ClassAd keys are strings")
        if len(_KEYS) > _MAX_KEYS:
            _KEYS.clear()
        key = _KEYS[name] = fold(name)
    return key


def attribute_name(name: str) -> str:
    if not _key(name):
        raise ClassAdValueError("an attribute needs a name")
    return _string(name)


def _string(text: str) -> str:
    if "\0" in text:
        raise ClassAdValueError("a string cannot hold the byte 0")
    try:
        return text if type(text) is str and text.isascii() else values.from_bytes(values.to_bytes(text))
    except UnicodeEncodeError:
        raise ClassAdValueError("this string is not valid Unicode") from None


def _ad_in(cover: Any) -> Ad:
    try:
        return cover._ad  # type: ignore[no-any-return]
    except AttributeError:
        if isinstance(cover, Ad) or _is_official(cover, "ClassAd"):
            return inner_ad(cover)
        raise ClassAdTypeError("an ad must be a ClassAd") from None


AdLike: TypeAlias = ClassAd | Ad | Mapping[str, Any]


def inner_ad(ad: AdLike | None) -> Ad:
    """Whatever a program gives as an ad: one of ours, one of the official bindings, or a dict."""
    if isinstance(ad, Ad):
        return ad
    if ad is None:
        return EMPTY
    if isinstance(ad, ClassAd):
        return ad.inner
    if _is_official(ad, "ClassAd"):
        return _parse_ad(repr(ad))
    if isinstance(ad, Mapping):
        return ClassAd(dict(ad)).inner
    raise ClassAdTypeError(f"expected a ClassAd or a dict, not {type(ad).__name__}")


def _is_official(value: object, name: str) -> bool:
    """Whether it is of that class of HTCondor's own bindings, which we never import."""
    return any(
        kind.__name__ == name and kind.__module__.startswith("classad2") for kind in type(value).__mro__
    )


def given_expr(value: object) -> Expr | None:
    """The tree of an `ExprTree` of ours, or of the official bindings."""
    if isinstance(value, ExprTree):
        return value.inner
    return ExprTree(repr(value)).inner if _is_official(value, "ExprTree") else None


def _inner(expr: ExprTree) -> Expr:
    if (tree := given_expr(expr)) is None:
        raise ClassAdTypeError("expr must be an ExprTree")
    return tree


def _parse_ad(text: str) -> Ad:
    from classad.formats.new import record_of

    try:
        return _ad_of(record_of(text.removeprefix("\ufeff")))
    except ClassAdParseError as error:
        raise unreadable(error) from None


def _ad_of(record: nodes.Record) -> Ad:
    return Ad.of(dict(zip(record.names, record.values, strict=True)))


def _record_of(ad: Ad) -> nodes.Record:
    flat = ad.flat()
    return nodes.Record(tuple(map(ad.spelling, flat)), tuple(flat.values()))


def _draft_of(mapping: Any, depth: int) -> Draft:
    draft = EMPTY.draft()
    for name, value in mapping.items():
        draft[attribute_name(name)] = to_expr(value, depth)
    return draft


def _same(one: Expr, other: Expr) -> bool:
    return one is other or identity(_canonical(one)) == identity(_canonical(other))


def _canonical(expr: Expr) -> Expr:
    """The tree without what equality overlooks: the order and case of an ad's names, and the sign of zero."""
    if type(expr) is nodes.Record:
        members = dict(zip(map(fold, expr.names), map(_canonical, expr.values), strict=True))
        keys = tuple(sorted(members))
        return nodes.Record(keys, tuple([members[key] for key in keys]))
    return expr + 0.0 if type(expr) is float else nodes.map_children(expr, _canonical)


def to_expr(value: Any, depth: int = 0) -> Expr:
    """A Python object as an expression. A str is a string, never text to parse."""
    if isinstance(value, str):
        return _string(value)
    if type(value) is bool or type(value) is float:
        return value
    if value is None or value is Value.Undefined:
        return UNDEFINED
    if value is Value.Error:
        return ERROR
    if type(value) is not int and _is_official(value, "Value"):  # an integer to Python, as ours is
        return to_expr(Value[value.name])
    if type(value) is int or isinstance(value, Integral):
        if not INT_MIN <= int(value) <= INT_MAX:
            raise ClassAdValueError("this integer does not fit in 64 bits")
        return int(value)
    if (tree := given_expr(value)) is not None:
        return tree
    if isinstance(value, ClassAd | Ad) or _is_official(value, "ClassAd"):
        return _record_of(_ad_in(value))
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, PathLike):
        return to_expr(fspath(value))
    if getattr(value, "ndim", None) == 0:  # a scalar of numpy
        return to_expr(value.item())
    if isinstance(value, bytes):
        return _string(values.from_bytes(value))
    if isinstance(value, datetime):
        moment = value.astimezone() if value.utcoffset() is None else value
        return AbsTime((moment - _EPOCH) // timedelta(seconds=1))
    return _collection(value, depth + 1)


def _collection(value: Any, depth: int) -> Node:
    if depth > MAX_NESTING:
        raise ClassAdValueError(TOO_DEEP)
    if depth > _SHALLOW:
        make_room()
    if hasattr(value, "items"):
        return _record_of(_draft_of(value, depth))
    if isinstance(value, Iterable):
        return nodes.List(tuple([to_expr(item, depth) for item in value]))
    raise ClassAdTypeError(f"a value of type {type(value).__name__} cannot be put in an ad")


def to_python(value: values.Value) -> Any:
    """The result of an evaluation. The members of a list stay unevaluated, as in `classad2`."""
    if type(value) is ListValue:
        scope = value.scope and ClassAd.wrap(value.scope[0])
        return [_member(item, scope) if isinstance(item, Node) else to_python(item) for item in value.items]
    if isinstance(value, Ad):
        return ClassAd.wrap(Ad(value.attrs.copy(), value.base, value.names))
    if type(value) is AbsTime:
        try:
            return _EPOCH + timedelta(seconds=value.seconds)
        except OverflowError:
            raise ClassAdValueError(f"{unparse(value)} is outside the range of datetime") from None
    if type(value) is RelTime:
        return float(value.seconds)
    return Value.Undefined if value is UNDEFINED else Value.Error if value is ERROR else value


def _member(expr: Expr, scope: ClassAd | None) -> Any:
    """What an ad or list holds: a literal as a Python value, a list or ad as a copy, the rest as it is."""
    if not isinstance(expr, Node):
        return to_python(expr)
    if type(expr) is nodes.List:
        return [_member(item, scope) for item in expr.items]
    return ClassAd.wrap(_ad_of(expr)) if type(expr) is nodes.Record else ExprTree.wrap(expr, scope)


def _value_as_expr(value: values.Value | Node) -> Expr:
    if type(value) is ListValue:
        return nodes.List(tuple([_value_as_expr(item) for item in value.items]))
    return _record_of(value) if isinstance(value, Ad) else values.as_literal(value)
