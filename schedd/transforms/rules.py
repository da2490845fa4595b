"""One transform, and its run over a job (manual: "ClassAd Transforms")."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Final

from attrs import Factory, define, frozen

from classad.ad import Ad, Draft, as_expr
from classad.config.files import Files
from classad.config.macros import Definition, Lookup, MacroSet
from classad.config.patterns import search
from classad.config.reader import Reader
from classad.config.text import Text
from classad.diagnostics import Diagnostic, ExpressionSyntaxError, InputError, Location, did_you_mean
from classad.evaluate import Env, evaluate
from classad.references import reads_through
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import unparse_old
from classad.values import Value, as_str, fold, is_true

_VERBS: Final = ("SET", "DEFAULT", "EVALSET", "EVALMACRO", "COPY", "RENAME", "DELETE")
_HEADING: Final = re.compile(r"(?ai)(requirements|name|universe|transform)(?:$|\s+(?![\s=:]))")
_RULE: Final = re.compile(
    r"(?as)(\w+)\s++(?![=:]|@=)(?:/(?P<pattern>[^/]*)/[a-zA-Z]*|(?P<name>\S+))\s*(?:[,=]\s+)?"
)
_GOES_ON: Final = re.compile(r"(?i)[-+*/%<>&|^?.(\[]|[=!]=|=[?!]=|is(?:nt)?\b")  # after a value
_MAX_RETREATS: Final = 3  # the whole text, then to a character that is no token, then to a stray token
# The old form, an ad, does all its copies first, whatever their order.
_OLD_PREFIXES: Final = {"copy_": "COPY", "delete_": "DELETE", "set_": "SET", "eval_set_": "EVALSET"}


@frozen
class TransformEvent:
    """One thing that a transform or submit requirement did to a job."""

    rule: str  # the setting's name
    what: str
    location: Location


@frozen
class Transform:
    name: str
    lines: tuple[Text, ...]
    requirements: Expr
    location: Location  # of the requirements, or else of the start

    @classmethod
    def of(cls, name: str, text: Text) -> Transform:
        """The macros in the rules expand for each job. Those in REQUIREMENTS never do."""
        lines, requirements = [], Text.made("true", text.location)
        for found in re.finditer(r"[^\n\x1e]+", text.text):
            line = text.slice(*found.span()).strip()
            heading = _HEADING.match(line.text)
            if not heading:
                lines.append(line)
            elif fold(heading[1]) == "requirements":
                requirements = line.slice(heading.end())
        return cls(name, tuple(lines), requirements.expr(), requirements.location)

    @classmethod
    def of_ad(cls, name: str, text: Text) -> Transform:
        record = text.expr()
        if type(record) is not nodes.Record:
            raise text.error("a transform that starts with '[' must be one ad")
        members = sorted(zip(record.names, record.values, strict=True), key=lambda member: fold(member[0]))
        lines = [
            f"{verb} {key[len(prefix) :]} {as_str(value) if verb == 'COPY' else unparse_old(value)}"
            for prefix, verb in _OLD_PREFIXES.items()
            for key, value in members
            if fold(key).startswith(prefix)
        ]
        requirements = next((value for key, value in members if fold(key) == "requirements"), True)
        made = tuple(Text.made(line.strip(), text.location) for line in lines)
        return cls(name, made, rescoped(requirements, {"target": "MY"}), text.location)


def rescoped(expr: Expr, words: dict[str, str]) -> Expr:
    """The expression with other words before the dots, by key."""
    if type(expr) is nodes.Select and type(expr.base) is nodes.Reference and fold(expr.base.name) in words:
        return nodes.Select(nodes.Reference(words[fold(expr.base.name)]), expr.name)
    return nodes.map_children(expr, lambda child: rescoped(child, words))


@define(eq=False)
class Trail:
    """What a run read, wrote and did."""

    read: set[str] = Factory(set)
    repeatable: bool = True  # whether another job with the same values there would fare the same
    written: dict[str, str] = Factory(dict)  # key to spelling; deleted attributes too
    events: list[TransformEvent] = Factory(list)
    warnings: list[Diagnostic] = Factory(list)

    def evaluate(self, expr: Expr, my: Ad, target: Ad | None, env: Env) -> Value:
        found = reads_through([expr], my, target)
        self.read |= found.my | found.target
        self.repeatable &= not (found.clock or found.random or found.unknown)
        return evaluate(expr, my, target, env)


class TransformRun(Reader):
    """Takes one job through transforms, which share their macros. Beneath those lie MY.* and `settings`."""

    def __init__(self, job: Ad, env: Env, settings: Lookup = lambda key: None) -> None:
        self.job: Draft = Draft(dict(job.flat()), names=job.names)
        self.trail, self._settings, self._name = Trail(), settings, ""
        super().__init__(MacroSet(self._beneath, evaluate=self._evaluate, env=env), Files(sealed=True))

    def _evaluate(self, expr: Expr) -> Value:
        return self.trail.evaluate(expr, self.job, None, self.macros.env)

    def _get(self, name: str) -> Expr | None:
        self.trail.read.add(fold(name))
        return self.job.expr(fold(name))

    def _beneath(self, key: str) -> Text | None:
        expr = self._get(key.removeprefix("my.")) if key.startswith("my.") else None
        return self._settings(key) if expr is None else Text.line("<job>", 0, _macro_text(expr))

    def apply(self, transform: Transform) -> None:
        self._name, draws = transform.name, self.macros.env.draws
        if is_true(self._evaluate(transform.requirements)):
            self.read_lines(iter(transform.lines))
        else:
            what = f"does not apply: {unparse_old(transform.requirements)} is not true"
            self.trail.events.append(TransformEvent(self._name, what, transform.location))
        self.trail.repeatable &= draws == self.macros.env.draws

    def command(self, line: Text, rest: Iterator[Text]) -> bool:
        found = _RULE.match(line.text)
        verb = found[1].upper() if found else ""
        if not found or verb in ("USE", "INCLUDE", "ERROR"):
            return False
        if verb not in _VERBS:
            raise line.error(f"{found[1]} is not a rule of transforms{did_you_mean(verb, _VERBS)}")
        if verb != "DELETE" and found.end() == len(line.text):
            raise line.error(f"{verb} needs two arguments, with white space between them")
        value = self.macros.expand(line.slice(found.end()))
        try:
            if verb in ("COPY", "RENAME", "DELETE"):
                for old, new in self._pairs(found, line, value.text):
                    self._move(verb, old, new, line)
            else:
                self._assign(verb, found["name"] or "", value, line)
        except InputError as error:  # the schedd goes on to the next rule
            problem = error.diagnostic
            message = f"{self._name} passes over this rule: {problem.message}"
            self.trail.warnings.append(
                Diagnostic(message, problem.location, "warning", "bad-rule", notes=problem.notes)
            )
        return True

    def _pairs(self, found: re.Match[str], line: Text, new: str) -> list[tuple[str, str]]:
        if found["name"]:
            return [(found["name"], new)]
        self.trail.read.add("*")
        pattern, pairs = line.slice(*found.span("pattern")), []
        for name, _ in sorted(self.job.spelt_items(), key=lambda item: item[0]):
            if groups := search(pattern, name, ignore_case=True):
                pairs.append((name, _substituted(new, groups)))
        return pairs

    def _move(self, verb: str, old: str, new: str, line: Text) -> None:
        expr = self._get(_checked(old, line))
        if expr is None:
            return
        if verb != "DELETE":
            self._set(new, expr, line, f"{verb} {old} to {new}")
        else:
            self.trail.written[fold(old)] = old
            self.trail.events.append(TransformEvent(self._name, f"DELETE {old}", line.location))
        if verb != "COPY" and fold(old) != fold(new):
            self.job.discard(fold(old))

    def _assign(self, verb: str, name: str, value: Text, line: Text) -> None:
        if verb == "DEFAULT" and self._get(name) is not None:
            return
        if verb.startswith("EVAL"):
            leading, ignored = leading_expression(value)
            if ignored.text:
                message = f"{self._name} ignores this, as the expression before it is whole"
                self.trail.warnings.append(Diagnostic(message, ignored.location, "warning", "stray-text"))
            expr = as_expr(self._evaluate(leading))
        else:
            expr = value.expr()
        if verb == "EVALMACRO":
            self.macros.define(Definition(name, Text.made(_macro_text(expr), value.location), line.location))
        else:
            self._set(name, expr, line, f"{verb} {name} = {unparse_old(expr)}")

    def _set(self, name: str, expr: Expr, line: Text, what: str) -> None:
        self.job[_checked(name, line)] = expr
        self.trail.written[fold(name)] = name
        self.trail.events.append(TransformEvent(self._name, what, line.location))


def leading_expression(text: Text) -> tuple[Expr, Text]:
    """As EVALSET and EVALMACRO read a value, and the text after it that they pass over.

    Unlike SET and REQUIREMENTS, they take a backslash in a string for an escape.
    """
    end, first = len(text.text), None
    for _ in range(_MAX_RETREATS):
        try:
            return parse(text.text[:end]), text.slice(end)
        except ExpressionSyntaxError as error:
            first, end = first or error, error.offset
            if end == 0 or _GOES_ON.match(text.text, end):
                break
    assert first
    raise InputError(text.diagnostic(first.message, first.offset, first.length))


def _checked(name: str, line: Text) -> str:
    if not name.isidentifier():
        raise line.error(f"{name[:80]!r} is not an attribute's name")
    return name


def _substituted(template: str, groups: list[str]) -> str:
    return re.sub(r"\\([0-9])", lambda found: [*groups, *[found[0]] * 10][int(found[1])], template)


def _macro_text(expr: Expr) -> str:
    return expr if type(expr) is str else unparse_old(expr)


@lru_cache(maxsize=256)
def _carried(name: str, body: str) -> Transform:
    return Transform.of(name, Text.line(f"<{name}>", 0, body))


def on_evict(job: Ad, env: Env) -> dict[str, Expr]:
    """What an evicted job's own transforms set, by name. `retry_request_memory` works through these.

    The job must already have its VacateReasonCode and VacateReasonSubCode.
    """
    tags = as_str(job.expr("transformonevict")).replace(",", " ").split()
    if not tags:
        return {}
    run = TransformRun(job, env)
    for name in [f"TransformBody_{tag}" for tag in tags]:
        run.apply(_carried(name, as_str(job.expr(fold(name)))))
    return {name: run.job.attrs[key] for key, name in run.trail.written.items() if key in run.job}
