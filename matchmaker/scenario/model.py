"""The shape of a scenario file. Each field is a key, and its type says how the key is read."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import asdict, frozen

from matchmaker.output.units import Seconds
from matchmaker.pool.pool import START
from matchmaker.scenario.captured import CapturedSection
from matchmaker.scenario.dags import DagSection
from matchmaker.scenario.daily import Daily
from matchmaker.scenario.events import Event
from matchmaker.scenario.expectations.model import Expect
from matchmaker.scenario.faults import Fault
from matchmaker.scenario.members import MachineSection, ScheddSection, User
from matchmaker.scenario.stage import Section
from matchmaker.scenario.submissions import Submit
from matchmaker.scenario.traces import TraceSection
from matchmaker.scenario.values import Epoch, FileName

KeyPath = tuple[str | int, ...]  # such as ("submit", 2, "runtime")


@frozen
class Scenario:
    until: Seconds
    seed: int = 0
    start: Epoch = Epoch(START)
    config: tuple[FileName, ...] = ()
    keep: tuple[Seconds, ...] = ()
    # Sections are prepared in this order, and so are their cues taken within one second.
    schedd: tuple[ScheddSection, ...] = ()
    captured: CapturedSection | None = None
    machine: tuple[MachineSection, ...] = ()
    daily: tuple[Daily, ...] = ()
    user: tuple[User, ...] = ()
    submit: tuple[Submit, ...] = ()
    dag: tuple[DagSection, ...] = ()
    trace: tuple[TraceSection, ...] = ()
    event: tuple[Event, ...] = ()
    fault: tuple[Fault, ...] = ()
    expect: tuple[Expect, ...] = ()  # these only watch, so they are no sections

    def sections(self) -> Iterator[tuple[KeyPath, Section]]:
        for key, value in asdict(self, recurse=False).items():
            tables = enumerate(value) if isinstance(value, tuple) else [(None, value)]
            for index, table in tables:
                if hasattr(table, "prepare"):
                    yield ((key,) if index is None else (key, index)), table
