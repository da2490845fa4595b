"""A job's place among its submitter's idle jobs, and the keys that put it there."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Container, Sequence
from functools import cached_property, partial
from typing import Final

from classad.ad import Ad
from classad.evaluate import Env
from classad.vocabulary import job_id
from matchmaker.analysis.records import WaitCause
from matchmaker.output.words import listed
from schedd.autocluster import job_priority

_PRIORITIES: Final = ("PreJobPrio1", "PreJobPrio2", "JobPrio", "PostJobPrio1", "PostJobPrio2")
_KEYS: Final = (*(f"a higher {name}" for name in _PRIORITIES), "a lower ClusterId", "a lower ProcId")


class Line:
    """One submitter's idle jobs in one schedd. `placed` has those that the cycle gives a slot."""

    def __init__(self, jobs: Sequence[Ad], placed: Container[Ad], env: Env) -> None:
        self.jobs, self._placed, self._env = jobs, placed, env
        self.places = dict(zip(jobs, range(1, len(jobs) + 1), strict=True))
        self._orders: dict[Ad, tuple[object, ...]] = {}

    def _order(self, job: Ad) -> tuple[object, ...]:
        if job not in self._orders:
            self._orders[job] = (*job_priority(job, self._env), job.expr("clusterid"), job.expr("procid"))
        return self._orders[job]

    def _begins(self, start: tuple[object, ...], job: Ad) -> bool:
        return self._order(job)[: len(start)] == start

    @cached_property
    def _starters(self) -> list[int]:
        return [index for index, job in enumerate(self.jobs) if job in self._placed]

    def _ahead(self, job: Ad) -> dict[int, range]:
        """The indices of the jobs ahead of it, by the number of the key that puts them there."""
        index, found, first = self.places[job] - 1, {}, 0
        for key in range(len(_KEYS) - 1):
            agrees = partial(self._begins, self._order(job)[: key + 1])
            if not agrees(self.jobs[first]):
                found[key] = range(first, first := bisect_left(self.jobs, True, first, index, key=agrees))
        return found | {len(_KEYS) - 1: range(first, index)} if first < index else found

    def keys_of_starters(self, *jobs: Ad) -> str:
        """What the jobs that start ahead of these have, such as "a higher JobPrio or a lower ProcId"."""
        keys = {
            key
            for job in jobs
            for key, indices in self._ahead(job).items()
            if bisect_left(self._starters, indices.start) < bisect_left(self._starters, indices.stop)
        }
        return listed([_KEYS[key] for key in sorted(keys)], len(_KEYS), "or")

    def limited_ahead(self, job: Ad) -> int:
        """How many jobs with its concurrency limits are ahead of it, and stay idle."""
        limits, ahead = job.expr("concurrencylimits"), self.jobs[: self.places[job] - 1]
        return sum(other.expr("concurrencylimits") == limits and other not in self._placed for other in ahead)

    def cause(self, job: Ad, submitter: str) -> WaitCause | None:
        """It is set beside the last job ahead that starts, or else beside the first of all."""
        if (place := self.places[job]) == 1:
            return None
        ahead, starters = self._ahead(job), bisect_left(self._starters, place - 1)
        index = self._starters[starters - 1] if starters else 0
        key, other = next(key for key, indices in ahead.items() if index in indices), self.jobs[index]
        values = ""
        if key < len(_PRIORITIES):
            values = f" ({-job_priority(other, self._env)[key]} against {-job_priority(job, self._env)[key]})"
        text = f"Job {job_id(job)} is number {place:,} of {len(self.jobs):,} in the queue of {submitter}"
        counts = [f"{len(indices):,} by {_KEYS[key]}" for key, indices in ahead.items()]
        details = (f"ahead of it: {listed(counts, len(_KEYS))}",) if len(counts) > 1 else ()
        return WaitCause("queue", f"{text}, behind {job_id(other)}, which has {_KEYS[key]}{values}.", details)
