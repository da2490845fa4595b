"""Comparisons in words and tables. The terminal and the report share them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Final

from classad.diagnostics import printable
from matchmaker.output.text import aligned, many
from matchmaker.output.units import time_text
from matchmaker.whatif.compare.comparison import Change, Comparison, Effect
from matchmaker.whatif.compare.outcome import METRICS

if TYPE_CHECKING:
    from matchmaker.whatif.compare.snapshot import CycleComparison, Fate, JobChange

SCOPES: Final = {"group": "group", "user": "user", "size": "cores asked"}
_MOST_NAMED: Final = 3
_MOST_ROWS: Final = 10
_VERDICTS: Final = {"gains": "Gains", "loses": "Loses", "mixed": "Mixed"}
_TERMINAL_COLUMNS: Final = ("succeeded", "never_started", "wait_median", "wait_p95", "cores", "of_quota")


def change_text(change: Change) -> str:
    before, after = map(METRICS[change.metric].text, (change.before, change.after))
    return before if before == after else f"{before} -> {after}{'*' * bool(change.beyond_noise)}"


def headlines(comparison: Comparison) -> Iterator[tuple[str, list[str]]]:
    """Who gains, who loses, and what it costs: a heading and its lines for each."""
    for verdict, heading in _VERDICTS.items():
        names: defaultdict[str, list[str]] = defaultdict(list)  # a group and its one user share a line
        more = []
        for scope in scopes_of(comparison):
            found = [effect for effect in by_size(comparison.effects[scope]) if effect.verdict == verdict]
            for effect in found[:_MOST_NAMED]:
                names[_felt_text(effect)].append(_name(effect))
            more += [many(len(found) - _MOST_NAMED, f"more {scope}")] * (len(found) > _MOST_NAMED)
        lines = [f"{', '.join(who)}: {what}" for what, who in names.items()]
        lines += [f"and {', '.join(more)}"] * bool(more)
        if lines or verdict != "mixed":
            yield heading, lines or ["nobody, beyond the noise" if comparison.noisy else "nobody"]
    yield "Pool", [_labelled(change) for change in comparison.costs()]


def scopes_of(comparison: Comparison) -> list[str]:
    return [scope for scope in SCOPES if len(comparison.effects[scope]) > (scope == "size")]


def by_size(effects: Sequence[Effect]) -> list[Effect]:
    return sorted(effects, key=lambda effect: -effect.size)


def noise_text(comparison: Comparison) -> str:
    seeds, span = [run.seed for run in comparison.before], time_text(comparison.before[0].until)
    if len(seeds) == 1:
        return f"{span} with seed {seeds[0]}. One seed cannot tell a difference from noise; try -seeds 10."
    played = f"{span} with seeds {seeds[0]} to {seeds[-1]}."
    if not comparison.noisy:
        return f"{played} The seed changes nothing here, so the differences are exact."
    return f"{played} Figures are means; * marks a difference beyond the noise."


def _name(effect: Effect) -> str:
    return f"{effect.name}-core jobs" if effect.scope == "size" else f"{effect.scope} {effect.name}"


def _labelled(change: Change) -> str:
    noise = " (within noise)" * (change.beyond_noise is False)
    return f"{METRICS[change.metric].label} {change_text(change)}{noise}"


def _felt_text(effect: Effect) -> str:
    felt = effect.felt
    signs = {change.verdict: change for change in reversed(felt)}
    return ", ".join(map(_labelled, list(dict.fromkeys([*signs.values(), *felt]))[:_MOST_NAMED]))


def comparison_text(comparison: Comparison) -> str:
    """Without the warnings, which belong on standard error."""
    lines = [
        f"{f'{heading}:' * (index == 0):8}{line}"
        for heading, some in headlines(comparison)
        for index, line in enumerate(some)
    ]
    before, after = comparison.labels
    lines += ["", f"Before: {before}", f"After:  {after}", noise_text(comparison)]
    for scope in scopes_of(comparison):
        lines += _table(scope, comparison.effects[scope])
    return printable("\n".join(lines))


def columns_of(effects: Sequence[Effect], always: Sequence[str]) -> list[str]:
    """Those of `always` that have a value, and each count of trouble that is not 0."""

    def shown(key: str) -> bool:
        values = [value for e in effects for value in (e.changes[key].before, e.changes[key].after)]
        return set(values) != {None} if key in always else METRICS[key].better < 0 and any(values)

    return list(filter(shown, effects[0].changes))


def _table(scope: str, effects: Sequence[Effect]) -> Iterator[str]:
    shown = effects if len(effects) <= _MOST_ROWS else by_size(effects)[:_MOST_ROWS]
    keys = columns_of(shown, _TERMINAL_COLUMNS)
    usual = [key for key in keys if key in _TERMINAL_COLUMNS]
    for some in filter(None, (usual, [key for key in keys if key not in usual])):
        rows = [[effect.name, *(change_text(effect.changes[key]) for key in some)] for effect in shown]
        yield from ["", *aligned([[SCOPES[scope], *(METRICS[key].label for key in some)], *rows])]
    if len(shown) < len(effects):
        yield f"and {len(effects) - len(shown):,} more that changed less; -json lists them"


def cycles_text(comparison: CycleComparison) -> str:
    kinds = Counter(job.kind for job in comparison.jobs)
    others = {"moves": "get another slot", "fits more": "fit more slots", "fits fewer": "fit fewer slots"}
    lines = [f"{many(kinds['gains'], 'job')} would gain a slot in this cycle, {kinds['loses']:,} lose one"]
    lines[0] += "".join(f", {kinds[kind]:,} {words}" for kind, words in others.items() if kinds[kind])
    lines += [f"{name} changes on {many(n, 'slot')}" for name, n in comparison.slots_changed.items()]
    if submitters := _submitter_rows([comparison.matches, comparison.preempted]):
        lines += ["", *aligned([["submitter", "matches", "running jobs preempted"], *submitters])]
    if comparison.jobs:
        lines += ["", *_job_table(comparison.jobs)]
    else:
        lines.append("What acts over time, such as PREEMPT or CLAIM_WORKLIFE, shows only on a scenario.")
    return printable("\n".join(lines))


def _submitter_rows(tables: Sequence[dict[str, tuple[int, int]]]) -> list[list[str]]:
    pairs = {name: [table.get(name, (0, 0)) for table in tables] for name in sorted(set().union(*tables))}
    return [
        [name, *(f"{a:,} -> {b:,}" if a != b else f"{a:,}" for a, b in some)]
        for name, some in pairs.items()
        if any(a != b for a, b in some)
    ]


def _job_table(jobs: Sequence[JobChange]) -> Iterator[str]:
    alike: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for job in jobs:
        alike[job.kind, job.submitter, _fate_text(job.before), _fate_text(job.after)].append(job.job)
    order = ("loses", "gains", "fits fewer", "fits more", "moves")
    ranked = sorted(alike.items(), key=lambda item: -len(item[1]))
    rows = [
        [kind, ids[0] + f" and {len(ids) - 1:,} more" * (len(ids) > 1), *rest]
        for wanted in order
        for (kind, *rest), ids in [item for item in ranked if item[0][0] == wanted][:_MOST_ROWS]
    ]
    yield from aligned([["change", "jobs", "submitter", "before", "after"], *rows], "<" * 5)
    if len(rows) < len(alike):
        yield f"and {many(len(alike) - len(rows), 'more row')}; -json lists every job"


def _fate_text(fate: Fate) -> str:
    fitting = f", fits {many(fate.matching, 'slot')}" if fate.matching else ""
    return "matched" if fate.slot else f"waits ({fate.reason}){fitting}"
