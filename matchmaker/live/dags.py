"""A DAG under `matchmaker run`: real jobs, real scripts, and rescue files on disk."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from subprocess import DEVNULL, Popen
from typing import Final

from attrs import evolve

from classad.ad import Ad
from classad.config.files import Files
from classad.diagnostics import Diagnostic, Location
from classad.values import as_str, to_bytes
from matchmaker.live.job import LocalHost, own_environment
from matchmaker.live.transfer import JobValues
from matchmaker.live.userlog import append_to, without_waiting
from matchmaker.pool.dagman import DagmanJob, DagRouter, MakeCluster, NodeCall, OwnPlayer
from matchmaker.pool.pool import FIRST_SCHEDD, Pool
from schedd.dagman import Dag, DagmanSettings, Script
from schedd.dagman.dag import When
from schedd.dagman.statements import command_of, location

_CANNOT_RUN: Final = 1  # the status of a script that cannot be started


class RealDags:
    is_real = True

    def __init__(
        self, pool: Pool, host: LocalHost, submit: Callable[[MakeCluster, OwnPlayer], None], at_once: bool
    ) -> None:
        self._router, self._host, self._submit, self._at_once = DagRouter(pool), host, submit, at_once

    def player(self, job: Ad) -> DagmanJob:
        return DagmanJob(self._router, self, FIRST_SCHEDD, job, [as_str(job.expr("iwd"))])

    def files(self) -> Files:
        return Files()

    def environ(self, job: Ad) -> Mapping[str, str]:
        return own_environment(JobValues(job, self._router.pool.loop.now))

    def settings(self, dag: Dag, configured: DagmanSettings) -> DagmanSettings:
        for place in dag.reports:
            message = f"`matchmaker run` does not write the file of {command_of(place[2])}"
            self._host.warn(Diagnostic(message, location(place), "warning", "unmodelled"))
        return evolve(configured, scan_interval=0) if self._at_once else configured

    def submit(self, call: NodeCall, make: MakeCluster, own: OwnPlayer) -> None:
        self._submit(make, own)

    def run_script(
        self, call: NodeCall, when: When, script: Script, ended: Callable[[int], None]
    ) -> Callable[[], object]:
        host, family, pending = self._host, f"script_{next(self._host.runs)}", [ended]

        def stop() -> None:
            pending.clear()
            host.families.kill(family)

        def end(status: int, usage: object = None) -> None:
            if pending:
                ended(status)

        try:
            child = self._spawn(call, script, family)
        except (OSError, ValueError) as error:
            message = f"cannot run the {when} script of node {call.node.name}: {error}"
            host.warn(Diagnostic(message, location(script.place), "warning", "dag-failed"))
            host.server.later(0, lambda: end(_CANNOT_RUN))
        else:
            host.families.add_session(child.pid, family)
            host.server.on_exit(child, end)
        return stop

    def _spawn(self, call: NodeCall, script: Script, family: str) -> Popen[bytes]:
        folder, own = call.manager.folder_of(call.node), self.environ(call.manager.job)
        environ = {**own, **self._host.folder.variables(own), self._host.families.variable: family}
        with ExitStack() as files:
            stdout = stderr = DEVNULL
            if script.debug:
                name, streams = script.debug
                kept = files.enter_context(open(os.path.join(folder, name), "ab", opener=without_waiting))
                stdout = DEVNULL if streams == "STDERR" else kept.fileno()
                stderr = DEVNULL if streams == "STDOUT" else kept.fileno()
            return Popen(
                [os.path.join(folder, script.words[0]), *script.words[1:]],
                stdin=DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env=environ,
                start_new_session=True,
            )

    def write_rescue(self, path: str, text: str) -> None:
        try:
            with open(path, "wb", opener=without_waiting) as file:
                file.write(to_bytes(text))
        except OSError as error:
            self._host.warn(
                Diagnostic(f"cannot write the rescue file: {error.strerror}", Location(path), "warning")
            )

    def log(self, manager: DagmanJob, text: str) -> None:
        if name := self.environ(manager.job).get("_CONDOR_DAGMAN_LOG"):
            path = os.path.join(as_str(manager.job.expr("iwd")), name)
            append_to(path, f"{time.strftime('%m/%d/%y %H:%M:%S')} {text}\n", self._host.warn)
