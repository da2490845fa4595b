"""A pool in virtual time. A method acts at the present instant; `at` and `run_until` count from `start`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from classad.ad import Ad
from classad.syntax.nodes import Expr
from matchmaker.pool.behaviour import Behaviour
from matchmaker.pool.records import Observer
from matchmaker.snapshot import Snapshot

if TYPE_CHECKING:
    from classad.config import Config
    from schedd.submit import SubmitFile

START = 1798761600  # 2027-01-01T00:00:00Z


class Pool:
    """An unknown machine, schedd or job, and a configuration that cannot work, raise InputError."""

    def __init__(
        self,
        config: Config,
        start: int = START,
        seed: int = 0,
        observer: Observer | None = None,
        *,
        keep_history: bool = True,
        sample_interval: int = 0,  # seconds between samples; 0 for none
        shortcuts: bool = True,
    ) -> None:
        raise NotImplementedError

    @property
    def elapsed(self) -> int:
        """Seconds since `start`."""
        raise NotImplementedError

    def at(self, t: int, callback: Callable[[], object]) -> None:
        """Call back at second `t`, before that second's negotiation cycle, in the order asked for."""

    def run_until(self, t: int) -> None:
        """Play everything up to and including second `t`, and hand the observer all that is left."""

    def add_machine(self, name: str, cpus: int, memory: int, disk: int, config: Config | None = None) -> None:
        """`config` is the machine's whole configuration: `pool_config.extended(paths)`. Share one if alike."""

    def remove_machine(self, name: str) -> None:
        """An orderly fast shutdown: its jobs are evicted."""

    def set_attributes(self, machine: str, attributes: Mapping[str, Expr]) -> None: ...

    def drain(
        self, machine: str, how: Literal["graceful", "quick", "fast"] = "graceful", resume: bool = False
    ) -> None: ...

    def cancel_drain(self, machine: str) -> None: ...

    def add_schedd(self, name: str, config: Config | None = None) -> None:
        """One more schedd. The first, `submit.example.org`, is always there and is the default."""

    def submit(
        self, file: SubmitFile, owner: str, behaviour: Behaviour, schedd: str | None = None, name: str = ""
    ) -> int | None:
        """The new cluster's number, or None if refused. `name` is the file's name in a Refusal."""
        raise NotImplementedError

    def submit_ads(
        self,
        ads: Sequence[Ad],
        owner: str,
        behaviour: Behaviour | Sequence[Behaviour],
        schedd: str | None = None,
        name: str = "",
    ) -> int | None:
        """Ready job ads as one cluster. Ids, owner, QDate and status are set here, absent basics too."""
        raise NotImplementedError

    # `job` is "12.0", or "12" for a whole cluster.
    def hold(self, job: str, schedd: str | None = None) -> None: ...

    def release(self, job: str, schedd: str | None = None) -> None: ...

    def remove(self, job: str, schedd: str | None = None) -> None: ...

    def vacate(self, job: str, schedd: str | None = None) -> None: ...

    def edit(self, job: str, attributes: Mapping[str, Expr], schedd: str | None = None) -> None: ...

    def set_user(self, name: str, factor: float | None = None, priority: float | None = None) -> None:
        """A submitter's priority factor and real priority. A name without `@` gets the pool's domain."""

    def snapshot(self) -> Snapshot:
        raise NotImplementedError

    def history(self) -> list[Ad]:
        """Finished jobs, newest first. Needs `keep_history`."""
        raise NotImplementedError
