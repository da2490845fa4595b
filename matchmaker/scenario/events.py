"""`[[event]]`: what an owner, a user or an administrator does at a given second."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Final, Literal

from attrs import asdict, frozen

from matchmaker.output.units import Seconds
from matchmaker.scenario.stage import Cue, Stage
from matchmaker.scenario.values import Attributes, KeyProblem, Name

if TYPE_CHECKING:
    from matchmaker.pool.pool import Pool

# Each action's method of the pool, the keys that are its arguments, and the keys that it may also have.
ACTIONS: Final = {
    "set": ("set_attributes", ("machine", "attrs"), ()),
    "drain": ("drain", ("machine",), ("how", "resume")),
    "cancel_drain": ("cancel_drain", ("machine",), ()),
    "shutdown": ("remove_machine", ("machine",), ()),
    "vacate": ("vacate", ("job",), ("schedd",)),
    "hold": ("hold", ("job",), ("schedd",)),
    "release": ("release", ("job",), ("schedd",)),
    "remove": ("remove", ("job",), ("schedd",)),
    "qedit": ("edit", ("job", "attrs"), ("schedd",)),
}


@frozen
class Event:
    at: Seconds
    action: Literal[
        "set", "drain", "cancel_drain", "shutdown", "vacate", "hold", "release", "remove", "qedit"
    ]
    machine: Name | None = None
    job: str | None = None
    schedd: Name | None = None
    attrs: Attributes | None = None
    how: Literal["graceful", "quick", "fast"] | None = None
    resume: bool | None = None

    def __attrs_post_init__(self) -> None:
        _, needed, optional = ACTIONS[self.action]
        for key, value in asdict(self, recurse=False).items():
            if value is None and key in needed:
                raise KeyProblem("action", f"{self.action} needs the key {key}")
            if value is not None and key not in ("at", "action", *needed, *optional):
                raise KeyProblem(key, f"{self.action} takes no {key}")
        if self.job is not None and not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?", self.job):
            raise KeyProblem("job", 'job must be such as "12.0", or "12" for a whole cluster')

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        return [(self.at, partial(self._act, stage.pool))]

    def _act(self, pool: Pool) -> None:
        method, needed, optional = ACTIONS[self.action]
        given = {**asdict(self, recurse=False), "attrs": self.attrs and self.attrs.exprs}
        options = {key: given[key] for key in optional if given[key] is not None}
        getattr(pool, method)(*(given[key] for key in needed), **options)
