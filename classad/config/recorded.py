"""The part of a configuration that was really read: what a stored run or a worker is given.

Each `if` and `include` is settled as each daemon settled it, and the assignments that remain are those of
the settings that were looked up, of the knobs that we know, and of the macros that any of those use. The
rest, which is where a site keeps its passwords, is not there.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from classad.config.layers import Audience, LayerContents, ReadStep
from classad.config.macros import Definition, MacroSet, names_used
from classad.config.policy import reached
from classad.values import fold

Assignment = list[Any]  # name, value, file, line, source and template; for an @= block also each of its lines


def assignments_read(outcome: LayerContents, final: MacroSet, seeds: set[str]) -> list[Assignment]:
    """In the order read, since a later one may add to an earlier. `final` has the automatic templates too."""
    keys = reached(final, [*seeds, *(key for key in final.table if key.startswith("auto_use_"))])
    return [
        [
            each.name,
            each.written.text,
            each.location.file,
            each.location.line,
            each.source,
            each.template,
            *_block_lines(each),
        ]
        for each in outcome.definitions
        if fold(each.name) in keys
    ]


def _block_lines(definition: Definition) -> list[int]:
    written, own = definition.written, definition.location
    if not written.text or (written.location.line == own.line and "\n" not in written.text):
        return []
    starts = [0, *(found.end() for found in re.finditer("\n", written.text))]
    return [written.piece_at(start).location.line for start in starts]


def map_assignments(maps: Mapping[str, str]) -> Iterator[Assignment]:
    """The user maps as settings, so that they need no files."""
    for name, text in maps.items():
        yield [f"CLASSAD_USER_MAPFILE_{name}", "", "<map>", 0, "file", ""]
        yield [f"CLASSAD_USER_MAPDATA_{name}", literally(text), "<map>", 0, "file", ""]


def literally(text: str) -> str:
    """A value that expands to this text."""
    return text.replace("$", "$(DOLLAR)") if names_used(text) else text


def steps_for(
    read: Mapping[tuple[str, str], tuple[tuple[str, ...], list[Assignment]]],
    change: Callable[[str, str], str],
) -> Iterator[ReadStep]:
    """`read` has, by subsystem and name, the paths and the assignments. Those who read alike share a step."""
    texts: dict[int, str] = {}
    names: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (subsystem, name), found in read.items():
        if id(found) not in texts:
            changed = [[name, change(name, value), *place] for name, value, *place in found[1]]
            texts[id(found)] = json.dumps({"paths": found[0], "definitions": changed})
        names[subsystem][texts[id(found)]].append(name)
    audiences: dict[tuple[str, tuple[str, ...], bool], list[str]] = defaultdict(list)
    for subsystem, by_text in names.items():
        for text, own in by_text.items():
            if "" in own:  # what no host in particular read serves all hosts that read nothing else
                others = [name for each in by_text.values() if each is not own for name in each]
                audiences[text, tuple(others), bool(others)].append(subsystem)
            else:
                audiences[text, tuple(own), False].append(subsystem)
    for (text, hosts, are_others), subsystems in audiences.items():
        yield ReadStep("definitions", "", text, Audience(tuple(subsystems), hosts, are_others))
