"""The answers for many jobs: grouped by cause to fit one screen, or job by job as JSON."""

from __future__ import annotations

import json
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final

from attrs import asdict, frozen

from classad.ad import Ad
from classad.diagnostics import Diagnostic, printable
from classad.values import as_int
from classad.vocabulary import job_id, schedd_name
from matchmaker.analysis.records import FOR_GOOD, Answer, Verdict, WaitCause
from matchmaker.doubts import Doubt
from matchmaker.output.terminal import Line, Meaning, Styled, words_of
from matchmaker.output.text import many
from matchmaker.output.words import listed
from matchmaker.snapshot import Snapshot

SCREEN: Final = 29  # lines
_MOST_GISTS: Final = 4
_WIDTH: Final = 110
_GIST: Final = {
    Verdict.SUBMIT_REFUSED: "refused at submission",
    Verdict.HELD: "held",
    Verdict.COOLING_DOWN: "cooling down",
    Verdict.TIMER: "waiting for a timer",
    Verdict.DEDICATED: "in need of dedicated slots",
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
    Verdict.DAG_BLOCKED: "blocked by a node",
    Verdict.DAG_WAITS: "waiting for their nodes",
}

# What is true of all the jobs of a group whose own sentences differ.
_IN_GENERAL: Final = {
    Verdict.HELD: "is held",
    Verdict.JOB_REQUIREMENTS: "matches no slot, by its own Requirements",
    Verdict.SLOT_REQUIREMENTS: "is refused by every slot that it accepts",
    Verdict.NEEDS_DRAINING: "fits a partitionable slot only once jobs there end",
    Verdict.BUSY: "waits: every slot that it matches is busy",
    Verdict.PRIORITY: "waits behind the jobs of other users",
    Verdict.QUOTA: "waits for a group's quota",
    Verdict.CONCURRENCY_LIMIT: "waits for a concurrency limit",
    Verdict.QUEUE_ORDER: "waits behind its own submitter's jobs",
    Verdict.CLAIM_REFUSED: "is matched, but no claim follows",
    Verdict.STARTS: "starts after the next cycle",
}


@frozen
class _Group:
    """Answers with one cause. A line about the group is true of each job; the rest is said of the first."""

    answers: Sequence[Answer]

    @property
    def count(self) -> int:
        return sum([len(answer.jobs) for answer in self.answers])

    @property
    def _has_one_predicate(self) -> bool:
        return len({answer.predicate for answer in self.answers}) == 1

    def headline(self, name: Callable[[Ad], str]) -> str:
        first, more = self.answers[0], self.count - 1
        if not more:
            return first.sentence(f"Job {name(first.jobs[0])}")
        named, *others = [name(job) for answer in self.answers[:3] for job in answer.jobs[:3]]
        subject = f"Job {named} (like {listed(others) if more < 3 else f'{more:,} more'})"
        if not self._has_one_predicate:
            usual = f"is {_GIST.get(first.verdict, first.verdict.value)}"
            return f"{subject} {_IN_GENERAL.get(first.verdict, usual)}."
        is_one_slot = len({slot for answer in self.answers for slot in answer.slots}) == 1
        return first.sentence(subject) if is_one_slot else f"{subject} {first.predicate}."

    def details(self, name: Callable[[Ad], str]) -> list[Line]:
        first, others = self.answers[0], self.answers[1:]
        shared = [cause for cause in first.causes if all(cause in other.causes for other in others)]
        own = [line for cause in first.causes if cause not in shared for line in _cause_lines(cause)]
        for number, suggestion in enumerate(first.suggestions):
            tried = _wrapped(f"{suggestion.text}  ({suggestion.outcome})", "   or: " if number else "  Try: ")
            own += [Styled(line, "good") for line in tried]
        if not self._has_one_predicate:
            own[:0] = _wrapped(first.sentence(f"For example, job {name(first.jobs[0])}"), "  ")
        elif own and others:
            own[:0] = [f"  For job {name(first.jobs[0])}:"]
        return [line for cause in shared for line in _cause_lines(cause)] + own


def answer_lines(answer: Answer, subject: str) -> list[Line]:
    return [
        Styled(_one_line(answer.sentence(subject)), _meaning(answer.verdict)),
        *_Group([answer]).details(job_id),
    ]


def _cause_lines(cause: WaitCause) -> list[Line]:
    place = (
        f" [{cause.location.file}:{cause.location.line}]" if cause.location and cause.location.line else ""
    )
    details = [Styled(line, "aside") for text in cause.details for line in _wrapped(text, "      ")]
    return [*_wrapped(cause.text + place, "  - "), *details]


