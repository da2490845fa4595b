"""Version 1's operators on an expression, each of which builds a larger one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node

if TYPE_CHECKING:
    from classad.api.classad2 import Built


def _infix(operator: str) -> Callable[[Arithmetic, object], Built]:
    return lambda self, other: self._binary(operator, self, other)


def _both_ways(operator: str) -> tuple[Callable[[Arithmetic, object], Built], ...]:
    return _infix(operator), lambda self, other: self._binary(operator, other, self)


def _prefix(operator: str) -> Callable[[Arithmetic], Built]:
    return lambda self: self._build(partial(nodes.Unary, operator), self)


def _chain(operator: str, left: Expr, right: Expr) -> Node:
    """As the parser makes it: wide, so that a loop can add any number of clauses."""
    earlier = left.operands if type(left) is nodes.Logical and left.operator == operator else (left,)
    return nodes.Logical(operator, (*earlier, right))


class Arithmetic:
    """`&`, `|` and `~` work on bits, as in the language. For logic there are `and_` and `or_`."""

    def _build(self, make: Any, *operands: object) -> Built:
        raise NotImplementedError

    def _binary(self, operator: str, left: object, right: object) -> Built:
        return self._build(partial(nodes.Binary, operator), left, right)

    def and_(self, other: object) -> Built:
        return self._build(partial(_chain, "&&"), self, other)

    def or_(self, other: object) -> Built:
        return self._build(partial(_chain, "||"), self, other)

    def _get(self, index: object) -> Built:
        """`self[index]`, under the name that version 1 gave it."""
        return self._build(nodes.Subscript, self, index)

    is_, isnt_ = _infix("=?="), _infix("=!=")
    __lt__, __le__, __gt__, __ge__ = _infix("<"), _infix("<="), _infix(">"), _infix(">=")
    __add__, __radd__ = _both_ways("+")
    __sub__, __rsub__ = _both_ways("-")
    __mul__, __rmul__ = _both_ways("*")
    __truediv__, __rtruediv__ = _both_ways("/")
    __mod__, __rmod__ = _both_ways("%")
    __and__, __rand__ = _both_ways("&")
    __or__, __ror__ = _both_ways("|")
    __xor__, __rxor__ = _both_ways("^")
    __lshift__, __rlshift__ = _both_ways("<<")
    __rshift__, __rrshift__ = _both_ways(">>")
    __neg__, __pos__, __invert__ = _prefix("-"), _prefix("+"), _prefix("~")
