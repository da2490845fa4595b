"""A stored run's pool as it was at some second.

The end and the kept moments are stored whole, so they open in any later release. Any other moment is played
again from the inputs inside the run, and is shown only if every event up to it comes out as stored.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import TYPE_CHECKING

from classad.ad import Ad
from classad.diagnostics import Diagnostic, InputError
from matchmaker.output.progress import progress_bar
from matchmaker.output.sqlite import Row, storable
from matchmaker.output.units import time_text
from matchmaker.runs import schema
from matchmaker.runs.reading import StoredRun, open_run
from matchmaker.scenario.sources import Sources, stored_pool_config
from matchmaker.snapshot import Snapshot

if TYPE_CHECKING:
    from matchmaker.pool.records import Records


def snapshot_at(folder: str | PathLike[str], when: str | int | None = None) -> Snapshot:
    """The pool after everything in that second has happened. The default is the end."""
    with open_run(folder) as run:
        t = run.moment(when)
        if t not in run.kept_moments():
            return replay(run, t)
        with run.decoding():
            config = stored_pool_config(run.inputs())
        return Snapshot(
            config, run.start + t, run.ads("slots", t), run.ads("jobs", t), run.ads("userprio", t)
        )


def history_at(folder: str | PathLike[str], when: str | int | None = None) -> list[Ad]:
    """The jobs that had left the queue by then, newest first. This never needs a replay."""
    return list(iter_history(folder, when))


def iter_history(folder: str | PathLike[str], when: str | int | None = None) -> Iterator[Ad]:
    with open_run(folder) as run:
        yield from run.history(run.moment(when))


def replay(run: StoredRun, t: int) -> Snapshot:
    from matchmaker.scenario.player import Player
    from matchmaker.scenario.stage import RunRequest

    witness = _Witness(run, t)
    with run.decoding(), progress_bar("replaying, as `simulate -keep` did not store this moment") as progress:
        inputs = run.inputs()
        try:
            player = Player(RunRequest(**inputs["request"]), Sources(inputs, run.database))
            pool = player.begin(lambda records: progress(witness.check(records), t)).pool
            pool.run_until(t)
            witness.check_end()
        except InputError as error:
            raise _cannot_show(run, t, error.diagnostic) from None
    return pool.snapshot()


class _Witness:
    """Holds a replay to the stored events. Wording, such as a hold's reason, may differ between releases."""

    def __init__(self, run: StoredRun, t: int) -> None:
        self._start = run.start
        query = run.database.execute
        self._jobs = query(
            "SELECT t, schedd, cluster, proc, event, slot FROM job_events WHERE t <= ? ORDER BY rowid", (t,)
        )
        self._paths: dict[int, list[Row]] = {}
        for path, _, state, activity, *_ in run.rows(schema.SLOT_PATHS):
            self._paths.setdefault(path, []).append((state, activity))
        changes = run.rows(schema.SLOT_CHANGES, "t <= ?", (t,))
        self._slots = ((at, slot, *step) for at, slot, path in changes for step in self._paths[path])

    def check(self, records: Records) -> int:
        """Returns how far the replay has come."""
        from matchmaker.runs.ledger import job_event_rows

        start = self._start
        _compare([row[:6] for row in job_event_rows(records.jobs, start)], self._jobs)
        _compare([(c.time - start, c.slot, s[0], s[1]) for c in records.slots for s in c.path], self._slots)
        return records.until - start

    def check_end(self) -> None:
        for stored in (self._jobs, self._slots):
            if row := next(stored, None):
                raise _difference(None, row)


def _compare(played: Iterable[Row], stored: Iterator[Row]) -> None:
    for row in played:
        expected = next(stored, None)
        if row != expected and storable(row) != expected:
            raise _difference(row, expected)


def _difference(played: Row | None, stored: Row | None) -> InputError:
    return InputError(f"the stored run has {_event_text(stored)} where the replay has {_event_text(played)}")


def _event_text(row: Row | None) -> str:
    if row is None:
        return "nothing"
    if len(row) == 4:
        return f"{row[1]} {f'{row[2]}/{row[3]}' if row[2] else 'deleted'} at {row[0]}"
    return f"job {row[2]}.{row[3]} {row[4]}{f' on {row[5]}' if row[5] else ''} at {row[0]}"


def _cannot_show(run: StoredRun, t: int, cause: Diagnostic) -> InputError:
    message = (
        f"cannot show {time_text(t)}: it needs a replay, which differs from the run of release {run.release}"
    )
    kept = ", ".join(map(time_text, sorted(sorted(run.kept_moments(), key=lambda kept: abs(kept - t))[:5])))
    fix = (
        f"ask for a moment that is stored whole ({kept}), or use that release; events and history still work"
    )
    return InputError(
        Diagnostic(message, run.place, fix=fix, notes=(Diagnostic(cause.message, cause.location, "note"),))
    )