def _meaning(verdict: Verdict) -> Meaning:
    return "bad" if verdict in FOR_GOOD else "caution" if verdict.waits else "good"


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
        schedd, _, id = job.rpartition("#")
        for answer in self.answers:
            for index, ad in enumerate(answer.jobs):
                if job_id(ad) == id and schedd in ("", schedd_name(ad)):
                    return answer.of_job(index)
        raise KeyError(job)

    def __str__(self) -> str:
        return "\n".join(self.lines())

    __repr__ = __str__

    def _naming(self) -> Callable[[Ad], str]:
        """Among the jobs of several schedds, an id alone may be that of another job."""
        if len({schedd_name(answer.jobs[0]) for answer in self.answers}) > 1:
            return lambda job: f"{schedd_name(job)}#{job_id(job)}"
        return job_id

    def _groups(self) -> list[_Group]:
        """Those that wait come first, the largest first."""
        alike: dict[tuple[Verdict, str, str], list[Answer]] = {}
        for answer in sorted(self.answers, key=lambda answer: _order(answer, 0)):
            alike.setdefault((answer.verdict, answer.topic, answer.against), []).append(answer)
        groups = [_Group(answers) for answers in alike.values()]
        return sorted(
            groups, key=lambda g: (not g.answers[0].verdict.waits, -g.count * g.answers[0].verdict.waits)
        )

    def tally(self) -> str:
        """One sentence on how many jobs wait, and for what; empty if none does."""
        groups = self._groups()
        waiting = [group for group in groups if group.answers[0].verdict.waits]
        return _tally(groups, waiting) if waiting else ""

    def lines(self, everything: bool = False) -> list[str]:
        return list(map(words_of, self.blocks(everything)))

    def blocks(self, everything: bool = False) -> list[Line]:
        """Details are given for as many groups as fit a screen, or for all."""
        groups = self._groups()
        if not groups:
            return ["The queue is empty."]
        waiting = [group for group in groups if group.answers[0].verdict.waits]
        going_on = groups[len(waiting) :]
        shown = groups if everything else [*waiting[: SCREEN // 3], *going_on[:5]]
        lines: list[Line] = [Styled(_tally(groups, waiting), "heading"), ""] if len(waiting) > 1 else []
        room = math.inf if everything else SCREEN - len(lines) - len(shown) - 2  # for details
        said, is_cut, name = set[Line](), False, self._naming()
        for group in shown:
            details = [] if is_cut else group.details(name)
            if not group.answers[0].verdict.waits and said.issuperset(details):
                details = []
            if len(details) >= room and details:
                details, is_cut = details[: int(room) - 1] if group is shown[0] else [], True
            lines.append(Styled(_one_line(group.headline(name)), _meaning(group.answers[0].verdict)))
            lines += [*details, ""] if details else []
            room -= len(details) + bool(details)
            said.update(details)
        if rest := waiting[SCREEN // 3 :] + going_on[5:] if not everything else []:
            jobs = many(sum([group.count for group in rest]), "more job")
            lines.append(f"And {jobs}, for {many(len(rest), 'other reason')}.")
        if rest or is_cut:
            lines.append(Styled("For the rest of the details, name a job or give -all.", "aside"))
        return lines[:-1] if lines[-1] == "" else lines

    def json_text(self) -> Iterator[str]:
        """Pieces of the JSON. What alike jobs share is encoded once."""
        entries = []
        for answer in self.answers:
            tail, predicate = json.dumps(answer_json(answer))[1:], json.dumps(answer.predicate)[1:-1]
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
            yield f'{"," if number else ""}\n{{{own}, "place": {place}, {tail}'
        yield "]}\n"

    def to_json(self) -> dict[str, Any]:
        return json.loads("".join(self.json_text()))  # type: ignore[no-any-return]


def _order(answer: Answer, index: int) -> tuple[int, int]:
    job = answer.jobs[index]
    return as_int(job.expr("clusterid")), as_int(job.expr("procid"))


def _tally(groups: Sequence[_Group], waiting: Sequence[_Group]) -> str:
    counts: dict[Verdict, int] = {}
    for group in waiting:
        counts[group.answers[0].verdict] = counts.get(group.answers[0].verdict, 0) + group.count
    unknown = counts.pop(Verdict.CANNOT_TELL, 0)
    gists = [
        f"{count:,} {_GIST[verdict]}" for verdict, count in sorted(counts.items(), key=lambda item: -item[1])
    ]
    total = sum([group.count for group in groups])
    if len(gists) > _MOST_GISTS + 1:
        others = sum(sorted(counts.values(), reverse=True)[_MOST_GISTS:])
        gists[_MOST_GISTS:] = [f"{others:,} for other reasons"]
    if not counts:
        return f"Of {unknown:,} of {total:,} jobs we cannot tell whether they start."
    rest = f" Of {unknown:,} more we cannot tell." if unknown else ""
    return f"{sum(counts.values()):,} of {total:,} jobs wait: {listed(gists, _MOST_GISTS)}.{rest}"


def answer_json(answer: Answer) -> dict[str, Any]:
    """What its jobs have in common."""
    return {
        "verdict": answer.verdict,
        "starts_in": answer.starts_in,
        "timer": answer.timer or None,
        "doubts": [*map(_doubt_json, answer.doubts)],
        "otherwise": answer.otherwise,
        "causes": [*map(_cause_json, answer.causes)],
        "suggestions": [*map(asdict, answer.suggestions)],
    }


def _doubt_json(doubt: Doubt) -> dict[str, Any]:
    place = doubt.location
    return {
        "name": doubt.name,
        "text": doubt.text,
        "file": place and place.file,
        "line": place and place.line,
    }


def _cause_json(cause: WaitCause) -> dict[str, Any]:
    place = cause.location
    where = {"file": place and place.file, "line": place and place.line, "column": place and place.column}
    return asdict(cause, filter=lambda field, _: field.name != "location") | where
