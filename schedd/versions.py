"""A schedd's jobs as `classad.versions`, for a stored run."""

from __future__ import annotations

from typing import Final

from classad.ad import EMPTY
from classad.versions import CLUSTER, GONE, Version
from schedd.schedd import Schedd

_OF_A_LATE_CLUSTER: Final = ("jobmaterializenextprocid",)


class JobVersions:
    """From now on the schedd notes which jobs it changes.

    What changes in the base of a cluster that is materialised late has versions of its own, under the id
    before that of its first job.
    """

    def __init__(self, schedd: Schedd, number: int) -> None:
        self._jobs, self._number = schedd.jobs, number
        self._jobs.altered = self.altered = schedd.jobs.altered or dict.fromkeys(schedd.jobs)

    def take(self, second: int, queue: list[Version], history: list[Version]) -> None:
        """Add the jobs that have changed since the last call, and the last ads of those that have left."""
        clusters, late = self._jobs.clusters, {}
        for job in self.altered:
            ad, first = job.ad, (self._number * CLUSTER + job.cluster) * CLUSTER
            version = (
                second,
                first + job.proc + 1,
                tuple(ad.attrs),
                tuple(ad.attrs.values()),
                ad.base,
                ad.names,
            )
            if job.counted_as:
                queue.append(version)
            else:
                history.append(version)
                queue.append((second, version[1], *GONE))
            if job.factory:
                late[first] = job
        for first, job in late.items():
            keys = _OF_A_LATE_CLUSTER if job.cluster in clusters else ()
            queue.append((second, first, keys, tuple(map(job.ad.base.get, keys)), EMPTY.base, EMPTY.names))
        self.altered.clear()
