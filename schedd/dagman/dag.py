"""A DAG as its files describe it, with splices and included files taken in."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Final, Literal, TypeAlias

from attrs import Factory, define, frozen

from classad.config.files import Files
from classad.diagnostics import Diagnostic, Location
from schedd.dagman.statements import Description, Place, fault, location
from schedd.submit.reading import Variable

MAX_VARIABLES: Final = 1_000  # of one node
MAX_RESCUE: Final = 100  # the last rescue file is written over

When: TypeAlias = Literal["PRE", "POST", "HOLD"]
# PREPEND, APPEND or "", the names, and the values.
VarsCommand: TypeAlias = tuple[str, tuple[str, ...], list[str], Place]


class NodeType(StrEnum):
    JOB = "JOB"
    SUBDAG = "SUBDAG"
    FINAL = "FINAL"  # runs last, whatever became of the others
    SERVICE = "SERVICE"  # runs beside the others, and is removed when they end
    JOIN = "JOIN"  # DAGMan puts one between many parents and many children


@frozen
class Script:
    words: tuple[str, ...]
    place: Place
    defer: tuple[int, int] | None = None  # with this exit status, run it again after so many seconds
    debug: tuple[str, str] | None = None  # the file for its output, and STDOUT, STDERR or ALL


@define(eq=False)
class DagNode:
    name: str
    type: NodeType
    file: str  # a submit file, a DAG file, or an inline Description
    place: Place
    directory: str
    parents: list[DagNode]
    children: list[DagNode]
    vars: list[VarsCommand] = Factory(list)
    is_noop: bool = False
    is_done: bool = False
    scripts: dict[When, Script] | None = None
    retries: int = 0
    unless_exit: int | None = None
    abort_on: tuple[int, int | None] | None = None  # the node's status, and what DAGMan then exits with
    pre_skip: int | None = None
    priority: int = 0
    category: str = ""

    def __repr__(self) -> str:
        return f"<node {self.name}>"

    @property
    def location(self) -> Location:
        return location(self.place)

    @property
    def submits(self) -> bool:
        return not (self.is_noop or self.is_done)

    def script(self, when: When) -> Script | None:
        return self.scripts.get(when) if self.scripts else None

    def set_script(self, when: When, script: Script) -> None:
        self.scripts = self.scripts or {}
        self.scripts[when] = script

    def variables(self, append_by_default: bool = False) -> list[Variable]:
        """A name that is set again takes the new value, and stays where it was placed."""
        found: dict[str, Variable] = {}
        for placement, names, values, place in self.vars:
            for name, value in zip(names, values, strict=True):
                is_appended = placement == "APPEND" if placement else append_by_default
                earlier = found.get(name)
                found[name] = Variable(name, value, earlier.is_appended if earlier else is_appended, place)
        if len(found) > MAX_VARIABLES:
            raise fault(self.place, f"node {self.name} has more than {MAX_VARIABLES:,} variables")
        return list(found.values())


@define
class Scope:
    """The names of the whole DAG, or of one splice. An included file shares its includer's."""

    prefix: str = ""  # such as `outer+inner+`
    directory: str = ""
    nodes: dict[str, DagNode] = Factory(dict)
    splices: dict[str, tuple[list[DagNode], list[DagNode]]] = Factory(dict)  # its first nodes, and its last
    inner: dict[str, Scope] = Factory(dict)  # by splice, since `splice+node` names a node too
    descriptions: dict[str, Description] = Factory(dict)

    def give_descriptions(self) -> None:
        """Once all is read, to the nodes that name one."""
        for node in self.nodes.values() if self.descriptions else ():
            node.file = self.descriptions.get(node.file, node.file)


@define(eq=False)
class Dag:
    path: str
    folders: Sequence[str]  # where its relative paths may begin: in the first that has the file
    files: Files
    nodes: list[DagNode] = Factory(list)
    max_jobs: dict[str, tuple[int, Place]] = Factory(dict)  # by category
    config_file: tuple[str, Place] | None = None
    job_attributes: list[str] = Factory(list)  # `Name = value`, for DAGMan's own job
    getenv: list[str] = Factory(list)  # the variables that it takes from its submitter
    environment: list[str] = Factory(list)  # and `NAME=value`
    reports: list[Place] = Factory(list)  # the commands that ask for files about its progress
    rescue_number: int = 0  # of the rescue file that was read
    warnings: list[Diagnostic] = Factory(list)  # commands that would change a result, and are not modelled

    def find(self, name: str, directory: str = "") -> str:
        """The path of a file that a command names."""
        return os.path.join(self.folder_of(name, directory), name)

    def folder_of(self, name: str, directory: str = "") -> str:
        folders = self.folders_at(directory)
        having = (each for each in folders if self.files.text(os.path.join(each, name)) is not None)
        return next(having, folders[0])

    def folders_at(self, directory: str) -> list[str]:
        """Where a node with this DIR may be."""
        return [os.path.join(folder, directory) if directory else folder for folder in self.folders]

    def rescue_path(self, number: int) -> str:
        return f"{self.path}.rescue{number:03}"

    def last_rescue(self) -> int:
        """The number of its newest rescue file, or 0."""
        number = 0
        while number < MAX_RESCUE and self.files.text(self.rescue_path(number + 1)):
            number += 1
        return number

    def in_order(self) -> Iterator[DagNode]:
        """Each node after its parents. Those in or below a cycle never come."""
        waiting = {node: len(node.parents) for node in self.nodes}
        ready = [node for node in self.nodes if not node.parents]
        for node in ready:
            yield node
            for child in node.children:
                waiting[child] -= 1
                if not waiting[child]:
                    ready.append(child)

    def refuse_cycle(self) -> None:
        if cycle := self.cycle():
            names = [node.name for node in (*cycle, cycle[0])]
            shown = " -> ".join(names if len(names) < 12 else [*names[:5], "...", *names[-5:]])
            raise fault(cycle[0].place, f"these nodes wait for one another: {shown}", "dag-cycle")

    def cycle(self) -> list[DagNode]:
        """Some nodes of which each is a parent of the next, and the last one of the first; or none."""
        if len(found := list(self.in_order())) == len(self.nodes):
            return []
        ordered = set(found)
        node = next((node for node in self.nodes if node not in ordered), None)
        path: dict[DagNode, int] = {}
        while node and node not in path:
            path[node] = len(path)
            node = next(parent for parent in node.parents if parent not in ordered)
        return list(path)[path[node] :][::-1] if node else []
