"""The ad that everything inside the project uses. `classad.ClassAd` wraps it for programs.

Attributes are kept under their key, which is the name in lower case (`values.fold`).
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, Final, TypeAlias

from attrs import Factory, define

import classad
from classad.syntax.nodes import Expr, List, Record
from classad.values import ListValue, Value, fold

Attributes: TypeAlias = dict[str, Expr]

_NOTHING: Final[Attributes] = {}


def spellings(*names: str) -> dict[str, str]:
    """A table for `Ad.names`."""
    return {fold(name): name for name in names}


@define(eq=False, repr=False)
class Ad:
    """An ad that nobody changes, in two layers: its own attributes hide those of a shared base.

    The jobs of a cluster share one base, and so do the slots of a machine.
    """

    attrs: Attributes
    base: Attributes = _NOTHING
    names: Mapping[str, str] = Factory(dict)  # key to spelling; shared, so it may list more keys
    parent: Ad | None = None  # the ad around a nested one

    @classmethod
    def of(cls, attributes: Mapping[str, Expr]) -> Ad:
        """An ad from names as spelt. A str is a string; pass expressions through `parse`."""
        attrs = {fold(name): expr for name, expr in attributes.items()}
        return cls(attrs, _NOTHING, spellings(*attributes))

    def expr(self, key: str) -> Expr | None:
        expr = self.attrs.get(key)
        return self.base.get(key) if expr is None else expr

    def __contains__(self, key: str) -> bool:
        return key in self.attrs or key in self.base or (not key.islower() and fold(key) in self.flat())

    def flat(self) -> Attributes:
        """Both layers as one dictionary, which the caller must not change."""
        return self.base | self.attrs if self.base else self.attrs

    def spelling(self, key: str) -> str:
        return self.names.get(key, key)

    def spelt_items(self) -> Iterator[tuple[str, Expr]]:
        names = self.names
        return ((names.get(key, key), expr) for key, expr in self.flat().items())

    def updated(self, attributes: Mapping[str, Expr]) -> Ad:
        """A copy with more attributes, named as spelt."""
        draft = self.draft()
        for name, expr in attributes.items():
            draft[name] = expr
        return draft.freeze()

    def exprs(self, keys: Iterable[str]) -> Attributes:
        """Of these keys, those that it has."""
        return {key: expr for key in keys if (expr := self.expr(key)) is not None}

    def without(self, keys: Container[str]) -> Ad:
        return Ad({key: expr for key, expr in self.flat().items() if key not in keys}, names=self.names)

    def draft(self) -> Draft:
        return Draft(self.attrs.copy(), self.base, self.names, self.parent)

    @property
    def root(self) -> Ad:
        ad = self
        while ad.parent is not None:
            ad = ad.parent
        return ad

    # Programs meet this class in results, such as a snapshot's slots. To them it reads as a ClassAd does.

    def __getitem__(self, name: str) -> Any:
        return classad.ClassAd.wrap(self)[name]

    def get(self, name: str, default: Any = None) -> Any:
        return classad.ClassAd.wrap(self).get(name, default)

    def __iter__(self) -> Iterator[str]:
        return iter(classad.ClassAd.wrap(self))

    def __len__(self) -> int:
        return len(self.flat())

    def __bool__(self) -> bool:
        return True  # even if empty, so that `ad or other` asks only whether there is an ad

    def __repr__(self) -> str:
        return repr(classad.ClassAd.wrap(self))

    def keys(self) -> Iterable[str]:
        return classad.ClassAd.wrap(self).keys()

    def items(self) -> Iterable[tuple[str, Any]]:
        return classad.ClassAd.wrap(self).items()

    def values(self) -> Iterable[Any]:
        return classad.ClassAd.wrap(self).values()

    def eval(self, name: str) -> Any:
        return classad.ClassAd.wrap(self).eval(name)

    def lookup(self, name: str) -> classad.ExprTree:
        return classad.ClassAd.wrap(self).lookup(name)


@define(eq=False, repr=False)
class Draft(Ad):
    """An ad that its one owner changes; everyone else gets `freeze()`.

    Where speed matters the owner writes to `attrs` directly, with keys that `names` already spells.
    """

    _own_names: dict[str, str] | None = None  # `names`, for as long as no other ad shares it

    def __setitem__(self, name: str, expr: Expr) -> None:
        key = fold(name)
        if self.names.get(key, key) != name and key not in self:  # a name keeps its first spelling
            if self._own_names is None:
                self.names = self._own_names = dict(self.names)
            self._own_names[key] = name
        self.attrs[key] = expr

    def discard(self, key: str) -> None:
        if key in self.base:
            self.attrs, self.base = self.flat(), _NOTHING
        self.attrs.pop(key, None)

    def freeze(self) -> Ad:
        self._own_names = None
        return Ad(self.attrs.copy(), self.base, self.names, self.parent)


EMPTY: Final = Ad({})


def as_expr(value: Value | Expr) -> Expr:
    """A value as it would be written. What is inside a list or a nested ad stays unevaluated."""
    if type(value) is ListValue:
        return List(tuple(map(as_expr, value.items)))
    if isinstance(value, Ad):
        members = value.flat()
        return Record(tuple(map(value.spelling, members)), tuple(members.values()))
    return value  # type: ignore[return-value]
