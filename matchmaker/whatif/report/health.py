"""The page on a pool's health at one moment: what `why -idle`, `why` and `lint` say, and who holds what."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Final

from attrs import define, evolve, frozen

from classad.ad import Ad
from classad.diagnostics import Diagnostic
from classad.evaluate import Env, attribute
from classad.values import as_float, as_int, as_str
from classad.vocabulary import HELD, IDLE, ON_A_SLOT
from matchmaker.accounting.accountant import entries
from matchmaker.analysis import Report, why
from matchmaker.analysis.capacity import IdleReport, why_idle
from matchmaker.lint import lint
from matchmaker.output.terminal import TextTable, plain
from matchmaker.output.text import many
from matchmaker.output.words import listed, span
from matchmaker.runs.summary.capacity import RESOURCES
from matchmaker.runs.summary.tally import NO_GROUP
from matchmaker.secrets import Secrets
from matchmaker.snapshot import Snapshot
from matchmaker.whatif.report.findings import OVER_QUOTA, SHORT_OF_QUOTA, idle_finding
from matchmaker.whatif.report.rendering import MOST_ROWS, ReportPage

_LONG_WAIT: Final = 3600


@define
class _User:
    name: str
    running: int = 0
    cores: int = 0
    idle: int = 0
    held: int = 0
    longest: int = 0  # seconds that one of the idle jobs has been idle


@frozen
class _Group:
    name: str
    quota: float
    usage: float
    demand: float  # with what it holds


def health_page(snapshot: Snapshot, name: str) -> ReportPage:
    idle, users, groups = why_idle(snapshot), _users(snapshot), _groups(snapshot.userprio)
    waiting = [job for job in snapshot.jobs if job.expr("jobstatus") in (IDLE, HELD)]
    answers = why(snapshot, *waiting) if waiting else Report((), snapshot)
    faults = lint(config=snapshot.config, slots=snapshot.slots, jobs=snapshot.jobs)
    faults = [each for each in faults if each.severity != "note"]
    findings = [*_findings(idle, users, groups, answers), *_of_the_configuration(faults)]
    safe = Secrets().text  # dumps that were not captured may have anything in a reason or an expression
    values = {
        "time": datetime.fromtimestamp(snapshot.now, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "machines": len({slot.expr("machine") for slot in snapshot.slots}),
        "idle": idle,
        "idle_text": safe(
            plain(block for block in idle.blocks()[1:] if not isinstance(block, TextTable)).strip()
        ),
        "why_text": safe(str(answers)) if waiting else "",
        "users": users,
        "groups": groups,
        "most_rows": MOST_ROWS,
        "span": span,
    }
    warnings = dict.fromkeys([*faults[:MOST_ROWS], *idle.warnings])
    masked = [evolve(each, message=safe(each.message), fix=safe(each.fix)) for each in warnings]
    return ReportPage(f"Health of {name}", list(map(safe, findings)), masked, "health.html", values)


def _users(snapshot: Snapshot) -> list[_User]:
    """Those who hold or want the most come first."""
    users: dict[str, _User] = {}
    env = Env(snapshot.now)
    for job in snapshot.jobs:
        name, status = as_str(job.expr("owner")), job.expr("jobstatus")
        user = users.get(name) or users.setdefault(name, _User(name))
        if status in ON_A_SLOT:
            user.running += 1
            user.cores += as_int(attribute(job, "requestcpus", None, env), 1)
        elif status == IDLE:
            user.idle += 1
            user.longest = max(
                user.longest, snapshot.now - as_int(job.expr("enteredcurrentstatus"), snapshot.now)
            )
        elif status == HELD:
            user.held += 1
    return sorted(users.values(), key=lambda user: (-user.cores, -user.idle, user.name))


def _groups(userprio: Sequence[Ad]) -> list[_Group]:
    figures = ("effectivequota", "weightedresourcesused", "requested")
    return [
        _Group(as_str(entry.expr("name")), *(as_float(entry.expr(key)) for key in figures))
        for ad in userprio
        for entry in entries(ad)
        if entry.expr("isaccountinggroup") is True and entry.expr("name") != NO_GROUP
    ]


def _findings(idle: IdleReport, users: list[_User], groups: list[_Group], answers: Report) -> Iterator[str]:
    running, waiting, held = (
        sum(getattr(user, key) for user in users) for key in ("running", "idle", "held")
    )
    yield (
        f"{idle.total.cpus - idle.idle.cpus:,} of {many(idle.total.cpus, 'core')} are in use. "
        f"The queue has {many(running, 'running job')}, {waiting:,} idle and {held:,} held."
    )
    for place, resource in enumerate(RESOURCES):
        causes = {cause.value: amounts[place] for cause, amounts in idle.causes.items()}
        if idle.total[place] and (sentence := idle_finding(resource, idle.total[place], causes)):
            yield sentence
    if tally := answers.tally():
        yield tally
    short = [each for each in groups if each.demand > each.usage and each.usage < SHORT_OF_QUOTA * each.quota]
    if short:
        shares = listed([f"{each.name} at {each.usage / each.quota:.0%}" for each in short])
        yield f"Groups have jobs waiting while they are short of their quota: {shares}."
    if over := [each for each in groups if each.quota >= 1 and each.usage > OVER_QUOTA * each.quota]:
        shares = listed([f"{each.name} {each.usage / each.quota:.1f} times" for each in over])
        yield f"Groups hold more than their quota: {shares}."
    if (worst := max(users, key=lambda user: user.longest, default=None)) and worst.longest >= _LONG_WAIT:
        yield f"A job of {worst.name} has been idle for {span(worst.longest)}."


def _of_the_configuration(faults: Sequence[Diagnostic]) -> Iterator[str]:
    if faults:
        counts = [
            many(count, severity)
            for severity, count in sorted(Counter(each.severity for each in faults).items())
        ]
        yield f"The configuration has {listed(counts)}, such as: {faults[0].message}"
