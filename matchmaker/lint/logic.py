"""Conditions on one attribute that no value meets, or every value does.

Comparisons with constants change their answer only at those constants. So the evaluator need try only
them, and a value on each side.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Final

from classad.ad import Ad
from classad.diagnostics import Diagnostic
from classad.evaluate import Env, evaluate
from classad.operators import COMPARISONS
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.syntax.printer import unparse_old
from classad.values import LITERAL_TYPES, UNDEFINED, Value, is_true
from matchmaker.lint.attributes import VALUES, standard
from matchmaker.lint.codes import finding
from matchmaker.lint.expressions import constant, sample
from matchmaker.lint.site import Site
from matchmaker.lint.written import Name, Part, Written, brief, name_of

_MAX_CLAUSES: Final = 100  # on one attribute; the work grows with their square
_TESTS: Final = (*COMPARISONS, "=?=", "=!=")


def _identity(name: Name) -> tuple[str, str]:
    """What only one kind of ad has is the same attribute with or without its prefix."""
    is_in_one = (name.key in standard("slot")) != (name.key in standard("job"))
    return "" if is_in_one else name.side, name.key


def _tested(part: Part) -> tuple[Name, list[Value]] | None:
    """The one attribute that a condition tests, and the constants that it is compared with."""
    part = part.inner
    if name := name_of(part.expr):
        return name, [0]
    if part.operator in ("&&", "||", "!"):
        each = [_tested(child) for child in part.children]
        if all(each) and len({_identity(tested[0]) for tested in each if tested}) == 1 and each[0]:
            return each[0][0], [value for tested in each if tested for value in tested[1]]
    if part.operator in _TESTS:
        for one, other in (part.children, part.children[::-1]):
            if (name := name_of(one.expr)) and type(value := constant(other.expr)) in LITERAL_TYPES:
                kind = sample(one.expr)
                is_mixed = kind is not None and (type(kind) is str) != (type(value) is str)
                is_reported = value is UNDEFINED and part.operator in COMPARISONS
                if not is_reported and (value is UNDEFINED or not is_mixed):
                    return name, [value]  # type: ignore[list-item]
    return None


def _candidates(key: str, constants: Sequence[Value]) -> list[Expr]:
    numbers = sorted({value for value in constants if isinstance(value, int | float)})
    texts = [value for value in constants if type(value) is str]
    near: list[Expr] = [number + step for number in numbers for step in (-1, 0, 1)]
    if key in VALUES:
        known = VALUES[key]
        return [*known] if len(known) < 20 else [known[0], known[-1], *(n for n in near if n in known)]
    near += [(low + high) / 2 for low, high in pairwise(numbers)]
    near += [*map(float, numbers), True, False, "", *constants]  # type: ignore[list-item]
    return near + [variant for text in texts for variant in (text + "\x01", text.swapcase())]


def _outcomes(name: Name, expr: Expr, values: Sequence[Expr]) -> Iterator[bool]:
    for value in values:
        ad = Ad({name.key: value})
        yield is_true(evaluate(expr, ad, ad, Env()))


def _groups(clauses: Sequence[Part]) -> Iterator[tuple[Name, list[Part], list[Expr]]]:
    groups: dict[tuple[str, str], tuple[Name, list[Part], list[Value]]] = {}
    for clause in clauses:
        if tested := _tested(clause):
            _, parts, constants = groups.setdefault(_identity(tested[0]), (tested[0], [], []))
            parts.append(clause)
            constants += tested[1]
    for name, parts, constants in groups.values():
        if len(constants) <= _MAX_CLAUSES:
            yield name, parts, _candidates(name.key, constants)


def _heads(written: Written, operator: str) -> Iterator[Part]:
    for part in written.parts:
        if part.operator == operator and not (part.outer and part.outer.operator == operator):
            yield part


def unknown_value(written: Written, site: Site) -> Iterator[Diagnostic]:
    """Such as `State == "Busy"`, which is an Activity."""
    for part in written.parts:
        if part.operator not in _TESTS or not (tested := _tested(part)) or tested[0].key not in VALUES:
            continue
        name, (value,) = tested
        outcomes = set(_outcomes(name, part.expr, _candidates(name.key, [value])))
        if value is not UNDEFINED and (outcomes == {False} or (outcomes == {True} and type(value) is str)):
            known, code = VALUES[name.key], "always-true" if True in outcomes else "never-true"
            values = (
                ", ".join(map(unparse_old, known)) if type(value) is str else f"{known[0]} to {known[-1]}"
            )
            message = f"{written.shown(part)} is {code.replace('-', ' ')}"
            yield finding(code, written.of(part), message, f"{name.spelt} is one of {values}")


def never_true(written: Written, site: Site) -> Iterator[Diagnostic]:
    for chain in _heads(written, "&&"):
        for name, parts, values in _groups(chain.clauses()):
            values = [*values, UNDEFINED]
            if len(parts) < 2 or not all(any(_outcomes(name, part.expr, values)) for part in parts):
                continue
            if not any(_outcomes(name, nodes.Logical("&&", tuple(part.expr for part in parts)), values)):
                both = brief(" && ".join(map(written.shown, parts)))
                message = f"no value of {name.spelt} makes {both} true, in {written.title}"
                yield finding("never-true", written.of(parts[-1]), message)


def always_true(written: Written, site: Site) -> Iterator[Diagnostic]:
    """Such as `Owner != "a" || Owner != "b"`."""
    for chain in _heads(written, "||"):
        unequal = [part for part in chain.clauses("||") if part.operator in ("!=", "=!=")]
        for name, parts, values in _groups(unequal):
            kinds = {type(value) for part in parts if (tested := _tested(part)) for value in tested[1]}
            either = nodes.Logical("||", tuple(part.expr for part in parts))
            alike = [value for value in values if type(value) in kinds]
            if len(parts) > 1 and alike and all(_outcomes(name, either, alike)):
                message = (
                    f"every value of {name.spelt} makes {brief(' || '.join(map(written.shown, parts)))} true"
                )
                yield finding("always-true", written.of(parts[-1]), message)


def unmet_between(written: Written, key: str, least: int, most: int) -> Part | None:
    """The last of the clauses on an attribute, if some value meets them but none in this range does."""
    for name, parts, values in _groups(written.root.clauses()):
        both = nodes.Logical("&&", (True, *(part.expr for part in parts)))
        inside = [value for value in (least, most, *values) if type(value) is int and least <= value <= most]
        if name.key == key and any(_outcomes(name, both, values)) and not any(_outcomes(name, both, inside)):
            return parts[-1]
    return None
