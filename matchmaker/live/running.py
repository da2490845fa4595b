"""The life of a live pool: it starts, serves while its command runs, and leaves nothing behind."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from subprocess import Popen
from typing import Final

import psutil

from classad.diagnostics import Diagnostic
from matchmaker.live.families import ProcessFamilies
from matchmaker.live.folder import pool_folder
from matchmaker.live.job import LocalHost
from matchmaker.live.pool import LivePool
from matchmaker.live.server import Server

_COMMAND: Final = "command"  # its family
_GRACE: Final = 5  # seconds in which a command that was told to end can still use the pool
_SIGNALLED: Final = 128  # what a shell adds to a signal's number


@contextmanager
def local_host(tools: Iterable[str]) -> Iterator[LocalHost]:
    given: set[Diagnostic] = set()
    errors = sys.stderr  # while a request is answered, `sys.stderr` is the client's

    def warn_once(diagnostic: Diagnostic) -> None:
        if diagnostic not in given:
            given.add(diagnostic)
            with suppress(OSError):  # nobody reads them
                print(diagnostic, file=errors, flush=True)

    with pool_folder() as folder:
        families = ProcessFamilies(folder.family_variable, psutil.pids())
        with closing(Server()) as server:
            try:
                folder.fill(tools)
                yield LocalHost(folder, server, families, warn_once)
            finally:
                server.stop_listening()
                folder.clean_up(families)


def run_beside(live: LivePool, command: Sequence[str]) -> int:
    """The command's exit status, as a shell gives it. Raises OSError if it cannot be started."""
    host, status = live.host, list[int]()
    server, families = host.server, host.families
    environ = {**os.environ, **host.folder.variables(os.environ), families.variable: _COMMAND}

    def pass_on(number: int) -> None:
        if number != signal.SIGINT or not _is_in_foreground():  # a terminal has told the command already
            families.send(_COMMAND, number)
        if number != signal.SIGINT:
            server.later(_GRACE, partial(status.append, -number))

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
            server.on_signal(number, partial(pass_on, number))
    live.settle()
    child = Popen(command, env=environ, close_fds=False)
    families.add(child.pid, _COMMAND)
    server.on_exit(child, lambda code, _: status.append(code))
    while not status:
        for action in server.wait(live.seconds_to_sleep()):
            live.advance()
            action()
            live.settle()
        live.advance()
    return status[0] if status[0] >= 0 else _SIGNALLED - status[0]


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
