"""Comparisons in words and tables. The terminal and the report share them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Final

from attrs import evolve

from matchmaker.output.terminal import Block, Line, Meaning, Styled, TextTable, words_of
from matchmaker.output.text import many
from matchmaker.output.units import time_text
from matchmaker.runs.summary.capacity import UNSAMPLED, cause_label
from matchmaker.runs.summary.text import UNITS
from matchmaker.whatif.compare.comparison import Change, Comparison, Effect
from matchmaker.whatif.compare.outcome import METRICS

if TYPE_CHECKING:
    from matchmaker.whatif.compare.snapshot import CycleComparison, JobChange, Placement

SCOPES: Final = {"group": "group", "user": "user", "size": "cores asked"}
ONE_SEED: Final = "One seed cannot tell noise from effect; try -seeds 5."
_MOST_NAMED: Final = 3
_MOST_ROWS: Final = 10
_VERDICTS: Final = {
    "gains": ("Gains", "May gain"),
    "loses": ("Loses", "May lose"),
    "mixed": ("Mixed", "May be mixed"),
}
_MEANINGS: Final[dict[int | str, Meaning]] = {
    1: "good",
    -1: "bad",
    "Gains": "good",
    "Loses": "bad",
    "Pool": "heading",
}
_TERMINAL_COLUMNS: Final = ("succeeded", "never_started", "wait_mean", "wait_p95", "cores", "of_quota")


def range_text(span: tuple[float, float] | None, text: Callable[[float | None], str]) -> str:
    least, most = map(text, span or (0, 0))
    return "" if least == most else f" [{least}..{most}]"


def change_line(change: Change, with_ranges: bool = False) -> Line:
    text = METRICS[change.metric].text
    before, after = text(change.before), text(change.after)
    if with_ranges:
        before, after = (
            before + range_text(change.before_range, text),
            after + range_text(change.after_range, text),
        )
    if before == after:
        return before
    meaning = _MEANINGS.get(change.verdict, "plain")
    return f"{before} -> ", Styled(f"{after}*" if change.beyond_noise else after, meaning)


def headlines(comparison: Comparison) -> Iterator[tuple[str, list[str]]]:
    """Who gains, who loses, and what it costs: a heading and its lines for each."""
    for verdict, (firm, doubtful) in _VERDICTS.items():
        names: defaultdict[str, list[str]] = defaultdict(list)  # a group and its one user share a line
        more = []
        for scope in scopes_of(comparison):
            found = [effect for effect in by_size(comparison.effects[scope]) if effect.verdict == verdict]
            for effect in found[:_MOST_NAMED]:
                names[_felt_text(effect)].append(party_name(effect.scope, effect.name))
            if len(found) > _MOST_NAMED:
                more.append(many(len(found) - _MOST_NAMED, f"more {scope}"))
        lines = [f"{', '.join(who)}: {what}" for what, who in names.items()]
        if more:
            lines.append(f"and {', '.join(more)}")
        if lines or verdict != "mixed":
            nobody = "nobody, beyond the noise" if comparison.noisy else "nobody"
            yield doubtful if comparison.has_one_seed else firm, lines or [nobody]
    yield "Pool", [_labelled(change, with_ranges=True) for change in comparison.costs()]


def scopes_of(comparison: Comparison) -> list[str]:
    return [scope for scope in SCOPES if len(comparison.effects[scope]) > (scope == "size")]


def by_size(effects: Sequence[Effect]) -> list[Effect]:
    return sorted(effects, key=lambda effect: -effect.size)


def noise_text(comparison: Comparison) -> str:
    seeds, span = [run.seed for run in comparison.before], time_text(comparison.before[0].until)
    if comparison.has_one_seed:
        return f"{span} with seed {seeds[0]}. {ONE_SEED}"
    played = f"{span} with seeds {seeds[0]} to {seeds[-1]}."
    if not comparison.noisy:
        return f"{played} Each gave the same figures, though a real pool's would vary by some seconds."
    return f"{played} Figures are means, with their range in brackets; * marks a difference beyond the noise."


def party_name(scope: str, name: str) -> str:
    return f"{name}-core jobs" if scope == "size" else f"{scope} {name}"


def _labelled(change: Change, with_ranges: bool) -> str:
    noise = " (within noise)" if change.beyond_noise is False else ""
    return f"{METRICS[change.metric].label} {words_of(change_line(change, with_ranges))}{noise}"


def _felt_text(effect: Effect) -> str:
    """One change of each sign comes first, and the very first has its ranges."""
    felt = effect.felt
    signs = {change.verdict: change for change in reversed(felt)}
    shown = list(dict.fromkeys([*signs.values(), *felt]))[:_MOST_NAMED]
    return ", ".join(_labelled(change, with_ranges=change is shown[0]) for change in shown)


def comparison_blocks(comparison: Comparison) -> Iterator[Block]:
    """Without the warnings, which belong on standard error."""
    found = list(headlines(comparison))
    width = max(8, *(len(heading) + 2 for heading, _ in found))
    for heading, (first, *more) in found:
        yield Styled(f"{heading}:".ljust(width), _MEANINGS.get(heading, "caution")), first
        yield from (" " * width + line for line in more)
    before, after = comparison.labels
    yield from ("", f"Before: {before}", f"After:  {after}", Styled(noise_text(comparison), "aside"))
    for scope in scopes_of(comparison):
        yield from _table(scope, comparison.effects[scope])
    if idle := idle_changes(comparison):
        rows = [[cause, *map(change_line, changes.values())] for cause, changes in idle.items()]
        yield from ("", TextTable(["idle, on average", *next(iter(idle.values()))], rows))


def idle_changes(comparison: Comparison) -> dict[str, dict[str, Change]]:
    """By cause, and then by resource as it is shown; empty if the runs have no samples."""
    idle = comparison.idle()
    causes = dict.fromkeys(cause for changes in idle.values() for cause in changes)

    def shown(name: str, cause: str) -> Change:
        change, unit = idle[name].get(cause, Change("cores", 0, 0)), UNITS[name][1]
        return evolve(
            change,
            before=(change.before or 0) / unit,
            after=(change.after or 0) / unit,
            before_range=None,
            after_range=None,
        )

    if not causes.keys() - {UNSAMPLED}:
        return {}
    return {cause_label(cause): {UNITS[name][0]: shown(name, cause) for name in idle} for cause in causes}


def columns_of(effects: Sequence[Effect], always: Sequence[str]) -> list[str]:
    """Those of `always` that have a value, and each count of trouble that is not 0."""

    def shown(key: str) -> bool:
        values = [value for e in effects for value in (e.changes[key].before, e.changes[key].after)]
        return set(values) != {None} if key in always else METRICS[key].better < 0 and any(values)

    return list(filter(shown, effects[0].changes))


def _table(scope: str, effects: Sequence[Effect]) -> Iterator[Block]:
    shown = effects if len(effects) <= _MOST_ROWS else by_size(effects)[:_MOST_ROWS]
    keys = [key for key in columns_of(shown, _TERMINAL_COLUMNS) if key != "wait_median"]
    usual = [key for key in keys if key in _TERMINAL_COLUMNS]
    for some in filter(None, (usual, [key for key in keys if key not in usual])):
        rows = [
            [each.name, *(change_line(each.changes[key], key == "wait_mean") for key in some)]
            for each in shown
        ]
        yield from ("", TextTable([SCOPES[scope], *(METRICS[key].label for key in some)], rows))
    if len(shown) < len(effects):
        yield Styled(f"and {len(effects) - len(shown):,} more that changed less; -json lists them", "aside")


def cycles_blocks(comparison: CycleComparison) -> Iterator[Block]:
    kinds = Counter(job.kind for job in comparison.jobs)
    others = {"moves": "get another slot", "fits more": "fit more slots", "fits fewer": "fit fewer slots"}
    counts = [
        f"{many(kinds['gains'], 'job')} would gain a slot in this cycle",
        f"{kinds['loses']:,} lose one",
    ]
    counts += [f"{kinds[kind]:,} {words}" for kind, words in others.items() if kinds[kind]]
    yield Styled(", ".join(counts), "heading")
    yield from (f"{name} changes on {many(n, 'slot')}" for name, n in comparison.slots_changed.items())
    if submitters := _submitter_rows([comparison.matches, comparison.preempted]):
        yield from ("", TextTable(["submitter", "matches", "running jobs preempted"], submitters))
    if comparison.jobs:
        yield from ("", *_job_table(comparison.jobs))
    else:
        yield "What acts over time, such as PREEMPT or CLAIM_WORKLIFE, shows only on a scenario."


def _submitter_rows(tables: Sequence[dict[str, tuple[int, int]]]) -> list[list[str]]:
    pairs = {name: [table.get(name, (0, 0)) for table in tables] for name in sorted(set().union(*tables))}
    return [
        [name, *(f"{a:,} -> {b:,}" if a != b else f"{a:,}" for a, b in some)]
        for name, some in pairs.items()
        if any(a != b for a, b in some)
    ]


def _job_table(jobs: Sequence[JobChange]) -> Iterator[Block]:
    alike: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for job in jobs:
        alike[job.kind, job.submitter, _fate_text(job.before), _fate_text(job.after)].append(job.job)
    order = ("loses", "gains", "fits fewer", "fits more", "moves")
    ranked = sorted(alike.items(), key=lambda item: -len(item[1]))
    rows = [
        [kind, f"{ids[0]} and {len(ids) - 1:,} more" if ids[1:] else ids[0], *rest]
        for wanted in order
        for (kind, *rest), ids in [item for item in ranked if item[0][0] == wanted][:_MOST_ROWS]
    ]
    yield TextTable(["change", "jobs", "submitter", "before", "after"], rows, "<" * 5)
    if len(rows) < len(alike):
        yield f"and {many(len(alike) - len(rows), 'more row')}; -json lists every job"


def _fate_text(fate: Placement) -> str:
    fitting = f", fits {many(fate.matching, 'slot')}" if fate.matching else ""
    return "matched" if fate.slot else f"waits ({fate.reason}){fitting}"
