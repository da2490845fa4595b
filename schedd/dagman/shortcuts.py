"""The plainest commands, read without the grammar. A large DAG has little else.

They are `JOB a a.sub`, `VARS a x="1" y="2"`, `RETRY a 3`, `PARENT a CHILD b`, `CATEGORY a big`,
`PRIORITY a 5` and `SCRIPT POST a check $RETURN`. Each function passes on, in order, every line that it is not
sure of. `read_dag(shortcuts=False)` gives the same DAG the plain way.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Final

from schedd.dagman.dag import DagNode, NodeType, Scope, Script, When
from schedd.dagman.statements import Place

RESERVED: Final = frozenset({"PARENT", "CHILD", "ALL_NODES"})
_JOB: Final = re.compile(r"(?i:job) +([\w.-]+) +([\w./-]+)")
_NAME: Final = re.compile(r"\s*(?!(?i:queue|prepend|append))([A-Za-z_]\w*)=")


def _spellings(*words: str) -> frozenset[str]:
    return frozenset(spelling for word in words for spelling in (word, word.lower(), word.title()))


_VARS, _RETRY, _PARENT, _CHILD = map(_spellings, ("VARS", "RETRY", "PARENT", "CHILD"))
_PRIORITY, _CATEGORY, _SCRIPT = map(_spellings, ("PRIORITY", "CATEGORY", "SCRIPT"))
_TIMES: Final[tuple[When, ...]] = ("PRE", "POST")
_WHEN: Final = {spelling: when for when in _TIMES for spelling in _spellings(when)}
_NO_DECLARATION: Final = _spellings("VA", "RE", "PA", "CA", "SC")  # by their first letters


def add_plain_jobs(
    places: Iterable[Place], scope: Scope, nodes: list[DagNode], later: list[Place], most: int
) -> Iterator[Place]:
    """`later` gets the lines that surely declare nothing."""
    named, splices, prefix, directory, kind = (
        scope.nodes,
        scope.splices,
        scope.prefix,
        scope.directory,
        NodeType.JOB,
    )
    is_plain = _JOB.fullmatch
    for place in places:
        if place[2][:2] in _NO_DECLARATION:
            later.append(place)
            continue
        if found := is_plain(place[2]):
            name, file = found.groups()
            if not (name in named or name in splices or name.upper() in RESERVED or len(nodes) >= most):
                named[name] = node = DagNode(prefix + name, kind, file, place, directory, [], [])
                nodes.append(node)
                continue
        yield place


def apply_plain_commands(places: Iterable[Place], scope: Scope) -> Iterator[Place]:
    find, kind = scope.nodes.get, NodeType.JOB
    for place in places:
        words = place[2].split(None, 2)
        if len(words) == 3 and words[0] in _SCRIPT:
            name, *program = words[2].split()
            if program and (when := _WHEN.get(words[1])) and (node := find(name)):
                node.set_script(when, Script(tuple(program), place))
                continue
        elif len(words) == 3 and (node := find(words[1])):
            command, _, rest = words
            if command in _VARS:
                parts = rest.split('"')
                if len(parts) % 2 and "\\" not in rest and (names := _names(*parts[::2])):
                    node.vars.append(("", names, parts[1::2], place))
                    continue
            elif command in _PARENT:
                words = rest.split()
                child = find(words[1]) if len(words) == 2 and words[0] in _CHILD else None
                if child and child.type is kind is node.type:
                    node.children.append(child)
                    child.parents.append(node)
                    continue
            elif command in _RETRY and rest.isdecimal() and len(rest) < 10:
                node.retries = int(rest)
                continue
            elif command in _PRIORITY and rest.isdecimal() and len(rest) < 10:
                node.priority = int(rest)
                continue
            elif command in _CATEGORY and rest.isidentifier():
                node.category = scope.prefix + rest
                continue
        yield place


@lru_cache(maxsize=1024)
def _names(*outside_quotes: str) -> tuple[str, ...]:
    """Of `x=`, ` y=` and an empty end, `x` and `y`. Nothing if the line has any other form."""
    *before, end = outside_quotes
    names = tuple([found[1] for found in map(_NAME.fullmatch, before) if found])
    is_spaced = all(part[:1].isspace() for part in before[1:])
    return names if len(names) == len(before) and is_spaced and not end else ()
