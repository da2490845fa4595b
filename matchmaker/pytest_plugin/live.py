"""The pool of `matchmaker run`, for one test. It is a process of its own, and goes on meanwhile."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from types import ModuleType
from typing import TYPE_CHECKING, Final

import pytest

from classad import ClassAd
from classad.diagnostics import InputError, printable
from classad.evaluate import Env, evaluate
from classad.syntax.parser import parse
from classad.values import is_true
from classad.vocabulary import job_id
from matchmaker.live import bindings, remote
from matchmaker.live.bindings.connection import POOL_VARIABLE
from matchmaker.live.folder import MATCHMAKER, PoolFolder
from matchmaker.output.files import AnyPath
from matchmaker.pytest_plugin.keys import Settings, as_toml, blaming_the_test, files_and_settings, seconds_of
from matchmaker.snapshot import Snapshot

if TYPE_CHECKING:
    from matchmaker.analysis import Report

# The pool lasts as long as this command, which ends when its pipe closes, also if pytest is killed.
_HOLDER: Final = ("/bin/sh", "-c", f'echo "${POOL_VARIABLE}"; read _')
_POLL: Final = 0.05  # seconds


def _replace_module(name: str, ours: ModuleType, patch: pytest.MonkeyPatch) -> None:
    """Also wherever the official one was imported already, since it would speak to a real pool."""
    official = sys.modules.get(name)
    patch.setitem(sys.modules, name, ours)
    if official is None or not hasattr(official, f"{name}_impl"):
        return
    public = {id(vars(official)[key]): getattr(ours, key) for key in ours.__all__ if key in vars(official)}
    public[id(official)] = ours
    for owner, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and owner.partition(".")[0] not in ("htcondor2", "classad2"):
            for key in [key for key, value in vars(module).items() if id(value) in public]:
                patch.setitem(vars(module), key, public[id(vars(module)[key])])


class RunningPool:
    """Paths are relative to the folder of `test_file`. Bad input raises InputError."""

    @blaming_the_test
    def __init__(
        self,
        test_file: AnyPath,
        *config: AnyPath | Settings,
        settings: Settings | None = None,
        scenario: AnyPath | None = None,
        cpus: int | None = None,
        memory: int | str | None = None,
        owner: str | None = None,
        site_timers: bool = False,
    ) -> None:
        self._test_file, (files, knobs) = os.fspath(test_file), files_and_settings(config, settings)
        if scenario is None:  # the same machine wherever the test runs
            cpus, memory = 4 if cpus is None else cpus, "8GB" if memory is None else memory
        options = [
            *(("-config", path) for path in files),
            *(("-set", f"{knob}={text}") for knob, text in knobs.items()),
            *(("-scenario", scenario), ("-cpus", cpus), ("-memory", memory), ("-owner", owner)),
        ]
        words = [str(word) for pair in options if pair[1] is not None for word in pair]
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (until `close`)
        self._process = subprocess.Popen(
            [*MATCHMAKER, "run", *words, *(["-site-timers"] if site_timers else []), "--", *_HOLDER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            cwd=os.path.dirname(self._test_file),
            start_new_session=True,  # Ctrl-C is for pytest, whose teardown may still want the pool
        )
        assert self._process.stdout
        self._folder = os.fsdecode(self._process.stdout.readline().rstrip(b"\n"))
        if not self._folder:
            self._process.wait()
            message = self.warnings.replace("error: ", "", 1)
            self.close()
            raise InputError(message)

    def enter(self, patch: pytest.MonkeyPatch) -> None:
        """From now on the tools and the bindings of this process, and of its children, are this pool's."""
        for name, value in PoolFolder(self._folder).variables(os.environ).items():
            patch.setenv(name, value)
        _replace_module("htcondor2", bindings, patch)
        _replace_module("classad2", bindings.classad, patch)
        patch.setitem(sys.modules, "htcondor", None)

    def close(self) -> None:
        self._process.communicate()
        self._errors.close()

    @property
    def warnings(self) -> str:
        """All that the pool has printed."""
        descriptor = self._errors.fileno()
        return os.fsdecode(os.pread(descriptor, os.fstat(descriptor).st_size, 0)).strip()

    @blaming_the_test
    def add(self, table: str, /, **keys: object) -> None:
        """Any `[[table]]` of a scenario that acts on the pool. Its times count from now."""
        remote.call(self._folder, "add", table, as_toml(keys), self._test_file)

    @blaming_the_test
    def add_machine(self, name: str, **keys: object) -> None:
        self.add("machine", name=name, **keys)

    @blaming_the_test
    def event(self, action: str, job: ClassAd | str | None = None, **keys: object) -> None:
        named = {} if job is None else {"job": job_id(job.inner) if isinstance(job, ClassAd) else job}
        self.add("event", action=action, **{"at": 0, **named, **keys})

    def snapshot(self) -> Snapshot:
        pool = remote.RemotePool(self._folder)
        return Snapshot(pool.config, pool.now, pool.slots, pool.jobs, pool.userprio, pool.daemons)

    def _ads(self, constraint: str, *parts: str) -> list[ClassAd]:
        expr, env = parse(constraint), Env(int(time.time()))
        ads = remote.ads_of(self._folder, parts)
        return [ClassAd.wrap(ad) for ad in ads if is_true(evaluate(expr, ad, None, env))]

    @blaming_the_test
    def jobs(self, constraint: str = "true") -> list[ClassAd]:
        """From the queue and the history, in order of id."""
        return sorted(
            self._ads(constraint, "jobs", "history"), key=lambda ad: (ad["ClusterId"], ad["ProcId"])
        )

    @blaming_the_test
    def slots(self, constraint: str = "true") -> list[ClassAd]:
        return self._ads(constraint, "slots")

    @blaming_the_test
    def wait(self, until: str | None = None, timeout: int | str | timedelta = 60) -> list[ClassAd]:
        """Until the queue is empty, or `until` is true of a job. Returns all jobs, or those."""
        __tracebackhide__ = True
        seconds = seconds_of(timeout, "timeout")
        deadline = time.monotonic() + seconds
        while not (self.jobs(until) if until else not self._ads("true", "jobs")):
            if time.monotonic() > deadline:
                pytest.fail(
                    f"after {seconds} s, " + (f"no job has {until}" if until else "jobs are still queued")
                )
            time.sleep(_POLL)
        return self.jobs(until or "true")

    def why(self) -> Report:
        """The answer of `matchmaker why` for each queued job: `pool.why()["1.0"].summary`."""
        from matchmaker.analysis import why

        return why(self.snapshot())

    def section(self) -> tuple[str, str]:
        """For the report of a failed test."""
        try:
            lines = list(self.why().lines())
        except Exception as error:  # whatever a hook raises ends the whole session
            lines = [f"The pool cannot be explained: {type(error).__name__}: {error}"]
        return "the live pool", printable("\n".join([*lines, self.warnings]).strip())
