"""Why the pool is not full, or one machine: its idle cores, memory and GPUs, each with one cause."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Final

import numpy as np
from attrs import evolve, frozen

from classad.ad import EMPTY, Ad
from classad.config.unmodelled import Unmodelled
from classad.diagnostics import Diagnostic, InputError, Location, did_you_mean
from classad.evaluate import Env, attribute
from classad.explain.text import brief
from classad.values import as_int, as_str, fold
from classad.vocabulary import ON_NO_SLOT, job_id
from matchmaker.analysis import conditions
from matchmaker.analysis.evidence import Evidence
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.slot_set import SlotSet
from matchmaker.negotiator import Reason, Waiting
from matchmaker.output.terminal import Block, Styled, TextTable, plain
from matchmaker.output.text import many
from matchmaker.output.words import listed, number
from matchmaker.pool.captured.fates import (
    Fate,
    KeptBySchedd,
    PassedOver,
    RefusedByStartd,
    Starts,
    Unmatched,
    fates_of,
)
from matchmaker.pool.idle import (
    Capacity,
    Demand,
    IdleCause,
    IdlePiece,
    by_cause,
    cause_for,
    idle_pieces,
    total,
)
from matchmaker.snapshot import Snapshot
from startd.names import split_name

_KEYS: Final = ("Cpus", "Memory", "GPUs")
_MOST_FINDINGS: Final = 4  # of one cause, on one screen
_SENTENCES: Final = {  # the detail fills them in
    IdleCause.CYCLE: "idle jobs match, and the next cycles can start them",
    IdleCause.LIMIT: "the jobs that match are held back by {}",
    IdleCause.START: "{}",
    IdleCause.PILOT_END: "{}",
    IdleCause.STRANDED: "there is a shortage of {}",
    IdleCause.DRAINING: "the machine is draining ({})",
    IdleCause.CLAIMED: "{} holds the claim, and runs no job",
    IdleCause.OFFLINE: "the machine is offline",
    IdleCause.NO_DEMAND: "no idle job wants it and fits, or none is left over",
}


@frozen(eq=False)
class IdleFinding:
    """Idle capacity with one cause, down to the clause, resource, quota or limit."""

    cause: IdleCause
    text: str
    capacity: Capacity
    slots: Sequence[str]
    example: str = ""  # of a job that it keeps out
    location: Location | None = None

    def to_json(self) -> dict[str, Any]:
        place = self.location
        where = {"file": place and place.file, "line": place and place.line}
        words = {"cause": self.cause.value, "text": self.text, "example": self.example or None}
        return {**words, **_as_json(self.capacity), "slots": list(self.slots), **where}


@frozen(eq=False, repr=False)
class IdleReport:
    """The capacities of `findings` add up to `idle`. `str(report)` is what the command prints."""

    now: int
    machines: Sequence[str]  # those that were named; none for the whole pool
    total: Capacity
    idle: Capacity
    causes: dict[IdleCause, Capacity]
    findings: Sequence[IdleFinding]
    doubts: Sequence[str]  # what is not modelled or not known, and may bear on the causes
    warnings: Sequence[Diagnostic] = ()

    def blocks(self, everything: bool = False) -> list[Block]:
        where = f"On {listed(self.machines)}" if self.machines else "In the pool"
        if not any(self.idle):
            in_use = (
                f"all of {_amounts(self.total)} is in use" if any(self.total) else "no slot tells its size"
            )
            return [Styled(f"{where}, nothing is idle: {in_use}.", "good")]
        has_gpus = bool(self.total.gpus)
        shares = [f"{self.idle.cpus:,} of {many(self.total.cpus, 'core')}"]
        shares += [f"{_gigabytes(self.idle.memory)} of {_gigabytes(self.total.memory)} GB"]
        shares += [f"{self.idle.gpus:,} of {many(self.total.gpus, 'GPU')}"] if has_gpus else []
        causes = sorted(self.causes, key=self.causes.__getitem__, reverse=True)
        rows = [[cause.label, *_cells(self.causes[cause])[: len(shares)]] for cause in causes]
        blocks: list[Block] = [
            Styled(f"{where}, {listed(shares)} are idle.", "heading"),
            "",
            TextTable(["cause", "cores", "GB", "GPUs"][: 1 + len(shares)], rows),
        ]
        for cause in causes:
            blocks += ["", Styled(f"{cause.label[0].upper()}{cause.label[1:]}:", "heading")]
            blocks += self._lines([each for each in self.findings if each.cause is cause], everything)
        if self.doubts:
            blocks += ["", Styled("We cannot tell how these bear on it:", "caution")]
            blocks += [f"  - {doubt}" for doubt in self.doubts]
        return blocks

    def _lines(self, findings: list[IdleFinding], everything: bool) -> Iterator[Block]:
        shown = findings if everything else findings[:_MOST_FINDINGS]
        for each in shown:
            machines = list(dict.fromkeys([split_name(name)[1] for name in each.slots]))
            where = listed(each.slots if len(self.machines) == 1 else machines, 2)
            place = each.location
            source = f" [{place.file}:{place.line}]" if place and place.line else ""
            yield f"  - {_amounts(each.capacity)} on {where}: {each.text}", Styled(source, "aside")
            if each.example:
                yield f"      {each.example}"
        if rest := findings[len(shown) :]:
            cores = many(sum([each.capacity.cpus for each in rest]), "core")
            yield Styled(f"  - and {cores} for {many(len(rest), 'other reason')}, which -all lists", "aside")

    def __str__(self) -> str:
        return plain(self.blocks())

    __repr__ = __str__

    def to_json(self) -> dict[str, Any]:
        return {
            "now": self.now,
            "machines": list(self.machines),
            "total": _as_json(self.total),
            "idle": _as_json(self.idle),
            "causes": [finding.to_json() for finding in self.findings],
            "doubts": list(self.doubts),
        }


def _as_json(capacity: Capacity) -> dict[str, int]:
    return dict(zip(_KEYS, capacity, strict=True))


def _gigabytes(mebibytes: int) -> str:
    return number(round(mebibytes / 1024, 0 if mebibytes >= 102_400 else 1))


def _cells(capacity: Capacity) -> list[str]:
    return [f"{capacity.cpus:,}", _gigabytes(capacity.memory), f"{capacity.gpus:,}"]


def _amounts(capacity: Capacity) -> str:
    texts = (many(capacity.cpus, "core"), f"{_gigabytes(capacity.memory)} GB", many(capacity.gpus, "GPU"))
    return listed([text for text, amount in zip(texts, capacity, strict=True) if amount])


def slots_of(slots: Sequence[Ad], word: str) -> list[Ad]:
    """By a slot's name, or by its machine's with or without the domain."""
    wanted, found = fold(word), []
    for slot in slots:
        name = fold(as_str(slot.expr("name")))
        hosts = (split_name(name)[1], fold(as_str(slot.expr("machine"))))
        if wanted == name or any(wanted in (host, host.partition(".")[0]) for host in hosts):
            found.append(slot)
    return found


def why_idle(snapshot: Snapshot, *machines: str, seed: int = 0) -> IdleReport:
    """Of the whole pool, or of the machines and slots named."""
    chosen = [slots_of(snapshot.slots, word) for word in machines]
    for word, slots in zip(machines, chosen, strict=True):
        if not slots:
            known = {split_name(as_str(slot.expr("name")))[1] for slot in snapshot.slots}
            raise InputError(f"the pool has no machine {word}{did_you_mean(word, known)}")
    situation = Situation(snapshot, None, seed)
    env, published, fates = situation.env, situation.published, fates_of(situation.cycle)
    starting: dict[Ad, list[Ad]] = {}
    for fate in fates:
        if isinstance(fate, Starts):
            for job, slot in zip(fate.jobs, fate.slots, strict=False):
                starting.setdefault(published[slot], []).append(job)
    demands = [demand for fate in fates if (demand := _demand(situation, fate))]
    constraint = situation.negotiator_config.expr("NEGOTIATOR_SLOT_CONSTRAINT")
    pieces = idle_pieces(published.values(), demands, env, starting, constraint)
    wanted = set[Ad]().union(*chosen) if machines else set(published.values())
    pieces = [piece for piece in pieces if piece.slot in wanted]
    sizes = [_size(slot, env) for slot in published.values() if slot in wanted]
    return IdleReport(
        snapshot.now,
        machines,
        Capacity(*map(sum, zip(*sizes, strict=True))),
        total(pieces),
        by_cause(pieces),
        sorted(_findings(situation, pieces), key=lambda finding: finding.capacity, reverse=True),
        _doubts(situation, fates),
        situation.warnings,
    )


def _size(slot: Ad, env: Env) -> list[int]:
    if slot.expr("backfillslot") is True:
        return [0] * len(_KEYS)
    return [max(0, as_int(attribute(slot, fold(key), None, env))) for key in _KEYS]


def _demand(situation: Situation, fate: Fate) -> Demand | None:
    demand = Demand(fate.queued, len(fate.jobs))
    match fate:
        case PassedOver():
            return demand
        case RefusedByStartd():
            return evolve(
                demand, cause=IdleCause.START, detail=f"the startd refuses the claim: {fate.refusal.reason}"
            )
        case Unmatched(waiting=Waiting(reason=Reason.NO_MATCH)):
            return evolve(demand, cause=IdleCause.NO_DEMAND)
        case Unmatched(waiting=Waiting() as waiting) if cause_for(waiting.reason) is not IdleCause.CYCLE:
            return evolve(demand, cause=cause_for(waiting.reason), detail=_limit(situation, waiting))
        case Unmatched(obstacle=None):
            return demand
        case Unmatched(obstacle=obstacle) | KeptBySchedd(obstacle=obstacle):
            if obstacle and obstacle.kind == "limit" and fate.queued.expr("jobuniverse") not in ON_NO_SLOT:
                knob = obstacle.knob or f"the MaxJobsRunning of {fate.submitter}"
                return evolve(demand, cause=IdleCause.LIMIT, detail=f"{knob} on {fate.schedd}")
    return None


def _limit(situation: Situation, waiting: Waiting) -> str:
    name = waiting.submitter.name
    if waiting.limit:
        return f"the concurrency limit {waiting.limit.name} ({waiting.limit.maximum:g})"
    if waiting.reason is Reason.QUOTA:
        quota = situation.plan.quotas[situation.plan.shares[name].group]
        return f"the quota of {quota.capped_by or quota.name}"
    if waiting.reason in (Reason.CEILING, Reason.SHARE):
        return f"the {'ceiling' if waiting.reason is Reason.CEILING else 'fair share'} of {name}"
    return waiting.knob or "the negotiator's settings"


def _findings(situation: Situation, pieces: Sequence[IdlePiece]) -> Iterator[IdleFinding]:
    alike: dict[Hashable, list[IdlePiece]] = {}
    refusing: dict[Ad | None, list[IdlePiece]] = {}
    for piece in pieces:
        if piece.cause in (IdleCause.START, IdleCause.PILOT_END) and not piece.detail:
            refusing.setdefault(piece.job, []).append(piece)
        else:
            alike.setdefault((piece.cause, piece.detail), []).append(piece)
    for members in alike.values():
        first = members[0]
        job = next((piece.job for piece in members if piece.job), None)
        example = f"such as job {job_id(job)}" if job and first.cause is not IdleCause.NO_DEMAND else ""
        if job and first.cause is IdleCause.STRANDED:
            asked = attribute(job, f"request{fold(first.detail)}", None, situation.env)
            example = f"job {job_id(job)}, for one, has Request{first.detail} = {as_int(asked):,}"
        text = _SENTENCES[first.cause].format(first.detail).removesuffix(" ()")
        yield IdleFinding(first.cause, text, total(members), _names(members), example)
    yield from _by_clause(situation, refusing)


def _names(pieces: Sequence[IdlePiece]) -> list[str]:
    return list(dict.fromkeys([as_str(piece.slot.expr("name")) for piece in pieces]))


def _by_clause(situation: Situation, refusing: dict[Ad | None, list[IdlePiece]]) -> Iterator[IdleFinding]:
    """Each slot goes to the first clause that fails for its job. One that fails for any job comes first."""
    pieces = [piece for members in refusing.values() for piece in members]
    slots = SlotSet([piece.slot for piece in pieces], situation.env)
    policy, unexplained = conditions.of_slots(slots), np.ones(len(pieces), np.bool_)
    found: dict[Hashable, tuple[Evidence | None, list[IdlePiece]]] = {}
    for job in (EMPTY, *(job for job in refusing if job is not None)):
        rows = np.array([job is EMPTY or piece.job is job for piece in pieces], np.bool_)
        for condition in policy:
            if not (rows & unexplained).any():
                break
            if job is EMPTY and slots.table.reads([condition.expr]).target:
                continue
            failing = rows & unexplained & ~condition.met(job, slots)
            for row in np.flatnonzero(failing).tolist():
                if (key := (pieces[row].cause, condition.expr)) not in found:
                    found[key] = Evidence(condition, job, slots, failing), []
                found[key][1].append(pieces[row])
            unexplained &= ~failing
    for row in np.flatnonzero(unexplained).tolist():
        found.setdefault(pieces[row].cause, (None, []))[1].append(pieces[row])
    for evidence, members in found.values():
        finding = IdleFinding(
            members[0].cause, "it takes no job in its present state", total(members), _names(members)
        )
        yield finding if evidence is None else _with_clause(situation, finding, evidence)


def _with_clause(situation: Situation, finding: IdleFinding, evidence: Evidence) -> IdleFinding:
    place = evidence.cause(situation.sources, evidence.rows).location
    if evidence.job is EMPTY:
        return evolve(finding, text=evidence.reason, location=place)
    text = f"idle jobs fit, but fail `{brief(evidence.condition.expr, 80)}`"
    return evolve(
        finding, text=text, example=f"job {job_id(evidence.job)}: {evidence.reason}", location=place
    )


def _doubts(situation: Situation, fates: Sequence[Fate]) -> list[str]:
    unmodelled = Unmodelled(situation.config, situation.snapshot.slots)
    gaps = {gap: None for fate in fates for gap in unmodelled.bearing(fate.jobs[0], None)}
    return [*(f"{gap}." for gap in gaps), *(doubt.text for doubt in situation.snapshot.doubts)]
