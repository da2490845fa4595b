"""A DAG as its files describe it, with splices and included files taken in."""

from __future__ import annotations

import os
from collections.abc import Iterator
from enum import StrEnum
from typing import Literal, NamedTuple, TypeAlias

from attrs import Factory, define, frozen

from classad.config.files import Files
from classad.diagnostics import Diagnostic, Location
from schedd.dagman.statements import Place, location, pairs

When: TypeAlias = Literal["PRE", "POST", "HOLD"]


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


class Variable(NamedTuple):
    """A macro that DAGMan sets for a node's submit file."""

    name: str
    value: str
    is_appended: bool  # so that it beats the file's own value
    place: Place | None = None  # of its VARS command; None for DAGMan's own


@define(eq=False)
class Node:
    name: str
    type: NodeType
    file: str  # a submit file, a DAG file, or an inline Description
    place: Place
    directory: str
    parents: list[Node]
    children: list[Node]
    vars: tuple[tuple[str, str, Place], ...] = ()  # of each VARS command: PREPEND, APPEND or "", and its text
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

    def script(self, when: When) -> Script | None:
        return self.scripts.get(when) if self.scripts else None

    def variables(self, append_by_default: bool = False) -> list[Variable]:
        """A name that is set again takes the new value, and stays where it was placed."""
        found: dict[str, Variable] = {}
        for placement, text, place in self.vars:
            for name, value in pairs(text):
                name = f"My.{name[1:]}" if name[0] == "+" else name
                is_appended = placement == "APPEND" if placement else append_by_default
                earlier = found.get(name)
                found[name] = Variable(name, value, earlier.is_appended if earlier else is_appended, place)
        return list(found.values())


@define(eq=False)
class Dag:
    path: str
    folder: str  # where its relative paths begin
    files: Files
    nodes: list[Node] = Factory(list)
    max_jobs: dict[str, tuple[int, Place]] = Factory(dict)  # by category
    config_file: tuple[str, Place] | None = None
    job_attributes: list[str] = Factory(list)  # `Name = value`, for DAGMan's own job
    rescue_number: int = 0  # of the rescue file that was read
    warnings: list[Diagnostic] = Factory(list)  # commands that would change a result, and are not modelled

    def find(self, name: str, directory: str = "") -> str:
        """The path of a file that a command names."""
        return self.files.find(os.path.join(directory, name), self.folder)

    def rescue_path(self, number: int) -> str:
        return f"{self.path}.rescue{number:03}"

    def in_order(self) -> Iterator[Node]:
        """Each node after its parents. Those in or below a cycle never come."""
        waiting = {node: len(node.parents) for node in self.nodes}
        ready = [node for node in self.nodes if not node.parents]
        for node in ready:
            yield node
            for child in node.children:
                waiting[child] -= 1
                if not waiting[child]:
                    ready.append(child)

    def cycle(self) -> list[Node]:
        """Some nodes of which each is a parent of the next, and the last one of the first; or none."""
        ordered = set(self.in_order())
        node = next((node for node in self.nodes if node not in ordered), None)
        path: dict[Node, int] = {}
        while node and node not in path:
            path[node] = len(path)
            node = next(parent for parent in node.parents if parent not in ordered)
        return list(path)[path[node] :][::-1] if node else []
