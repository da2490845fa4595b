"""A DAG with all below it: its graph, the files that it names, and each shape of node as a submit file."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Final, TypeAlias

from attrs import evolve

from classad.config import Config
from classad.config.files import Files
from classad.diagnostics import Diagnostic, InputError, Location, did_you_mean
from classad.values import fold
from matchmaker.lint.codes import CODES, coded, finding
from matchmaker.output.text import many
from schedd.dagman import Dag, DagmanSettings, DagNode, NodeType, read_dag
from schedd.dagman.families import FREE_TEXT, NodeFamily, families_of
from schedd.dagman.reading import TooManyFaults
from schedd.dagman.statements import Place, location
from schedd.dagman.submission import NestedDags, NodeJobs, node_source, placed
from schedd.submit.reading import BY_DAGMAN, CommandLine

LintSubmit: TypeAlias = Callable[[str, CommandLine, Files], Iterable[Diagnostic]]

MAX_SHAPES: Final = 200  # that are checked, of one submit file
MAX_MISSING: Final = 100  # files that are named
_FREE: Final = re.compile(rf"{FREE_TEXT}|input|transfer_input_files|initial_?dir")
_READS_A_FILE: Final = r"(?i)\s*(?:include\b|queue\b.*\bfrom\b)"
_STAYS_OUT: Final = range(3)  # the exit codes with which DAGMan's job leaves the queue
_FROM_UNSET: Final = ("unset-macro", "misspelt", "not-checked")
_OF_A_COMMAND: Final = ("unused-command", "trailing-comment", "misspelt")


class DagLint:
    """`files` then has every file that the DAG took in."""

    def __init__(self, config: Config, lint_submit: LintSubmit) -> None:
        self.files, self._config, self._lint_submit = Files(), config, lint_submit
        self._missing = 0
        self._unused: dict[tuple[Place, str], Diagnostic | None] = {}  # None once some node uses it
        self._outputs: list[tuple[NodeFamily, str, list[str]]] = []

    def findings(self, path: str) -> Iterator[Diagnostic]:
        faults: list[Diagnostic] = []
        dags: list[Dag] = []
        try:
            dags += NestedDags(read_dag(path, self.files, faults=faults), faults).sizes
        except TooManyFaults as error:
            faults.append(coded("not-checked", error.diagnostic, "mend them"))
        yield from map(_as_finding, faults)
        for dag in dags[::-1]:
            yield from self._of_dag(dag)
        yield from filter(None, self._unused.values())
        yield from self._shared_outputs()

    def _of_dag(self, dag: Dag) -> Iterator[Diagnostic]:
        try:
            dag.refuse_cycle()
        except InputError as error:
            yield _as_finding(error.diagnostic)
        try:
            settings = DagmanSettings.of(dag, self._config)
        except InputError as error:
            yield _as_finding(error.diagnostic)
            settings = DagmanSettings.of(evolve(dag, config_file=None), self._config)
        yield from (
            coded(each.code if each.code in CODES else "not-checked", each, "look at the file")
            for each in dag.warnings
        )
        yield from _categories(dag)
        special = [
            node for node in dag.nodes if node.scripts or node.abort_on or node.type is NodeType.SUBDAG
        ]
        yield from self._scripts(dag, special)
        for node in special:
            yield from _restarts(node)
            if node.type is NodeType.SUBDAG and node.submits:
                yield from self._absent(dag, [node])
        for family in families_of(NodeJobs(dag, self._config, "user", "/home/user"), settings):
            if family.fault and family.fault.diagnostic.code == "dag-missing-file":
                yield from self._absent(dag, family.nodes)
            else:
                yield from self._of_family(family)

    # Files

    def _may_name_one(self) -> bool:
        self._missing += 1
        return self._missing <= MAX_MISSING

    def _absent(self, dag: Dag, nodes: list[DagNode]) -> Iterator[Diagnostic]:
        """A PRE script may write its node's file, and earlier nodes often write a sub-DAG."""
        node = next((node for node in nodes if not node.script("PRE")), nodes[0])
        path = dag.find(node.file, node.directory)
        if dag.files.text(path) is None and self._may_name_one():
            if node.script("PRE") or (node.type is NodeType.SUBDAG and node.parents):
                message = f"there is no file {path} yet, so node {node.name} is not checked"
                yield finding(
                    "not-checked", node.location, message, "see that it is written before the node runs"
                )
            else:
                yield finding(
                    "dag-missing-file", node.location, f"there is no file {path}{_for(nodes, node)}"
                )

    def _scripts(self, dag: Dag, nodes: list[DagNode]) -> Iterator[Diagnostic]:
        named = {
            (script.words[0], node.directory): script
            for node in reversed(nodes)
            if node.scripts and not node.is_done
            for script in node.scripts.values()
        }
        for (name, directory), script in named.items():
            paths = [os.path.join(folder, name) for folder in dag.folders_at(directory)]
            path, place = next(filter(os.path.isfile, paths), None), location(script.place)
            if (path and os.access(path, os.X_OK)) or not self._may_name_one():
                continue
            if path:
                yield finding(
                    "dag-missing-file", place, f"the script {path} is not executable", f"chmod +x {path}"
                )
            else:  # an installed program may well be on the access point
                yield finding(
                    "not-checked" if os.path.isabs(name) else "dag-missing-file",
                    place,
                    f"there is no script {paths[0]}",
                )

    # Submit files

    def _of_family(self, family: NodeFamily) -> Iterator[Diagnostic]:
        first, unset = family.nodes[0], family.unset() if family.form else {}
        for name, at in unset.items():
            message = f"nothing sets {name}{_for(family.nodes, first)}, so $({name}) is empty"
            yield placed(first, finding("dag-unset-variable", at, message))
        lines = {(at.location.file, at.location.line) for at in unset.values()}
        shapes = family.shapes(_is_free)
        for nodes in shapes[:MAX_SHAPES]:
            for found in self._as_submit_file(family, nodes[0]):
                place = found.location or Location("")
                if not (found.code in _FROM_UNSET and (place.file, place.line) in lines):
                    note = Diagnostic(_for(nodes, nodes[0]).strip(), nodes[0].location, "note")
                    yield placed(nodes[0], evolve(found, notes=(*found.notes, note)))
        if len(shapes) > MAX_SHAPES:
            message = f"these nodes ask for {len(shapes):,} different things, and {MAX_SHAPES} are checked"
            yield finding("not-checked", first.location, message, "`matchmaker why` tries all against a pool")
        if family.form and not family.fault:
            self._note_variables(family)
        with suppress(InputError):  # a macro that cannot be expanded, of which a shape has told
            self._outputs += [(family, *each) for each in family.outputs()] if family.form else ()

    def _as_submit_file(self, family: NodeFamily, node: DagNode) -> Iterator[Diagnostic]:
        """Lint takes the lines at fault out of its texts, so each shape gets its own."""
        dag = family.jobs.dag
        try:
            path, given = node_source(dag, node, family.variables(node))
            text = dag.files.text(path) if given.description is None else given.description
            files = Files({f"text:{path}": text})
            found = list(self._lint_submit(path, evolve(given, description=None), files))
            if (node.parents or node.script("PRE")) and None in files.answers.values():
                found = list(map(_perhaps_written_later, found))
        except InputError as error:
            found = [_as_finding(evolve(error.diagnostic, location=node.location))]
        own = {each.place[:2] for each in node.variables() if each.place}
        for each in found:
            at = each.location or Location("")
            is_of_vars = (at.file, at.line) in own and each.code in _OF_A_COMMAND
            if at.file != BY_DAGMAN and not is_of_vars:
                # Steps of a workflow often need next to no disk, so a small number may well be meant.
                is_small_disk = each.code == "size-unit" and "request_disk" in fold(at.source)
                yield evolve(each, severity="note") if is_small_disk else each

    def _note_variables(self, family: NodeFamily) -> None:
        """A line for ALL_NODES is in order if any of them uses the variable."""
        assert family.form
        form, used, first = family.form, family.used(), family.nodes[0]
        for variable in first.variables():
            assert variable.place
            key, at = fold(variable.name), variable.definition().location
            macro, given = form.batch.table[key], form.reader.given.values()
            if key not in form.read_early and not any(macro.definition is each for each in given):
                message = f"the submit file sets {variable.name} itself, so this value is lost"
                found = finding("dag-unused-variable", at, message, f"write APPEND before {variable.name}")
            elif key not in used:
                message = f"the submit file does not use {variable.name}{did_you_mean(key, family.unset())}"
                found = finding("dag-unused-variable", at, message)
            else:
                self._unused[variable.place, key] = None
                continue
            self._unused.setdefault((variable.place, key), found)

    def _shared_outputs(self) -> Iterator[Diagnostic]:
        columns = [paths for _, _, paths in self._outputs]
        if len(set(chain.from_iterable(columns))) == sum(map(len, columns)):
            return
        writers: dict[str, DagNode] = {}
        for family, key, paths in self._outputs:
            assert family.form
            clashes = [
                (node, path)
                for node, path in zip(family.nodes, paths, strict=True)
                if path
                and not path.startswith("/dev/")
                and "$$" not in path
                and writers.setdefault(path, node) is not node
            ]
            if clashes:
                (node, path), more = clashes[0], len(clashes) - 1
                others = f"; {many(more, 'more node')} of this file also write over another's" if more else ""
                message = f"nodes {writers[path].name} and {node.name} both write {path}{others}"
                yield placed(
                    node,
                    finding("dag-same-output", family.form.batch.table[key].definition.location, message),
                )


