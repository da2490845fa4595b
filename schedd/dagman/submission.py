"""A node's jobs: its submit file or inline description, read with its variables.

Nodes that have one file and set the same names share a NodeForm. The file is read once for them all, with a
hole for each variable, and a node then repeats only the steps of condor_submit that read a hole. Where
reading itself looks at a variable, as in `queue $(count)`, nodes share a form only if it has the same value.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Final

from attrs import evolve

from classad.ad import spellings
from classad.config import Config
from classad.config.files import Files
from classad.config.macros import names_used
from classad.diagnostics import Diagnostic, InputError
from classad.values import fold
from schedd.dagman.dag import Dag, DagNode, NodeType
from schedd.dagman.manager import manager_text
from schedd.dagman.reading import MAX_NESTING, MAX_NODES, TooLarge, read_dag
from schedd.dagman.statements import Description, fault
from schedd.submit.cluster import Cluster, ClusterPlan
from schedd.submit.commands import given_key
from schedd.submit.job import Submission
from schedd.submit.reading import CommandLine, SubmitReader, Variable

INLINE: Final = "<inline>"  # the file of a description, until `placed` says where that stands
_MOST_FORMS: Final = 1_000  # kept at once


def node_source(dag: Dag, node: DagNode, variables: Sequence[Variable]) -> tuple[str, CommandLine]:
    """What condor_submit would be given."""
    if isinstance(node.file, Description):
        folder = dag.folders_at(node.directory)[0]
        return INLINE, CommandLine(folder=folder or ".", variables=tuple(variables), description=node.file)
    folder = dag.folder_of(node.file, node.directory)
    path = os.path.join(folder, node.file)
    if dag.files.text(path) is None:
        raise fault(node.place, f"there is no file {path}", "dag-missing-file")
    given = CommandLine(folder=folder or ".", variables=tuple(variables))
    if node.type is not NodeType.SUBDAG:
        return path, given
    priority = [each.value for each in variables if each.name == "priority" and not each.place]
    inner = read_dag(path, dag.files, folders=dag.folders_at(node.directory), faults=[])
    text = manager_text(node.file, inner, ["-Priority", *priority] if priority else ())
    return f"{node.file}.condor.sub", evolve(given, description=text)


def placed(node: DagNode, found: Diagnostic) -> Diagnostic:
    """With the lines of the node's inline description as they are numbered in the DAG file."""
    if not isinstance(node.file, Description):
        return found
    at, (file, opening, _) = found.location, node.file.place
    if at and at.file == INLINE:
        at = evolve(at, file=file, line=opening + at.line)
    return evolve(found, location=at, notes=tuple(placed(node, note) for note in found.notes))


@contextmanager
def blamed_on(node: DagNode) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        found = placed(node, error.diagnostic)
        if found.location != node.location:
            found = evolve(
                found, notes=(*found.notes, Diagnostic(f"for node {node.name}", node.location, "note"))
            )
        raise InputError(found) from None


class NodeForm:
    def __init__(self, jobs: NodeJobs, node: DagNode, variables: Sequence[Variable], has_holes: bool) -> None:
        self.path, self.command_line = node_source(jobs.dag, node, variables)
        config, files = jobs.config.view("SUBMIT"), jobs.dag.files
        if node.type is NodeType.SUBDAG:  # whether this computer has a condor_dagman must not matter
            files = Files(sealed=True)
        self.reader = reader = SubmitReader(self.path, files, jobs.environ, config)
        reader.read(self.command_line)
        self.read_early = frozenset(reader.macros.used)  # by `if`, `include`, `queue`, or a later value
        self.batch = batch = reader.batches[0]  # DAGMan reads no further
        if not batch.queue.size:
            raise batch.queue.statement.error("there are no items, so the node has no jobs")
        self.holes: dict[str, int] = {}  # by key, the index of the variable that fills it
        for index, variable in enumerate(variables if has_holes else ()):
            macro = batch.table.get(key := fold(variable.name))
            if macro and macro.definition is reader.given[variable] and key not in self.read_early:
                self.holes[key] = index
        iwd = posixpath.normpath(posixpath.join(jobs.iwd, node.directory))
        own = Submission(
            config, jobs.owner, iwd, self.path, self.command_line.folder, files, spellings("ProcId")
        )
        self.plan = ClusterPlan(reader, [batch], own, jobs.shortcuts, list(self.holes))
        self._filled = [(given_key(key), index) for key, index in self.holes.items()]
        keys = [fold(variable.name) for variable in variables]
        self._fixed = [(i, variables[i].value) for i, key in enumerate(keys) if key in self.read_early]
        self._keys = keys

    def fits(self, variables: Sequence[Variable]) -> bool:
        """A value that names itself builds on an earlier one, which a hole cannot do."""
        return all(variables[index].value == value for index, value in self._fixed) and not any(
            "$" in each.value and key in self.holes and key in names_used(each.value)
            for key, each in zip(self._keys, variables, strict=True)
        )

    def given(self, variables: Sequence[Variable]) -> dict[str, str]:
        return {key: variables[index].value for key, index in self._filled}


