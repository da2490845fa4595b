"""The answers for many jobs: grouped by cause to fit one screen, or job by job as JSON."""

from __future__ import annotations

import json
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, Final

from attrs import asdict, frozen

from classad.diagnostics import Diagnostic, printable
from classad.values import as_int
from classad.vocabulary import job_id
from matchmaker.analysis.records import Answer, Verdict, WaitCause
from matchmaker.output.text import many
from matchmaker.output.words import listed
from matchmaker.snapshot import Snapshot
from schedd.autocluster import schedd_name

SCREEN: Final = 29  # lines
_WIDTH: Final = 110
_GIST: Final = {
    Verdict.SUBMIT_REFUSED: "refused at submission",
    Verdict.HELD: "held",
    Verdict.COOLING_DOWN: "cooling down",
    Verdict.JOB_REQUIREMENTS: "asking for what no slot has",
    Verdict.SLOT_REQUIREMENTS: "refused by the slots",
    Verdict.EXCLUDED: "left out by the negotiator",
    Verdict.NEEDS_DRAINING: "in need of more room",
    Verdict.BUSY: "behind running jobs",
    Verdict.PRIORITY: "behind other users",
    Verdict.QUOTA: "over a quota",
    Verdict.CEILING: "at a ceiling",
    Verdict.CONCURRENCY_LIMIT: "at a concurrency limit",
    Verdict.QUEUE_ORDER: "behind their owner's other jobs",
    Verdict.SCHEDD_LIMIT: "at the schedd's limit",
    Verdict.CLAIM_REFUSED: "matched but refused by the startd",
}


