"""The tree of an expression. A literal stands in it as its plain value.

Equal trees are one object, so `is` compares structure, a node is a cheap dictionary key, and what is
worked out about a clause (its closure, what it reads) serves every expression that holds it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Final, Self, TypeAlias
from weakref import WeakValueDictionary

from attrs import frozen

from classad.limits import make_room
from classad.values import LITERAL_TYPES, Literal, fold, identity

if TYPE_CHECKING:
    from classad.compile import Code
    from classad.references import Reads

PRECEDENCE: Final = {
    operator: level
    for level, operators in enumerate(
        ["||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %"], start=1
    )
    for operator in operators.split()
}

_TALL: Final = 50  # a walk over a taller tree may need more stack than Python allows by default
_nodes: WeakValueDictionary[object, Any] = WeakValueDictionary()


class Node:
    """Make nodes with positional arguments only: they are the key under which a node is shared."""

    __slots__ = ("__weakref__", "code", "entry", "height", "reads")
    __match_args__: tuple[str, ...] = ()

    height: int
    code: Code | None  # kept by classad.compile
    entry: Code | None  # kept by classad.fuse
    reads: Reads | None  # kept by classad.references

    def __new__(cls, *fields: Any) -> Self:
        key = (cls, identity(fields))
        node: Self | None = _nodes.get(key)
        if node is None:
            node = _nodes[key] = object.__new__(cls)
            height = 1 + _tallest(fields)
            if height > _TALL:
                make_room()
            remember(node, "height", height)
            remember(node, "code", None)
            remember(node, "entry", None)
            remember(node, "reads", None)
        return node

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.__match_args__)


Expr: TypeAlias = Literal | Node

remember: Final = object.__setattr__  # for what is derived from a frozen node


def forget_derived() -> None:
    """Drop what is known about what each node reads, because a function's name has a new meaning."""
    for node in list(_nodes.values()):
        remember(node, "reads", None)


def _tallest(fields: tuple[Any, ...]) -> int:
    tallest = 0
    for field in () if LITERAL_TYPES.issuperset(map(type, fields)) else fields:
        if type(field) not in LITERAL_TYPES:
            tallest = max(tallest, _tallest(field) if type(field) is tuple else field.height)
    return tallest


@frozen(eq=False, getstate_setstate=False)
class Reference(Node):
    """A bare name: `Memory`, and also `MY` and `TARGET`."""

    name: str


@frozen(eq=False, getstate_setstate=False)
class Absolute(Node):
    """`.name`, which starts at the outermost ad."""

    name: str


@frozen(eq=False, getstate_setstate=False)
class Select(Node):
    base: Expr
    name: str


@frozen(eq=False, getstate_setstate=False)
class Subscript(Node):
    base: Expr
    index: Expr


@frozen(eq=False, getstate_setstate=False)
class Unary(Node):
    operator: str
    operand: Expr


@frozen(eq=False, getstate_setstate=False)
class Binary(Node):
    """An operator that evaluates both sides. `is` and `isnt` are kept as `=?=` and `=!=`."""

    operator: str
    left: Expr
    right: Expr


@frozen(eq=False, getstate_setstate=False)
class Logical(Node):
    """A whole chain of `&&` or of `||`, so that a long one is wide and not deep."""

    operator: str
    operands: tuple[Expr, ...]


@frozen(eq=False, getstate_setstate=False)
class Conditional(Node):
    test: Expr
    then: Expr
    otherwise: Expr


@frozen(eq=False, getstate_setstate=False)
class Elvis(Node):
    """`value ?: fallback`."""

    value: Expr
    fallback: Expr


@frozen(eq=False, getstate_setstate=False)
class Parentheses(Node):
    """Kept because HTCondor prints the ones that were written."""

    inner: Expr


@frozen(eq=False, getstate_setstate=False)
class Call(Node):
    name: str
    arguments: tuple[Expr, ...]


@frozen(eq=False, getstate_setstate=False)
class List(Node):
    items: tuple[Expr, ...]


@frozen(eq=False, getstate_setstate=False)
class Record(Node):
    """A nested ad. No two names differ only in case."""

    names: tuple[str, ...]
    values: tuple[Expr, ...]


_CHILD_FIELDS: Final[dict[type, tuple[str, ...]]] = {
    kind: tuple(name for name in kind.__match_args__ if name not in ("name", "names", "operator"))
    for kind in Node.__subclasses__()
}


def children(expr: Expr) -> list[Expr]:
    found: list[Expr] = []
    for name in _CHILD_FIELDS.get(type(expr), ()):
        field = getattr(expr, name)
        found += field if type(field) is tuple else (field,)
    return found


def walk(expr: Expr) -> Iterator[Expr]:
    """The expression and all its parts, in the order written."""
    pending = [expr]
    while pending:
        yield (part := pending.pop())
        pending += reversed(children(part))


def map_children(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """The same node over changed children."""
    if not isinstance(expr, Node):
        return expr
    fields = {name: getattr(expr, name) for name in expr.__match_args__}
    for name in _CHILD_FIELDS[type(expr)]:
        old = fields[name]
        fields[name] = tuple([change(item) for item in old]) if type(old) is tuple else change(old)
    return type(expr)(*fields.values())


def unwrap(expr: Expr) -> Expr:
    while type(expr) is Parentheses:
        expr = expr.inner
    return expr


def clauses(expr: Expr, operator: str = "&&") -> list[Expr]:
    """The operands of a chain of `&&` (or `||`), looking through parentheses."""
    expr = unwrap(expr)
    if type(expr) is Logical and expr.operator == operator:
        return [clause for operand in expr.operands for clause in clauses(operand, operator)]
    return [expr]


def scope_of(expr: Expr) -> str | None:
    """Whether the expression is the word for "my" ad or the "target" ad."""
    return _SCOPES.get(fold(expr.name)) if type(expr) is Reference else None


_SCOPES: Final = {"my": "my", "self": "my", "target": "target", "other": "target"}
SCOPE_WORDS: Final = tuple(_SCOPES)
