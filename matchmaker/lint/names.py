"""The names that an expression reads. A site's own attributes are normal, so an unknown one is a fault
only if a pool shows that no ad has it, or if it is plainly something else.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Final

from attrs import frozen

from classad import scope
from classad.diagnostics import Diagnostic
from classad.syntax import nodes
from classad.values import fold
from matchmaker.lint.attributes import MADE, VALUES
from matchmaker.lint.codes import finding
from matchmaker.lint.expressions import sample
from matchmaker.lint.site import Site
from matchmaker.lint.spelling import Speller
from matchmaker.lint.written import Name, Part, Written, name_of

_EQUALITIES: Final = ("==", "!=", "=?=", "=!=")
_WITH_FIXED_VALUES: Final = (*VALUES, "arch", "opsys", "opsysname", "opsysandver", "opsysshortname")
_OWN_SCOPES: Final = ("countmatches", "evalineachcontext", "unparse", "unresolved")
_BOOLEAN_WORDS: Final = {"yes": "true", "on": "true", "no": "false", "off": "false"}


@frozen
class Vocabulary:
    """What a name can mean in one file."""

    site: Site
    known: Mapping[str, Mapping[str, str]]  # by kind of ad
    complete: frozenset[str]  # the kinds of ad of which we have seen every attribute
    macros: Mapping[str, str]
    speller: Speller

    def has(self, key: str, *kinds: str) -> bool:
        return any(key in self.known.get(kind, ()) for kind in kinds)

    def is_foreign(self, name: Name) -> bool:
        special = name.key in scope.SPECIAL or self.site.cross_name.fullmatch(name.key)
        return not (special or self.has(name.key, "slot", "job", "schedd"))


def names(written: Written, words: Vocabulary) -> Iterator[Diagnostic]:
    if whole := _unquoted_value(written, words):
        yield whole
        return
    guarded = {name.key for part, name in written.names if _allows_for_undefined(part)}
    for part, name in written.names:
        if any(above.function in _OWN_SCOPES for above in part.ancestors()):
            continue
        if written.role.my == "group":
            found = _not_of_a_group(written, part, name, words)
        elif not words.is_foreign(name):
            found = _misplaced(written, part, name, words)
        elif written.role.my == written.role.target == "other":
            found = None
        else:
            found = _mistaken(written, part, name, words)
            found = found or (None if name.key in guarded else _undefined(written, part, name, words))
        if found:
            yield found


def read_by_policy(expressions: Sequence[Written], words: Vocabulary) -> list[tuple[Written, Part, Name]]:
    """Each use of a name that is the site's own, and that only a job can supply."""
    return [
        (written, part, name)
        for written in expressions
        for part, name in written.names
        if "job" in _kinds(written, name) and words.is_foreign(name) and not MADE.match(name.key)
    ]


def two_spellings(expressions: Sequence[Written], words: Vocabulary) -> Iterator[Diagnostic]:
    """A name that the policy reads in one place, beside a near miss of it that it reads in more."""
    uses = read_by_policy(expressions, words)
    places = Counter(
        key for key, _ in {(name.key, written.of(part).location) for written, part, name in uses}
    )
    usual = Speller({name.spelt for _, _, name in uses if places[name.key] > 1})
    for written, part, name in uses:
        if places[name.key] == 1 and (meant := usual.meant(name.spelt)):
            message = f"the policy reads {name.spelt} only here, and {meant} elsewhere"
            yield finding("misspelt", written.of(part), message, f"write {meant}")


def _kinds(written: Written, name: Name) -> list[str]:
    """The ads in which the name is looked for."""
    role = written.role
    return [
        kind for side, kind in (("my", role.my), ("target", role.target)) if kind and name.side in ("", side)
    ]


def _allows_for_undefined(part: Part) -> bool:
    outer = part.outer
    if outer is None:
        return False
    is_test = outer.operator in ("=?=", "=!=") or outer.function.startswith("is")
    return is_test or any(type(above.expr) is nodes.Elvis for above in part.ancestors())


def _unquoted_value(written: Written, words: Vocabulary) -> Diagnostic | None:
    """An attribute whose whole value is a word, a host name or the like."""
    text, role = written.text.text.strip(), written.role
    if not written.names or not re.fullmatch(r"[\w.\-/]+|'[^']*'", text):
        return None
    if role.wants == "number" and fold(text) in _BOOLEAN_WORDS:
        message = f"{text} is an attribute's name, so {written.title} is undefined"
        return finding("wrong-type", written.text, message, f"write {_BOOLEAN_WORDS[fold(text)]}")
    if role.wants == "number" or not (role.attribute or role.wants == "text"):
        return None
    for _, name in written.names:
        is_own = name.key == role.attribute
        if (
            name.side
            or not (is_own or words.is_foreign(name))
            or (not is_own and words.speller.meant(name.spelt))
        ):
            return None
        if name.key in words.macros and not is_own:
            return None
    bare = text.strip("'")
    message = f"{written.title} is undefined: {text} is not a string, but names an attribute that no ad has"
    quoted = f'"{bare}"'
    return finding(
        "unquoted-string", written.text, message, f"write {_BOOLEAN_WORDS.get(fold(text), quoted)}"
    )


