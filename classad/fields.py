"""`operator.attrgetter` for what a simulation reads millions of times."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import lru_cache
from typing import Any


@lru_cache(maxsize=4096)
def fields_at(*paths: str) -> Callable[[Any], Any]:
    """A function of Python's own is three times as fast. It is built as a tree, so no name is parsed."""
    fields: list[ast.expr] = []
    for path in paths:
        field: ast.expr = ast.Name("source", ast.Load())
        for name in path.split("."):
            field = ast.Attribute(field, name, ast.Load())
        fields.append(field)
    function: Any = ast.parse("lambda source: None", mode="eval")
    function.body.body = fields[0] if len(fields) == 1 else ast.Tuple(fields, ast.Load())
    return eval(compile(ast.fix_missing_locations(function), "<fields>", "eval"))  # type: ignore[no-any-return]
