"""`classad2` for any Python. An ad holds its values here; the pool parses, prints and evaluates.

Our `classad` package cannot serve: the client's environment may lack it, or have the official wheel's.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping, MutableMapping
from enum import IntEnum
from typing import Any

from .calls import ClassAdException, Emulated, call, lacking
from .wire import PLAIN, Codec

__all__ = [
    "ClassAd", "ClassAdException", "ExprTree", "Parser", "ParserType", "Value", "lastError", "parseAds",
    "parseNext", "parseOne", "quote", "unquote", "version",
]  # fmt: skip


class Value(IntEnum):
    Error = 1
    Undefined = 2

    def __bool__(self) -> bool:
        return False


class ParserType(IntEnum):
    Auto = -1
    Old = 0
    XML = 1
    JSON = 2
    New = 3
    FileAuto = 4


Parser = ParserType
_last_error = ""


def _remote(name: str, *arguments: object) -> Any:
    global _last_error
    try:
        return CODEC.decode(call("classad", name, CODEC.encode(arguments)))
    except ClassAdException as error:
        _last_error = str(error)
        raise


class ExprTree(Emulated):
    """One that was read from an ad evaluates in that ad, unless it is given another scope."""

    _text: str
    _scope: ClassAd | None = None

    def __init__(self, expr: object = None) -> None:
        if isinstance(expr, ExprTree):
            self._text, self._scope = expr._text, expr._scope
        else:
            self._text = "undefined" if expr is None else _remote("ExprTree", str(expr))._text

    def eval(self, scope: ClassAd | None = None, target: ClassAd | None = None) -> Any:
        return _remote("ExprTree.eval", self, self._scope if scope is None else scope, target)

    def simplify(self, scope: ClassAd | None = None, target: ClassAd | None = None) -> Any:
        return _remote("ExprTree.simplify", self, self._scope if scope is None else scope, target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExprTree) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        return self._text

    def __str__(self) -> str:
        return str(_remote("ExprTree.__str__", self)) if self._text[:1] in "[{" else self._text


def _tree(text: str, scope: ClassAd | None) -> ExprTree:
    tree = object.__new__(ExprTree)
    tree._text, tree._scope = text, scope
    return tree


class ClassAd(Emulated, MutableMapping):  # type: ignore[type-arg]
    """A mapping from names, in any letter case, to values and expressions."""

    def __init__(self, input: Mapping[str, Any] | str | None = None) -> None:
        self._members: dict[str, tuple[str, Any]] = {}  # each name as spelt, and its value as it travels
        if isinstance(input, str):
            self._members = _remote("ClassAd", input)._members
        elif isinstance(input, Mapping):
            self.update(input)
        elif input is not None:
            raise TypeError("input must be None, str, or dict")

    def __getitem__(self, key: str) -> Any:
        try:
            data = self._members[_folded(key)][1]
        except KeyError:
            raise KeyError(key) from None
        return data if type(data) in PLAIN else CODEC.decode(data, self)

    def __setitem__(self, key: str, value: object) -> None:
        self._members[_folded(key)] = (key, CODEC.encode(Value.Undefined if value is None else value))

    def __delitem__(self, key: str) -> None:
        del self._members[_folded(key)]

    def __iter__(self) -> Iterator[str]:
        return iter([name for name, _ in self._members.values()])

    def __len__(self) -> int:
        return len(self._members)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClassAd) and bool(_remote("ClassAd.__eq__", self, other))

    def __str__(self) -> str:
        return str(_remote("ClassAd.__str__", self))

    def __repr__(self) -> str:
        return str(_remote("ClassAd.__repr__", self))

    def eval(self, attr: str) -> Any:
        value = self[attr]
        return value if type(value) in PLAIN else _remote("ClassAd.eval", self, attr)

    def lookup(self, attr: str) -> ExprTree:
        return _tree(_remote("ClassAd.lookup", {attr: self[attr]}, attr)._text, self)

    def flatten(self, expr: ExprTree) -> Any:
        return _remote("ClassAd.flatten", self, expr)

    def externalRefs(self, expr: ExprTree) -> Any:
        return _remote("ClassAd.externalRefs", self, expr)

    def internalRefs(self, expr: ExprTree) -> Any:
        return _remote("ClassAd.internalRefs", self, expr)

    def matches(self, ad: ClassAd) -> Any:
        return _remote("ClassAd.matches", self, ad)

    def symmetricMatch(self, ad: ClassAd) -> Any:
        return _remote("ClassAd.symmetricMatch", self, ad)

    def printOld(self) -> Any:
        return _remote("ClassAd.printOld", self)

    def printJson(self) -> Any:
        return _remote("ClassAd.printJson", self)

    formatOld = printOld
    formatJson = printJson


def _folded(key: str) -> str:
    if not isinstance(key, str):
        raise TypeError("ClassAd keys are strings")
    return key.lower()


class _Codec(Codec):
    expr_tree, value = ExprTree, Value

    def tree_of(self, text: str, ad: Any) -> ExprTree:
        return _tree(text, ad)

    def ad_of(self, members: dict[str, Any]) -> ClassAd:
        ad = ClassAd()
        ad._members = {pair[0].lower(): pair for pair in members.items()}
        return ad

    def encode(self, value: Any) -> Any:
        return {"ad": dict(value._members.values())} if isinstance(value, ClassAd) else super().encode(value)


CODEC = _Codec()
_unread: weakref.WeakKeyDictionary[Any, Iterator[ClassAd]] = weakref.WeakKeyDictionary()  # by open file


def _text(input: Any) -> Any:
    return input.read() if hasattr(input, "read") else input


def parseAds(input: Any, parser: ParserType = ParserType.Auto) -> Iterator[ClassAd]:
    yield from _remote("parseAds", _text(input), parser)


def parseOne(input: Any, parser: ParserType = ParserType.Auto) -> Any:
    return _remote("parseOne", _text(input), parser)


def parseNext(input: Any, parser: ParserType = ParserType.Auto) -> ClassAd | None:
    if not hasattr(input, "read"):
        return next(parseAds(input, parser), None)
    ad = next(_unread.get(input, iter(())), None)
    if ad is None:
        _unread[input] = parseAds(input, parser)
        ad = next(_unread[input], None)
    return ad


def quote(input: str) -> Any:
    return _remote("quote", input)


def unquote(input: str) -> Any:
    return _remote("unquote", input)


def version() -> Any:
    return _remote("version")


def lastError() -> str:
    return _last_error


def __getattr__(name: str) -> Any:
    lacking(f"classad2.{name}")
