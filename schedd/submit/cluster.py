"""The jobs of one submission. They share the first job's ad as their base, and hold only what differs."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any, Final

from attrs import evolve, field, frozen

from classad.ad import Ad, Attributes
from classad.config.macros import Definition
from classad.config.text import Text
from classad.diagnostics import Diagnostic, InputError, did_you_mean
from classad.syntax.nodes import Expr
from schedd.submit.commands import PER_CLUSTER, PER_JOB, Commands, cluster_variables, given_key
from schedd.submit.job import JobBuilder, StepRecord, Submission
from schedd.submit.reading import Batch, SubmitReader
from schedd.submit.steps import SIMPLE_COMMANDS, steps

MAX_JOBS: Final = 1_000_000  # made at once
MAX_LATE_JOBS: Final = 2**31 - 2  # made as they are needed

_MAX_HINTS: Final = 20  # each takes milliseconds
# For DAGMan, or for checks of files that are not made here.
_HARMLESS: Final = ("dag_status", "failed_count", "job", "retry", "skip_filechecks", "copy_to_spool")


class LazyJobs(Sequence[Ad]):
    """Each ad is made when it is asked for, and is not kept."""

    def __init__(self, count: int, make: Callable[[int], Ad]) -> None:
        self._indexes, self._make = range(count), make

    def __len__(self) -> int:
        return len(self._indexes)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._indexes[index]
        return [*map(self._make, chosen)] if isinstance(index, slice) else self._make(chosen)


@frozen(eq=False)
class Cluster:
    id: int
    jobs: Sequence[Ad]  # in order of ProcId; lazy if `late`, and then a bad job raises InputError when made
    max_materialize: int | None
    max_idle: int | None
    _maker: _Maker = field(alias="maker")
    schedd_warnings: tuple[Diagnostic, ...] = ()  # from submit requirements that only warn

    @property
    def late(self) -> bool:
        """Whether the schedd materialises the jobs as they are needed."""
        return self.max_materialize is not None or self.max_idle is not None

    @property
    def owner(self) -> str:
        """Who submitted it, whatever its ads claim."""
        return self._maker.plan.submission.owner

    @property
    def added_clauses(self) -> tuple[Expr, ...]:
        """The operands of the jobs' Requirements that the user did not write."""
        return tuple(self._maker.plan.submission.added_clauses)

    @property
    def unused(self) -> list[Definition]:
        """The assignments that no command is named by and no macro uses."""
        return self._maker.plan.unused()

    @property
    def unset_macros(self) -> list[Diagnostic]:
        """Those of the warnings that say that the jobs ask for something else than was meant."""
        return self._maker.plan.unset_macros()

    @property
    def warnings(self) -> list[Diagnostic]:
        plan = self._maker.plan
        known = sorted({*plan.commands[0].asked_for(), *SIMPLE_COMMANDS})
        unused = [
            _unused_warning(definition, known if index < _MAX_HINTS else [])
            for index, definition in enumerate(self.unused)
        ]
        return [
            *plan.reader.warnings,
            *self.unset_macros,
            *plan.submission.warnings,
            *unused,
            *self.schedd_warnings,
        ]

    def check_size(self) -> None:
        """Refuse a late cluster that is too large to make whole."""
        self._maker.plan.check_size(MAX_JOBS)

    def origins(self, proc: int = 0) -> dict[str, Text]:
        """By key, the expanded command or setting from which each of a job's attributes came, if any did."""
        job = self._maker.from_scratch(proc)[0]
        inherited = self.origins(0) if proc else {}
        return inherited | {key: job.written(source) for key, source in job.origins.items() if source}


