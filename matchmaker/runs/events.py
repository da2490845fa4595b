"""What happened in a stored run, in order of time, streamed."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, Final, TypeAlias

from attrs import frozen

from matchmaker.output.sqlite import Row, SqlTable, storable
from matchmaker.runs import schema
from matchmaker.runs.reading import StoredRun

Event: TypeAlias = dict[str, Any]

KINDS: Final = ("machine", "job", "slot", "refused", "warning")


@frozen
class EventFilter:
    """An event must pass each part that is given."""

    kinds: Sequence[str] = KINDS  # and names of job events, such as "held"
    jobs: Sequence[tuple[int, int | None]] = ()  # a cluster, and a proc or None for all
    slots: Sequence[str] = ()  # names of slots or machines, with shell wildcards
    since: int = 0
    until: int | None = None


def events(run: StoredRun, wanted: EventFilter = EventFilter()) -> Iterator[Event]:
    streams = [_job_events(run, wanted)]
    if not wanted.jobs:
        if "machine" in wanted.kinds:
            streams.insert(0, _plain(run, wanted, "machine", schema.MACHINE_EVENTS))
        if "slot" in wanted.kinds:
            streams.append(_slot_events(run, wanted))
        for kind, table in (("refused", schema.REFUSALS), ("warning", schema.WARNINGS)):
            if kind in wanted.kinds and not wanted.slots:
                streams.append(_plain(run, wanted, kind, table))
    with run.decoding():
        yield from heapq.merge(*streams, key=itemgetter("t"))


def _select(
    run: StoredRun, wanted: EventFilter, table: SqlTable, *more: Sequence[tuple[str, Row]]
) -> Iterator[Row]:
    """Each of `more` lists alternatives: some SQL and its values."""
    span: Sequence[tuple[str, Row]] = [
        ("t BETWEEN ? AND ?", (wanted.since, run.until if wanted.until is None else wanted.until))
    ]
    column = "machine" if "machine" in table.names else "slot"
    patterns = storable(pattern for name in wanted.slots for pattern in (name, f"*@{name}"))
    places = [(f"lower({column}) GLOB lower(?)", (pattern,)) for pattern in patterns]
    parts = [part for part in (span, places, *more) if part]
    where = " AND ".join(f"({' OR '.join(sql for sql, _ in part)})" for part in parts)
    return run.rows(table, where, [value for part in parts for _, values in part for value in values])


def _job_events(run: StoredRun, wanted: EventFilter) -> Iterator[Event]:
    names = (
        []
        if "job" in wanted.kinds
        else [("event = ?", (name,)) for name in wanted.kinds if name not in KINDS]
    )
    if "job" not in wanted.kinds and not names:
        return
    jobs = [("cluster = ? AND proc = coalesce(?, proc)", job) for job in wanted.jobs]
    for row in _select(run, wanted, schema.JOB_EVENTS, names, jobs):
        t, schedd, cluster, proc, name, slot, exit_code, reason, code, subcode = row
        event = {"t": t, "kind": "job", "job": f"{cluster}.{proc}", "event": name, "schedd": schedd}
        if slot:
            event["slot"] = slot
        if exit_code is not None:
            event["exit_code"] = exit_code
        if reason or code:
            event.update(reason=reason, code=code, subcode=subcode)
        yield event


def _slot_events(run: StoredRun, wanted: EventFilter) -> Iterator[Event]:
    paths: dict[int, list[Event]] = {}
    for path, _, state, activity, because, expression in run.rows(schema.SLOT_PATHS):
        step = {"state": state, "activity": activity, "because": because}
        paths.setdefault(path, []).append(step | {"expression": expression} if expression else step)
    for t, slot, path in _select(run, wanted, schema.SLOT_CHANGES):
        for step in paths[path]:
            yield {"t": t, "kind": "slot", "slot": slot, **step}


def _plain(run: StoredRun, wanted: EventFilter, kind: str, table: SqlTable) -> Iterator[Event]:
    for row in sorted(_select(run, wanted, table), key=itemgetter(0)):
        yield {"t": row[0], "kind": kind, **dict(zip(table.names, row, strict=True))}
