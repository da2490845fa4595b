"""Playing a scenario from start to end: the library call behind `matchmaker simulate`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import closing, nullcontext

from attrs import asdict

from classad.diagnostics import Diagnostic, InputError
from classad.release import VERSION
from matchmaker.output.files import AnyPath
from matchmaker.output.progress import Progress
from matchmaker.output.units import time_text
from matchmaker.pool.pool import Pool
from matchmaker.pool.recorder import Recorder
from matchmaker.pool.records import Records
from matchmaker.pool.unfit import unfit_jobs
from matchmaker.runs import schema
from matchmaker.runs.ledger import Ledger, Rows, warning_row
from matchmaker.runs.summary import Summary, Tally
from matchmaker.runs.summary.incidents import Incidents
from matchmaker.runs.writing import RunWriter, writing_run
from matchmaker.scenario.expectations.checking import Checker
from matchmaker.scenario.idleness import IdleSampler
from matchmaker.scenario.player import Player
from matchmaker.scenario.sources import Sources
from matchmaker.scenario.stage import RunRequest, Stage, pool_time


def simulate(
    scenario: AnyPath,
    *,
    config: Iterable[AnyPath] = (),
    settings: Mapping[str, str] | None = None,
    seed: int | None = None,
    until: int | str | None = None,
    roles: Iterable[str] = (),
    machines: Iterable[str] = (),
    out: AnyPath | None = None,
    keep: Iterable[int | str] = (),
    progress: Progress | None = None,
    shortcuts: bool = True,
) -> Summary:
    """Play a scenario file or a capture, and store the run in the folder `out` if one is given.

    `config` files and then `settings` are laid over every daemon's configuration, or that of some
    `roles` or `machines`. The seconds in `keep` are
    stored whole, as the end is, and so open a little faster. `shortcuts=False` plays the plain, slow way.
    """
    request = RunRequest(scenario, config, settings or {}, seed, until, roles, machines)
    player = Player(request, Sources())
    moments = _kept_moments(player, list(map(pool_time, keep)))
    sources = player.sources
    with (
        closing(sources),
        nullcontext() if out is None else writing_run(out, player.start, sources.paths()) as writer,
    ):
        checker = Checker(player)
        run = RunObserver(player, writer, progress, checker)
        stage = player.begin(run.observe, shortcuts, run.watch)
        if writer:
            sources.tell(writer.secrets)
        stage.forget_dumps()
        for t in sorted(checker.moments.union(moments if writer else ())):
            stage.pool.run_until(t)
            snapshot = stage.pool.snapshot()
            checker.check(t, snapshot)
            if writer and t in moments:
                writer.keep(t, snapshot)
        stage.pool.run_until(player.until)
        return run.finish(stage)


def _kept_moments(player: Player, asked: list[int]) -> list[int]:
    until = player.until
    if max(asked, default=0) > until:
        raise InputError(f"cannot keep {time_text(max(asked))}: the run ends at {time_text(until)}")
    return sorted({*asked, *(t for t in player.scenario.keep if t < until), until})


class RunObserver:
    """Hands what the pool reports to the summary and to the store."""

    def __init__(
        self,
        player: Player,
        writer: RunWriter | None,
        progress: Progress | None,
        checker: Checker | None = None,
    ) -> None:
        self._player, self._writer, self._progress = player, writer, progress
        self._ledger, self._tally = Ledger(player.start), Tally(player.until, player.seed)
        self._incidents = Incidents(player.start)
        self._checker = checker
        self._recorder: Recorder | None = None
        self._idleness: IdleSampler | None = None
        self._events = 0

    def watch(self, pool: Pool) -> None:
        """Give it the pool before anything happens there."""
        outbox = pool.wiring.from_schedds
        self._idleness = IdleSampler(pool, self._player.until, lambda: self._events + len(outbox.events))
        if self._writer:
            self._recorder = Recorder(pool)

    def observe(self, records: Records) -> None:
        self._events += len(records.jobs)
        self.add(self._ledger.rows(records))
        self._incidents.add(records.jobs, records.until)
        if self._checker:
            self._checker.observe(records)
        if self._writer:
            self._writer.add_events(records)
        if self._writer and self._recorder:
            self._writer.add_versions(self._recorder, records.until)
        if self._progress:
            self._progress(records.until - self._player.start, self._player.until)

    def finish(self, stage: Stage) -> Summary:
        player = self._player
        self.add(self._ledger.closing_rows(player.until))
        for add_rows in stage.at_the_end:
            add_rows()
        self.add(stage.rows)
        self.add({schema.IDLE_SAMPLES: self._idleness.rows if self._idleness else []})
        self.add({schema.WARNINGS: [warning_row(0, warning) for warning in stage.warnings]})
        self.add({schema.WARNINGS: [warning_row(*found) for found in self._incidents.findings(player.until)]})
        self.add(
            {schema.WARNINGS: [warning_row(player.until, each) for each in unfit_jobs(stage.pool.wiring)]}
        )
        if self._checker:
            self.add({schema.EXPECTATIONS: list(self._checker.rows(self._tally.summary))})
        if self._writer and self._recorder:
            self._writer.add_versions(self._recorder, player.start + player.until, is_last=True)
            self._store_inputs(self._writer, stage)
        return self._tally.summary()

    def _store_inputs(self, writer: RunWriter, stage: Stage) -> None:
        player, secrets, configs = self._player, writer.secrets, stage.configs
        changes = [(each.at, configs.at(each.at)) for each in configs.reconfigs]
        player.sources.tell(secrets)
        request = asdict(player.request.without(secrets))
        read = [
            (t, config.as_read(secrets.setting).embedded()) for t, config in [(0, configs.get()), *changes]
        ]
        writer.add_inputs({"request": request, "config": read})
        row = (player.request.scenario, player.start, player.until, player.seed, VERSION)
        writer.add_rows({schema.RUN: [row], **player.sources.tables()})
        if secrets.kept:
            kept = Diagnostic(f"in the stored run, {secrets.warning()}", None, "warning", "secret-kept")
            self.add({schema.WARNINGS: [warning_row(0, kept)]})

    def add(self, rows: Rows) -> None:
        self._tally.add(rows)
        if self._writer:
            self._writer.add_rows(rows)
