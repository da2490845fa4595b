"""Every kind of finding. A code never changes its meaning, because users silence findings by it."""

from __future__ import annotations

from typing import Final, Literal, NamedTuple

from attrs import evolve

from classad.config.text import Text
from classad.diagnostics import Diagnostic, Location


class Code(NamedTuple):
    severity: Literal["error", "warning", "note"]
    meaning: str
    fix: str


TOPICS: Final = {
    "Reading a file": {
        "refused": Code("error", "HTCondor refuses the line, or the job.", "correct the line or remove it"),
        "byte-order-mark": Code(
            "error", "The file starts with a byte order mark.", "save the file as UTF-8 without a BOM"
        ),
        "trailing-comment": Code(
            "warning", "A `#` after a value is part of the value.", "put the comment on a line of its own"
        ),
        "comment-in-continuation": Code(
            "warning", "A comment line ends a continued value.", "move the comment above the setting"
        ),
        "missing-equals": Code("warning", "Words stand between a name and its `=`.", "write NAME = value"),
        "colon-assignment": Code("warning", "`NAME : value` is obsolete.", "write NAME = value"),
        "inherited-arguments": Code(
            "warning", "A template gets the arguments of the one before it.", "give it its own use line"
        ),
        "warning-statement": Code("warning", "A `warning :` line is reached.", "do as its text says"),
        "submit-warning": Code(
            "warning", "condor_submit warns of the command, or changes it.", "correct the command"
        ),
        "bad-rule": Code("warning", "The schedd passes over a rule of a transform.", "correct the rule"),
        "submit-requirement": Code(
            "warning", "The job fails a submit requirement that only warns.", "do as its text says"
        ),
        "unused-command": Code(
            "note", "A line of a submit file is no command, and no macro uses it.", "remove the line"
        ),
        "not-checked": Code(
            "note",
            "Something rests on a program, file or macro that is not at hand.",
            "name the files that supply it too",
        ),
    },
    "Names": {
        "misspelt": Code(
            "warning",
            "A near miss of a setting, submit command, macro or attribute.",
            "correct the spelling",
        ),
        "undefined-macro": Code(
            "error",
            "A macro is not set, and the value is broken without it.",
            "set it, or write $(NAME:default)",
        ),
        "unset-macro": Code(
            "warning", "A request uses a macro that nothing sets.", "set it, or write $(NAME:default)"
        ),
        "macro-as-attribute": Code(
            "warning", "An expression names a macro as if it were an attribute.", "write $(NAME)"
        ),
        "unquoted-string": Code(
            "warning", "A word with no double quotes is an attribute's name.", "put it in double quotes"
        ),
        "undefined-attribute": Code(
            "warning",
            "No ad of the given pool has the attribute, and the expression does not allow for that.",
            "publish the attribute, or give a fallback with ?:",
        ),
        "wrong-ad": Code(
            "warning", "`MY.` or `TARGET.` points at an ad that lacks the attribute.", "use the other prefix"
        ),
        "not-listed": Code(
            "warning", "A group, transform or rule is set up but is not in its list.", "add it to the list"
        ),
        "not-set": Code(
            "warning", "A list names a transform or rule that is not set.", "set it, or take it off the list"
        ),
    },
    "Settings": {
        "unknown-setting": Code(
            "note",
            "A name looks like one of HTCondor's, and is none.",
            "correct the name, or remove the line",
        ),
        "obsolete": Code("warning", "HTCondor no longer reads the setting.", "remove the line"),
        "old-name": Code("note", "The setting has a newer name.", "use the newer name"),
        "no-value": Code(
            "note",
            "A list of attributes to publish names one that is not set.",
            "set it, or take it off the list",
        ),
        "wrong-daemon": Code(
            "warning", "The prefix names a daemon that does not read the setting.", "remove the prefix"
        ),
        "wrong-role": Code(
            "note",
            "`DAEMON_LIST` has no daemon that reads the setting.",
            "set it on the hosts that run that daemon",
        ),
        "set-twice": Code("warning", "One file gives a setting two values.", "remove one of the lines"),
        "drops-entries": Code(
            "warning",
            "A list loses what an earlier line put in it, or a policy what a template added.",
            "write NAME = $(NAME) more",
        ),
        "overridden": Code(
            "warning", "The daemon's own prefix on an earlier line wins.", "give this line the prefix too"
        ),
        "overwrites": Code(
            "note",
            "The file replaces a value that is set beneath it.",
            "to keep that value, build on $(NAME)",
        ),
    },
    "Expressions": {
        "syntax": Code("error", "An expression does not parse.", "correct the expression at the caret"),
        "wrong-type": Code(
            "error", "A setting or command has a value of the wrong type.", "give a value of the right type"
        ),
        "bad-call": Code(
            "error", "A function does not exist, or has the wrong number of arguments.", "correct the call"
        ),
        "always-error": Code(
            "error",
            "An operator has operands that it cannot take, or an attribute refers to itself.",
            "use numbers with numbers and strings with strings",
        ),
        "always-undefined": Code(
            "warning",
            "Such as a comparison with `undefined` by `==`, or `TARGET` where there is no other ad.",
            "use =?= or =!= to test for undefined",
        ),
        "never-true": Code(
            "warning",
            "No value of an attribute meets the conditions on it.",
            "correct a value, or write || for &&",
        ),
        "always-true": Code(
            "warning", "Every value of an attribute meets one of the alternatives.", "write && for ||"
        ),
        "macro-grouping": Code(
            "warning",
            "An operator beside a macro takes only part of its text.",
            "put the macro in parentheses",
        ),
        "size-unit": Code(
            "warning", "A size is likely in the wrong unit.", "convert the size, or give its unit"
        ),
        "list-in-other-ad": Code(
            "warning",
            "`countMatches` looks for its list in the ad that holds its first argument.",
            "name the list with no prefix",
        ),
    },
    "Slots": {
        "bad-layout": Code("error", "The slot types cannot be read.", "correct the slot type"),
        "layout-does-not-fit": Code(
            "warning", "The slots need more than the machine has.", "ask for less, or use auto"
        ),
        "cross-slot-name": Code(
            "error", "A cross-slot name is not an identifier, as in `slot1.1_State`.", "write slot1_1_State"
        ),
        "cross-slot-unpublished": Code(
            "warning",
            "`STARTD_SLOT_ATTRS` does not make this name.",
            "add the attribute to STARTD_SLOT_ATTRS",
        ),
        "stale-cross-slot": Code(
            "warning",
            "The startd keeps another slot's attribute after the slot or the value has gone.",
            "also test something that stays fresh",
        ),
        "cross-slot-copied": Code(
            "warning",
            "An expression is copied to other slots, where it speaks of them.",
            "set STARTD_EVAL_SLOT_ATTRS = true",
        ),
        "published-only": Code(
            "warning",
            "A policy reads what only the collector's copy of the slot has.",
            "use an attribute from STARTD_ATTRS, or write the value itself",
        ),
    },
    "The pool and its jobs": {
        "quota-above-whole": Code(
            "warning", "Quotas add up to more than their parent or the pool has.", "lower the quotas"
        ),
        "quota-overrun": Code(
            "warning",
            "A schedd can take a group past its quota on the leftovers of a partitionable slot.",
            "set CLAIM_PARTITIONABLE_LEFTOVERS = false",
        ),
        "overridable-default": Code(
            "warning",
            "A restriction rests on a default that a user can replace.",
            "SET it in a transform, check it in a SUBMIT_REQUIREMENT, or test the owner in the node's START",
        ),
        "hold-release-loop": Code(
            "warning", "A job can be held and released without end.", "bound the release: && NumHolds < 5"
        ),
        "held-again": Code(
            "warning",
            "A hold counts from an earlier start, so a released job is held again at once.",
            "write JobStatus == 2 && time() - EnteredCurrentStatus > LIMIT",
        ),
        "ladder-too-high": Code(
            "warning",
            "A request grows with each retry until no slot can take it.",
            "cap the request with min({...}), or allow fewer tries",
        ),
        "match-macro": Code(
            "warning", "No slot has what a `$$()` names, so the job is held.", "write $$(Name:default)"
        ),
        "matches-no-slot": Code(
            "warning",
            "No slot, even when free, meets a request or a clause of the job's requirements.",
            "ask for what the pool has",
        ),
    },
    "DAGs": {
        "dag-syntax": Code("error", "DAGMan refuses the command.", "correct the line"),
        "dag-unknown-node": Code("error", "A command names a node that is not declared.", "correct the name"),
        "dag-cycle": Code(
            "error", "Nodes wait for one another, or a file takes itself in.", "remove one of the links"
        ),
        "dag-missing-file": Code(
            "error", "A submit file, DAG or script is absent, or cannot be run.", "correct the path, or DIR"
        ),
        "dag-empty": Code("warning", "The DAG has no nodes.", "add a JOB line"),
        "dag-category": Code(
            "warning", "`MAXJOBS` limits no node, or lets none run.", "use the name that CATEGORY gives"
        ),
        "dag-unused-variable": Code(
            "warning",
            "The submit file does not use a variable of `VARS`, or replaces it.",
            "correct the name, or remove the variable",
        ),
        "dag-unset-variable": Code(
            "warning",
            "A node's submit file uses a macro that nothing sets.",
            "set it with VARS, or write $(NAME:) if it may be empty",
        ),
        "dag-same-output": Code(
            "warning", "Two nodes have one `output` or `error` file.", "put $(JOB) in the file's name"
        ),
        "dag-restarts": Code(
            "warning",
            "`ABORT-DAG-ON` makes DAGMan exit with a code above 2, so its job runs again.",
            "add RETURN 1 to ABORT-DAG-ON",
        ),
    },
}
CODES: Final = {name: code for codes in TOPICS.values() for name, code in codes.items()}


def coded(code: str, diagnostic: Diagnostic, fix: str = "") -> Diagnostic:
    """Another part's message, as a finding."""
    entry = CODES[code]
    return evolve(diagnostic, code=code, severity=entry.severity, fix=fix or diagnostic.fix or entry.fix)


def finding(code: str, place: Text | Location | None, message: str, fix: str = "") -> Diagnostic:
    found = place.diagnostic(message) if isinstance(place, Text) else Diagnostic(message, place)
    return coded(code, found, fix)


def places(found: Diagnostic) -> list[Location]:
    """Where it is, and where its notes are."""
    return [place for place in (found.location, *(note.location for note in found.notes)) if place]