def _as_finding(fault: Diagnostic) -> Diagnostic:
    return coded(fault.code if fault.code in CODES else "refused", fault)


def _perhaps_written_later(found: Diagnostic) -> Diagnostic:
    """For a node that comes after something, and whose submit file reads a file that is absent."""
    if found.code == "refused" and found.location and re.match(_READS_A_FILE, found.location.source):
        return coded("not-checked", found, "see that it is written before the node runs")
    return found


def _for(nodes: list[DagNode], named: DagNode) -> str:
    return f" for node {named.name}" + (f" and {len(nodes) - 1:,} more" if len(nodes) > 1 else "")


def _is_free(key: str, value: str) -> bool:
    return bool(_FREE.fullmatch(key) or (key.startswith("my.") and re.fullmatch(r'"[^"]*"', value)))


def _categories(dag: Dag) -> Iterator[Diagnostic]:
    counts = Counter([node.category for node in dag.nodes if node.category])
    unlimited = [name for name in counts if name not in dag.max_jobs]
    for name, (most, place) in dag.max_jobs.items():
        if name not in counts:
            message = f"no node is in the category {name}{did_you_mean(name, unlimited[:MAX_MISSING])}"
            yield finding("dag-category", location(place), message)
        elif most == 0:
            message = f"the {many(counts[name], 'node')} of {name} can never be submitted"
            yield finding("dag-category", location(place), message, "allow at least 1")


def _restarts(node: DagNode) -> Iterator[Diagnostic]:
    if node.abort_on:
        status, returned = node.abort_on
        if (code := (status if returned is None else returned) % 256) not in _STAYS_OUT:
            message = f"if {node.name} aborts the DAG, DAGMan exits with {code} and is started again"
            yield finding("dag-restarts", node.location, message)
