"""condor_q: which jobs, in which view, with the summary under them."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise, starmap
from operator import lt
from typing import Any, Final, NamedTuple

from classad.ad import Ad
from classad.diagnostics import Diagnostic, InputError, did_you_mean
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import unparse_old
from classad.values import UNDEFINED, as_int, as_str, to_bytes
from classad.vocabulary import (
    HELD,
    IDLE,
    ON_A_SLOT,
    RUNNING,
    SCHEDULER,
    SUSPENDED,
    TRANSFERRING_OUTPUT,
    names_schedd,
    parse_job_id,
)
from matchmaker.listing import batches, jobs, queue_views
from matchmaker.listing.masks import Cells, Mask, MaskLayout, each
from matchmaker.listing.printf import LAST_DATE, bytewise
from matchmaker.listing.renderers import RENDERERS
from matchmaker.listing.request import ListingRequest, ListingSource, Page
from matchmaker.listing.table import AdTable, any_of, equals, expression, joined, named, read_by
from matchmaker.listing.whole import kept, whole_ads

_STATUSES: Final = {"run": ON_A_SLOT, "idle": [IDLE], "hold": [HELD], "hold-codes": [HELD]}
_COUNTED: Final = dict(enumerate(["Idle", "Running", "Removed", "Completed", "Held"], 1))
# A file has no totals for all users, and the real tool leaves their columns blank.
_SUMMARY: Final = (
    "Total for query: {Jobs} jobs; {Completed} completed, {Removed} removed, {Idle} idle, "
    "{Running} running, {Held} held, {Suspended} suspended" + " " * 51 + "\n"
)
_LIVE_TITLE: Final = "Schedd: submit.example.org : <192.0.2.1:9618?..."


class QueueChoice(NamedTuple):
    """The options that only condor_q has."""

    only: str = ""  # run, idle, hold or hold-codes
    hold_codes: Sequence[tuple[int, int | None]] = ()  # with their subcodes
    batch: bool | None = None  # None for the default, which depends on the rest
    dag: bool = False
    totals: bool = False
    time: str = "current"  # or cumulative, or cpu
    submitters: Sequence[str] = ()
    schedds: Sequence[str] | None = None  # list each of these by itself, or each of all if none is named
    all_users: bool = False  # of a live pool, which else shows the asker's own jobs unless others are named


def _view_name(request: ListingRequest, choice: QueueChoice) -> str:
    if choice.totals or request.layout or request.whole:
        return "totals"
    if choice.batch or (choice.batch is None and not choice.only):
        return "batch"
    return choice.only if "hold" in choice.only else "dag" if choice.dag else choice.only or "jobs"


def _constraints(request: ListingRequest, choice: QueueChoice, with_nodes: bool) -> list[Expr]:
    ids = [found for name in request.names if with_nodes and (found := parse_job_id(name))]
    template = 'DAGManJobId == {0} || int(split(JobBatchId, ".")[0]) =?= {0}'
    others = [parse(template.format(cluster)) for cluster, proc in ids if not proc]
    submitter = nodes.Elvis(nodes.Reference("AccountingGroup"), nodes.Reference("Owner"))
    others += [nodes.Binary("==", submitter, name.partition("@")[0]) for name in choice.submitters]
    codes = [
        joined(
            "&&",
            [equals("HoldReasonCode", code)] + ([] if sub is None else [equals("HoldReasonSubCode", sub)]),
        )
        for code, sub in choice.hold_codes
    ]
    statuses = [equals("JobStatus", status) for status in _STATUSES.get(choice.only, ())]
    return any_of(statuses) + any_of(codes) + jobs.constraints(request, *others)


def list_queue(source: ListingSource, request: ListingRequest, choice: QueueChoice) -> Page:
    name = _view_name(request, choice)
    layout = queue_views.view(name, choice.time)
    if request.layout and choice.totals:
        layout = MaskLayout(title=False, summary=request.layout.mask)
    elif request.layout:
        layout = request.layout
    elif request.width and not (name.startswith("hold") and choice.batch is not True):
        layout.mask.limit = request.width - 1
    constraints = _constraints(request, choice, name == "batch" or choice.dag)
    is_own = bool(source.asker) and not (choice.all_users or choice.submitters or request.names)
    constraints += [equals("Owner", source.asker)] if is_own else []
    needs = [*constraints, *read_by(layout.mask), *map(expression, layout.group_by), *kept(request)]
    needs += named("clusterid procid jobstatus jobuniverse")
    needs += named(f"{batches.NEEDS} dagnodename") if name == "batch" or choice.dag else []
    needs += [] if choice.schedds is None else named("globaljobid")
    whole = request.whole and not (request.attributes or choice.totals)
    everything = AdTable.load(source, None if whole else needs)
    queues = (
        {_LIVE_TITLE if source.asker else f"Jobads: {source.name}": everything}
        if choice.schedds is None
        else _queues(everything, choice.schedds)
    )
    tables, notes = {}, everything.misspellings(request.constraints, source)
    for title, queue in queues.items():
        tables[title], repeats = _by_id(queue.where(constraints, request.limit))
        notes = repeats + notes
    if request.whole and choice.totals:
        counters = [_counters(table) for table in tables.values()]
        return whole_ads(counters, ListingRequest(whole=request.whole), "q")._replace(notes=notes)
    if request.whole:
        return whole_ads([ad for table in tables.values() for ad in table.ads], request, "q")._replace(
            notes=notes
        )
    pages = []
    for title, table in tables.items():
        rows, states = _rows(table, layout, name, request, choice)
        head = _title(title, table if len(table) else queues[title]) if layout.title else ""
        head += layout.mask.heading() if layout.heading else ""
        foot = "" if layout.summary is None else _summary(table, layout.summary, choice.totals)
        if source.asker and layout.summary and not layout.summary.columns:
            own = {source.asker: everything.where([equals("Owner", source.asker)])} if is_own else {}
            foot = foot.rstrip() + " \n" + _wider_totals(own | {"all users": everything})
        pages.append(Page(head, rows, foot, states, notes))
    return pages[0] if len(pages) == 1 else _one_after_another(pages)


def _queues(table: AdTable, wanted: Sequence[str]) -> dict[str, AdTable]:
    """By title."""
    rows = defaultdict(list)
    for row, job in enumerate(table["globaljobid"]):
        rows[as_str(job).partition("#")[0]].append(row)
    for typed in wanted:
        if rows and not any(names_schedd(typed, schedd) for schedd in rows):
            raise InputError(f"no job is of a schedd named {typed}{did_you_mean(typed, rows)}")
    shown = [
        schedd
        for schedd in sorted(rows)
        if not wanted or any(names_schedd(typed, schedd) for typed in wanted)
    ]
    return {f"Schedd: {schedd}": table.take(rows[schedd]) for schedd in shown or wanted or [""]}


def _one_after_another(pages: Sequence[Page]) -> Page:
    rows: list[str] = []
    states: list[object] = []
    for page in pages:
        own = list(page.rows)
        rows += [page.head, *own, page.foot]
        states += [None, *(page.states or [None] * len(own)), None]
    return Page("", rows, "", states, pages[0].notes)


def _by_id(table: AdTable) -> tuple[AdTable, list[Diagnostic]]:
    """In order of id, and each id once. Ads with none come last."""
    clusters, procs = table["clusterid"], table["procid"]
    if {*map(type, clusters), *map(type, procs)} != {int}:
        clusters = [as_int(cluster, 2**31) for cluster in clusters]
        procs = list(map(as_int, procs, range(len(procs))))
    ids = list(zip(clusters, procs, strict=True))
    if all(starmap(lt, pairwise(ids))):
        return table, []
    first = dict(zip(reversed(ids), reversed(range(len(ids))), strict=True))
    repeats = (
        f"left out {len(ids) - len(first)} ads with the id of an earlier one; list each schedd by itself"
    )
    notes = [Diagnostic(repeats, severity="warning")] if len(first) < len(ids) else []
    return table.take(first[job] for job in sorted(first)), notes


def _title(title: str, table: AdTable) -> str:
    stamp = next(filter(None, map(as_int, table["servertime"])), 0) or table.clock()
    moment = time.strftime("%m/%d/%y %H:%M:%S", time.localtime(min(max(0, stamp), LAST_DATE)))
    return f"\n\n-- {title} @ {moment}\n"


def _counters(table: AdTable) -> Ad:
    """The ad that a SUMMARY section reads."""
    counts = {kind + word: 0 for kind in ("", "Scheduler") for word in ("Jobs", *_COUNTED.values())}
    counts["Suspended"] = 0
    pairs = zip(table["jobuniverse"], table["jobstatus"], table["procid"], strict=True)
    for (universe, status), count in Counter(pair[:2] for pair in pairs if pair[2] is not UNDEFINED).items():
        kind = "Scheduler" if universe == SCHEDULER else ""
        word = (
            "Suspended"
            if status == SUSPENDED
            else _COUNTED.get(RUNNING if status == TRANSFERRING_OUTPUT else status)
        )
        if word and kind + word in counts:
            counts[kind + word] += count
            counts[kind + "Jobs"] += count
    return Ad.of({**counts, "MyType": "Summary"})


def _summary(table: AdTable, mask: Mask, alone: bool) -> str:
    counters = _counters(table)
    if mask.columns:
        text = mask.rows(AdTable([counters], table.clock).fill(mask))[0]
    else:
        text = _SUMMARY.format_map(dict(counters.spelt_items()))
    return mask.heading() + ("" if alone else "\n") + text + "\n"


def _wider_totals(tables: dict[str, AdTable]) -> str:
    lines = [_SUMMARY.format_map(dict(_counters(table).spelt_items())).rstrip() for table in tables.values()]
    return (
        " \n".join(line.replace("query", whose, 1) for line, whose in zip(lines, tables, strict=True))
        + "\n\n"
    )


def _rows(
    table: AdTable, layout: MaskLayout, name: str, request: ListingRequest, choice: QueueChoice
) -> tuple[list[str], Cells]:
    mask, states = layout.mask, []
    if not mask.columns:
        return [], []
    if name == "batch":
        some = any((parse_job_id(word) or (0, None))[1] is not None for word in request.names)
        if choice.dag:
            mask.columns[0].renderer = RENDERERS["DAG_OWNER"]
        cells = batches.batch_cells(table, mask, bool(some or request.constraints or choice.only))
    else:
        table, depths = _ordered(table, layout, choice.dag)
        cells = table.fill(mask)
        mask.fit(cells)
        if name == "hold-codes":
            cells = _count_holds(cells)
        elif not request.layout:
            states = table["jobstatus"]
            _widen_and_indent(mask, cells, depths, choice)
    rows = mask.rows(cells)
    if request.wide or not (request.layout or request.width):
        rows = [row.rstrip(" \t\n") + "\n" if row.endswith("\n") else row for row in rows]
    return rows, states


def _ordered(table: AdTable, layout: MaskLayout, dag: bool) -> tuple[AdTable, list[int | None]]:
    """With `dag`, each DAG's nodes follow it, and the list gives the depth of each job that is a node."""
    if layout.group_by:
        texts = [each(unparse_old, table.values(expression(key))) for key in layout.group_by]
        keys = [to_bytes("\n".join(row) + "\n") for row in zip(*texts, strict=True)]
        return table.take(sorted(range(len(table)), key=keys.__getitem__)), []
    if not dag:
        return table, []
    family = [cluster for top in batches.clusters(table, True) for cluster in top.family()]
    depths = {row: cluster.generation for cluster in family if cluster.dag for row in cluster.rows}
    led = {cluster.rows[0]: cluster for cluster in family if not cluster.generation}
    order: dict[int, None] = {}
    for row in range(len(table)):  # of a node with several jobs, only the first goes beneath its DAG
        order |= dict.fromkeys([cluster.rows[0] for cluster in led[row].family()] if row in led else [row])
    return table.take(order), list(map(depths.get, order))


