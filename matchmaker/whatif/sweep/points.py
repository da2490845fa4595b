"""Playing every point of a sweep. Each is saved as it ends, under the digest of all that it read."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future
from contextlib import ExitStack, suppress
from itertools import product
from math import prod
from pathlib import Path
from queue import SimpleQueue
from typing import Final

from attrs import Factory, asdict, define, evolve, frozen
from cattrs import BaseValidationError
from cattrs.preconf.json import make_converter

from classad.config.files import Files
from classad.diagnostics import Diagnostic, InputError, Location
from matchmaker.output.files import AnyPath, output_text
from matchmaker.output.progress import Progress
from matchmaker.scenario.cleaning import cleaned
from matchmaker.scenario.stage import RunRequest
from matchmaker.secrets import Secrets
from matchmaker.whatif.compare.comparison import SEEDS, seeds_of
from matchmaker.whatif.compare.outcome import Outcome
from matchmaker.whatif.compare.processes import Processes
from matchmaker.whatif.sweep.packed_run import PackedRun, Reply, answer, digest_of, pack, play_packed
from matchmaker.whatif.sweep.ranking import NO_AIM, Aim, rank

_SIGNATURE: Final = '{"sweep point": 1,'
_WHOLE: Final = '{"sweep": 1,'
SWEEP_FILE: Final = "sweep.json"
_READER: Final = make_converter()


@define(eq=False)
class Point:
    """Once the sweep is over, it has an outcome or an error."""

    settings: dict[str, str]  # those that vary
    seed: int
    outcome: Outcome | None = None
    error: Diagnostic | None = None
    resumed: bool = False  # an earlier sweep played it


def sweep(
    request: RunRequest,
    vary: Mapping[str, Sequence[str]],
    *,
    seeds: int = SEEDS,
    aim: Aim = NO_AIM,
    out: AnyPath | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    inputs: set[str] | None = None,
) -> list[Point]:
    """Play each combination of the values in `vary` with each seed, but for those that `out` already has.

    `out` also gets the whole sweep with its `aim`, for a report. `inputs` gets the paths that were read.
    """
    aim.check(list(vary))
    numbers = seeds_of(request, seeds, prod(map(len, vary.values())))
    is_local = executor is None or isinstance(executor, Processes)
    runner, points = _Runner(None if out is None else Path(out, "points"), is_local), []
    with ExitStack() as stack:
        executor = executor or stack.enter_context(Processes())
        stack.callback(runner.cancel)
        for values in product(*vary.values()):
            settings = dict(zip(vary, values, strict=True))
            alike = [Point(settings, seed) for seed in numbers]
            runner.add(evolve(request, settings=request.settings | settings, seed=None), alike)
            points += alike
        runner.play(executor, progress)
    if inputs is not None:
        inputs |= runner.paths
    if out is not None:
        with output_text(Path(out, SWEEP_FILE), _WHOLE, runner.paths) as file:
            json.dump({"sweep": 1, **asdict(StoredSweep(request.scenario, aim, points))}, file)
    return points


@frozen
class StoredSweep:
    scenario: str
    aim: Aim
    points: list[Point]


def stored_sweep(folder: AnyPath) -> StoredSweep:
    """The last one that ended with this `out`."""
    path = Path(folder, SWEEP_FILE)
    try:
        stored = _READER.loads(path.read_bytes(), StoredSweep)
        rank(stored.points, stored.aim).all[0]
    except (BaseValidationError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError("this sweep is damaged", Location(str(path))) from None
    return stored


@define
class _Task:
    point: Point
    packed: PackedRun
    path: Path | None
    secrets: Secrets | None  # to clean the files that are read late, if they go elsewhere
    questions: list[str] = Factory(list)  # about files that were not packed


class _Runner:
    def __init__(self, folder: Path | None, is_local: bool) -> None:
        self._is_local, self.paths = is_local, set[str]()
        self._folder, self._files = folder, Files()
        self._tasks: list[_Task] = []
        self._running: dict[Future[Reply], _Task] = {}
        self._ended: SimpleQueue[Future[Reply]] = SimpleQueue()
        self._traces: dict[bytes, bytes] = {}
        if folder:
            folder.mkdir(parents=True, exist_ok=True)

    def add(self, request: RunRequest, points: list[Point]) -> None:
        secrets = None if self._is_local else Secrets()
        try:
            packed = pack(request, self._is_local, self.paths, secrets)
        except InputError as error:
            for point in points:
                point.error = error.diagnostic
            return
        packed = evolve(packed, traces=self._traces.setdefault(packed.traces, packed.traces))  # held once
        for point in points:
            path = self._folder and self._folder / f"{packed.digest}-{point.seed}.json"
            if not self._resume(task := _Task(point, packed, path, secrets)):
                self._tasks.append(task)

    def play(self, executor: Executor, progress: Progress | None) -> None:
        for task in self._tasks:
            self._submit(executor, task)
        while self._running:
            if progress:
                progress(len(self._tasks) - len(self._running), len(self._tasks))
            future = self._ended.get()
            task = self._running.pop(future)
            try:
                reply = future.result()
                found = [answer(self._files, question) for question in reply.questions]
            except Exception as error:  # whatever befell this point, the others go on
                task.point.error = _failure(error)
                continue
            task.questions += reply.questions
            if any(found):
                self._submit(executor, task)
            elif isinstance(reply.result, Diagnostic):
                task.point.error = reply.result
            else:
                task.point.outcome = reply.result
                self._save(task, reply.result)

    def cancel(self) -> None:
        for future in self._running:
            future.cancel()

    def _answers(self, questions: list[str]) -> dict[str, object]:
        return {question: answer(self._files, question) for question in questions}

    def _submit(self, executor: Executor, task: _Task) -> None:
        late = self._answers(task.questions)
        if task.secrets:
            late = cleaned(Files(late), task.packed.request.scenario, task.secrets)
        try:
            future = executor.submit(play_packed, task.packed, task.point.seed, late)
        except RuntimeError as error:  # the executor has broken down
            task.point.error = _failure(error)
        else:
            self._running[future] = task
            future.add_done_callback(self._ended.put)

    def _save(self, task: _Task, outcome: Outcome) -> None:
        if task.path:
            late = {"questions": task.questions, "answers": digest_of(self._answers(task.questions))}
            with output_text(task.path, _SIGNATURE, self.paths) as file:
                json.dump({"sweep point": 1, **late, "outcome": asdict(outcome)}, file)

    def _resume(self, task: _Task) -> bool:
        """A point that cannot be read is played again."""
        with suppress(OSError, ValueError, LookupError, TypeError, InputError, BaseValidationError):
            saved = json.loads(task.path.read_bytes()) if task.path else {}
            if saved["answers"] == digest_of(self._answers(saved["questions"])):
                task.point.outcome, task.point.resumed = _READER.structure(saved["outcome"], Outcome), True
        return task.point.resumed


def _failure(error: Exception) -> Diagnostic:
    if isinstance(error, CancelledError):
        return Diagnostic("the executor dropped this point; a cluster may have gone away")
    return error.diagnostic if isinstance(error, InputError) else Diagnostic(f"{error!r:.300}")