def _misplaced(written: Written, part: Part, name: Name, words: Vocabulary) -> Diagnostic | None:
    """A known attribute, looked for where it is not."""
    role, kinds, title = written.role, _kinds(written, name), written.title
    if name.key == role.attribute and name.side != "target" and not _allows_for_undefined(part):
        fix = f"write $({name.spelt}) for its earlier text, or TARGET.{name.spelt} for the other ad's"
        return finding("always-error", written.of(part), f"{title} refers to itself", fix)
    if not kinds:
        return _no_target(written, part, name)
    if words.has(name.key, *kinds) or not words.has(name.key, "slot", "job") or MADE.match(name.key):
        return None
    owner = "slot" if words.has(name.key, "slot") else "job"
    if "other" in kinds and not (owner == role.target == "job"):
        return None
    if owner not in (role.my, role.target):
        seen = " and the ".join(filter(None, (role.my, role.target)))
        message = f"{name.spelt} is an attribute of {owner}s, and {title} sees only the {seen}"
        recorded = f"use MachineAttr{name.spelt}0, with SYSTEM_JOB_MACHINE_ATTRS"
        return finding("wrong-ad", written.of(part), message, recorded if role.my == "job" else "remove it")
    right = "MY" if owner == role.my else "TARGET"
    message = (
        f"{name.spelt} is an attribute of {owner}s, and {name.side.upper()} is not the {owner} in {title}"
    )
    return finding("wrong-ad", written.of(part), message, f"write {right}.{name.spelt}")


def _not_of_a_group(written: Written, part: Part, name: Name, words: Vocabulary) -> Diagnostic | None:
    if name.side == "target":
        return _no_target(written, part, name)
    if name.key in scope.SPECIAL or words.has(name.key, "group"):
        return None
    known = [each for each in words.known["group"].values() if each != "CurrentTime"]
    message = f"a group's ad has no {name.spelt}, so it is undefined in {written.title}"
    return finding("wrong-ad", written.of(part), message, f"use only {', '.join(known)}")


def _no_target(written: Written, part: Part, name: Name) -> Diagnostic:
    message = f"{written.title} is evaluated with no TARGET, so this is undefined"
    return finding("always-undefined", written.of(part), message, f"write {name.spelt}")


def _mistaken(written: Written, part: Part, name: Name, words: Vocabulary) -> Diagnostic | None:
    """An unknown name that is plainly meant as something else."""
    kinds = _kinds(written, name)
    if not kinds:
        return _no_target(written, part, name)
    word = part
    while word.parent and type(word.parent.expr) is nodes.Select:
        word = word.parent
    while word.parent and word.parent.operator == "-" and " " not in written.of(word.parent).text:
        word = word.parent
    is_string = not name.side and _is_meant_as_string(written, word, name, words)
    is_open = not {"schedd", "submitter"}.isdisjoint(kinds) and "job" not in kinds  # we know few of its names
    meant = None if name.key.startswith("has_") or is_open else words.speller.meant(name.spelt)
    if meant and not (is_string and name.spelt.islower()):
        message = (
            f"no {' or '.join(kind for kind in kinds if kind in ('slot', 'job')) or 'ad'} has {name.spelt}"
        )
        place = written.of(part)
        place = place.slice(max(0, len(place.text) - len(name.spelt)))
        return finding("misspelt", place, f"{message}; did you mean {meant}?", f"write {meant}")
    if name.key in words.macros and name.side != "target":
        publisher = "STARTD_ATTRS" if written.role.my == "slot" else "the job's attributes"
        message = f"{name.spelt} is a macro, and is not in {publisher}, so here it is undefined"
        return finding("macro-as-attribute", written.of(part), message, f"write $({words.macros[name.key]})")
    if is_string:
        text = written.shown(word)
        message = f"{text} is not a string, but names an attribute that no ad has"
        return finding("unquoted-string", written.of(word), message, 'write "' + text.strip("'") + '"')
    return None


def _is_meant_as_string(written: Written, word: Part, name: Name, words: Vocabulary) -> bool:
    text, outer = written.of(word).text, word.outer
    if text.startswith("'"):
        return not re.search(r"\d_\w", text)
    if outer is None or outer.operator not in _EQUALITIES or name.key == "null":
        return False
    other = next(child.inner.expr for child in outer.children if child.inner is not word)
    attribute = name_of(other)
    if attribute is None or attribute.key == name.key or type(sample(other)) is int:
        return False
    if type(sample(other)) is str:
        is_closed = words.complete.issuperset(_kinds(written, name))
        is_word = "_" not in text and (text.islower() or text.isupper())
        return is_closed or is_word or attribute.key in _WITH_FIXED_VALUES or bool(re.search("[-.]", text))
    return bool(re.fullmatch(r"[a-z][a-z0-9.\-]*", text)) and (
        bool(attribute.side) or not attribute.spelt.islower()
    )


def _undefined(written: Written, part: Part, name: Name, words: Vocabulary) -> Diagnostic | None:
    kinds = _kinds(written, name)
    if not words.complete.issuperset(kinds) or (MADE.match(name.key) and kinds != ["slot"]):
        return None
    message = f"no {' or '.join(kinds)} has {name.spelt}, so it is undefined in {written.title}"
    return finding("undefined-attribute", written.of(part), message)
