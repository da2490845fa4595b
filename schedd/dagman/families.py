"""All the nodes of a DAG at once, for checks that must not make a job for each.

A NodeFamily is the nodes that have one submit file and set the same variables, with a column of values for
each variable. If `request_memory = $(mem)` and `arguments = $(sample)`, and arguments decide nothing, then
100,000 nodes with three values of `mem` have three shapes, and one node stands for each.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import Final

from classad.config.macros import names_used, unset_macros
from classad.config.text import Text
from classad.diagnostics import InputError
from classad.values import fold
from schedd.dagman.dag import DagNode, NodeType
from schedd.dagman.runs import submit_variables
from schedd.dagman.settings import DagmanSettings
from schedd.dagman.submission import NodeForm, NodeJobs
from schedd.submit.commands import cluster_variables, given_key
from schedd.submit.reading import Variable

# Commands on whose text no daemon decides anything.
FREE_TEXT: Final = (
    r"(?:arguments|args|environment|env|output|error|stdout|stderr|log|description|batch_name"
    r"|transfer_output_(?:files|remaps)|submit_event_notes|dag_node_name|my\.dagparentnodenames)"
)
_ODD: Final = "\"'\\"  # even free text can be refused for these
_FOLDER: Final = ("initialdir", "Iwd", "initial_dir", "job_iwd")
_STREAMS: Final = (("output", "stdout"), ("error", "stderr"))


class NodeFamily:
    """`form` is None if the submit file cannot be read."""

    def __init__(self, jobs: NodeJobs, settings: DagmanSettings, nodes: list[DagNode]) -> None:
        self.jobs, self.nodes, self._settings = jobs, nodes, settings
        self.form: NodeForm | None = None
        self.fault: InputError | None = None  # of the first node
        self._first = self.variables(nodes[0])
        try:
            self.form = NodeForm(jobs, nodes[0], self._first, has_holes=True)
            self.form.plan.cluster(1, 0, 0, self.form.given(self._first))
        except InputError as error:
            self.fault = error

    def variables(self, node: DagNode) -> list[Variable]:
        return submit_variables(node, self._settings, 1)

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """By key, each node's value."""
        own = list(map(attrgetter("name"), self.nodes))
        columns = {"job": own, "dag_node_name": own}
        for index, (_, names, _, _) in enumerate(self.nodes[0].vars):
            rows = [node.vars[index][2] for node in self.nodes]
            columns |= {fold(name): list(map(itemgetter(at), rows)) for at, name in enumerate(names)}
        return columns

    @cached_property
    def _joined(self) -> dict[str, str]:
        return {key: "\n".join(column) for key, column in self.columns.items()}

    def _reached(self, roots: Iterable[str]) -> set[str]:
        """These macros, and all that they use for any node."""
        assert self.form
        table, reached, pending = self.form.batch.table, set(), [*roots, *self.form.read_early]
        while pending:
            if (key := pending.pop()) not in reached and (key in table or key in self.columns):
                reached.add(key)
                text = self._joined.get(key, "") + "\n" + (table[key].value.text if key in table else "")
                pending += set(names_used(text)) if "$" in text else ()
        return reached

    def _commands(self) -> list[str]:
        """The macros that condor_submit takes as commands, as far as that is known."""
        assert self.form
        asked, table = set(self.form.plan.commands[0].asked_for()), self.form.batch.table
        return [key for key in table if key in asked or (self.fault and key not in self.columns)]

    def shapes(self, is_free: Callable[[str, str], object]) -> list[list[DagNode]]:
        """`is_free` is given a command's key and value, and says whether any text there is as good."""
        if self.form is None or len(self.nodes) == 1:
            return [self.nodes]
        table, commands = self.form.batch.table, self._commands()
        deciding = self._reached(key for key in commands if not is_free(key, table[key].value.text))
        keys: list[Iterable[str]] = []
        for key in self._reached(commands) & self.columns.keys():
            if key in deciding:
                keys.append(self.columns[key])
            elif any(mark in self._joined[key] for mark in _ODD):
                keys.append(re.sub(f"[^\n{re.escape(_ODD)}]+", "x", self._joined[key]).split("\n"))
        return _grouped(self.nodes, keys)

    def split(self) -> list[list[DagNode]]:
        """By the variables that change how the file is read."""
        early = self.form.read_early if self.form else ()
        return _grouped(self.nodes, [self.columns[key] for key in early if key in self.columns])

    def used(self) -> set[str]:
        """The keys of the macros that anything in the file uses, or that are commands."""
        assert self.form
        own = (key for key in self.form.batch.table if key not in self.columns)
        return self._reached([*own, *self._commands()])

    def unset(self) -> dict[str, Text]:
        """By name, where a command uses a macro that nothing sets."""
        assert self.form
        commands, table = self.form.plan.commands[0], self.form.batch.table

        def raw(key: str) -> Text | None:
            is_live = key not in table and (key in commands.variables or key == "node")
            return Text.line("", 0, "") if is_live else commands.macros.lookup(key)

        return {
            name: at for key in self._commands() for name, at in unset_macros(table[key].value, raw).items()
        }

    def outputs(self) -> Iterator[tuple[str, list[str]]]:
        """For `output` and `error`, the command's key and each node's path. Raises InputError."""
        assert self.form
        commands, base = self.form.plan.commands[0], self.form.command_line.folder
        for names in _STREAMS:
            if command := commands.find(names):
                paths, folders = self._texts(names), self._texts(_FOLDER) if commands.find(_FOLDER) else None
                if folders or "/" in "".join(paths):
                    whole = map(os.path.join, repeat(base), folders or repeat(""), paths)
                    paths = [
                        os.path.normpath(path) if name else ""
                        for path, name in zip(whole, paths, strict=True)
                    ]
                elif (start := os.path.join(os.path.normpath(base), "")) != os.path.join(".", ""):
                    paths = [name and start + name for name in paths]
                yield command.key, paths

    def _texts(self, names: tuple[str, ...]) -> list[str]:
        """A command's value for each node's first job. Each node gets a cluster number of its own."""
        assert self.form
        commands = self.form.plan.commands[0]
        command = commands.find(names)
        assert command
        shared = {**cluster_variables(1, 0, 0), "process": "0", **self.form.batch.queue.values(0)}
        shared |= self.form.given(self._first)
        keys = [key for key in self.form.holes if key in self.columns]
        own: dict[str, Iterable[object]] = {given_key(key): self.columns[key] for key in keys}
        own |= {name: map(id, self.nodes) for name in ("cluster", "submit_time")}
        parts, needed = command.parts, [key for key in keys if f"${given_key(key)}" in command.needs]
        if parts and not any("$" in self._joined[key] or "" in self.columns[key] for key in needed):
            holes = list(dict.fromkeys(parts[1::2]))
            if not any("$" in shared[name] for name in holes if name not in own):
                pieces = [
                    f"{{{holes.index(part)}}}" if at % 2 else part.replace("{", "{{").replace("}", "}}")
                    for at, part in enumerate(parts)
                ]
                columns = [own[name] if name in own else repeat(shared[name]) for name in holes]
                return list(map("".join(pieces).format, *columns, self.nodes))
        rows = zip(*own.values(), strict=True)
        return [commands.text(command, shared | dict(zip(own, map(str, row), strict=True))) for row in rows]


def _grouped(nodes: list[DagNode], columns: Sequence[Iterable[str]]) -> list[list[DagNode]]:
    if not columns:
        return [nodes]
    groups = defaultdict(list)
    for key, node in zip(zip(*columns, strict=True), nodes, strict=True):
        groups[key].append(node)
    return list(groups.values())


def families_of(jobs: NodeJobs, settings: DagmanSettings) -> Iterator[NodeFamily]:
    """Of the nodes that submit a file, in the order of their first."""
    groups: defaultdict[object, list[DagNode]] = defaultdict(list)
    for node in jobs.dag.nodes:
        if node.submits and node.type is not NodeType.SUBDAG:
            commands = node.vars
            names = commands[0][:2] if len(commands) == 1 else tuple([each[:2] for each in commands])
            groups[node.file, node.directory, names].append(node)
    pending = list(groups.values())[::-1]
    while pending:
        family = NodeFamily(jobs, settings, pending.pop())
        if len(parts := family.split()) == 1:
            yield family
        else:
            pending += parts[::-1]
