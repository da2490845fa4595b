"""What each command of a DAG file means (manual: "DAGMan Introduction", "Composing Workflows from DAGs").

As in DAGMan, a file's nodes and splices are made first, so any command may name a node that comes later.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, Final

from classad.config.files import Files
from classad.diagnostics import Diagnostic, InputError, Location, did_you_mean
from schedd.dagman.dag import Dag, DagNode, NodeType, Scope, Script
from schedd.dagman.manager import environment_entries
from schedd.dagman.shortcuts import RESERVED, add_plain_jobs, apply_plain_commands
from schedd.dagman.statements import (
    Description,
    Lines,
    Place,
    command_of,
    fault,
    location,
    numbered,
    pairs,
    places,
    statement,
)

MAX_NODES: Final = 1_000_000
MAX_NESTING: Final = 50  # splices, included files and sub-DAGs inside one another
MAX_FILES: Final = 100_000  # readings of a file, for one DAG
MAX_COMMANDS: Final = 10_000_000  # lines; one that names many nodes counts for each
MAX_FAULTS: Final = 50
_FIRST: Final = frozenset(
    {"JOB", "FINAL", "SERVICE", "PROVISIONER", "SUBDAG", "SPLICE", "SUBMIT_DESCRIPTION"}
)
_TYPES: Final = {**NodeType.__members__, "PROVISIONER": NodeType.SERVICE}
_UNLINKED: Final = frozenset({NodeType.FINAL, NodeType.SERVICE})
_FEW: Final = 2_000  # names among which to look for a misspelt one


class TooLarge(InputError):
    """Reading does not go on past a limit."""


class TooManyFaults(TooLarge):
    """The list of faults is full."""


def read_dag(
    path: str | os.PathLike[str],
    files: Files | None = None,
    *,
    folders: Sequence[str] = (),
    rescue: bool = True,
    faults: list[Diagnostic] | None = None,
    shortcuts: bool = True,
) -> Dag:
    """A DAG, with the nodes that its newest rescue file names marked as done.

    Relative paths begin in the first of `folders` that has the file: by default the DAG's own, and then the
    working folder. Given a list of `faults`, reading adds to it and goes on.
    """
    path = os.fspath(path)
    dag = Dag(path, list(dict.fromkeys(folders or (os.path.dirname(path), ""))), files or Files())
    reader, scope = _Reader(dag, faults, shortcuts), Scope()
    reader.read(path, scope, None)
    scope.give_descriptions()
    if not (dag.nodes or faults):
        dag.warnings.append(Diagnostic("this DAG has no nodes", Location(path), "warning", "dag-empty"))
    dag.rescue_number = dag.last_rescue() if rescue else 0
    if dag.rescue_number:
        reader.read(
            dag.rescue_path(dag.rescue_number), Scope(nodes={node.name: node for node in dag.nodes}), None
        )
    return dag


class _Reader:
    """A method for each rule of the grammar. `at` has the index of each field among the `tokens`."""

    def __init__(self, dag: Dag, faults: list[Diagnostic] | None, shortcuts: bool) -> None:
        self.dag, self._faults, self._shortcuts = dag, faults, shortcuts
        self._open: list[str] = []
        self._files = self._commands = self._joins = 0
        self._final: DagNode | None = None

    def on_fault(self, error: InputError) -> None:
        if self._faults is None or isinstance(error, TooLarge):
            raise error from None
        self._faults.append(error.diagnostic)
        if len(self._faults) >= MAX_FAULTS:
            raise TooManyFaults(f"{MAX_FAULTS} faults; the rest is not read", error.diagnostic.location)

    def read(self, path: str, scope: Scope, named_at: Place | None) -> None:
        text = self.dag.files.text(path)
        where = location(named_at) if named_at else Location(path)
        self._files += 1
        if text is None:
            raise InputError(Diagnostic(f"there is no file {path}", where, code="dag-missing-file"))
        if os.path.normpath(path) in self._open:
            raise InputError(Diagnostic(f"{path} takes itself in", where, code="dag-cycle"))
        if len(self._open) >= MAX_NESTING:
            raise TooLarge(f"DAG files are nested more than {MAX_NESTING} deep", where)
        if self._files > MAX_FILES:
            raise TooLarge(f"the DAG takes in more than {MAX_FILES:,} files", where)
        self._open.append(os.path.normpath(path))
        self._count(text.count("\n"), named_at or (path, 0, ""))
        self._obey(numbered(text), path, scope)
        if len(self.dag.nodes) > MAX_NODES:
            raise TooLarge(f"the DAG has more than {MAX_NODES:,} nodes", self.dag.nodes[MAX_NODES].location)
        self._open.pop()

    def _count(self, commands: int, place: Place) -> None:
        self._commands += commands
        if self._commands > MAX_COMMANDS:
            raise TooLarge(f"the DAG has more than {MAX_COMMANDS:,} lines and dependencies", location(place))

    def _obey(self, lines: Lines, path: str, scope: Scope) -> None:
        later: list[Place] = []
        found = places(lines, path)
        if self._shortcuts:
            found = add_plain_jobs(found, scope, self.dag.nodes, later, MAX_NODES)
        for place in found:
            if command_of(place[2]) in _FIRST:
                self._apply(place, lines, scope)
            else:
                later.append(place)
        for place in apply_plain_commands(later, scope) if self._shortcuts else later:
            self._apply(place, lines, scope)

    def _apply(self, place: Place, lines: Lines, scope: Scope) -> None:
        try:
            rule, at, tokens = statement(place, lines)
            getattr(self, rule)(at, tokens, place, scope)
        except InputError as error:
            self.on_fault(error)

    # Nodes

    def job(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        name, word = tokens[at["node"]], tokens[0].upper()
        if name in scope.nodes or name in scope.splices or "+" in name or name.upper() in RESERVED:
            raise _bad_name(name, place, scope)
        node = DagNode(scope.prefix + name, _TYPES[word], tokens[at["file"]], place, scope.directory, [], [])
        if len(at) > 3 or word != "JOB":
            self._take_options(node, word, at, tokens, scope)
        scope.nodes[name] = self._add(node)

    subdag = job

    def _take_options(
        self, node: DagNode, word: str, at: dict[str, int], tokens: list[Any], scope: Scope
    ) -> None:
        node.is_noop, node.is_done = "noop" in at, "done" in at
        if "directory" in at:
            node.directory = os.path.join(scope.directory, tokens[at["directory"]])
        if word == "PROVISIONER":
            self._not_modelled(node.place, "the other nodes do not wait for the PROVISIONER node")
        if word == "FINAL":
            if self._final or scope.prefix:
                raise fault(node.place, "a DAG has at most one FINAL node, and a splice none")
            self._final = node

    def _add(self, node: DagNode) -> DagNode:
        self.dag.nodes.append(node)
        if len(self.dag.nodes) > MAX_NODES:
            raise TooLarge(f"the DAG has more than {MAX_NODES:,} nodes", node.location)
        return node

    def submit_description(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        if not isinstance(description := tokens[at["file"]], Description):
            raise fault(place, "SUBMIT-DESCRIPTION expects { or @=WORD after its name")
        scope.descriptions[tokens[at["name"]]] = description

    def splice(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        name, start = tokens[at["name"]], len(self.dag.nodes)
        if name in scope.nodes or name in scope.splices:
            raise _bad_name(name, place, scope)
        directory = (
            os.path.join(scope.directory, tokens[at["directory"]]) if "directory" in at else scope.directory
        )
        scope.splices[name] = ([], [])  # so that a fault in its file is reported once
        inner = scope.inner[name] = Scope(f"{scope.prefix}{name}+", directory)
        self.read(self.dag.find(tokens[at["file"]], directory), inner, place)
        inner.give_descriptions()
        nodes = [node for node in self.dag.nodes[start:] if node.type is not NodeType.SERVICE]
        scope.splices[name] = (
            [node for node in nodes if not node.parents],
            [node for node in nodes if not node.children],
        )

    def include(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        self.read(self.dag.find(tokens[at["file"]], scope.directory), scope, place)

    # Dependencies

    def parent(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        parents = self._ends(tokens[at["parents"]], 1, place, scope)
        children = self._ends(tokens[at["children"]], 0, place, scope)
        if len(parents) > 1 < len(children):
            name = f"{scope.prefix}_condor_join_node{self._joins}"
            join = self._add(DagNode(name, NodeType.JOIN, "", place, "", [], [], is_noop=True))
            self._joins += 1
            _link(parents, [join])
            parents = [join]
        _link(parents, children)

    def _ends(self, names: list[str], end: int, place: Place, scope: Scope) -> list[DagNode]:
        """The nodes that these names stand for. A splice stands for its first or last ones."""
        nodes: list[DagNode] = []
        for name in names:
            if node := scope.nodes.get(name):
                nodes.append(node)
            else:
                nodes += scope.splices[name][end] if name in scope.splices else [_node(name, place, scope)]
        for node in nodes:
            if node.type in _UNLINKED:
                raise fault(place, f"{node.name} is a {node.type} node, which has no parents or children")
        self._count(len(nodes), place)
        return list(dict.fromkeys(nodes))

    # What is said of nodes

    def _named(self, name: str, place: Place, scope: Scope) -> Iterable[DagNode]:
        if node := scope.nodes.get(name):
            return (node,)
        if name.upper() != "ALL_NODES":
            return (_node(name, place, scope),)
        self._count(len(scope.nodes), place)
        return [node for node in scope.nodes.values() if node.type in (NodeType.JOB, NodeType.SUBDAG)]

    def vars(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        placement = tokens[at["placement"]].upper() if "placement" in at else ""
        command = (placement, *pairs(tokens[-1]), place)
        for node in self._named(tokens[at["node"]], place, scope):
            node.vars.append(command)

    def script(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        defer = (
            (_number(tokens[at["status"]], place), _number(tokens[at["seconds"]], place))
            if "seconds" in at
            else None
        )
        debug = (tokens[at["file"]], tokens[at["stream"]].upper()) if "stream" in at else None
        script = Script(tuple(tokens[at["words"] :]), place, defer, debug)
        for node in self._named(tokens[at["node"]], place, scope):
            node.set_script(tokens[at["when"]].upper(), script)

    def retry(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        count = _number(tokens[at["count"]], place, 0)
        for node in self._named(tokens[at["node"]], place, scope):
            node.retries = count
            if "status" in at:
                node.unless_exit = _number(tokens[at["status"]], place)

    def abort_dag_on(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        exit_code = _number(tokens[at["exit_code"]], place, 0, 255) if "exit_code" in at else None
        for node in self._named(tokens[at["node"]], place, scope):
            node.abort_on = _number(tokens[at["status"]], place), exit_code

    def priority(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        for node in self._named(tokens[at["node"]], place, scope):
            node.priority = _number(tokens[at["count"]], place)

    def pre_skip(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        for node in self._named(tokens[at["node"]], place, scope):
            node.pre_skip = _number(tokens[at["status"]], place, 1, 255)

    def mark_done(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        _node(tokens[at["node"]], place, scope).is_done = True

    def category(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        for node in self._named(tokens[at["node"]], place, scope):
            node.category = _category(tokens[at["name"]], scope)

    def maxjobs(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        self.dag.max_jobs[_category(tokens[at["name"]], scope)] = (
            _number(tokens[at["count"]], place, 0),
            place,
        )

    # What is said of the whole DAG. DAGMan looks for the first two only in the outermost file.

    def config(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        if not scope.prefix:
            path, earlier = self.dag.find(tokens[at["file"]]), self.dag.config_file
            if earlier and earlier[0] != path:
                raise fault(place, f"a DAG has one CONFIG file, and line {earlier[1][1]} names another")
            self.dag.config_file = path, place

    def set_job_attr(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        if not scope.prefix:
            self.dag.job_attributes.append(tokens[at["text"]])

    def reject(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        raise fault(place, "REJECT marks this file as one that DAGMan must not run")

    def connect(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        self._not_modelled(place, "CONNECT is not modelled, so these splices do not wait for each other")

    def env(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        if tokens[1].upper() == "GET":
            self.dag.getenv += tokens[2:]
        else:
            self.dag.environment += environment_entries(place[2].split(None, 2)[2])

    def _report(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        self.dag.reports.append(place)

    dot = node_status_file = jobstate_log = save_point_file = _report

    def pin(self, at: dict[str, int], tokens: list[Any], place: Place, scope: Scope) -> None:
        """Only CONNECT uses it."""

    def _not_modelled(self, place: Place, message: str) -> None:
        self.dag.warnings.append(Diagnostic(message, location(place), "warning", "unmodelled"))


def _link(parents: list[DagNode], children: list[DagNode]) -> None:
    """A dependency that is stated twice stands twice in both lists, which changes nothing."""
    for parent in parents:
        parent.children += children
    for child in children:
        child.parents += parents


def _node(name: str, place: Place, scope: Scope) -> DagNode:
    *splices, last = name.split("+")
    within: Scope | None = scope
    for splice in splices:
        within = within.inner.get(splice) if within else None
    if within and last in within.nodes:
        return within.nodes[last]
    if name in scope.splices:
        raise fault(place, f"{name} is a splice, and this command needs a node", "dag-unknown-node")
    hint = did_you_mean(name, scope.nodes) if len(scope.nodes) < _FEW else ""
    raise fault(place, f"there is no node {name}{hint}", "dag-unknown-node")


def _bad_name(name: str, place: Place, scope: Scope) -> InputError:
    if name in scope.nodes:
        return fault(place, f"there is already a node {name}, from line {scope.nodes[name].place[1]}")
    if name in scope.splices:
        return fault(place, f"there is already a splice {name}")
    return fault(
        place, f"{name} cannot name a node: + and the words PARENT, CHILD and ALL_NODES are reserved"
    )


def _category(name: str, scope: Scope) -> str:
    """One whose name begins with + is shared by all splices."""
    return name if name.startswith("+") else scope.prefix + name


def _number(word: str, place: Place, least: int = -(2**31), most: int = 2**31 - 1) -> int:
    """DAGMan ignores what follows the digits."""
    found = word if word.isdecimal() and len(word) < 10 else "".join(re.findall(r"^[-+]?[0-9]{1,11}", word))
    if found and least <= int(found) <= most:
        return int(found)
    wanted = "a whole number" if least < 0 else f"a whole number from {least} to {most:,}"
    raise fault(place, f"expected {wanted}, not {word[:40]}")
