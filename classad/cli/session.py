"""The state of the REPL, and what each line does to it. There is no terminal here."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Final, NamedTuple

from classad.ad import EMPTY, Ad
from classad.cli.choosing import choose, label
from classad.cli.display import function_help, match_text, value_text
from classad.diagnostics import ExpressionSyntaxError, InputError, Location, did_you_mean, printable
from classad.evaluate import Env, evaluate
from classad.syntax.nodes import Expr
from classad.syntax.parser import is_identifier, parse
from classad.times import absolute_text, parse_absolute
from classad.values import AbsTime, Value, fold, is_true

SIDES: Final = ("my", "target")

_COMMAND: Final = r"(?s)\s*:(\S*)\s*(.*?)\s*"
_ASSIGNMENT: Final = r"(?ais)\s*(?:(my|target)\s*\.\s*)?(\w+)\s*=(?!=|[?!]=)(.*)"
_WORDS: Final = {"help": "help", "?": "help", "exit": "quit", "quit": "quit"}  # that need no colon
_LISTED: Final = 40


class Quit(Exception):
    """The user asked to leave."""


class Session:
    def __init__(self, seed: int | None = None) -> None:
        self.ads: list[Ad] = []
        self.chosen: dict[str, Ad] = {}  # by side
        self.now: int | None = None  # None follows the real clock
        self.env = Env(seed=seed, zone=None)

    @property
    def my(self) -> Ad:
        return self.chosen.get("my", EMPTY)

    @property
    def target(self) -> Ad | None:
        return self.chosen.get("target")

    def execute(self, line: str, file: str = "<input>", number: int = 1) -> str:
        """Carry out one input, which may span lines, and return what to print. Bad input is an InputError."""
        try:
            return printable(self._dispatch(line))
        except ExpressionSyntaxError as error:
            offset = max(line.rfind(error.text), 0) + error.offset
            raise InputError(error.message, Location.at(file, line, offset, error.length, number)) from None
        except OSError as error:
            raise InputError(error.strerror or str(error), Location(str(error.filename))) from None

    def _dispatch(self, line: str) -> str:
        if line.lstrip()[:1] in ("", "#") or re.fullmatch(r"\s*(?://|-- Schedd:).*\s*", line):
            return ""
        if found := re.fullmatch(_COMMAND, line.rstrip()):
            return _command(found[1]).run(self, found[2])
        if (word := fold(line.strip().removesuffix("()"))) in _WORDS and word not in self.my:
            return _command(_WORDS[word]).run(self, "")
        if found := re.fullmatch(r"(?i)\s*help\s+(:?\w+)\s*", line):
            return self.help(found[1])
        if pasted := _long_ad(line):
            self._replace("my", self.my.updated(dict(pasted.spelt_items())))
            return ""
        if (found := re.fullmatch(_ASSIGNMENT, line)) and is_identifier(found[2]):
            side = fold(found[1] or "my")
            self._replace(side, self.chosen.get(side, EMPTY).updated({found[2]: parse(found[3])}))
            return ""
        return value_text(self.value(parse(line)))

    def clocked(self) -> Env:
        self.env.now = int(time.time()) if self.now is None else self.now
        return self.env

    def value(self, expr: Expr) -> Value:
        return evaluate(expr, self.my, self.target, self.clocked())

    def _replace(self, side: str, changed: Ad) -> None:
        """A change stays with a loaded ad when another one is picked."""
        old = self.chosen.get(side)
        self.ads = [changed if ad is old else ad for ad in self.ads]
        self.chosen = {name: changed if ad is old else ad for name, ad in self.chosen.items()} | {
            side: changed
        }

    def read(self, path: str) -> list[Ad]:
        from classad.formats.files import read_ads

        ads = read_ads(path)
        if not ads:
            raise InputError("there are no ads in this file", Location(path))
        self.ads += ads
        return ads

    def load(self, path: str) -> str:
        if path == "-":
            raise InputError("the REPL reads its lines from standard input, so ads must come from a file")
        ads = self.read(str(Path(_needed(path, "a file").strip("\"'")).expanduser()))
        report = "1 ad" if len(ads) == 1 else f"{len(ads):,} ads"
        for side in SIDES:
            if side not in self.chosen:
                self.chosen[side] = ads[0]
                return f"{report}; {self.describe(side)}"
        return report

    def describe(self, side: str) -> str:
        ad = self.chosen.get(side)
        if ad is None:
            return f"there is no {side.upper()} ad"
        return f"{side.upper()} is {label(ad) or 'an ad with no name'}"

    def list_ads(self, constraint: str) -> str:
        expr, env = parse(constraint or "true"), self.clocked()
        found = [(n, ad) for n, ad in enumerate(self.ads, 1) if is_true(evaluate(expr, ad, None, env))]
        lines = [f"#{number:<6} {label(ad)}" for number, ad in found[:_LISTED]]
        if len(found) > _LISTED:
            lines.append(f"and {len(found) - _LISTED:,} more; a constraint narrows the list")
        return "\n".join(lines) or "no ads"

    def pick(self, side: str, which: str) -> str:
        if which == "none":
            self.chosen.pop(side, None)
        elif which.startswith("["):
            ad = evaluate(parse(which), EMPTY, None, self.clocked())
            if not isinstance(ad, Ad):
                raise InputError("expected an ad, as in [Cpus = 4]")
            self.chosen[side] = Ad(ad.attrs, names=ad.names)
        elif which:
            self.chosen[side] = choose(self.ads, which)
        return self.describe(side)

    def swap(self, _: str) -> str:
        self.chosen = {SIDES[side == "my"]: ad for side, ad in self.chosen.items()}
        return "; ".join(map(self.describe, SIDES))

    def show(self, words: str) -> str:
        side, part = _side_and_name(words)
        items = sorted(self.chosen.get(side, EMPTY).spelt_items(), key=lambda item: fold(item[0]))
        lines = [f"{name} = {value_text(expr)}" for name, expr in items if fold(part) in fold(name)]
        return "\n".join(lines) or f"no such attributes in {side.upper()}"

    def unset(self, words: str) -> str:
        side, name = _side_and_name(_needed(words, "an attribute's name"))
        draft = self.chosen.get(side, EMPTY).draft()
        if fold(name) not in draft:
            raise InputError(f"{side.upper()} has no {name}{did_you_mean(name, dict(draft.spelt_items()))}")
        draft.discard(fold(name))
        self._replace(side, draft.freeze())
        return ""

    def set_clock(self, when: str) -> str:
        if when == "real":
            self.now = None
        elif when:
            moment = parse_absolute(when) if re.match(r"\d{4}-\d\d-\d\d", when) else self.value(parse(when))
            seconds = moment.seconds if type(moment) is AbsTime else moment
            if type(seconds) is not int:
                raise InputError(f"the clock needs a date or whole seconds since 1970, not {when!r}")
            self.now = seconds
        now = self.clocked().now
        return f"{now} ({absolute_text(AbsTime(now))}), {'running' if self.now is None else 'stopped'}"

    def set_seed(self, seed: str) -> str:
        if not re.fullmatch(r"(?a)-?\d{1,19}", seed):
            raise InputError(":seed needs a whole number")
        self.env = Env(seed=int(seed), zone=None)
        return ""

    def match(self, _: str) -> str:
        if len(self.chosen) < len(SIDES):
            raise InputError("a match needs two ads; pick them with :my and :target")
        return match_text(self.chosen["my"], self.chosen["target"], self.clocked())

    def explain(self, text: str) -> str:
        from classad.explain import explain

        return str(explain(parse(text or "Requirements"), self.my, self.target, self.clocked()))

    def partial(self, text: str) -> str:
        from classad.partial import partial

        return value_text(partial(parse(text or "Requirements"), self.my, None, self.clocked()))

    def help(self, topic: str) -> str:
        if topic and not topic.startswith(":"):
            return function_help(topic)
        shown = [_command(topic[1:])] if topic else COMMANDS
        rows = [(f":{command.name} {command.takes}", command.help) for command in shown]
        if not topic:
            rows[:0] = [
                ("EXPR", "evaluate in MY, against TARGET"),
                ("[TARGET.]NAME = EXPR", "set an attribute"),
            ]
        return "\n".join(f"{usage:24}{text}" for usage, text in rows)

    def quit(self, _: str) -> str:
        raise Quit


def _long_ad(text: str) -> Ad | None:
    """Several lines that are pasted at once, in the form of `condor_q -long`."""
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("-- ")]
    if len(lines) < 2 or not all(re.match(r"\s*[\w.-]+ *=(?!=|[?!]=)", line) for line in lines):
        return None
    from classad.formats.files import parse_ads

    first, *others = parse_ads(text, "<input>", "old")
    if others:
        raise InputError("paste one ad at a time, or save them in a file and :load it")
    return first


def _needed(text: str, what: str) -> str:
    if not text:
        raise InputError(f"this command needs {what}")
    return text


def _side_and_name(words: str) -> tuple[str, str]:
    found = re.match(r"(?i)(my|target)(?:[.\s]+|$)", words)
    return (fold(found[1]), words[found.end() :]) if found else ("my", words)


class ReplCommand(NamedTuple):
    name: str
    takes: str
    help: str
    run: Callable[[Session, str], str]


COMMANDS: Final = (
    ReplCommand("load", "FILE", "read ads; the first becomes MY, or else TARGET", Session.load),
    ReplCommand("ads", "[EXPR]", "list the ads loaded, or those for which EXPR holds", Session.list_ads),
    ReplCommand(
        "my", "[AD]", "pick MY: a Name, job id, #number, [a = 1] or none", lambda it, ad: it.pick("my", ad)
    ),
    ReplCommand("target", "[AD]", "pick TARGET in the same way", lambda it, ad: it.pick("target", ad)),
    ReplCommand("swap", "", "exchange MY and TARGET", Session.swap),
    ReplCommand("show", "[TARGET.][TEXT]", "print the attributes whose names contain TEXT", Session.show),
    ReplCommand("unset", "[TARGET.]NAME", "remove an attribute", Session.unset),
    ReplCommand("now", "[WHEN]", "set the clock: a date, an expression, or real", Session.set_clock),
    ReplCommand("seed", "N", "make random() repeatable", Session.set_seed),
    ReplCommand("match", "", "test both Requirements, and explain one that fails", Session.match),
    ReplCommand("explain", "[EXPR]", "show each clause's value; default: Requirements", Session.explain),
    ReplCommand("partial", "[EXPR]", "fill in what MY knows; default: Requirements", Session.partial),
    ReplCommand("help", "[FUNCTION]", "this list, or one function; :help functions names all", Session.help),
    ReplCommand("quit", "", "leave, as Ctrl-D does", Session.quit),
)


def _command(typed: str) -> ReplCommand:
    fitting = [command for command in COMMANDS if command.name.startswith(fold(typed))]
    if len(fitting) == 1:
        return fitting[0]
    if typed and fitting:
        raise InputError(f":{typed} could be {' or '.join(':' + command.name for command in fitting)}")
    hint = did_you_mean(f":{typed}", [f":{command.name}" for command in COMMANDS])
    raise InputError(f"unknown command :{typed}{hint or '; :help lists them'}")
