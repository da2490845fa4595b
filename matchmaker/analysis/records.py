"""What `why` finds, as data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import Final, Literal, TypeAlias

from attrs import Factory, evolve, field, frozen

from classad.ad import Ad
from classad.diagnostics import Location
from classad.vocabulary import job_id
from matchmaker.doubts import Doubt


class Verdict(StrEnum):
    """The first step that stops a job, in the order of the steps, or else how the job goes on."""

    SUBMIT_REFUSED = "submit-refused"
    HELD = "held"
    COOLING_DOWN = "cooling-down"
    TIMER = "timer"
    DEDICATED = "dedicated"
    JOB_REQUIREMENTS = "job-requirements"
    SLOT_REQUIREMENTS = "slot-requirements"
    EXCLUDED = "excluded"
    NEEDS_DRAINING = "needs-draining"
    BUSY = "busy"
    PRIORITY = "priority"
    QUOTA = "quota"
    CEILING = "ceiling"
    CONCURRENCY_LIMIT = "concurrency-limit"
    QUEUE_ORDER = "queue-order"
    SCHEDD_LIMIT = "schedd-limit"
    CLAIM_REFUSED = "claim-refused"
    DAG_BLOCKED = "dag-blocked"
    DAG_WAITS = "dag-waits"
    CANNOT_TELL = "cannot-tell"
    STARTS = "starts"
    NO_SLOT_NEEDED = "no-slot-needed"
    RUNNING = "running"
    FINISHED = "finished"

    @property
    def waits(self) -> bool:
        return self not in _GOING_ON

    @property
    def waits_to_start(self) -> bool:
        """The job of a DAG that waits has started already."""
        return self.waits and self not in (Verdict.DAG_BLOCKED, Verdict.DAG_WAITS)


_GOING_ON: Final = (Verdict.STARTS, Verdict.NO_SLOT_NEEDED, Verdict.RUNNING, Verdict.FINISHED)
FOR_GOOD: Final = (  # waiting alone does not start these
    *(Verdict.SUBMIT_REFUSED, Verdict.HELD, Verdict.DEDICATED, Verdict.EXCLUDED, Verdict.CLAIM_REFUSED),
    *(Verdict.JOB_REQUIREMENTS, Verdict.SLOT_REQUIREMENTS, Verdict.DAG_BLOCKED),
)

CauseKind: TypeAlias = Literal[
    "job-clause",
    "slot-clause",
    "slots",
    "priority",
    "quota",
    "limit",
    "queue",
    "claim",
    "policy",
    "retries",
    "assumption",
    "history",
    "estimate",
    "timer",
    "doubt",
    "otherwise",
    "contradiction",
    "node",
]


@frozen
class WaitCause:
    """One finding. The last four fields are those of a clause."""

    kind: CauseKind
    text: str
    details: tuple[str, ...] = ()
    location: Location | None = None
    clause: str = ""
    slots: Mapping[str, int] = Factory(dict)  # for how many it is "true", "false", "undefined" and "error"
    undefined: tuple[str, ...] = ()  # the attributes that it reads and that have no value
    added_by: str = ""  # "submit", or the setting that put it into the job's Requirements


@frozen
class Suggestion:
    """A change that was tried, and gave a match."""

    text: str
    outcome: str
    changes: Mapping[str, str] = Factory(dict)  # job attributes, with their new expressions
    settings: Mapping[str, str] = Factory(dict)  # the same for the configuration
    slots: int = 1  # how many then match


@frozen(eq=False, repr=False)
class Answer:
    """For jobs that fare alike. `slots` and `places`, where they are known, run beside `jobs`."""

    verdict: Verdict
    predicate: str  # the rest of a sentence that starts "Job 1.0"
    causes: tuple[WaitCause, ...] = ()
    topic: str = ""  # answers with one verdict and one topic have the same cause
    jobs: Sequence[Ad] = ()
    slots: Sequence[str] = ()  # where each job runs, or is about to
    places: Sequence[int] = ()  # among its submitter's idle jobs, from 1
    starts_in: int | None = None  # seconds, where an estimate was asked for and the job does start
    suggest: Callable[[], Sequence[Suggestion]] = field(default=tuple)  # the search runs on demand
    timer: str = ""  # the setting or attribute behind the timer, if that is all for which it waits
    against: str = ""  # a LastRejMatchReason that is at odds with the verdict
    doubts: tuple[Doubt, ...] = ()  # for which we cannot tell
    otherwise: Verdict | None = None  # the verdict but for those
    is_certain: bool = False  # whatever else is not modelled

    @property
    def job(self) -> str:
        return job_id(self.jobs[0])

    @property
    def summary(self) -> str:
        return self.sentence(f"Job {self.job}")

    @property
    def suggestions(self) -> Sequence[Suggestion]:
        return self.suggest()

    def sentence(self, subject: str, index: int = 0) -> str:
        return f"{subject} {self.predicate}{f' on {self.slots[index]}' if self.slots else ''}."

    def of_job(self, index: int) -> Answer:
        return self.of_jobs([index])

    def of_jobs(self, indices: Sequence[int]) -> Answer:
        return evolve(
            self,
            jobs=[self.jobs[index] for index in indices],
            slots=[self.slots[index] for index in indices] if self.slots else (),
            places=[self.places[index] for index in indices] if self.places else (),
        )

    def noting(self, *causes: WaitCause | None) -> Answer:
        return evolve(self, causes=(*self.causes, *filter(None, causes)))

    def __repr__(self) -> str:
        return f"<Answer {self.verdict}: {self.sentence(f'Job {self.job}' if self.jobs else 'A job')}>"
