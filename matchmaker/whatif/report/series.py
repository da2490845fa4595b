"""What the charts show. SQLite adds it up, so a page does not grow with its run."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Final, TypeAlias

from matchmaker.runs import schema
from matchmaker.runs.reading import StoredRun
from matchmaker.runs.summary.tally import NO_GROUP

Series: TypeAlias = dict[str, list[float]]  # by name, a value for each step
Span: TypeAlias = tuple[str, int, int, str]  # a slot, from when, until when, and as what

STEPS: Final = 240


class RunSeries:
    """Time is cut into equal steps. Jobs are told apart by group, or else by user."""

    def __init__(self, run: StoredRun, until: int, by_group: bool, legend: Mapping[str, str]) -> None:
        """`legend` gives the name under which each group or user is drawn."""
        self._query, self._legend, self._end = run.database.execute, legend, run.until
        self._run = run
        self._party = "accounting_group" if by_group else "owner"
        self.step = max(1, -(-until // STEPS))
        self._steps = max(1, -(-run.until // self.step))

    def used(self, column: str = "cpus") -> Series:
        """By party, not yet under the legend's names."""
        return self._levels(
            f"SELECT {self._party} AS name, started AS t, {column} AS change FROM attempts"
            f" UNION ALL SELECT {self._party}, ended, -{column} FROM attempts"
        )

    def capacity(self, column: str = "cpus") -> list[float]:
        change = f"CASE event WHEN 'joined' THEN {column} ELSE -{column} END"
        return self._levels(f"SELECT '' AS name, t, {change} AS change FROM machine_events").get(NO_GROUP, [])

    def unused(self, column: str, amounts: Sequence[float]) -> Series:
        """By cause. Each step's exact amount is divided as in its samples, or in the last before."""
        samples: dict[int, Counter[str]] = defaultdict(Counter)
        at = schema.IDLE_SAMPLES.names.index(column)
        for row in self._run.rows(schema.IDLE_SAMPLES, f"{column} > 0"):
            samples[min(row[0] // self.step, self._steps - 1)][row[2]] += row[at]
        series: Series = defaultdict(lambda: [0.0] * self._steps)
        shares = next(iter(samples.values()), Counter())
        for index, amount in enumerate(amounts):
            shares = samples.get(index, shares)
            for cause, share in shares.items():
                series[cause][index] = amount * share / shares.total()
        return dict(series)

    def _levels(self, changes: str) -> Series:
        """The exact mean in each step, of levels that change at given times."""
        rows = self._query(
            f"SELECT name, t / :step AS i, sum(change), sum(change * (t % :step)) FROM ({changes})"
            " WHERE t < :end GROUP BY i, name",
            {"step": self.step, "end": self._end},
        )
        found: defaultdict[str, dict[int, tuple[int, int]]] = defaultdict(dict)
        for name, index, change, late in rows:
            found[name or NO_GROUP][index] = (change, late)
        series = {}
        for name, steps in found.items():
            pairs = [steps.get(index, (0, 0)) for index in range(self._steps)]
            levels = accumulate(change for change, _ in pairs)
            series[name] = [
                level - late / max(1, min(self.step, self._end - index * self.step))
                for index, (level, (_, late)) in enumerate(zip(levels, pairs, strict=True))
            ]
        return series

    def idle(self) -> Series:
        parties = dict(self._query(f"SELECT DISTINCT submitter, {self._party} FROM jobs"))
        sampled = self._sampled("idle", "NOT is_group").items()
        return self.merged([(parties.get(name) or NO_GROUP, values) for name, values in sampled])

    def quotas(self) -> Series:
        return {name.lower(): values for name, values in self._sampled("quota", "is_group").items()}

    def priorities(self) -> Series:
        """0 while a submitter has no sample."""
        return self._sampled("priority", "NOT is_group", "count(*)")

    def _sampled(self, column: str, where: str, count: str = "moments") -> Series:
        rows = self._query(
            f"SELECT name, i, total({column}) / {count} FROM (SELECT *, t / :step AS i FROM samples)"
            " JOIN (SELECT t / :step AS i, count(DISTINCT t) AS moments FROM samples GROUP BY i) USING (i)"
            f" WHERE {where} AND i < :steps GROUP BY i, name",
            {"step": self.step, "steps": self._steps},
        )
        series: Series = defaultdict(lambda: [0.0] * self._steps)
        for name, index, value in rows:
            series[name][index] = value
        return dict(series)

    def merged(self, series: Sequence[tuple[str, list[float]]]) -> Series:
        """Under the legend's names, and in its order."""
        alike: dict[str, list[list[float]]] = {name: [] for name in self._legend.values()}
        for name, values in series:
            alike.get(self._legend.get(name, ""), []).append(values)
        return {name: list(map(sum, zip(*some, strict=True))) for name, some in alike.items() if some}

    def started_within(self, waits: Sequence[float]) -> Series:
        """The percentage of jobs that started after at most each of these waits."""
        counts: Series = defaultdict(lambda: [0.0] * (len(waits) + 1))
        rows = f"SELECT {self._party}, started - submitted AS wait, count(*) FROM jobs GROUP BY wait, 1"
        for name, wait, count in self._query(rows):
            counts[name or NO_GROUP][-1 if wait is None else bisect_right(waits, wait - 0.5)] += count
        return {
            name: [100 * total / sum(some) for total in accumulate(some[:-1])]
            for name, some in self.merged(list(counts.items())).items()
        }

    def machines(self) -> list[str]:
        """Those that started the most jobs come first, and so does a black hole."""
        starts = dict(self._query("SELECT machine, count(*) FROM attempts GROUP BY machine"))
        names = [name for (name,) in self._query("SELECT DISTINCT machine FROM machine_events")]
        return sorted(names, key=lambda name: -starts.get(name, 0))

    def jobs_on(self, machine: str) -> list[tuple[Span, bool]]:
        """Each run of a job, and whether it ended badly."""
        rows = self._query(
            f"SELECT slot, started, ended, {self._party},"
            " outcome NOT IN ('terminated', 'running') OR exit_code FROM attempts WHERE machine = ?",
            (machine,),
        )
        return [((slot, a, b, self._legend[name or NO_GROUP]), bool(bad)) for slot, a, b, name, bad in rows]

    def states_on(self, machine: str) -> list[Span]:
        """Each stay in a state and activity, such as Claimed/Idle."""
        rows = self._query(
            "SELECT slot, t, state || '/' || activity FROM slot_changes JOIN"
            " (SELECT path, max(step), state, activity FROM slot_paths GROUP BY path) USING (path)"
            " WHERE substr(slot, -length(:at)) = :at ORDER BY slot, slot_changes.rowid",
            {"at": f"@{machine}"},
        )
        return [
            (slot, t, later[1] if later[0] == slot else self._end, state)
            for (slot, t, state), later in pairwise([*rows, ("", 0, "")])
            if state
        ]