class NodeJobs:
    """Makes the clusters of one DAG's nodes. `iwd` is the folder of DAGMan's job, as ads name it."""

    def __init__(
        self,
        dag: Dag,
        config: Config,
        owner: str,
        iwd: str,
        environ: Mapping[str, str] | None = None,
        shortcuts: bool = True,
    ) -> None:
        self.dag, self.config, self.owner, self.iwd = dag, config, owner, iwd
        self.environ, self.shortcuts = environ or {}, shortcuts
        self._forms: dict[object, NodeForm] = {}

    def form(self, node: DagNode, variables: Sequence[Variable]) -> NodeForm:
        """Raises InputError if the file cannot be read."""
        key = (node.type, node.file, node.directory, *[(each.name, each.is_appended) for each in variables])
        form = self._forms.get(key)
        if form is None or not form.fits(variables):
            if len(self._forms) >= _MOST_FORMS:
                self._forms.clear()
            has_holes = self.shortcuts and node.type is not NodeType.SUBDAG
            with blamed_on(node):
                form = NodeForm(self, node, variables, has_holes)
            if has_holes:
                self._forms[key] = form
        return form

    def cluster(
        self,
        form: NodeForm,
        node: DagNode,
        variables: Sequence[Variable],
        number: int,
        now: int,
        seed: int = 0,
    ) -> Cluster:
        with suppress(InputError):
            return form.plan.cluster(number, now, seed, form.given(variables))
        return self.exact_cluster(node, variables, number, now, seed)

    def exact_cluster(
        self, node: DagNode, variables: Sequence[Variable], number: int, now: int, seed: int = 0
    ) -> Cluster:
        """The plain way, in which each value knows where it was written."""
        with blamed_on(node):
            return NodeForm(self, node, variables, has_holes=False).plan.cluster(number, now, seed)


class NestedDags:
    """A DAG and those below it, each read once. A sub-DAG whose file is absent is left out."""

    def __init__(self, top: Dag, faults: list[Diagnostic] | None = None) -> None:
        self.below: dict[DagNode, Dag] = {}
        self.sizes: dict[Dag, int] = {}  # in nodes, with all those below; each DAG follows its sub-DAGs
        self._faults, self._nodes = faults, 0
        self._read: dict[object, Dag] = {}
        self._visit(top, [os.path.normpath(top.path)])

    def _visit(self, dag: Dag, above: list[str]) -> None:
        size = len(dag.nodes)
        for node in [node for node in dag.nodes if node.type is NodeType.SUBDAG and node.submits]:
            try:
                size += self._take(dag, node, above)
            except InputError as error:
                if self._faults is None or isinstance(error, TooLarge):
                    raise
                self._faults.append(error.diagnostic)
        self.sizes[dag] = size

    def _take(self, dag: Dag, node: DagNode, above: list[str]) -> int:
        path, folders = dag.find(node.file, node.directory), dag.folders_at(node.directory)
        if dag.files.text(path) is None:
            return 0
        if (whole := os.path.normpath(path)) in above:
            raise fault(node.place, f"{path} is a sub-DAG of itself", "dag-cycle")
        if len(above) >= MAX_NESTING:
            raise TooLarge(f"sub-DAGs are nested more than {MAX_NESTING} deep", node.location)
        if (key := (whole, *map(os.path.normpath, folders))) not in self._read:
            self._read[key] = inner = read_dag(path, dag.files, folders=folders, faults=self._faults)
            self._nodes += len(inner.nodes)
            if self._nodes > MAX_NODES:
                raise TooLarge(f"the sub-DAGs have more than {MAX_NODES:,} nodes", node.location)
            self._visit(inner, [*above, whole])
        self.below[node] = self._read[key]
        return self.sizes[self._read[key]]
