"""What the live pool waits for: requests on its socket, children that exit, signals and timers.

All of it happens in one thread, which sleeps until there is something to do. bindings/connection.py
describes the requests.
"""

from __future__ import annotations

import heapq
import os
import selectors
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from resource import struct_rusage
from subprocess import Popen
from typing import Final, NamedTuple

from classad.values import to_bytes
from matchmaker.live.bindings.connection import MAX_REQUEST, TOO_LARGE

MAX_CONNECTIONS: Final = 64  # more wait for their turn
PATIENCE: Final = 30  # seconds for which a client may fall silent


class ToolRequest(NamedTuple):
    folder: str
    is_terminal: bool
    words: list[str]  # the tool's name first
    environ: dict[str, str]
    attached: bytes | None


class ToolReply(NamedTuple):
    verb: int | str
    errors: str = ""
    output: str = ""


def parse_request(data: bytes) -> ToolRequest:
    """Raises ValueError."""
    folder, terminal, rest = data.split(b"\0", 2)
    words, rest = _counted(rest)
    variables, attached = _counted(rest)
    if not words:
        raise ValueError("no tool is named")
    environ = dict(variable.partition("=")[::2] for variable in variables)
    return ToolRequest(
        os.fsdecode(folder), bool(terminal), words, environ, attached[1:] if attached else None
    )


def _counted(data: bytes) -> tuple[list[str], bytes]:
    number, rest = data.split(b"\0", 1)
    if len(number) > 6 or len(fields := rest.split(b"\0", int(number))) != int(number) + 1:
        raise ValueError("fields are missing")
    return list(map(os.fsdecode, fields[:-1])), fields[-1]


class Server:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._sequence = count()
        self.last_request = 0.0  # when it was answered, on the monotonic clock
        self._children: dict[int, tuple[Popen[bytes], Callable[[int, struct_rusage], object]]] = {}
        self._signals: dict[int, Callable[[], object]] = {}
        self._listener = socket.socket(socket.AF_UNIX)
        self._answer: Callable[[ToolRequest], ToolReply]
        self._heard: dict[socket.socket, float] = {}  # when each open connection last moved
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._selector.register(self._woken, selectors.EVENT_READ)
        self._earlier_waker = signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        self._earlier_handlers = {signal.SIGCHLD: signal.signal(signal.SIGCHLD, _noted)}

    def close(self) -> None:
        self.stop_listening()
        signal.set_wakeup_fd(self._earlier_waker)
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, handler)
        for each in (self._woken, self._waker, self._selector):
            each.close()

    def listen(self, path: Path, answer: Callable[[ToolRequest], ToolReply]) -> None:
        self._answer = answer
        self._listener.bind(str(path))
        path.chmod(0o600)
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def stop_listening(self) -> None:
        """So that no client waits for an answer that will not come."""
        for each in (*self._heard, self._listener):
            each.close()

    def on_signal(self, number: signal.Signals, callback: Callable[[], object]) -> None:
        self._signals[number] = callback
        self._earlier_handlers[number] = signal.signal(number, _noted)

    def on_exit(self, child: Popen[bytes], callback: Callable[[int, struct_rusage], object]) -> None:
        """It gets the exit code, which is negative for a signal, and what the child used."""
        self._children[child.pid] = (child, callback)

    def later(self, seconds: float, callback: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._sequence), callback))

    def wait(self, seconds: float | None) -> Iterator[Callable[[], object]]:
        """Sleep for at most that long, and give what is then to be done."""
        spans = [] if seconds is None else [seconds]
        spans += [self._timers[0][0] - time.monotonic()] if self._timers else []
        spans += [PATIENCE] if self._heard else []
        ready = self._selector.select(min(spans, default=None))
        for key, _ in ready:
            if key.fileobj is self._woken:
                numbers = self._woken.recv(4096)
                yield from (self._signals[number] for number in set(numbers) if number in self._signals)
                yield from self._exits()
            else:
                yield key.data
        now = time.monotonic()
        while self._timers and self._timers[0][0] <= now:
            yield heapq.heappop(self._timers)[2]
        for peer in [peer for peer, heard in self._heard.items() if heard < now - PATIENCE and not ready]:
            self._hang_up(peer)

    def _exits(self) -> Iterator[Callable[[], object]]:
        for pid in list(self._children):
            ended, status, usage = os.wait4(pid, os.WNOHANG)
            if ended:
                child, callback = self._children.pop(pid)
                child.returncode = os.waitstatus_to_exitcode(status)
                yield partial(callback, child.returncode, usage)

    def _accept(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            peer = self._listener.accept()[0]
            peer.setblocking(False)
            self._heard[peer] = time.monotonic()
            self._selector.register(peer, selectors.EVENT_READ, partial(self._receive, peer, bytearray()))
            if len(self._heard) == MAX_CONNECTIONS:
                self._selector.unregister(self._listener)

    def _hang_up(self, peer: socket.socket) -> None:
        if len(self._heard) == MAX_CONNECTIONS:
            self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        del self._heard[peer]
        self._selector.unregister(peer)
        peer.close()

    def _receive(self, peer: socket.socket, data: bytearray) -> None:
        self._heard[peer] = time.monotonic()
        try:
            while len(data) <= MAX_REQUEST and (more := peer.recv(2**18)):
                data += more
        except BlockingIOError:
            return
        except (OSError, MemoryError):
            self._hang_up(peer)
            return
        verb, errors, output = self._reply(data)
        self._send(peer, memoryview(to_bytes("\0".join([str(verb), errors.replace("\0", ""), output]))))

    def _reply(self, data: bytearray) -> ToolReply:
        if len(data) > MAX_REQUEST:
            return ToolReply(1, f"ERROR: {TOO_LARGE}\n")
        try:
            request = parse_request(bytes(data))
        except MemoryError:
            return ToolReply(1, "ERROR: out of memory\n")
        except ValueError as error:
            return ToolReply(1, f"ERROR: this is no request to the pool: {error}\n")
        reply, self.last_request = self._answer(request), time.monotonic()
        return reply

    def _send(self, peer: socket.socket, rest: memoryview) -> None:
        self._heard[peer] = time.monotonic()
        try:
            while rest:
                rest = rest[peer.send(rest) :]
        except BlockingIOError:
            self._selector.modify(peer, selectors.EVENT_WRITE, partial(self._send, peer, rest))
            return
        except OSError:
            pass  # the client has gone
        self._hang_up(peer)


def _noted(number: int, frame: object) -> None:
    """Python writes the signal's number to the waker, and `wait` takes it from there."""
