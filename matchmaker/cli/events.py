"""`matchmaker events`: what happened in a stored run."""

import json
import re
import sys
from collections.abc import Iterator
from itertools import chain, islice
from typing import Final

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, warn
from classad.diagnostics import Diagnostic, InputError, did_you_mean, printable
from matchmaker.cli.inputs import JSON, SIM
from matchmaker.cli.playing import times_given
from matchmaker.runs.events import KINDS, Event, EventFilter, events
from matchmaker.runs.reading import open_run
from matchmaker.runs.schema import FIRST_SCHEDD
from schedd.eventlog import EVENTS

_BATCH: Final = 2_000


def run(arguments: Arguments) -> int:
    folder = arguments.get("sim")
    if folder is None or arguments.words:
        raise InputError("events needs -sim DIR, and takes only options")
    wanted = EventFilter(
        kinds=[_kind(word) for text in arguments.all("kind") for word in text.split(",")] or KINDS,
        jobs=list(map(_job, arguments.all("job"))),
        slots=arguments.all("slot"),
        since=max(times_given(arguments, "since"), default=0),
        until=min(times_given(arguments, "until"), default=None),
    )
    with open_run(folder) as stored:
        found = events(stored, wanted)
        first = list(islice(found, _BATCH))
        batches = chain([first], iter(lambda: list(islice(found, _BATCH)), [])) if first else iter(())
        sys.stdout.writelines(_json(batches) if "json" in arguments else map(_text, batches))
    if not first:
        warn([Diagnostic("no event of this run fits the options", None, "note")])
    return DONE


def _kind(word: str) -> str:
    known = (*KINDS, *EVENTS)
    if word.lower() not in known:
        raise InputError(f"no event is of the kind {word}{did_you_mean(word, known) or '; -help lists them'}")
    return word.lower()


def _job(text: str) -> tuple[int, int | None]:
    found = re.fullmatch(r"([0-9]{1,18})(?:\.([0-9]{1,18}))?", text)
    if not found:
        raise InputError(f"-job needs an id such as 12.0, or 12 for a whole cluster, not {text!r}")
    return int(found[1]), int(found[2]) if found[2] else None


def _json(batches: Iterator[list[Event]]) -> Iterator[str]:
    """An array with one event on each line. Quotes in text are escaped, so no text is replaced."""
    before = "[\n"
    for batch in batches:
        yield before + json.dumps(batch, check_circular=False)[1:-1].replace('}, {"t": ', '},\n{"t": ')
        before = ",\n"
    yield "[]\n" if before == "[\n" else "\n]\n"


def _text(batch: list[Event]) -> str:
    lines = [f"{event['t']:>7}  {event['kind']:7}  {_details(event)}".replace("\n", " ") for event in batch]
    return printable("\n".join([*lines, ""]))


def _details(event: Event) -> str:
    kind = event["kind"]
    if kind == "slot":
        state = f"{event['state']}/{event['activity']}" if event["state"] else "deleted"
        policy = f" ({event['expression']})" if "expression" in event else ""
        return f"{event['slot']} {state}: {event['because']}{policy}"
    if kind == "job":
        schedd = "" if event["schedd"] == FIRST_SCHEDD else f"{event['schedd']}#"
        slot = f" on {event['slot']}" if "slot" in event else ""
        code = f", exit code {event['exit_code']}" if "exit_code" in event else ""
        reason = f": {event['reason']}" if event.get("reason") else ""
        return f"{schedd}{event['job']} {event['event']}{slot}{code}{reason}"
    if kind == "machine":
        return f"{event['machine']} {event['event']}"
    return (
        f"{event['file']} of {event['owner']}: {event['reason']}"
        if kind == "refused"
        else str(event["message"])
    )


COMMAND = Command(
    "matchmaker events -sim DIR [OPTION...]",
    "Lists what happened in a stored run, in order of time. Times are seconds from its start.",
    (
        SIM,
        Option("job", "ID", "only this job or cluster; repeatable"),
        Option("slot", "NAME", "only this slot or machine, with * and ?; repeatable", ("machine",), 2),
        Option("kind", "KIND", f"only these, with commas between: {', '.join((*KINDS, *EVENTS))}"),
        Option("since", "T", "from this moment: seconds, or a time such as 90m", shortest=3),
        Option("until", "T", "up to and including this moment"),
        JSON,
    ),
    "matchmaker events -sim run -slot node1.example.org -kind evicted,held -since 2d",
    run,
)
