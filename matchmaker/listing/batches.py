"""condor_q's batch view: a row for each DAG, each batch name of an owner, and each other cluster."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, Final

from attrs import Factory, define

from classad.values import UNDEFINED, as_int, as_str
from classad.vocabulary import HELD, IDLE, RUNNING, SCHEDULER, SUSPENDED, TRANSFERRING_OUTPUT
from matchmaker.listing.masks import Cells, Mask
from matchmaker.listing.printf import bytewise
from matchmaker.listing.table import AdTable

NEEDS: Final = (
    "dagmanjobid jobuniverse jobbatchname owner dag_nodestotal totalsubmitprocs dag_nodesdone "
    "jobmaterializenextprocid"
)


def dag_of(value: Any) -> int:
    """The cluster of the DAGMan job that a `DAGManJobId` names, or 0."""
    found = re.match(r"([0-9]{1,18})(\.|$)", as_str(value))
    return max(0, value) if type(value) is int else int(found[1]) if found else 0


@define
class ClusterRow:
    number: int
    rows: range
    dag: int  # of which this is a node
    is_dag: bool
    size: int | None  # jobs submitted, or a DAG's nodes
    done: int
    batch: tuple[str, str] | None
    generation: int = 0
    children: list[ClusterRow] = Factory(list)

    def family(self) -> Iterator[ClusterRow]:
        pending = [self]
        while pending:
            yield (cluster := pending.pop())
            pending += reversed(cluster.children)


def clusters(table: AdTable, partial: bool) -> list[ClusterRow]:
    """Those that are under no DAG in the table. With `partial` clusters, absent jobs may not be done."""
    numbers, procs = table["clusterid"], table["procid"]
    spans = [list(rows) for _, rows in groupby(range(len(table)), numbers.__getitem__)]
    firsts = table.take(rows[0] for rows in spans)
    parents: dict[int, ClusterRow] = {}
    top: list[ClusterRow] = []
    for rows, dag, universe, name, owner, nodes, submitted, nodes_done, made in zip(
        spans, *firsts.columns(NEEDS), strict=True
    ):
        size = as_int(submitted if nodes is UNDEFINED else nodes)
        is_dag, parent = universe == SCHEDULER, parents.get(dag_of(dag))
        done = as_int(nodes_done) if is_dag else 0 if partial else as_int(made, size) - len(rows)
        batch = (name, as_str(owner)) if type(name) is str and not dag_of(dag) else None
        span = range(rows[0], rows[-1] + 1)
        cluster = ClusterRow(as_int(numbers[rows[0]]), span, dag_of(dag), is_dag, size or None, done, batch)
        cluster.generation = parent.generation + 1 if parent else 0
        (parent.children if parent else top).append(cluster)
        if procs[rows[0]] == 0:
            parents[cluster.number] = cluster
    return top


def _batches(top: Sequence[ClusterRow]) -> list[list[ClusterRow]]:
    """A DAG never joins an earlier batch of its name, though later clusters may join the DAG."""
    batches: list[list[ClusterRow]] = []
    named: dict[tuple[str, str], list[ClusterRow]] = {}
    for cluster in top:
        if cluster.batch in named and not cluster.is_dag:
            named[cluster.batch] += cluster.family()
        else:
            batches.append(list(cluster.family()))
            if cluster.batch:
                named.setdefault(cluster.batch, batches[-1])
    return batches


def _counts(batch: Sequence[ClusterRow], statuses: Cells) -> list[int | None]:
    jobs: Counter[Any] = Counter()
    for cluster in batch:
        jobs.update(statuses[cluster.rows.start + cluster.is_dag : cluster.rows.stop])
    counted = [cluster for cluster in batch if cluster.is_dag or not cluster.dag]
    known = all(cluster.is_dag or cluster.size for cluster in counted)
    counts = [
        known * sum(cluster.done for cluster in counted),
        jobs[RUNNING] + jobs[TRANSFERRING_OUTPUT],
        jobs[IDLE] + jobs[SUSPENDED],
        jobs[HELD],
        known * sum(cluster.size or 0 for cluster in counted),
    ]
    return [count if count > 0 else None for count in counts]


def _ids(batch: Sequence[ClusterRow], procs: Cells) -> str:
    ends = [
        (cluster.number, as_int(procs[row]))
        for cluster in batch
        if not cluster.is_dag
        for row in (cluster.rows[0], cluster.rows[-1])
    ]
    (first, low), (last, high) = min(ends, default=(0, 0)), max(ends, default=(0, 0))
    if first != last:
        return f"{first}.{low} ... {last}.{high}"
    return f"{first}.{low}" if low == high else f"{first}.{low}-{high}"


def batch_cells(table: AdTable, mask: Mask, partial: bool) -> list[Cells]:
    """The cells of the batch view, whose mask is adjusted to them."""
    if not len(table):
        mask.columns[1].width = 12
        return table.fill(mask)
    batches = _batches(clusters(table, partial))
    firsts = table.take(batch[0].rows[0] for batch in batches)
    owners, names, dates = (firsts.cells(column) for column in mask.columns[:3])
    names = [
        f"ID: {batch[0].number}" if name is None else name for batch, name in zip(batches, names, strict=True)
    ]
    counts = [
        list(own) for own in zip(*[_counts(batch, table["jobstatus"]) for batch in batches], strict=True)
    ]
    cells = [owners, names, dates, *counts, [_ids(batch, table["procid"]) for batch in batches]]
    mask.fit(cells)
    _size_names(mask, *[max(len(bytewise(text or "")) for text in own) for own in (owners, names, cells[-1])])
    if not any(counts[3]):
        del mask.columns[6], cells[6]
    return cells


def _size_names(mask: Mask, owner: int, name: int, ids: int) -> None:
    longest = max(owner, mask.columns[0].width)
    if mask.limit and owner + name + ids > (room := mask.limit - 49):
        owner, name = _shares(room, owner, name, ids)
    mask.columns[0].width, mask.columns[1].width = max(8, owner) if owner < longest else owner, max(10, name)
    mask.columns[0].grows, mask.columns[0].truncates = False, True


def _shares(room: int, owner: int, name: int, ids: int) -> tuple[int, int]:
    """Owner, batch name and ids get 8, 10 and 9 characters, a third of the rest, and what others leave."""
    extra = int((room - 27) / 3)
    if extra < min(ids, 10) and owner + name - 2 * extra - 18 > 7:
        ids //= 2
    spare = max(0, extra + 9 - ids)
    for_owner, for_name = 8 + extra + spare // 2, 10 + extra + spare - spare // 2
    if for_name > name:
        for_owner = min(for_owner + for_name - name, owner)
    if for_owner > owner:
        for_name = min(for_name + for_owner - owner, name)
    return min(owner, for_owner), min(name, for_name)