@frozen
class _Group:
    """Answers with one cause. The first stands for them all."""

    answers: Sequence[Answer]

    @property
    def count(self) -> int:
        return sum([len(answer.jobs) for answer in self.answers])

    @property
    def headline(self) -> str:
        first, more = self.answers[0], self.count - 1
        if not more:
            return first.summary
        others = [job_id(job) for answer in self.answers[:3] for job in answer.jobs[:3]][1:]
        return first.sentence(f"Job {first.job} (like {listed(others) if more < 3 else f'{more:,} more'})")

    def details(self) -> list[str]:
        answer, lines = self.answers[0], []
        for cause in answer.causes:
            place = (
                f" [{cause.location.file}:{cause.location.line}]"
                if cause.location and cause.location.line
                else ""
            )
            lines += _wrapped(cause.text + place, "  - ")
            lines += [line for text in cause.details for line in _wrapped(text, "      ")]
        for number, suggestion in enumerate(answer.suggestions):
            lines += _wrapped(
                f"{suggestion.text}  ({suggestion.outcome})", "   or: " if number else "  Try: "
            )
        return lines


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _wrapped(text: str, start: str) -> list[str]:
    indent = " " * len(start)
    return textwrap.wrap(
        _one_line(text),
        _WIDTH,
        initial_indent=start,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


@frozen(eq=False, repr=False)
class Report:
    """`report["12.0"]` is the answer for one job, and `str(report)` is what the command prints."""

    answers: Sequence[Answer]
    snapshot: Snapshot  # for a submit file, with its jobs in the queue
    warnings: Sequence[Diagnostic] = ()  # about the inputs

    def __getitem__(self, job: str) -> Answer:
        for answer in self.answers:
            for index, ad in enumerate(answer.jobs):
                if job_id(ad) == job:
                    return answer.of_job(index)
        raise KeyError(job)

    def __str__(self) -> str:
        return "\n".join(self.lines())

    __repr__ = __str__

    def _groups(self) -> list[_Group]:
        """Those that wait come first, the largest first."""
        alike: dict[tuple[Verdict, str], list[Answer]] = {}
        for answer in sorted(self.answers, key=lambda answer: _order(answer, 0)):
            alike.setdefault((answer.verdict, answer.topic), []).append(answer)
        groups = [_Group(answers) for answers in alike.values()]
        return sorted(
            groups, key=lambda g: (not g.answers[0].verdict.waits, -g.count * g.answers[0].verdict.waits)
        )

    def lines(self, everything: bool = False) -> list[str]:
        """Details are given for as many groups as fit a screen, or for all."""
        groups = self._groups()
        if not groups:
            return ["The queue is empty."]
        waiting = [group for group in groups if group.answers[0].verdict.waits]
        going_on = groups[len(waiting) :]
        shown = groups if everything else [*waiting[: SCREEN // 3], *going_on[:5]]
        lines = [_tally(groups, waiting), ""] if len(waiting) > 1 else []
        room = math.inf if everything else SCREEN - len(lines) - len(shown) - 2  # for details
        said, is_cut = set[str](), False
        for group in shown:
            details = [] if is_cut else group.details()
            if not group.answers[0].verdict.waits and said.issuperset(details):
                details = []
            if len(details) >= room and details:
                details, is_cut = details[: int(room) - 1] * (group is shown[0]), True
            lines += [_one_line(group.headline), *details, *[""] * bool(details)]
            room -= len(details) + bool(details)
            said.update(details)
        if rest := waiting[SCREEN // 3 :] + going_on[5:] if not everything else []:
            jobs = many(sum([group.count for group in rest]), "more job")
            lines.append(f"And {jobs}, for {many(len(rest), 'other reason')}.")
        if rest or is_cut:
            lines.append("For the rest of the details, name a job or give -all.")
        return lines[:-1] if lines[-1] == "" else lines

    def json_text(self) -> Iterator[str]:
        """Pieces of the JSON. What alike jobs share is encoded once."""
        entries = []
        for answer in self.answers:
            shared = {
                "verdict": answer.verdict,
                "starts_in": answer.starts_in,
                "causes": [*map(_cause_json, answer.causes)],
                "suggestions": [*map(asdict, answer.suggestions)],
            }
            tail, predicate = json.dumps(shared)[1:], json.dumps(answer.predicate)[1:-1]
            schedd = json.dumps(schedd_name(answer.jobs[0]))
            entries += [
                (_order(answer, at), answer, at, predicate, schedd, tail) for at in range(len(answer.jobs))
            ]
        entries.sort(key=lambda entry: entry[0])
        yield f'{{"now": {self.snapshot.now}, "jobs": ['
        for number, ((cluster, proc), answer, at, predicate, schedd, tail) in enumerate(entries):
            slot = json.dumps(answer.slots[at]) if answer.slots else "null"
            summary = f"Job {cluster}.{proc} {predicate}{f' on {slot[1:-1]}' if answer.slots else ''}."
            place = answer.places[at] if answer.places else "null"
            own = f'"job": "{cluster}.{proc}", "schedd": {schedd}, "summary": "{summary}", "slot": {slot}'
            yield f'{"," * (number > 0)}\n{{{own}, "place": {place}, {tail}'
        yield "]}\n"

    def to_json(self) -> dict[str, Any]:
        return json.loads("".join(self.json_text()))  # type: ignore[no-any-return]


def _order(answer: Answer, index: int) -> tuple[int, int]:
    job = answer.jobs[index]
    return as_int(job.get("clusterid")), as_int(job.get("procid"))


def _tally(groups: Sequence[_Group], waiting: Sequence[_Group]) -> str:
    counts: dict[Verdict, int] = {}
    for group in waiting:
        counts[group.answers[0].verdict] = counts.get(group.answers[0].verdict, 0) + group.count
    gists = [
        f"{count:,} {_GIST[verdict]}" for verdict, count in sorted(counts.items(), key=lambda item: -item[1])
    ]
    total = sum([group.count for group in groups])
    return f"{sum(counts.values()):,} of {total:,} jobs wait: {listed(gists, 4)}."


def _cause_json(cause: WaitCause) -> dict[str, Any]:
    place = cause.location
    where = {"file": place and place.file, "line": place and place.line, "column": place and place.column}
    return asdict(cause, filter=lambda field, _: field.name != "location") | where