def _count_holds(cells: list[Cells]) -> list[Cells]:
    """One row for each code and subcode: its oldest job, with the number of them."""
    rows: list[list[Any]] = []
    for (code, _), group in groupby(zip(*cells, strict=True), lambda row: (row[1], row[2] or 0)):
        alike = list(group)
        rows += map(list, alike) if code is None else [[*alike[0][:3], len(alike), *alike[0][4:]]]
    return [[row[index] for row in rows] for index in range(len(cells))]


def _widen_and_indent(mask: Mask, cells: list[Cells], depths: list[int | None], choice: QueueChoice) -> None:
    """The id, owner and size columns widen together, once an id or a name is too long for its own."""
    owner = mask.columns[2]
    lengths = each(lambda name: len(bytewise(name or "")), cells[2])
    longest = max(lengths, default=0)
    for length, depth in zip(lengths, depths, strict=False):
        longest = longest if depth is None else max(longest, length + 2 + max(1, depth))
    cluster, proc = (max(filter(None, own), default=0) for own in cells[:2])
    room = 17 if mask.limit else 14
    if cluster >= 9999 or proc >= 999 or (longest > 14 and choice.time != "cpu"):
        for column, digits, extra in (
            (mask.columns[0], len(str(cluster)), 1),
            (mask.columns[1], len(str(proc)), 0),
        ):
            if column.form and digits > column.form.width:
                column.form, column.width = column.form._replace(width=digits), digits + extra
        if mask.limit:
            owner.width = max(owner.width, min(longest, mask.limit - 65 + 3 * choice.dag))
        room = owner.width
        for column, own in zip(mask.columns, cells, strict=True):
            if column.heading == "SIZE":
                column.width = max(column.width, len(f"{max(filter(None, own), default=0):.1f}"))
    for row, depth in enumerate(depths):
        if depth is not None:
            cells[2][row] = bytewise(f"{' ' * depth}|-{cells[2][row] or ''}")[:room]