class ClusterPlan:
    """What is kept from one submission of a file to the next."""

    def __init__(
        self,
        reader: SubmitReader,
        batches: list[Batch],
        submission: Submission,
        shortcuts: bool,
        varying: Sequence[str] = (),
    ) -> None:
        self.reader, self.submission, self.shortcuts = reader, submission, shortcuts
        self.commands = [
            Commands(batch, reader.macros, submission.iwd, shortcuts, varying) for batch in batches
        ]
        self.renewed = [f"${name}" for name in (*PER_CLUSTER, *map(given_key, varying))]  # for each cluster
        self.starts = [0, *accumulate(batch.queue.size for batch in batches)]
        # The first job's steps (under -1), and those of a later job of each queue statement.
        self.models: dict[int, tuple[list[StepRecord], Attributes]] = {}

    def unused(self) -> list[Definition]:
        macros = self.reader.macros
        tables = [*(commands.batch.table for commands in self.commands), macros.table]
        definitions = {key: macro.definition for table in tables for key, macro in table.items()}
        return [
            definition
            for key, definition in definitions.items()
            if key not in macros.used and "." not in key and key not in _HARMLESS
        ]

    def unset_macros(self) -> list[Diagnostic]:
        """Such a file is meant for DAGMan's VARS or the command line. Alone, it asks for something else."""
        unset = {
            name: at for each in reversed(self.commands) for name, at in each.unset_in_requests().items()
        }
        return [
            evolve(
                at.diagnostic(f"nothing sets the macro {name}, so the request is read without $({name})"),
                severity="warning",
                code="unset-macro",
                fix=f"give {name}=VALUE on the command line, or write $({name}:DEFAULT)",
            )
            for name, at in unset.items()
        ]

    def cluster(
        self,
        cluster_id: int,
        now: int,
        seed: int = 0,
        given: Mapping[str, str] | None = None,
        lazy: bool = False,
    ) -> Cluster:
        """`given` has the values of the varying macros, by `given_key`."""
        try:
            variables = {**cluster_variables(cluster_id, now, seed), **(given or {})}
            return self._cluster(_Maker(self, variables), cluster_id, lazy)
        except InputError as error:
            fault = error.diagnostic
            notes = [evolve(each, severity="note") for each in self.unset_macros()]
            if notes:
                raise InputError(evolve(fault, notes=(*fault.notes, *notes))) from None
            raise

    def _cluster(self, maker: _Maker, cluster_id: int, lazy: bool) -> Cluster:
        first = maker.start(0, {})
        most = first.integer("max_materialize", "JobMaterializeLimit")
        idle = first.integer("max_idle", "materialize_max_idle", "JobMaterializeMaxIdle")
        late, count = most is not None or idle is not None, self.starts[-1]
        self.check_size(MAX_LATE_JOBS if late else MAX_JOBS)
        jobs = LazyJobs(count, maker.job) if late or lazy else [maker.job(proc) for proc in range(count)]
        return Cluster(cluster_id, jobs, most, idle, maker)

    def check_size(self, limit: int) -> None:
        if self.starts[-1] > limit:
            statement = self.commands[bisect_right(self.starts, limit) - 1].batch.queue.statement
            raise statement.error(f"{self.starts[-1]:,} jobs are more than the limit of {limit:,}")


class _Maker:
    """Makes the jobs of one cluster."""

    def __init__(self, plan: ClusterPlan, variables: Mapping[str, str]) -> None:
        self.plan, self._variables = plan, variables
        self._models: dict[int, tuple[list[StepRecord], set[str], Attributes | None]] = {}
        self.base: Attributes = {}
        self.base = self._from_model(-1, 0)[0].attrs
        del self.base["procid"]

    def start(self, proc: int, base: Attributes) -> JobBuilder:
        plan = self.plan
        index = bisect_right(plan.starts, proc) - 1
        commands = plan.commands[index]
        live = {
            **self._variables,
            "process": str(proc),
            **commands.batch.queue.values(proc - plan.starts[index]),
        }
        return JobBuilder(plan.submission, commands, live, base)

    def from_scratch(self, proc: int) -> tuple[JobBuilder, list[StepRecord]]:
        job = self.start(proc, self.base if proc else {})
        return job, [job.run(step) for step in steps(job.commands, job.config)]

    def _from_model(self, index: int, proc: int) -> tuple[JobBuilder, list[StepRecord]]:
        """The job of that number, from the same job of an earlier cluster if there was one."""
        if index in self.plan.models:
            records, base = self.plan.models[index]
            job = self.start(proc, self.base)
            rebased = {key for key, expr in self.base.items() if base.get(key) is not expr}
            return job, job.replay(records, {*self.plan.renewed, *rebased, *(base.keys() - self.base.keys())})
        job, records = self.from_scratch(proc)
        if self.plan.shortcuts:
            self.plan.models[index] = ([record for record in records if record.read], self.base)
        return job, records

    def _model(self, index: int) -> tuple[list[StepRecord], set[str], Attributes | None]:
        """A queue statement's steps, what differs between its jobs, and their attributes if nothing does."""
        if index not in self._models:
            job, records = self._from_model(index, max(self.plan.starts[index], 1))
            varying = {"procid", *[f"${name}" for name in (*PER_JOB, *job.commands.batch.queue.fields)]}
            varying |= {
                f"${name}" for name, value in self._variables.items() if "$" in value
            }  # as $(Process)
            alike = all(varying.isdisjoint(record.read) for record in records)
            self._models[index] = (records, varying, job.attrs if alike else None)
        return self._models[index]

    def job(self, proc: int) -> Ad:
        names = self.plan.submission.names
        if proc == 0:
            return Ad({"procid": 0}, self.base, names)
        if not self.plan.shortcuts:
            return Ad(self.from_scratch(proc)[0].attrs, self.base, names)
        records, varying, attrs = self._model(bisect_right(self.plan.starts, proc) - 1)
        if attrs is not None:
            return Ad({**attrs, "procid": proc}, self.base, names)
        job = self.start(proc, self.base)
        job.replay(records, varying.copy())
        return Ad(job.attrs, self.base, names)


def _unused_warning(definition: Definition, known: list[str]) -> Diagnostic:
    hint = did_you_mean(definition.name, known)
    message = f"nothing uses {definition.name}{hint}"
    return Diagnostic(message, definition.location, "warning", "unused-command")
