"""Adding up a run's rows into its summary, while it is played or from where it is stored."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, islice
from operator import itemgetter
from os import PathLike
from typing import Any, Final

from attrs import Factory, define, evolve

from classad.diagnostics import Diagnostic, Location
from matchmaker.output.sqlite import Row, SqlTable
from matchmaker.runs import schema
from matchmaker.runs.reading import open_run
from matchmaker.runs.summary.capacity import CapacityTally
from matchmaker.runs.summary.dags import dag_summaries
from matchmaker.runs.summary.figures import Expectation, Party, Summary, TraceSummary, Waits

NO_GROUP: Final = "<none>"
_AT_ONCE: Final = 10_000  # rows
_is_of_a_group: Final = itemgetter(schema.SAMPLES.names.index("is_group"))


@define
class _Cell:
    """The jobs of one owner, group and size."""

    statuses: Counter[str] = Factory(Counter)
    failed: int = 0
    waits: array[int] = Factory(lambda: array("q"))
    never_started: int = 0
    unfinished: array[int] = Factory(lambda: array("q"))  # those of the waits that have not ended
    work: int = 0
    evictions: int = 0
    work_lost: int = 0


class Tally:
    def __init__(self, until: int, seed: int) -> None:
        self._until, self._seed = until, seed
        self._cells: defaultdict[tuple[str, str, int], _Cell] = defaultdict(_Cell)
        self._capacity = CapacityTally(until)
        self._quotas: defaultdict[str, list[float]] = defaultdict(list)
        self._refusals: Counter[str] = Counter()
        self._traces: dict[int, TraceSummary] = {}
        self._dags: list[Row] = []
        self._steps: list[Row] = []
        self._warnings: list[Diagnostic] = []
        self._expectations: list[Expectation] = []

    def add(self, rows: Mapping[SqlTable, Iterable[Row]]) -> None:
        for table, some in rows.items():
            if table in _ADDERS:
                _ADDERS[table](self, some)

    def _add_jobs(self, rows: Iterable[Row]) -> None:
        cells = self._cells
        for _, _, _, owner, _, group, cpus, _, _, _, submitted, started, ended, _, status, exit_code in rows:
            cell = cells[owner, group, cpus]
            cell.statuses[status] += 1
            if exit_code:
                cell.failed += 1
            if started is not None:
                cell.waits.append(started - submitted)
                continue
            cell.never_started += 1
            cell.waits.append((self._until if ended is None else ended) - submitted)
            if ended is None:
                cell.unfinished.append(cell.waits[-1])

    def _add_attempts(self, rows: Iterable[Row]) -> None:
        cells, rest = self._cells, iter(rows)
        while some := list(islice(rest, _AT_ONCE)):
            self._capacity.add_attempts(some)
            for _, _, _, owner, _, group, asked, _, _, cpus, _, _, started, ended, outcome, exit_code in some:
                cell, work = cells[owner, group, asked], cpus * (ended - started)
                cell.work += work
                if outcome != "terminated" and outcome != "running":
                    cell.work_lost += work
                    cell.evictions += exit_code is None

    def _add_samples(self, rows: Iterable[Row]) -> None:
        for _, name, *_, quota in filter(_is_of_a_group, rows):
            self._quotas[name.lower()].append(quota)

    def _add_refusals(self, rows: Iterable[Row]) -> None:
        self._refusals.update(f"{file}: {reason}" for *_, file, reason in rows)

    def _add_trace_counts(self, rows: Iterable[Row]) -> None:
        for number, file, fate, cause, count in rows:
            trace = self._traces.setdefault(number, TraceSummary(file, 0, {}, {}))
            if fate == "played":
                self._traces[number] = evolve(trace, played=count)
            else:
                (trace.skipped if fate == "skipped" else trace.not_played)[cause] = count

    def _add_warnings(self, rows: Iterable[Row]) -> None:
        for _, code, message, file, line, fix in rows:
            place = Location(file, line) if file else None
            warning = Diagnostic(message, place, "note" if code == "assumed" else "warning", code, fix)
            if warning not in self._warnings:
                self._warnings.append(warning)

    def _add_expectations(self, rows: Iterable[Row]) -> None:
        for t, file, line, name, holds, found, details in rows:
            self._expectations.append(Expectation(t, file, line, name, bool(holds), found, details))

    def summary(self) -> Summary:
        pool = _party("all", list(self._cells.values()))
        groups = self._parties(1) if any(group for _, group, _ in self._cells) else ()
        statuses = sum((cell.statuses for cell in self._cells.values()), Counter())
        capacity = self._capacity.had[0]
        return Summary(
            until=self._until,
            seed=self._seed,
            machines=len(self._capacity.machines),
            capacity=capacity,
            utilisation=pool.work / capacity if capacity else 0.0,
            pool=pool,
            statuses=dict(sorted(statuses.items())),
            users=self._parties(0),
            groups=tuple(map(self._with_quota, groups)),
            sizes=self._parties(2),
            refusals=dict(self._refusals),
            traces=tuple(self._traces.values()),
            warnings=tuple(self._warnings),
            expectations=tuple(self._expectations),
            resources=self._capacity.resources(),
            drains=self._capacity.drain_cost(),
            dags=dag_summaries(self._dags, self._steps, self._until),
        )

    def _parties(self, part_of_key: int) -> tuple[Party, ...]:
        cells: defaultdict[Any, list[_Cell]] = defaultdict(list)
        for key, cell in self._cells.items():
            cells[key[part_of_key]].append(cell)
        return tuple(_party(str(name) or NO_GROUP, cells[name]) for name in sorted(cells))

    def _with_quota(self, group: Party) -> Party:
        quotas = self._quotas.get(group.name.lower())
        return evolve(group, quota=sum(quotas) / len(quotas)) if quotas else group


_ADDERS: Final[dict[SqlTable, Callable[[Tally, Iterable[Row]], None]]] = {
    schema.MACHINE_EVENTS: lambda tally, rows: tally._capacity.add_machines(rows),
    schema.DRAIN_EVENTS: lambda tally, rows: tally._capacity.add_drains(rows),
    schema.IDLE_SAMPLES: lambda tally, rows: tally._capacity.add_idle(rows),
    schema.DAGS: lambda tally, rows: tally._dags.extend(rows),
    schema.CRITICAL_PATHS: lambda tally, rows: tally._steps.extend(rows),
    schema.JOBS: Tally._add_jobs,
    schema.ATTEMPTS: Tally._add_attempts,
    schema.SAMPLES: Tally._add_samples,
    schema.REFUSALS: Tally._add_refusals,
    schema.TRACE_COUNTS: Tally._add_trace_counts,
    schema.WARNINGS: Tally._add_warnings,
    schema.EXPECTATIONS: Tally._add_expectations,
}


def summary_of(folder: str | PathLike[str]) -> Summary:
    """The summary of a stored run: the same as `simulate` gave."""
    with open_run(folder) as run, run.decoding():
        tally = Tally(run.until, run.seed)
        tally.add({table: run.rows(table) for table in _ADDERS})
        return tally.summary()


def _party(name: str, cells: list[_Cell]) -> Party:
    jobs = sum(cell.statuses.total() for cell in cells)
    return Party(
        name=name,
        jobs=jobs,
        completed=sum(cell.statuses["completed"] for cell in cells),
        failed=sum(cell.failed for cell in cells),
        never_started=sum(cell.never_started for cell in cells),
        waits=_waits(cells),
        work=sum(cell.work for cell in cells),
        evictions=sum(cell.evictions for cell in cells),
        work_lost=sum(cell.work_lost for cell in cells),
    )


def _waits(cells: list[_Cell]) -> Waits | None:
    waits = sorted(chain.from_iterable(cell.waits for cell in cells))
    if not waits:
        return None
    unfinished = [wait for cell in cells for wait in cell.unfinished]
    spans = _percentile(waits, 50), _percentile(waits, 95), waits[-1]
    return Waits(sum(waits) / len(waits), *spans, len(unfinished), min(unfinished, default=None))


def _percentile(ordered: list[int], percent: int) -> int:
    """By nearest rank, so it is a wait that some job had."""
    return ordered[(len(ordered) * percent - 1) // 100]
