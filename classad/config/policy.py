"""The part of a configuration that bears on matching and policy."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from attrs import evolve

from classad.config import knobs
from classad.config.macros import Expander, Macro, MacroSet, names_used
from classad.config.text import Text, split_list
from classad.diagnostics import InputError
from classad.values import fold


def policy_text(tool: MacroSet, daemons: Sequence[MacroSet]) -> str:
    """What a daemon reads differently from a tool is written again, under that daemon's prefix."""
    wanted = set().union(*[reached(each, known_keys(each)) for each in (tool, *daemons)])
    set_by_any = set().union(*[each.table for each in (tool, *daemons)])
    plain_first = sorted(wanted & tool.table.keys(), key=lambda key: ("." in key, key))
    lines = [_assignment(tool.table[key].definition.name, tool.table[key]) for key in plain_first]
    for daemon in daemons:
        prefix = daemon.prefixes[-1]
        for key in sorted({key.removeprefix(prefix) for key in wanted & set_by_any}):
            ours, theirs = daemon.macro(key), tool.table.get(prefix + key) or tool.table.get(key)
            if (ours and ours.value.text) != (theirs and theirs.value.text):
                lines.append(_assignment((prefix + key).upper(), ours))
    return "".join(lines)


def known_keys(macros: MacroSet, daemons: Sequence[str] = knobs.DAEMONS) -> list[str]:
    """The keys of these daemons' knobs that have a value."""
    named = [key for key in macros.table if (knob := knobs.find_knob(key)) and knob.daemon in daemons]
    return named + [key for key, knob in knobs.knobs().items() if knob.default and knob.daemon in daemons]


def reached(macros: MacroSet, keys: Iterable[str]) -> set[str]:
    """These keys, those of the settings that they list, and those of the macros that any of them use."""
    by_bare_name: dict[str, list[str]] = {}
    for key in macros.table:
        bare = key.partition(".")[2] or key
        for name in {key, bare, knobs.SLOT_PREFIX.sub("", bare)}:
            by_bare_name.setdefault(name, []).append(key)
    pending = list(keys)

    def noting(key: str) -> Text | None:
        pending.append(key)
        return macros.lookup(key)

    expander, seen = Expander(evolve(macros), noting), set()
    while pending:
        key = pending.pop()
        if key in seen:
            continue
        seen.add(key)
        pending += by_bare_name.get(key, [])
        value = macros.table[key].value if key in macros.table else macros.lookup(key)
        if not value:
            continue
        expanded = value.text
        if "$" in expanded:
            pending += names_used(expanded)
            try:
                expanded = expander.expand(value).text
            except InputError:  # whoever reads the setting reports that
                continue
        if (knob := knobs.find_knob(key)) and knob.type == "knobs":
            pending += split_list(fold(expanded).replace("+", ""))
    return seen


def _assignment(name: str, macro: Macro | None) -> str:
    return assignment(name, macro.value.text if macro else "")


def assignment(name: str, value: str) -> str:
    """The lines that give a macro this value."""
    if "\n" not in value:
        return f"{name} = {value}".rstrip() + "\n"
    tag = "end"
    while f"@{tag}" in value:
        tag += "_"
    return f"{name} @={tag}\n{value}\n@{tag}\n"
