"""Taking new jobs in (manual: "Schedd Job Transforms", "Submit Requirements").

A job fares as an earlier one did if it has the same values in all that the earlier one's run read.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Final, TypeAlias

from attrs import evolve, frozen

from classad.ad import Ad, Attributes
from classad.config import Config
from classad.config.text import Text
from classad.diagnostics import Diagnostic, InputError, Location
from classad.evaluate import Env
from classad.references import reads_through
from classad.syntax.nodes import Expr
from classad.values import NUMBER_TYPES, UNDEFINED, as_str, fold, identity
from schedd.own_ad import COUNT_KEYS, idle_schedd_ad
from schedd.transforms.rules import Transform, TransformEvent, TransformRun, rescoped

if TYPE_CHECKING:
    from schedd.submit.cluster import Cluster

_MAX_REMEMBERED: Final = 10_000

_Refusal: TypeAlias = tuple[str, Location | None, tuple[Diagnostic, ...]]  # the arguments of Refused


class Refused(InputError):
    """The schedd turns a submission down. `reason` is what it tells the user."""

    def __init__(
        self, reason: str, location: Location | None = None, notes: tuple[Diagnostic, ...] = ()
    ) -> None:
        super().__init__(Diagnostic(f"the schedd refuses the job: {reason}", location, notes=notes))
        self.reason = reason


@frozen
class Requirement:
    name: str
    test: Expr
    reason: Expr
    is_warning: bool
    location: Location


@frozen(eq=False)
class Admitted:
    changes: Attributes
    names: dict[str, str]
    events: tuple[TransformEvent, ...]
    warnings: tuple[Diagnostic, ...]
    refusal: _Refusal | None


class Admission:
    """Built once for a schedd. `schedd_ad` is MY in submit requirements, and the job is TARGET."""

    def __init__(
        self, config: Config, schedd_ad: Ad | None = None, seed: int | str = 0, *, shortcuts: bool = True
    ) -> None:
        self._config = config = config.view("SCHEDD")
        self.schedd_ad = idle_schedd_ad(config, config.host) if schedd_ad is None else schedd_ad
        self._env = Env(seed=seed, user_maps=config.user_maps)
        self._domain = config.text("UID_DOMAIN")
        self._trusts_all = config.boolean("QUEUE_ALL_USERS_TRUSTED")
        self._most_procs = config.view("SUBMIT").integer("SUBMIT_MAX_PROCS_IN_CLUSTER")  # condor_submit's own
        self._outcomes: dict[tuple[str, ...], dict[Hashable, Admitted]] = {}
        self.warnings: list[Diagnostic] = []  # settings that the schedd would pass over
        self.transforms = list(filter(None, map(self._transform, self._names("JOB_TRANSFORM"))))
        self.requirements = list(filter(None, map(self._requirement, self._names("SUBMIT_REQUIREMENT"))))
        tests = [expr for each in self.requirements for expr in (each.test, each.reason)]
        self.reads_counts = not COUNT_KEYS.isdisjoint(reads_through(tests, self.schedd_ad).my)
        self._shortcuts = shortcuts and not self.reads_counts

    def _names(self, family: str) -> list[str]:
        names = [name for name in self._config.list(f"{family}_NAMES") if fold(name) != "names"]
        for name in names:
            if not self._raw(f"{family}_{name}"):
                message = f"{family}_NAMES lists {name}, but {family}_{name} is not set"
                self.warnings.append(
                    Diagnostic(message, self._config.location(f"{family}_NAMES"), "warning", "not-set")
                )
        return names

    def _raw(self, knob: str) -> Text | None:
        text = self._config.raw(knob)
        return text.strip() if text and text.strip().text else None

    def _pass_over(self, knob: str, error: InputError) -> None:
        message = f"the schedd ignores {knob}: {error.diagnostic.message}"
        self.warnings.append(evolve(error.diagnostic, message=message, severity="warning", code="bad-rule"))

    def _transform(self, name: str) -> Transform | None:
        knob = f"JOB_TRANSFORM_{name}"
        text = self._raw(knob)
        try:
            if text and text.text.startswith("["):
                return Transform.of_ad(knob, self._config.expansion(knob) or text)
            return Transform.of(knob, text) if text else None
        except InputError as error:
            self._pass_over(knob, error)
            return None

    def _expr(self, knob: str) -> Expr | None:
        try:
            expr = self._config.expr(knob)
        except InputError as error:
            self._pass_over(knob, error)
            return None
        return None if expr is None else rescoped(expr, {"job": "TARGET", "schedd": "MY"})

    def _requirement(self, name: str) -> Requirement | None:
        knob = f"SUBMIT_REQUIREMENT_{name}"
        test, place = self._expr(knob), self._config.location(knob)
        if test is None or place is None:
            return None
        return Requirement(
            name, test, self._expr(f"{knob}_REASON") or "", self._config.boolean(f"{knob}_IS_WARNING"), place
        )

    def admit(self, cluster: Cluster, now: int) -> Cluster:
        """The cluster as it enters the queue, or Refused. A late cluster's later jobs are tried as made."""
        self._check_identity(cluster)
        if not cluster.late and 0 < self._most_procs < len(cluster.jobs):
            knob = "SUBMIT_MAX_PROCS_IN_CLUSTER"
            raise Refused(f"number of procs exceeds {knob}", self._config.location(knob))
        if not (self.transforms or self.requirements):
            return cluster
        jobs, warnings = self.admit_jobs(cluster.jobs[:1] if cluster.late else cluster.jobs, now)
        if cluster.late:
            layers = _Layers(cluster.jobs[0], self._passed(cluster.jobs[0], now))
            from schedd.submit.cluster import LazyJobs  # a queue from a dump needs none of submit

            jobs = LazyJobs(
                len(cluster.jobs),
                lambda proc: layers.changed(job := cluster.jobs[proc], self._passed(job, now)),
            )
        return evolve(cluster, jobs=jobs, schedd_warnings=warnings)

    def _check_identity(self, cluster: Cluster) -> None:
        """Policies trust Owner and User because a job cannot claim another's."""
        if self._trusts_all:
            return
        jobs = cluster.jobs[:1] if cluster.late else cluster.jobs
        for name, own in (("Owner", cluster.owner), ("User", f"{cluster.owner}@{self._domain}")):
            key = fold(name)
            if {job.expr(key) for job in jobs} - {own, None, UNDEFINED}:
                raise Refused(f'setting {name} to anything but "{own}" is not permitted')

    def admit_jobs(self, jobs: Sequence[Ad], now: int) -> tuple[Sequence[Ad], tuple[Diagnostic, ...]]:
        """The same for ready ads, with the warnings that their owner gets. One bad job refuses them all."""
        if not jobs or not (self.transforms or self.requirements):
            return jobs, ()
        outcomes = [self._passed(job, now) for job in jobs]
        distinct = dict.fromkeys(outcomes)
        warnings = tuple(dict.fromkeys(warning for outcome in distinct for warning in outcome.warnings))
        if not any(outcome.changes for outcome in distinct):
            return jobs, warnings
        layers = _Layers(jobs[0], outcomes[0])
        return [layers.changed(job, outcome) for job, outcome in zip(jobs, outcomes, strict=True)], warnings

    def events(self, job: Ad, now: int) -> tuple[TransformEvent, ...]:
        """Each step that the job goes through, up to a refusal if there is one."""
        return self._outcome(job, now).events

    def _passed(self, job: Ad, now: int) -> Admitted:
        outcome = self._outcome(job, now)
        if outcome.refusal:
            raise Refused(*outcome.refusal)
        return outcome

    def _outcome(self, job: Ad, now: int) -> Admitted:
        for keys, outcomes in self._outcomes.items():
            if outcome := outcomes.get(_values(job, keys)):
                return outcome
        self._env.now = now
        run = TransformRun(job, self._env, self._config.raw)
        outcome = self._run(run, job)
        if self._shortcuts and run.trail.repeatable:
            keys = tuple(sorted(run.trail.read | ({"owner"} if "user" in run.trail.read else set())))
            outcomes = self._outcomes.setdefault(keys, {})
            if len(outcomes) >= _MAX_REMEMBERED:
                outcomes.clear()
            outcomes[_values(job, keys)] = outcome
        return outcome

    def _run(self, run: TransformRun, job: Ad) -> Admitted:
        trail = run.trail
        refusal: _Refusal | None = None
        if "user" not in job:
            run.job["User"] = f"{as_str(job.expr('owner'))}@{self._domain}"
        try:
            for transform in self.transforms:
                run.apply(transform)
        except InputError as error:
            note = evolve(error.diagnostic, severity="note")
            refusal = ("Failed to apply a required job transform.", None, (note,))
        for requirement in self.requirements:
            refusal = refusal or self._test(requirement, run)
        # The queue hears only of what was set or deleted: the old name of a RENAME stays, and a deleted
        # attribute becomes undefined (timelines/schedd-job-transforms).
        changes = {key: run.job.attrs.get(key, UNDEFINED) for key in trail.written if key != "procid"}
        return Admitted(
            changes, trail.written, tuple(trail.events), (*trail.warnings, *run.warnings), refusal
        )

    def _test(self, requirement: Requirement, run: TransformRun) -> _Refusal | None:
        trail, name, place = run.trail, requirement.name, requirement.location
        value = trail.evaluate(requirement.test, self.schedd_ad, run.job, self._env)
        if type(value) not in NUMBER_TYPES:
            reason = f"Submit requirement {name} evaluated to non-boolean."
        elif value:
            reason = ""
        else:
            given = trail.evaluate(requirement.reason, self.schedd_ad, run.job, self._env)
            reason = as_str(given) or f"Submit requirement {name} not met."
        trail.events.append(
            TransformEvent(f"SUBMIT_REQUIREMENT_{name}", f"fails: {reason}" if reason else "is met", place)
        )
        if reason and requirement.is_warning and type(value) in NUMBER_TYPES:
            trail.warnings.append(Diagnostic(reason, place, "warning", "submit-requirement"))
            return None
        return (reason, place, ()) if reason else None


def _values(job: Ad, keys: tuple[str, ...]) -> Hashable:
    """`*` stands for the names of all the attributes, which a rule with a pattern goes through."""
    return tuple([frozenset(job.flat()) if key == "*" else identity(job.expr(key)) for key in keys])


class _Layers:
    """Puts the first job's changes into a new base, so that the jobs still share one."""

    def __init__(self, first: Ad, outcome: Admitted) -> None:
        self._first, self._outcome = first, outcome
        self._base = first.base | outcome.changes
        self._names = outcome.names | dict(first.names)

    def changed(self, job: Ad, outcome: Admitted) -> Ad:
        shared = self._outcome.changes
        if job.base is not self._first.base or not shared.keys() <= outcome.changes.keys() | job.base.keys():
            return Ad(job.attrs | outcome.changes, job.base, outcome.names | dict(job.names))
        attrs = {key: expr for key, expr in job.attrs.items() if key not in outcome.changes}
        if outcome is not self._outcome:
            attrs = {key: job.base[key] for key in shared if key in job.base} | attrs | outcome.changes
        for key in (*attrs, *outcome.names):
            self._names.setdefault(key, outcome.names.get(key) or job.spelling(key))
        return Ad(attrs, self._base, self._names)
