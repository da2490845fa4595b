"""One Python function for an expression that is evaluated often, in place of a closure for each node.

It decides nothing itself. It saves the calls where an attribute holds a plain value, or ordinary numbers
meet, and leaves every other case to the operators and closures. Names and literals reach it as
variables, so none of the user's text is ever Python source.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Final

from classad.ad import EMPTY, Ad
from classad.compile import Code, compiled, constant_of
from classad.operators import BINARY, COMPARISONS, UNARY, truth
from classad.scope import is_ordinary
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node, remember
from classad.values import ERROR, LITERAL_TYPES, NUMBER_TYPES, UNDEFINED, Value, fold

if TYPE_CHECKING:
    from classad.evaluate import Env

HOT: Final = 500  # evaluations; about as many again repay the fusing
_MAX_DEPTH: Final = 8
_MAX_LINES: Final = 2_000
_ORDINARY: Final = 2**47  # below this nothing wraps or overflows, and a whole number is exact as a real
_FUSED: Final = (nodes.Logical, nodes.Binary, nodes.Conditional, nodes.Elvis)


def entry(node: Node) -> Code:
    """What to call for a whole expression: its closure until it is hot, and then the fused function."""
    closure, calls = compiled(node), 0

    def count(my: Ad, target: Ad | None, env: Env) -> Value:
        nonlocal calls
        calls += 1
        if calls == HOT:
            remember(node, "entry", fused(node))
        return closure(my, target, env)

    remember(node, "entry", count)
    return count


def fused(node: Node) -> Code:
    if not isinstance(_plainest(node), _FUSED):
        return compiled(node)
    writer = _Writer()
    result = writer.value(node, 0)
    # A nested ad, or an attribute that is called MY or TARGET, changes what those words mean.
    unusual = ["my.parent is not None"]
    unusual += [f"{word} in my_attrs or {word} in my_base" for word in map(writer.bind, sorted(writer.words))]
    head = ["my_attrs, my_base = my.attrs, my.base"]
    if writer.words:
        head.append(f"if {' or '.join(unusual)}: return {writer.closure(node)}")
    if writer.reads_target:
        head.append(f"if target is None: return {writer.closure(node)}")
    if writer.reads_target or writer.has_bare_names:
        head.append(f"other = {writer.bind(EMPTY)} if target is None else target")
        head.append("target_attrs, target_base = other.attrs, other.base")
    if writer.has_bare_names:
        head.append("is_flat = my.parent is None is other.parent")
    body = "\n ".join([*head, *writer.lines, f"return {result}"])
    exec(f"def run(my, target, env):\n {body}", writer.variables)
    return writer.variables["run"]  # type: ignore[no-any-return]


def _plainest(expr: Expr) -> Expr:
    """Without parentheses, and with `? :` for ifThenElse."""
    match expr := nodes.unwrap(expr):
        case nodes.Call(name, (test, then, otherwise)) if fold(name) == "ifthenelse":
            return nodes.Conditional(test, then, otherwise)
    return expr


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.variables: dict[str, Any] = {
            "ERROR": ERROR,
            "UNDEFINED": UNDEFINED,
            "LITERAL_TYPES": LITERAL_TYPES,
            "NUMBER_TYPES": NUMBER_TYPES,
        }
        self.words: set[str] = set()
        self.reads_target = self.has_bare_names = False
        self._margin = ""

    def bind(self, item: object) -> str:
        name = f"c{len(self.variables)}"
        self.variables[name] = item
        return name

    def closure(self, expr: Expr) -> str:
        return f"{self.bind(compiled(expr))}(my, target, env)"

    def _write(self, *lines: str) -> None:
        self.lines += [self._margin + line for line in lines]

    @contextmanager
    def _block(self, head: str) -> Iterator[None]:
        self._write(head)
        self._margin += " "
        yield
        self._margin = self._margin[:-1]

    def value(self, expr: Expr, depth: int) -> str:
        """Write the lines that evaluate the expression, and name the variable that then holds its value."""
        expr, name = _plainest(expr), f"v{depth}"
        if (known := constant_of(compiled(expr))) is not None:
            return self.bind(known)
        match expr if depth < _MAX_DEPTH and len(self.lines) < _MAX_LINES else None:
            case nodes.Reference(attribute):
                self._attribute(name, "my", attribute, expr, is_ordinary(fold(attribute)))
            case nodes.Select(nodes.Reference(word) as base, attribute) if side := nodes.scope_of(base):
                self.words.add(fold(word))
                self.reads_target |= side == "target"
                self._attribute(name, side, attribute, expr)
            case nodes.Binary(operator, left, right):
                self._write(f"{name} = {self._binary(operator, left, right, depth)}")
            case nodes.Logical(operator, operands) if len(operands) < _MAX_LINES:
                self._logical(name, operator, operands, depth)
            case nodes.Unary(operator, operand):
                self._write(f"{name} = {self.bind(UNARY[operator])}({self.value(operand, depth)})")
            case nodes.Elvis(first, fallback):
                self._assign(name, first, depth)
                with self._block(f"if {name} is UNDEFINED:"):
                    self._assign(name, fallback, depth + 1)
            case nodes.Conditional(test, then, otherwise):
                self._assign(name, test, depth)
                self._write(f"if type({name}) is not bool: {name} = {self.bind(truth)}({name})")
                for head, branch in ((f"if {name} is True:", then), (f"elif {name} is False:", otherwise)):
                    with self._block(head):
                        self._assign(name, branch, depth + 1)
            case _:
                self._write(f"{name} = {self.closure(expr)}")
        return name

    def _assign(self, name: str, expr: Expr, depth: int) -> None:
        if (value := self.value(expr, depth)) != name:
            self._write(f"{name} = {value}")

    def _attribute(self, name: str, side: str, attribute: str, expr: Expr, is_bare: bool = False) -> None:
        key, general = self.bind(fold(attribute)), self.closure(expr)
        if is_bare:  # most names that an ad lacks are nowhere else either
            self.has_bare_names = True
            nowhere = f"{name} is None and is_flat and {key} not in target_attrs and {key} not in target_base"
            general = f"UNDEFINED if {nowhere} else {general}"
        self._write(
            f"if ({name} := {side}_attrs.get({key})) is None: {name} = {side}_base.get({key})",
            f"if type({name}) not in LITERAL_TYPES: {name} = {general}",
        )

    def _binary(self, operator: str, left: Expr, right: Expr, depth: int) -> str:
        first, second = self.value(left, depth), self.value(right, depth + 1)
        general = f"{self.bind(BINARY[operator])}({first}, {second})"
        kind, known = type(self.variables.get(second, 0)), self.variables.get(second)
        if operator in ("+", "-", "*"):
            numbers = [
                f"type({each}) in NUMBER_TYPES" for each in (first, second) if not self._is_number(each)
            ]
            fits = f"{-_ORDINARY} < (result := {first} {operator} {second}) < {_ORDINARY}"
            return f"result if {' and '.join([*numbers, fits])} else {general}"
        if operator in COMPARISONS and kind in (int, float):
            alike = f"type({first}) is {kind.__name__}"
            if known is None:
                alike += f" is type({second})"
            elif kind is int and abs(known) < _ORDINARY:
                alike = f"type({first}) in NUMBER_TYPES"
            return f"{first} {operator} {second} if {alike} else {general}"
        if operator in ("=?=", "=!=") and (kind is bool or known is UNDEFINED):
            return f"{first} {'is' if operator == '=?=' else 'is not'} {second}"
        if operator in ("==", "=?=") and kind is str:
            return f"{first} == {second} or {general}"
        return general

    def _is_number(self, name: str) -> bool:
        return type(self.variables.get(name)) in NUMBER_TYPES

    def _logical(self, name: str, operator: str, operands: tuple[Expr, ...], depth: int) -> None:
        decisive, apply = operator == "||", self.bind(BINARY[operator])
        self._write(f"{name} = {not decisive}")
        with self._block("while True:"):
            for operand in operands:
                value = self.value(operand, depth + 1)
                self._write(
                    f"if {value} is not {not decisive}:",
                    f" {name} = {value} if {value} is {decisive} else {apply}({name}, {value})",
                    f" if {name} is {decisive} or {name} is ERROR: break",
                )
            self._write("break")
