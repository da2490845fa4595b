"""The library call behind `matchmaker check`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Final

from attrs import asdict, evolve, frozen

from classad.ad import Ad
from classad.api.classad2 import AdLike
from classad.config import Audience, Config
from classad.diagnostics import Diagnostic, InputError, Location
from classad.vocabulary import IDLE
from matchmaker.lint import lint
from matchmaker.output.files import AnyPath
from matchmaker.output.progress import Progress, no_progress
from matchmaker.output.words import span
from matchmaker.pool.captured import RunTimes
from matchmaker.pool.captured.machines import is_of_the_layout
from matchmaker.scenario.past import Past
from matchmaker.snapshot import Snapshot, inner_ads
from matchmaker.whatif.check.harm import KINDS, Harm, Judge, of_finding
from matchmaker.whatif.check.probes import MOST_KINDS, Kinds, largest_submissions
from matchmaker.whatif.check.settings import ChangedSetting, Difference
from matchmaker.whatif.check.trials import TrialPlan, play_forward, play_on_empty

_LEAST: Final = 1_200  # seconds that a job is taken to run, and that it runs past the longest time named


@frozen
class CheckResult:
    settings: list[ChangedSetting]
    harms: list[Harm]  # worst first
    played: int = 0  # seconds; 0 if no decision reads what changes
    caveats: tuple[str, ...] = ()  # what could not be checked, or was assumed

    def to_json(self) -> dict[str, Any]:
        settings = [asdict(each, filter=lambda field, _: field.name != "location") for each in self.settings]
        harms = [harm.to_json() for harm in self.harms]
        return {"settings": settings, "harms": harms, "played": self.played, "caveats": list(self.caveats)}


def check(
    snapshot: Snapshot,
    files: Iterable[AnyPath],
    history: Iterable[AdLike] = (),
    *,
    roles: Iterable[str] = (),
    machines: Iterable[str] = (),
    progress: Progress = no_progress,
) -> CheckResult:
    """What these files, read last, would do to the pool. Every daemon reads them, or only some."""
    paths, audience = [os.fspath(file) for file in files], Audience.of(roles, machines)
    for path in paths:
        if not os.path.exists(path):
            raise InputError("no such file", Location(path))
    findings = lint(paths, config=snapshot.config, slots=snapshot.slots, jobs=snapshot.jobs)
    result = CheckResult([], [of_finding(each) for each in findings if each.severity != "note"])
    try:
        after = snapshot.config.extended(paths, audience)
        difference = Difference(snapshot, after)
    except InputError as error:
        return _unreadable(result, error.diagnostic)
    unplayed = sorted({each.name for each in difference.settings if each.role and not each.is_modelled})
    caveats = [f"{name} is not modelled, so its effect was not played." for name in unplayed]
    result = evolve(result, settings=difference.settings, caveats=tuple(caveats))
    if difference.roles:
        result = _played(result, snapshot, inner_ads(history), after, difference, progress)
    return evolve(
        result, harms=sorted(result.harms, key=lambda harm: (list(KINDS).index(harm.kind), -harm.jobs))
    )


def _unreadable(result: CheckResult, error: Diagnostic) -> CheckResult:
    error = evolve(
        error, location=error.location or next((each.location for each in result.settings if each.role), None)
    )
    is_told = any(harm.kind == "unreadable" for harm in result.harms)
    harms = result.harms if is_told else [of_finding(evolve(error, severity="error")), *result.harms]
    return evolve(result, harms=harms, caveats=("Nothing was played, since the change cannot be read.",))


def _played(
    result: CheckResult,
    snapshot: Snapshot,
    history: Sequence[Ad],
    after: Config,
    difference: Difference,
    progress: Progress,
) -> CheckResult:
    past = Past(snapshot, history, after)
    kinds = Kinds(past)
    recent = kinds.of(past.jobs)
    runtime = _LEAST + difference.longest_time([kind.example.ad for kind in recent]) * 21 // 20
    plan = TrialPlan(
        snapshot,
        RunTimes(history) if history else RunTimes((), runtime, runtime),
        runtime,
        kinds.of(job for job in past.jobs if job.ad.expr("jobstatus") == IDLE),
        recent,
        largest_submissions(past) if "schedd" in difference.roles else [],
        any(each.role == "startd" and is_of_the_layout(each.name) for each in difference.settings),
    )

    def part(number: int, done: int, total: int) -> None:
        progress(100 * number + 100 * done // total, 200)

    old = _counting_rarely(snapshot.config, runtime)
    empty_before = play_on_empty(plan, old)
    started = {what for what, story in empty_before.stories.items() if story.started}
    try:
        new = _counting_rarely(after, runtime)
        empty_after = play_on_empty(plan, new, started)
        forward_after = play_forward(plan, new, partial(part, 0))
    except InputError as error:
        return _unreadable(result, error.diagnostic)
    forward_before = partial(play_forward, plan, old, partial(part, 1))
    judge = Judge(difference.settings, result.harms, snapshot.now)
    harms = judge.harms(forward_before, forward_after, (empty_before, empty_after))
    caveats = list(result.caveats)
    if not history:
        caveats.append(f"With no history to tell, each job was taken to run for {span(runtime)}.")
    if not past.jobs:
        caveats.append("The capture has no jobs to try the change on.")
    if kinds.left_out:
        caveats.append(
            f"{kinds.left_out:,} jobs outside the {MOST_KINDS:,} most common kinds were not tried alone."
        )
    caveats += dict.fromkeys(doubt.text for doubt in snapshot.doubts)
    return CheckResult(result.settings, [*result.harms, *harms], 2 * runtime, tuple(caveats))


def _counting_rarely(config: Config, runtime: int) -> Config:
    """A schedd counts its jobs whenever there is news. To do so every minute for weeks adds only time."""
    interval = runtime // 100
    if any(view.integer("SCHEDD_INTERVAL") >= interval for view in config.views("SCHEDD")):
        return config
    return config.with_values({"SCHEDD.SCHEDD_INTERVAL": str(interval)})
