"""The rules that need only an expression's own text and tree."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Final

from classad import functions
from classad.ad import EMPTY
from classad.config.text import Piece, Use
from classad.diagnostics import Diagnostic, ExpressionSyntaxError, nearest
from classad.evaluate import Env, evaluate
from classad.operators import COMPARISONS
from classad.references import reads
from classad.syntax import nodes
from classad.syntax.nodes import PRECEDENCE, Expr, unwrap
from classad.syntax.parser import parse
from classad.values import ERROR, LITERAL_TYPES, NUMBER_TYPES, UNDEFINED, Value, fold
from matchmaker.lint.attributes import KIB, MIB, UNITS, standard
from matchmaker.lint.codes import finding
from matchmaker.lint.site import Site
from matchmaker.lint.written import Part, Written, brief, name_of

MAX_REFERENCES: Final = 20_000  # summed over the pieces of one expression
_TIGHTEST: Final = max(PRECEDENCE.values()) + 1
_ASSOCIATIVE: Final = ("||", "&&", "|", "^", "&", "+", "*")
_TAKE_A_PATTERN: Final = (
    "regexp",
    "regexps",
    "replace",
    "replaceall",
    "regexpmember",
    "stringlist_regexpmember",
)
# Only the negotiator has these, so they serve in its own settings and in what it matches.
_OF_THE_NEGOTIATOR: Final = ("resourcesinusebyuser", "resourcesinusebyusersgroup")
_NEGOTIATED: Final = r"(?i)(?:\w+\.)?(?:negotiator_|preemption_|group_sort_expr|requirements$|rank$)"
# A value of the type that each function gives.
_RESULTS: Final[dict[str, Value]] = {
    **dict.fromkeys(("strcat", "string", "toupper", "tolower", "substr", "join", "formattime"), "text"),
    **dict.fromkeys(("regexps", "replace", "replaceall", "unparse", "interval"), "text"),
    **dict.fromkeys(("time", "int", "real", "size", "floor", "ceiling", "round", "pow", "quantize"), 1),
    **dict.fromkeys(("sum", "avg", "min", "max", "random", "strcmp", "stricmp", "countmatches"), 1),
    **dict.fromkeys(
        ("stringlistsize", "stringlistsum", "stringlistavg", "stringlistmin", "stringlistmax"), 1
    ),
    **dict.fromkeys(("regexp", "member", "stringlistmember", "stringlistimember", "isundefined"), True),
}
UNIT_NAMES: Final = {KIB: "KiB", MIB: "MiB"}


def constant(expr: Expr) -> Value | None:
    """The value, if it depends on nothing."""
    if type(expr) in LITERAL_TYPES:
        return expr  # type: ignore[return-value]
    found = reads(expr)
    if (
        found.my
        or found.target
        or found.bare
        or found.selected
        or found.clock
        or found.random
        or found.unknown
    ):
        return None
    if any(type(part) is nodes.Call and not functions.lookup(part.name) for part in nodes.walk(expr)):
        return None
    return evaluate(expr, EMPTY, None, Env())


def sample(expr: Expr) -> Value | None:
    """A string or a number, if the expression gives that type whenever it is defined."""
    expr = unwrap(expr)
    if name := name_of(expr):
        expr = standard("slot").expr(name.key) or standard("job").expr(name.key) or UNDEFINED
    if outcomes := _outcomes(expr):
        first, second = map(sample, outcomes)
        if first is None or second is None or (type(first) is str) != (type(second) is str):
            return None
        return "text" if type(first) is str else 1
    if type(expr) is nodes.Call:
        return _RESULTS.get(fold(expr.name))
    if type(expr) is nodes.Logical or (type(expr) is nodes.Binary and expr.operator in COMPARISONS):
        return True
    if type(expr) is nodes.Binary or type(expr) is nodes.Unary:  # no arithmetic gives a string
        return None if any(type(child) is str for child in nodes.children(expr)) else 1
    return expr if type(expr) is str or type(expr) in NUMBER_TYPES else None  # type: ignore[return-value]


def _sample_at(site: Site, written: Written, expr: Expr) -> Value | None:
    """The same, with the attributes that the site gives its slots."""
    name, role = name_of(expr), written.role
    is_of_slot = name and (role.target if name.side == "target" else role.my) == "slot"
    published = site.published_value(name.key) if name and is_of_slot else None
    return sample(expr) if published is None else published


def _outcomes(expr: Expr) -> Sequence[Expr]:
    """The two values that it chooses between, if it does."""
    is_call = type(expr) is nodes.Call and fold(expr.name) == "ifthenelse" and len(expr.arguments) == 3
    return nodes.children(expr)[-2:] if is_call or type(expr) in (nodes.Conditional, nodes.Elvis) else ()


def result_type(written: Written, site: Site) -> Iterator[Diagnostic]:
    wants, value, title = written.role.wants, sample(written.expr), written.title
    if wants == "number" and type(value) is str:
        quoted = type(unwrap(written.expr)) is str
        message = f"{title} must give a number, true or false, and this is a string"
        yield finding("wrong-type", written.text, message, "remove the quotes" * quoted)
    elif wants == "number" and (fixed := constant(written.expr)) is UNDEFINED:
        yield finding("always-undefined", written.text, f"{title} is always undefined", "write false, or 0")
    elif (
        wants == "number"
        and fixed is ERROR
        and not any(operands(written, site))
        and not any(calls(written, site))
    ):
        yield finding("always-error", written.text, f"{title} is always error")
    elif wants == "text" and type(value) in NUMBER_TYPES:
        yield finding("wrong-type", written.text, f"{title} must give a string, and this does not")


def calls(written: Written, site: Site) -> Iterator[Diagnostic]:
    plugged_in = "classad_user_libs" in site.macros or "classad_user_python_modules" in site.macros
    for part in written.parts:
        if type(call := part.expr) is not nodes.Call:
            continue
        function, place = functions.lookup(call.name), written.of(part).slice(0, len(call.name))
        if function is None and part.function in _OF_THE_NEGOTIATOR and re.match(_NEGOTIATED, written.title):
            continue
        if function is None:
            meant = nearest(call.name, [known.name for known in functions.BUILTINS.values()])
            message = f"there is no function {call.name}, so the call gives error"
            if not plugged_in:
                yield finding("bad-call", place, message, f"write {meant}" if meant else "")
        elif not function.least <= len(call.arguments) <= function.most:
            count = f"{len(call.arguments)} argument{'' if len(call.arguments) == 1 else 's'}"
            yield finding(
                "bad-call", place, f"with {count}, {call.name} gives error", f"write {function.signature}"
            )
        elif part.function in _TAKE_A_PATTERN and type(pattern := call.arguments[0]) is str:
            options = [value for value in call.arguments[function.least :] if type(value) is str]
            if constant(nodes.Call("regexp", (pattern, "", *options[-1:]))) is ERROR:
                message = "this is no regular expression, so the call gives error"
                yield finding("bad-call", written.of(part.children[0]), message, "correct the pattern")


def operands(written: Written, site: Site) -> Iterator[Diagnostic]:
    for part in written.parts:
        operator = part.operator
        if operator in ("&&", "||", "!"):
            for child in part.children:
                if type(_sample_at(site, written, child.expr)) is str:
                    message = f"{written.shown(child)} is a string, so '{operator}' gives error"
                    yield finding("always-error", written.of(child), message, "write each comparison in full")
        elif type(part.expr) is nodes.Binary:
            yield from _binary(written, part, part.expr, site)


def _binary(written: Written, part: Part, expr: nodes.Binary, site: Site) -> Iterator[Diagnostic]:
    operator, sides = expr.operator, (unwrap(expr.left), unwrap(expr.right))
    left, right = (_sample_at(site, written, side) for side in sides)
    mixed = left is not None and right is not None and (type(left) is str) != (type(right) is str)
    if operator in ("=?=", "=!="):
        if mixed and any(map(name_of, sides)):
            code = "never-true" if operator == "=?=" else "always-true"
            message = f"{written.shown(part)} is {code.replace('-', ' ')}: a string is not a number"
            yield finding(code, written.of(part), message, "add or remove the quotes")
    elif any(side is UNDEFINED for side in sides) and operator in ("==", "!="):
        message = f"{written.shown(part)} is undefined, whatever the other side is"
        fix = f"write {'=?=' if operator == '==' else '=!='} for {operator}"
        yield finding("always-undefined", written.of(part), message, fix)
    elif mixed or (operator not in COMPARISONS and str in (type(left), type(right))):
        fix = "join strings with strcat()" if operator == "+" else "add or remove the quotes"
        message = f"{written.shown(part)} gives error: '{operator}' cannot take "
        yield finding(
            "always-error",
            written.of(part),
            message + ("a string and a number" if mixed else "a string"),
            fix,
        )
    elif operator in ("/", "%") and type(sides[1]) is int and not sides[1] and not _is_chosen(part):
        yield finding("always-error", written.of(part), "this divides by zero", "divide by another number")


def _is_chosen(part: Part) -> bool:
    """Whether a test may keep it from being evaluated."""
    return any(
        type(above.expr) is nodes.Conditional or above.function == "ifthenelse" for above in part.ancestors()
    )


def list_in_other_ad(written: Written, site: Site) -> Iterator[Diagnostic]:
    for part in written.parts:
        if part.function in ("countmatches", "evalineachcontext") and len(part.children) == 2:
            test, ads = (name_of(child.expr) for child in part.children)
            if test and ads and test.side == "target" and ads.side:
                message = (
                    f"{ads.spelt} is looked up from the ad that holds {test.spelt}, where MY and TARGET swap"
                )
                yield finding("list-in-other-ad", written.of(part.children[1]), message, f"write {ads.spelt}")


def macro_grouping(written: Written, site: Site) -> Iterator[Diagnostic]:
    spans, kinds, values = written.tokens.spans, written.tokens.kinds, written.tokens.values
    starts = {span[0]: index for index, span in enumerate(spans)}
    ends = {span[1]: index for index, span in enumerate(spans)}
    whole = {(part.first, part.end - 1) for part in written.parts}
    pending, references = [(list[Piece](), 0)], 0
    for piece in written.text.pieces():
        pending[0][0].append(piece)
        if (references := references + len(piece.uses)) > MAX_REFERENCES:
            message = f"{written.title} has too many macros for their grouping to be checked"
            yield finding("not-checked", written.text, message, "shorten it")
            return
    while pending:
        pieces, depth = pending.pop()
        low, high = pieces[0].offset, pieces[-1].offset + len(pieces[-1].text)
        for use, inner in _by_use(pieces, depth):
            pending.append((inner, depth + 1))
            text = "".join(piece.text for piece in inner)
            start = inner[0].offset + len(text) - len(text.lstrip())
            first, last = starts.get(start), ends.get(start + len(text.strip()))
            if first is None or last is None or (first, last) in whole:
                continue
            # An operator beyond the macro around this one is that macro's fault.
            before = first - 1 if first and spans[first - 1][0] >= low else None
            after = last + 1 if last + 1 < len(spans) and spans[last + 1][1] <= high else None
            level = _level(text) if (before, after) != (None, None) else _TIGHTEST
            if before is not None and _binds_from_left(written, before) > level:
                yield _regrouped(use, text, values[before])
            elif after is not None and _binds_from_right(kinds[after], values[after]) > level:
                yield _regrouped(use, text, values[after])


def _by_use(pieces: list[Piece], depth: int) -> list[tuple[Use, list[Piece]]]:
    runs = groupby(pieces, lambda piece: piece.uses[depth : depth + 1])
    return [(uses[0], list(run)) for uses, run in runs if uses]


def _level(text: str) -> float:
    """How tightly the text holds together. A fragment that is no expression is meant to be joined."""
    try:
        expr = parse(text, True)
    except ExpressionSyntaxError:
        return _TIGHTEST
    if type(expr) is nodes.Conditional:
        return 0
    return PRECEDENCE[expr.operator] if isinstance(expr, nodes.Binary | nodes.Logical) else _TIGHTEST


def _binds_from_left(written: Written, index: int) -> float:
    kind, operator = written.tokens.kinds[index], written.tokens.values[index]
    if kind in ("NOT", "_ELVIS"):
        return _TIGHTEST
    if kind == "SIGN" and any(
        type(part.expr) is nodes.Unary and part.first == index for part in written.parts
    ):
        return PRECEDENCE["*"]
    if kind not in ("SIGN", "OPERATOR"):
        return 0
    return PRECEDENCE[operator] + (0 if operator in _ASSOCIATIVE else 0.5)


def _binds_from_right(kind: str, operator: str) -> float:
    if kind in ("SIGN", "OPERATOR"):
        return PRECEDENCE[operator]
    return {"_QUESTION": 0.5, "_ELVIS": _TIGHTEST, "_OPEN_BOX": _TIGHTEST, "_DOT": _TIGHTEST}.get(kind, 0)


def _regrouped(use: Use, text: str, operator: str) -> Diagnostic:
    message = f"{use.reference} is the text {brief(text)}, and '{operator}' takes only part of it"
    return finding("macro-grouping", use.location, message, f"write ({use.reference})")


def _size(expr: Expr) -> tuple[str, float] | None:
    """The attribute that the expression scales, and how many bytes one of the result is."""
    expr = unwrap(expr)
    if name := name_of(expr):
        return (name.spelt, UNITS[name.key]) if name.key in UNITS else None
    if type(expr) is nodes.Elvis:
        return _size(expr.value)
    if type(expr) is not nodes.Binary or expr.operator not in ("*", "/"):
        return None
    for sized, factor in ((expr.left, expr.right), (expr.right, expr.left))[: 1 + (expr.operator == "*")]:
        by = constant(factor)
        if isinstance(by, int | float) and by > 0 and (size := _size(sized)):
            return size[0], size[1] / by if expr.operator == "*" else size[1] * by
    return None


def size_doubt(amount: float, unit: int) -> str:
    """The unit in which a bare amount of memory (MiB) or disk (KiB) was more likely meant, if any."""
    if unit == MIB:
        if amount >= 2e6:
            return "KB" if amount < 5e8 else "bytes"
        return "GB" if 0 < amount < 64 else ""
    return "GB" if 0 < amount <= 100 else "MB" if 0 < amount <= 10_240 else ""


def sizes(written: Written, site: Site) -> Iterator[Diagnostic]:
    for part in written.parts:
        if part.operator not in ("<", "<=", ">", ">="):
            continue
        sides = [child.expr for child in part.children]
        left, right = map(_size, sides)
        if left and right and not 1 / 200 < left[1] / right[1] < 200:
            units = " and ".join(f"{name} in {UNIT_NAMES[UNITS[fold(name)]]}" for name, _ in (left, right))
            message = f"the two sides are in different units, with {units}"
            yield finding("size-unit", written.of(part), message, "scale one side by 1024")
        for side, other in (sides, sides[::-1]):
            name = name_of(side)
            amount = constant(other) if name and name.key in UNITS else None
            if not name or not isinstance(amount, int | float) or amount <= 1:
                continue
            if meant := size_doubt(amount, UNITS[name.key]):
                unit = UNIT_NAMES[UNITS[name.key]]
                message = f"{name.spelt} is in {unit}, and {amount} looks like {meant}"
                yield finding("size-unit", written.of(part), message, f"give the size in {unit}")
