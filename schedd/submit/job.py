"""A job ad in the making. Steps read commands and attributes and write attributes, all through `JobBuilder`.

What each step read is kept, so the next job repeats only the steps whose inputs differ.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from attrs import Factory, define, evolve

from classad.ad import Ad, Attributes
from classad.config import Config
from classad.config.files import Files
from classad.config.functions import number
from classad.config.text import Text
from classad.diagnostics import Diagnostic, ExpressionSyntaxError, InputError
from classad.evaluate import Env, attribute
from classad.references import reads_through
from classad.syntax.nodes import Expr, Node, Reference
from classad.syntax.parser import parse
from classad.values import UNDEFINED, Value, as_int, as_str, fold, is_true
from schedd.submit.commands import Commands, Live

Test: TypeAlias = Callable[[Expr | None], bool]
Step: TypeAlias = Callable[["JobBuilder"], None]


@define(eq=False)
class Submission:
    """What all the jobs of one file, owner and configuration have in common."""

    config: Config
    owner: str
    iwd: str
    path: str
    folder: str  # where the files are that the ads place in `iwd`
    files: Files
    names: dict[str, str] = Factory(dict)  # spellings
    warnings: dict[Diagnostic, None] = Factory(dict)
    added_clauses: dict[Expr, None] = Factory(dict)


@define(eq=False)
class StepRecord:
    """One run of a step."""

    step: Step
    read: set[str]  # keys of attributes, and of variables after a `$`
    written: Attributes
    tested: dict[str, list[tuple[Test, bool]]]  # by key, attributes of which it read only a yes or a no


def same(one: Expr | None, other: Expr | None) -> bool:
    return type(one) is type(other) and one == other


class JobBuilder:
    """As in condor_submit, each job after the first starts from the first one's ad."""

    def __init__(self, submission: Submission, commands: Commands, live: Live, base: Attributes) -> None:
        self.submission, self.config, self.commands, self.live = submission, submission.config, commands, live
        self.base = base
        self.attrs: Attributes = {"procid": int(live["process"])}
        self.origins: dict[str, str | Text] = {}  # each attribute's command, or setting
        self.source: str | Text = ""  # the latest of those that the step has found
        self._read: set[str] = set()
        self._written: Attributes = {}
        self._tested: dict[str, list[tuple[Test, bool]]] = {}

    def run(self, step: Step) -> StepRecord:
        self._read, self._written, self._tested, self.source = set(), {}, {}, ""
        step(self)
        return StepRecord(step, self._read, self._written, self._tested)

    def replay(self, records: list[StepRecord], changed: set[str]) -> list[StepRecord]:
        """Take over another job's steps, but run those that read what `changed` names, which then grows."""
        ours, untouched = records.copy(), changed.isdisjoint
        for index, record in enumerate(records):
            if not untouched(record.read) or not (untouched(record.tested) or self._passes(record)):
                ours[index] = again = self.run(record.step)
                for key in record.written.keys() | again.written.keys():
                    if not same(record.written.get(key), again.written.get(key)):
                        changed.add(key)
            elif record.written:
                self.attrs.update(record.written)
        return ours

    def _passes(self, record: StepRecord) -> bool:
        """Whether the step's tests come out as they did for the other job."""
        attrs, base = self.attrs, self.base
        return all(
            test(attrs.get(key, base.get(key))) == outcome
            for key, tests in record.tested.items()
            for test, outcome in tests
        )

    # Commands

    def text(self, *names: str) -> str:
        """The expanded value of the first of these commands that is given, or nothing."""
        command = self.commands.find(names)
        if command is None:
            return ""
        self.source = command.key
        self._read.update(command.needs)
        return self.commands.text(command, self.live)

    def setting(self, *knobs: str) -> str:
        """The first of these settings that has a value."""
        for knob in knobs:
            if value := self.config.expansion(knob):
                self.source = value
                return value.text
        return ""

    def variable(self, name: str) -> int:
        self._read.add(f"${name}")
        return int(self.live[name])

    def number(self, text: str, wanted: str) -> float:
        value = number(text)
        if value is None:
            raise self.error(f"expected {wanted}, not {text[:80]!r}")
        return value

    def boolean(self, *names: str, default: bool = False) -> bool:
        text = self.text(*names)
        return bool(self.number(text, "true or false")) if text else default

    def integer(self, *names: str) -> int | None:
        text = self.text(*names)
        return as_int(self.number(text, "a whole number")) if text else None

    def parse(self, text: str) -> Expr:
        """An expression that is, or ends, the latest command's value."""
        try:
            return parse(text, True)
        except ExpressionSyntaxError as error:
            written = self.written(self.source)
            offset = max(0, len(written.text) - len(text)) + error.offset
            raise InputError(written.diagnostic(error.message, offset, error.length)) from None

    def written(self, source: str | Text) -> Text:
        if isinstance(source, Text):
            return source
        return self.commands.expansion(source, self.live) if source else self.commands.batch.queue.statement

    def error(self, message: str, fix: str = "") -> InputError:
        """An error at the latest command that was found, or else at the queue statement."""
        return self.written(self.source).error(message, fix)

    def warn(self, code: str, message: str) -> None:
        warning = evolve(self.written(self.source).diagnostic(message), severity="warning", code=code)
        self.submission.warnings[warning] = None

    # Attributes

    def get(self, name: str) -> Expr | None:
        key = name.lower()
        self._read.add(key)
        expr = self.attrs.get(key)
        return self.base.get(key) if expr is None else expr

    def test(self, name: str, test: Test) -> bool:
        """As `test(get(name))`, but the step is repeated for another job only if the outcome differs."""
        key = name.lower()
        outcome = test(self.attrs.get(key, self.base.get(key)))
        self._tested.setdefault(key, []).append((test, outcome))
        return outcome

    def has(self, *names: str) -> bool:
        return any(self.get(name) is not None for name in names)

    def value(self, name: str) -> Value:
        expr = self.get(name)
        if not isinstance(expr, Node):
            return UNDEFINED if expr is None else expr
        ad = Ad(self.attrs, self.base)
        found = reads_through([Reference(name)], ad)
        self._read |= found.my
        if found.clock or found.unknown:
            self._read.add("$submit_time")
        return attribute(ad, fold(name), None, Env(int(self.live["submit_time"])))

    def string(self, name: str) -> str:
        return as_str(self.value(name))

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.value(name)
        return default if value is UNDEFINED else is_true(value)

    def set(self, name: str, expr: Expr) -> None:
        key = name.lower()
        self.submission.names.setdefault(key, name)
        self.origins[key] = self.source
        self._read.add(key)  # whether it need be written depends on what is there
        if key in self.attrs or not same(self.base.get(key), expr):
            self.attrs[key] = self._written[key] = expr

    def default(self, name: str, expr: Expr) -> None:
        if not self.has(name):
            self.set(name, expr)

    def copy_expr(self, name: str, *commands: str) -> None:
        """A command may also be spelt as its attribute is."""
        if text := self.text(*commands, name):
            self.set(name, self.parse(text))
