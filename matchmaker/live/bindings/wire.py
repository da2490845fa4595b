"""Values of the bindings as JSON. Both ends use it, each with its own ClassAd, ExprTree and Value."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from numbers import Integral, Real
from typing import Any

PLAIN = frozenset({bool, int, float, str, type(None)})


class Codec:
    """A list stays a list, and all else that is not plain becomes `{tag: content}`."""

    expr_tree: Any
    value: Any

    def text_of(self, tree: Any) -> str:
        return repr(tree)

    def tree_of(self, text: str, ad: Any) -> Any:
        return self.expr_tree(text)

    def ad_of(self, members: dict[str, Any]) -> Any:
        raise NotImplementedError

    def encode(self, value: Any) -> Any:
        if type(value) in PLAIN:
            return value
        if isinstance(value, self.value):
            return {"value": value.name}
        if isinstance(value, self.expr_tree):
            return {"expr": self.text_of(value)}
        if isinstance(value, Mapping):
            return {"ad": {name: self.encode(member) for name, member in value.items()}}
        if isinstance(value, datetime):
            return {"time": value.isoformat()}
        if isinstance(value, (str, bytes, os.PathLike)):
            return os.fsdecode(value)
        if isinstance(value, Real):
            return int(value) if isinstance(value, Integral) else float(value)
        if isinstance(value, Iterable):
            return [self.encode(member) for member in value]
        raise TypeError(f"a {type(value).__name__} cannot be a ClassAd value")

    def decode(self, data: Any, ad: Any = None) -> Any:
        """`ad` is the one whose member it is."""
        if type(data) is list:
            return [self.decode(member, ad) for member in data]
        if type(data) is not dict:
            return data
        ((tag, content),) = data.items()
        if tag == "expr":
            return self.tree_of(content, ad)
        if tag == "ad":
            return self.ad_of(content)
        return self.value[content] if tag == "value" else datetime.fromisoformat(content)
