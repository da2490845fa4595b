"""Changes that are offered only after they were tried: by matching again, or by running the cycle again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Final

import numpy as np
from attrs import evolve

from classad.ad import Ad
from classad.explain.text import brief
from classad.syntax.nodes import Expr
from classad.values import fold
from classad.vocabulary import job_id
from matchmaker.analysis.records import Suggestion
from matchmaker.analysis.repairs import JobEdit, Repair, repaired, repairs
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.slot_set import SlotSet
from matchmaker.output.text import many
from matchmaker.pool.captured.fates import Starts, fates_of, would_refuse
from matchmaker.pool.captured.first_cycle import FirstCycle

_MOST: Final = 3
_CLAIMS_TRIED: Final = 5


def to_match(situation: Situation, job: Ad) -> list[Suggestion]:
    """For a job that no slot would take even in an empty pool."""
    slots = situation.empty
    found = repairs(job, slots, situation.sources, situation.visible(slots))
    return list(islice(_checked(situation, job, found, slots), _MOST))


def to_fit_now(situation: Situation, job: Ad) -> list[Suggestion]:
    """Smaller requests, for a job that must wait for room."""
    found = repairs(job, situation.present, situation.sources, situation.unclaimed)
    smaller = [each for each in found if all(fold(change.name).startswith("request") for change in each)]
    return list(islice(_checked(situation, job, smaller, situation.present), 1))


def _checked(situation: Situation, job: Ad, found: Sequence[Repair], slots: SlotSet) -> Iterator[Suggestion]:
    for repair in found:
        changed = situation.sources.readmit(edited := repaired(job, repair))
        if changed is None:
            continue
        rows = np.flatnonzero(slots.table.matches(changed) & situation.visible(slots)).tolist()
        tried = (would_refuse(situation.snapshot, slots.ads[row], changed) for row in rows[:_CLAIMS_TRIED])
        if not all(tried):
            now = situation.present.table.matches(changed) & situation.visible(situation.present)
            count, free = int(now.sum()), int((now & situation.unclaimed).sum())
            state = f"{free:,} free now" if free else "none free now" if count else "once there is room"
            outcome = f"matches {many(count or len(rows), 'slot')}, {state}"
            changes = {change.name: brief(edited.expr(fold(change.name)) or False, None) for change in repair}
            changes |= {change.name: brief(change.new, None) for change in repair if change.clause is None}
            yield Suggestion(" and ".join(map(str, repair)), outcome, changes, slots=count or len(rows))


def by_cycle(
    situation: Situation, job: Ad, attributes: Mapping[str, Expr], settings: Mapping[str, str]
) -> list[Suggestion]:
    """The change, if the cycle then starts the job."""
    snapshot, changed = situation.snapshot, job.updated(attributes)
    jobs = [changed if other is job else other for other in snapshot.jobs]
    config = snapshot.config.with_values(settings) if settings else snapshot.config
    cycle = FirstCycle(evolve(snapshot, jobs=jobs, config=config), {changed}, situation.seed)
    texts = [str(JobEdit(name, expr)) for name, expr in attributes.items()]
    texts += [f"{knob} = {text} in the pool's configuration" for knob, text in settings.items()]
    changes = {name: brief(expr, None) for name, expr in attributes.items()}
    return [
        Suggestion(" and ".join(texts), f"the next cycle then gives {job_id(job)} {slot}", changes, settings)
        for fate in fates_of(cycle)
        if isinstance(fate, Starts)
        for slot in fate.slots
    ]
