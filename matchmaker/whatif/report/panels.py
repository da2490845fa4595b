"""The charts of a page. Those of two runs stand side by side, with the same scales and colours."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final

from attrs import frozen

from classad.diagnostics import InputError, did_you_mean
from matchmaker.pool.idle import IdleCause
from matchmaker.runs.reading import StoredRun
from matchmaker.whatif.compare.outcome import Outcome
from matchmaker.whatif.report.charts import Axis, Chart, Point, linear_axis, log_axis, time_axis, wait_axis
from matchmaker.whatif.report.series import RunSeries, Series

COLOURS: Final = 8
_OTHERS: Final = "all others"  # no user or group has a blank in its name
_MOST_LANES: Final = 128
_STATES: Final = {  # of slots, as far as no running job tells
    "Unclaimed": ("unclaimed", "free"),
    "Claimed/Idle": ("claimed, no job", "claimed"),
    "Owner": ("owner or drained", "closed"),
    "Drained/Idle": ("owner or drained", "closed"),
    "Claimed/Suspended": ("suspended or vacating", "stopped"),
    "Preempting": ("suspended or vacating", "stopped"),
}


@frozen
class Panel:
    title: str
    caption: str
    charts: list[Chart]  # one for each run

    def legend(self) -> dict[str, str]:
        return {mark.name: mark.style for chart in self.charts for mark in chart.marks}


class Panels:
    def __init__(self, runs: Sequence[StoredRun], outcomes: Sequence[Outcome]) -> None:
        self._scope = "group" if all(outcome.figures["group"] for outcome in outcomes) else "user"
        cores: Counter[str] = Counter()
        for outcome in outcomes:
            cores.update({name: each["cores"] for name, each in outcome.figures[self._scope].items()})
        legend = {name: name if at < COLOURS else _OTHERS for at, (name, _) in enumerate(cores.most_common())}
        self._styles = {name: f"c{at}" for at, name in enumerate(dict.fromkeys(legend.values()))}
        self._until, self._width = max(run.until for run in runs), 1060 if len(runs) == 1 else 480
        self._runs = [RunSeries(run, self._until, self._scope == "group", legend) for run in runs]

    def all(self, machine: str | None) -> Iterator[Panel]:
        yield from self._use("cpus", "Cores", 1)
        if self._scope == "group":
            yield from self._against_quota([run.used() for run in self._runs])
        yield Panel(
            "Queue depth",
            "Idle jobs, as means of the run's samples.",
            self._stacks([run.idle() for run in self._runs]),
        )
        yield self._waits()
        yield from self._use("memory", "Memory (GiB)", 1024)
        yield from self._use("gpus", "GPUs", 1)
        yield self._priorities()
        yield from self._timeline(machine)

    def _use(self, column: str, title: str, unit: int) -> Iterator[Panel]:
        """Who had a resource, and why the rest of it stood idle."""
        had = [[amount / unit for amount in run.capacity(column)] for run in self._runs]
        if column != "cpus" and not any(map(any, had)):
            return
        used = [run.merged(list(run.used(column).items())) for run in self._runs]
        used = [
            {name: [each / unit for each in values] for name, values in series.items()} for series in used
        ]
        yield Panel(f"{title} in use, by {self._scope}", "", self._stacks(used, had))
        idle = []
        for run, series, most in zip(self._runs, used, had, strict=True):
            found = run.unused(
                column,
                [max(0, whole - sum(parts)) for whole, *parts in zip(most, *series.values(), strict=False)],
            )
            idle.append({cause.label: found[cause] for cause in IdleCause if cause in found})
        if any(idle):
            caption = "The amounts are exact; samples divide them among the causes."
            styles = {cause.label: cause.value for cause in IdleCause}
            yield Panel(f"{title} idle, by cause", caption, self._stacks(idle, styles=styles))

    def _charts(self, y: Axis, x: Axis | None = None, height: float = 190) -> list[Chart]:
        return [Chart(x or time_axis(self._until), y, self._width, height) for _ in self._runs]

    def _points(self, values: Sequence[float]) -> list[Point]:
        """Each in the middle of its step, and the outer ones also at the edges."""
        step = self._runs[0].step
        times = [0, *((at + 0.5) * step for at in range(len(values))), len(values) * step]
        padded = [*values[:1], *values, *values[-1:]]
        return [(min(t, self._until), value) for t, value in zip(times, padded, strict=False)]

    def _stacks(
        self, runs: list[Series], ceilings: Sequence[list[float]] = (), styles: dict[str, str] | None = None
    ) -> list[Chart]:
        totals = [sum(step) for series in runs for step in zip(*series.values(), strict=True)]
        charts = self._charts(linear_axis(max([0, *totals, *(most for some in ceilings for most in some)])))
        for chart, series in zip(charts, runs, strict=True):
            lower: list[float] = []
            for name, values in series.items():
                lower = lower or [0.0] * len(values)
                upper = [a + b for a, b in zip(lower, values, strict=True)]
                chart.area(name, (styles or self._styles)[name], self._points(upper), self._points(lower))
                lower = upper
        for chart, ceiling in zip(charts, ceilings, strict=False):
            chart.line("in the pool", "limit", self._points(ceiling))
        return charts

    def _against_quota(self, cores: list[Series]) -> Iterator[Panel]:
        shares: list[Series] = [
            {
                name: [100 * a / b if b else 0 for a, b in zip(values, quota, strict=True)]
                for name, values in used.items()
                if name in self._styles and any(quota := quotas.get(name.lower(), ()))
            }
            for used, quotas in zip(cores, (run.quotas() for run in self._runs), strict=True)
        ]
        if every := [value for series in shares for values in series.values() for value in values]:
            charts = self._charts(linear_axis(max(100, *every), "%"))
            for chart, series in zip(charts, shares, strict=True):
                for name in filter(series.__contains__, self._styles):
                    chart.line(name, self._styles[name], self._points(series[name]))
                chart.line("quota", "limit", [(0, 100), (self._until, 100)])
            yield Panel("Use of quota", "Each group's cores, over its quota.", charts)

    def _waits(self) -> Panel:
        waits = sorted({round((self._until + 1) ** (at / 120)) - 1 for at in range(121)})
        charts = self._charts(linear_axis(100, "%"), wait_axis(self._until))
        for chart, run in zip(charts, self._runs, strict=True):
            for name, values in run.started_within(waits).items():
                chart.line(name, self._styles[name], zip(waits, values, strict=True))
        return Panel("Waits", "Jobs that started within each time. The gap at the end never started.", charts)

    def _priorities(self) -> Panel:
        runs = [run.priorities() for run in self._runs]
        worst = sorted((-sum(values), name) for series in runs for name, values in series.items())
        names = list(dict.fromkeys(name for _, name in worst))
        shown = names if len(names) <= COLOURS else names[: COLOURS // 2] + names[-COLOURS // 2 :]
        charts = self._charts(
            log_axis([p for run in runs for name in shown for p in run.get(name, ()) if p > 0])
        )
        for chart, series in zip(charts, runs, strict=True):
            for at, name in enumerate(shown):
                chart.line(name, f"c{at}", [(t, p) for t, p in self._points(series.get(name, [])) if p > 0])
        some = f" These are the best and the worst of {len(names):,}." if shown != names else ""
        return Panel(
            "Priorities",
            f"Each submitter's effective priority; the lower, the larger its share.{some}",
            charts,
        )

    def _timeline(self, machine: str | None) -> Iterator[Panel]:
        known = [name for run in self._runs for name in run.machines()]
        if machine is not None and machine not in known:
            raise InputError(f"the run has no machine {machine}{did_you_mean(machine, known)}")
        if not known:
            return
        chosen = machine or known[0]
        states = [run.states_on(chosen) for run in self._runs]
        slots = sorted({span[0] for spans in states for span in spans}, key=_natural)
        lanes = {slot: lane for lane, slot in enumerate(slots[:_MOST_LANES])}
        ticks = [(lane + 0.43, slot.partition("@")[0]) for slot, lane in lanes.items()]
        y = Axis(lambda lane: 1 - lane / max(1, len(lanes)), ticks[:: 1 + len(lanes) // 25])
        charts = self._charts(y, height=min(16 * len(lanes), 384))
        for chart, run, stays in zip(charts, self._runs, states, strict=True):
            jobs = run.jobs_on(chosen)
            layers: dict[tuple[str, str], list[tuple[str, int, int]]] = {
                key: [] for key in self._styles.items()
            }
            for (slot, start, end, name), _ in jobs:
                layers[name, self._styles[name]].append((slot, start, end))
            for slot, start, end, state in stays:
                if key := _STATES.get(state) or _STATES.get(state.partition("/")[0]):
                    layers.setdefault(key, []).append((slot, start, end))
            layers["evicted or failed", "bad"] = [(slot, end, end) for (slot, _, end, _), bad in jobs if bad]
            for key, spans in layers.items():
                chart.bars(*key, [(lanes[slot], start, end) for slot, start, end in spans if slot in lanes])
        caption = "The machine that started the most jobs; -machine picks another." if machine is None else ""
        if len(slots) > len(lanes):
            caption += f" The first {len(lanes)} of {len(slots):,} slots."
        yield Panel(f"Slots of {chosen}", caption, charts)


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name.partition("@")[0])
