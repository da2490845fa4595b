"""Local processes as an `Executor` in which one that is killed fails only its own task."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from typing import Any, TypeVar

from classad.cli.running import collect_rarely
from classad.diagnostics import InputError

_T = TypeVar("_T")


class Processes(ThreadPoolExecutor):
    """Each thread has a pool of one process, since a shared pool breaks as a whole.

    Leaving the `with` block ends the processes at once, and so does the death of this one.
    """

    def __init__(self, count: int | None = None) -> None:
        super().__init__(count or os.cpu_count())
        self._context = get_context("spawn")  # to fork beside threads is unsafe
        self._lifeline, self._held = self._context.Pipe(duplex=False)
        self._pools: dict[int, ProcessPoolExecutor] = {}

    def submit(self, fn: Callable[..., _T], /, *args: Any, **kwargs: Any) -> Future[_T]:
        return super().submit(self._call, partial(fn, *args, **kwargs))

    def _call(self, work: Callable[[], _T]) -> _T:
        thread = threading.get_ident()
        if thread not in self._pools:
            self._pools[thread] = ProcessPoolExecutor(1, self._context, _begin, (self._lifeline,))
            if sys.platform != "win32":  # the process inherits this, so Ctrl-C cannot strike it as it starts
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return self._pools[thread].submit(work).result()
        except BrokenExecutor:
            self._pools.pop(thread).shutdown()
            raise InputError("a run's process was killed, perhaps for lack of memory") from None

    def __exit__(self, *_: object) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        self._held.close()
        self.shutdown()
        for pool in self._pools.values():
            pool.shutdown()
        self._lifeline.close()


def _begin(lifeline: Any) -> None:
    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    collect_rarely()
    threading.Thread(target=end_with_parent, daemon=True).start()
