"""How a schedd presents its queue to the negotiator (manual: "Negotiation", "Job Priority").

Jobs that agree in every attribute that a match can read have one shape, which HTCondor calls an
autocluster. A submitter's idle jobs go out in the schedd's order, as runs of one shape.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Final

from attrs import Factory, define

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.references import reads_through
from classad.syntax.nodes import Reference
from classad.values import as_int, as_str, identity

ALWAYS_SIGNIFICANT: Final = frozenset(
    {"requirements", "rank", "concurrencylimits", "requestcpus", "requestmemory", "requestdisk"}
)
PRIORITY_KEYS: Final = ("prejobprio1", "prejobprio2", "jobprio", "postjobprio1", "postjobprio2")
SUBMITTER_KEYS: Final = ("accountinggroup", "user", "owner")


@define(eq=False)
class Shape:
    """Jobs that no slot can tell apart. The negotiator remembers its verdicts under this object."""

    ad: Ad  # the first such job
    keys: frozenset[str]  # the attributes in which they agree
    slot_keys: frozenset[str]  # what those read from a slot


@define(eq=False)
class Request:
    """Consecutive idle jobs of one shape."""

    shape: Shape
    count: int
    jobs: Sequence[Ad] = ()  # in order; a schedd that gives out the slots itself may leave them out


@define(eq=False)
class Submitter:
    """What one schedd has for one submitter. List it while it has jobs that are idle or running."""

    name: str  # user@domain or group.user@domain
    schedd: str = ""
    requests: Sequence[Request] = Factory(list)
    running: int = 0
    running_weight: float = 0.0  # of the slots that those jobs hold


class Autoclusters:
    """Gives jobs their shapes. Make a new one when `Negotiator.significant` changes."""

    def __init__(self, significant: Iterable[str] = ()) -> None:
        self.significant = frozenset(significant)
        self._roots = [Reference(key) for key in sorted(self.significant | ALWAYS_SIGNIFICANT)]
        self._shapes: dict[Hashable, Shape] = {}

    def shape(self, job: Ad) -> Shape:
        found = reads_through(self._roots, job)
        keys = found.my.union(job.flat()) if found.unknown else found.my
        signature = frozenset([(key, identity(job.get(key))) for key in keys])
        shape = self._shapes.get(signature)
        if shape is None:
            shape = self._shapes[signature] = Shape(job, keys, found.target)
        return shape


def job_priority(job: Ad, env: Env) -> tuple[int, ...]:
    """A submitter's jobs go by this, lowest first, and then by cluster and proc."""
    return tuple([-as_int(attribute(job, key, None, env)) for key in PRIORITY_KEYS])


def submitter_name(job: Ad, domain: str, env: Env) -> str:
    """Who is charged for the job. `domain` serves where its User names none."""
    group, user, owner = (as_str(attribute(job, key, None, env)) for key in SUBMITTER_KEYS)
    name, at, own_domain = user.rpartition("@")
    return f"{group or name or user or owner or 'nobody'}@{own_domain if at else domain}"
