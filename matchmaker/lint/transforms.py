"""Job transforms: their rules, and restrictions that rest only on what a user can replace."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from attrs import evolve

from classad.ad import EMPTY
from classad.config.macros import unset_macros
from classad.config.text import Text
from classad.diagnostics import Diagnostic, InputError
from classad.evaluate import Env
from classad.syntax.printer import unparse_old
from classad.values import fold
from matchmaker.lint import values
from matchmaker.lint.attributes import IDENTITY
from matchmaker.lint.codes import CODES, coded, finding, places
from matchmaker.lint.site import Site
from matchmaker.lint.written import Role, Written
from schedd.transforms.rules import Transform, TransformRun

_ASSIGNMENT: Final = re.compile(r"(?i)(set|default|evalset)\s+(\w+)\s*(?:[,=]\s+)?(?=\S)")
_HEADING: Final = re.compile(r"(?im)^\s*requirements\s+(?![\s=:])(.+)")
_BRANCH: Final = re.compile(r"(?i)(if|elif|else|endif)\b")
_NOT_A_RULE: Final = re.compile(r"(?i)(?:error|warning|include|use)\b[^=]*:")  # these depend on the branch


class TransformRule(NamedTuple):
    name: str
    value: Text
    line: Text
    is_default: bool  # whether what the job brings can keep it from applying
    is_evaluated: bool = False


def _rules(transform: Transform, site: Site) -> Iterator[TransformRule]:
    tests = [unparse_old(transform.requirements)]
    for line in transform.lines:
        if branch := _BRANCH.match(line.text):
            if fold(branch[1]) == "if":
                tests.append(line.text)
            elif fold(branch[1]) == "endif":
                tests = tests[:-1] or tests
        elif found := _ASSIGNMENT.match(line.text):
            name = rf"(?:MY\.)?{found[2]}\b"
            absent = rf"isUndefined\({name}|\b{name}\s*(?:=\?=|is)\s*undefined|defined\s+{name}"
            if fold(found[2]) == "requirements":
                absent += rf"|(?:unparse|unresolved)\({name}"
            value = _with_settings(line.slice(found.end()), site)
            keeps = (
                re.match(rf"(?i)\(?{name}\s*\?:|\$\({name}:", value.text) and fold(found[2]) != "requirements"
            )
            is_default = (
                fold(found[1]) == "default" or keeps or re.search(absent, "\n".join(tests), re.IGNORECASE)
            )
            yield TransformRule(found[2], value, line, bool(is_default), fold(found[1]) == "evalset")


def transforms(site: Site, rules: list[TransformRule]) -> Iterator[Written | Diagnostic]:
    """The expressions and faults. `rules` gets the rules that set attributes."""
    for knob, text in site.transforms():
        if text.text.startswith("["):
            try:
                rules += _rules(Transform.of_ad(knob, site.view("SCHEDD").expansion(knob) or text), site)
            except InputError as error:
                yield coded("syntax", error.diagnostic)
            continue
        for found in reversed(list(_HEADING.finditer(text.text))):
            test = values.written(knob, text.slice(*found.span(1)), Role("job", "", "number"), site)
            yield test
            if isinstance(test, Diagnostic):
                text = Text.join([text.slice(0, found.start()), text.slice(found.end())])
        transform = Transform.of(knob, text)
        reported = set[int]()
        for rule in _rules(transform, site):
            rules.append(rule)
            if "$" not in rule.value.text:
                role = Role("job", "slot", "number" if fold(rule.name).startswith("requ") else "any")
                role = role._replace(target="") if rule.is_evaluated else role
                value = values.written(f"{rule.name} in {knob}", rule.value, role, site)
                if isinstance(value, Diagnostic) and rule.is_evaluated:
                    continue  # EVALSET has a parser of its own, so the schedd's run of the rule decides
                yield value
                reported |= (
                    {place.line for place in places(value)} if isinstance(value, Diagnostic) else set()
                )
        yield from _bad_rules(transform, site, reported)


def _with_settings(value: Text, site: Site) -> Text:
    """Expanded, unless that needs a job or one of the transform's own macros."""
    config, value = site.view("SCHEDD"), _with_stand_ins(value)
    if re.search(r"(?i)\$\w+\(|\$\(my\.", value.text) or unset_macros(value, config.raw):
        return value
    try:
        return config.macros.expand(value)
    except InputError:
        return value


def _with_stand_ins(value: Text) -> Text:
    """`$(MY.Name)` becomes `(MY.Name)`: the job's own text is not known."""
    parts, position = [], 0
    for found in re.finditer(r"(?i)\$(?=\(my\.\w+\))", value.text):
        parts.append(value.slice(position, found.start()))
        position = found.end()
    return Text.join([*parts, value.slice(position)])


def _bad_rules(transform: Transform, site: Site, reported: set[int]) -> Iterator[Diagnostic]:
    """What the schedd says as it runs every rule, in whatever branch, on a job that has every attribute."""
    config = site.view("SCHEDD")

    def setting(key: str) -> Text | None:
        return Text.line("<job>", 0, "1") if key.startswith("my.") else config.raw(key)

    run = TransformRun(EMPTY, Env(), setting)
    has_blocks = any("@=" in line.text for line in transform.lines)  # their lines are no rules
    for line in () if has_blocks else transform.lines:
        if not _BRANCH.match(line.text) and not _NOT_A_RULE.match(line.text):
            try:
                run.apply(evolve(transform, lines=(line,), requirements=True))
            except InputError as error:
                yield coded("refused", error.diagnostic)
    for warning in (*run.trail.warnings, *run.warnings) if site.whole else ():
        if warning.location is None or warning.location.line not in reported:
            yield coded(warning.code if warning.code in CODES else "bad-rule", warning)


def _of_slots(rule: TransformRule) -> set[str]:
    return set(re.findall(r"target\.(\w+)", fold(rule.value.text)))


def overridable_defaults(
    rules: list[TransformRule], expressions: Sequence[Written], site: Site
) -> Iterator[Diagnostic]:
    """A default restricts a job if it is a condition on slots, or a label that such a condition tests."""
    forced = {fold(rule.name) for rule in rules if not rule.is_default} - {"requirements"}
    read = {
        kind: {
            name.key
            for written in expressions
            if re.search(pattern, fold(written.title))
            for _, name in written.names
        }
        for kind, pattern in (("start", r"(?:^|[._])start$"), ("checked", "^submit_requirement_"))
    }
    if not read["start"].isdisjoint(IDENTITY | forced):
        return
    placing = [rule for rule in rules if fold(rule.name) == "requirements"]
    confined = {name for rule in placing if not rule.is_default for name in _of_slots(rule)}
    added = [rule.value.text for rule in placing]
    added += [text.text for text in [site.value("SUBMIT", "APPEND_REQUIREMENTS")] if text]
    restricting = read["start"] | set(re.findall(r"\w+", fold(" ".join(added)))) | {"requirements"}
    defaults = [rule for rule in rules if rule.is_default]
    for name in site.submit_attrs.values():
        if value := site.value("SUBMIT", name):
            defaults.append(TransformRule(name, value, value, True))
    for rule in defaults:
        key, tested = fold(rule.name), _of_slots(rule)
        if tested and tested <= confined:
            continue
        if key in restricting - forced - read["checked"] and re.search(
            r'(?i)"|target\.|==|=\?=', rule.value.text
        ):
            message = f"this only gives {rule.name} a default, and nothing else keeps a job off other slots: "
            escape = "has its own requirements" if key == "requirements" else f"sets +{rule.name}"
            yield finding("overridable-default", rule.line, f"{message}a job that {escape} escapes")
