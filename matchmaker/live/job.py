"""A job as a real process: what condor_starter does around it. Every decision stays with the daemons."""

from __future__ import annotations

import errno
import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from itertools import count, starmap
from pathlib import Path
from resource import struct_rusage
from subprocess import Popen
from typing import Final

from attrs import Factory, define

from classad.ad import Ad
from classad.diagnostics import Diagnostic
from classad.formats.old import write_old
from classad.syntax.nodes import Expr
from classad.values import as_str, fold, to_bytes
from classad.vocabulary import (
    FAILED_TO_CREATE_PROCESS,
    HELD,
    REMOVED,
    SCHEDULER,
    TRANSFER_INPUT_ERROR,
    TRANSFER_OUTPUT_ERROR,
    UNABLE_TO_OPEN_INPUT,
    UNABLE_TO_OPEN_OUTPUT,
    VacateReason,
)
from matchmaker.live.families import ProcessFamilies
from matchmaker.live.folder import PoolFolder
from matchmaker.live.server import Server
from matchmaker.live.transfer import JOB_AD, MACHINE_AD, JobValues, Sandbox, TransferFailure
from matchmaker.pool.behaviour import DrawnBehaviour
from matchmaker.pool.starter import Starter
from schedd.job import Job
from schedd.match_macros import as_sent
from schedd.submit.quoting import split_words

# No real pool ends a job in an instant, and scripts count on finding it in the queue. So a brief job stays
# until the user's last change to the queue is this old, but no longer than that after its own submission.
_SHORTEST_STAY, _LONGEST_STAY = 1.0, 3.0  # seconds
ENDLESS: Final = DrawnBehaviour(2**40, 0, 0, 0)  # what a fault is told of a real job
_MEASURE_EVERY: Final = 2  # seconds
_LOCAL_GRACE: Final = 30  # seconds, where no slot has a vacate time
_THREADS: Final = """CUBACORES GOMAXPROCS JULIA_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS
    OMP_NUM_THREADS OMP_THREAD_LIMIT OPENBLAS_NUM_THREADS PYTHON_CPU_COUNT ROOT_MAX_THREADS
    TF_LOOP_PARALLEL_ITERATIONS TF_NUM_THREADS"""
_NO_CONTAINER: Final = Diagnostic(
    "container jobs run without their containers, as plain processes", None, "warning", "no-container"
)


@define
class LocalHost:
    """This computer, as all real jobs share it."""

    folder: PoolFolder
    server: Server
    families: ProcessFamilies
    warn: Callable[[Diagnostic], None]
    runs: count[int] = Factory(count)
    last_change: float = 0.0  # when a user last changed the queue, on the monotonic clock

    def spool(self, cluster: int, proc: int) -> Path:
        return self.folder.spool / f"{cluster}.{proc}"


class CannotStart(Exception):
    def __init__(self, text: str, code: int, subcode: int) -> None:
        self.hold = VacateReason(text, code, subcode)


class RealProcess:
    """`submitted` is on the monotonic clock. `fault` is what a scenario's fault makes of this run."""

    def __init__(
        self, host: LocalHost, starter: Starter, submitted: float, fault: DrawnBehaviour | None
    ) -> None:
        job, attempt = starter.match.job, starter.match.attempt
        assert job and attempt
        self._host, self._starter, self._submitted, self._fault = host, starter, submitted, fault
        self._id, self._attempt, self._slot = job.id, attempt, starter.match.slot_ad()
        self._job = JobValues(as_sent(job.ad), starter.loop.now)
        self._family = f"dir_{next(host.runs)}"
        scratch = host.folder.execute / self._family
        self._sandbox = Sandbox(self._job, scratch, host.spool(job.cluster, job.proc), self._moves_files())
        self._child: Popen[bytes] | None = None  # while it runs
        self._memory = 0  # the most that was seen, in MiB
        self._cpu = [0.0, 0.0]  # seconds, of user and system

    def _moves_files(self) -> bool:
        should = fold(self._job.text("shouldtransferfiles"))
        is_shared = fold(self._job.text("filesystemdomain")) == fold(
            as_str(self._slot.expr("filesystemdomain"))
        )
        return bool(self._attempt.slot) and (should == "yes" or (should == "if_needed" and not is_shared))

    def _later(self, seconds: float, action: Callable[[], object]) -> None:
        self._host.server.later(seconds, lambda: self._starter.process is self and action())

    def start(self) -> None:
        if self._job.flag("wantcontainer") or self._job.flag("wantdocker"):
            self._host.warn(_NO_CONTAINER)
        try:
            self._prepare()
            self._spawn()
        except CannotStart as error:
            self._end(0, error.hold)
            return
        self._later(min(self._starter.first_report or _MEASURE_EVERY, _MEASURE_EVERY), self._measure)
        if self._fault and self._fault.runtime < ENDLESS.runtime:
            self._later(self._fault.runtime, partial(self._host.families.kill, self._family))

    def _prepare(self) -> None:
        scratch = self._sandbox.scratch
        try:
            scratch.mkdir()
            for name, ad in ((JOB_AD, self._job.ad), (MACHINE_AD, self._slot)):
                (scratch / name).write_bytes(b"".join(starmap(_line, ad.spelt_items())))
            self._sandbox.fetch()
        except TransferFailure as failure:
            raise CannotStart(*self._transfer_hold("input", failure)) from None
        except OSError as error:
            raise self._cannot("Failed to make the scratch folder: {}", TRANSFER_INPUT_ERROR, error) from None

    def _cannot(self, text: str, code: int, error: OSError) -> CannotStart:
        blamed = f"Error from {self._attempt.slot}: " if self._attempt.slot else ""
        return CannotStart(blamed + text.replace("{}", str(error.strerror)), code, error.errno or 0)

    def _transfer_hold(self, what: str, failure: TransferFailure) -> VacateReason:
        ends = [f"access point {self._starter.schedd.name}", f"execution point {self._attempt.slot}"]
        sender, receiver = ends if what == "input" else reversed(ends)
        place = (
            f"{sender} while sending files to {receiver}"
            if failure.is_reading
            else f"{receiver} while receiving files from {sender}"
        )
        code = TRANSFER_INPUT_ERROR if what == "input" else TRANSFER_OUTPUT_ERROR
        return VacateReason(
            f"Transfer {what} files failure at {place}. Details: {failure}", code, failure.errno
        )

    def _open(self, key: str, files: ExitStack, is_restart: bool) -> int:
        path, is_input = self._sandbox.stream(key), key == "in"
        keeps = is_restart or path.parent == self._sandbox.scratch  # which may hold that of a checkpoint
        flags = os.O_RDONLY if is_input else os.O_WRONLY | os.O_CREAT | (os.O_APPEND if keeps else os.O_TRUNC)
        try:
            descriptor = os.open(path, flags | os.O_NONBLOCK, 0o666)  # a named pipe must not stop the pool
        except OSError as error:
            name = {"in": "input", "out": "output", "err": "error"}[key]
            text = f"Failed to open '{path}' as standard {name}: {{}} (errno {error.errno})"
            raise self._cannot(
                text, UNABLE_TO_OPEN_INPUT if is_input else UNABLE_TO_OPEN_OUTPUT, error
            ) from None
        files.callback(os.close, descriptor)
        os.set_blocking(descriptor, True)
        return descriptor

    def _spawn(self, is_restart: bool = False) -> None:
        job, sandbox = self._job, self._sandbox
        words = split_words(job.text("arguments")) or job.text("args").split()
        with ExitStack() as files:
            stdin, stdout = self._open("in", files, is_restart), self._open("out", files, is_restart)
            is_joined = sandbox.stream("err") == sandbox.stream("out")
            stderr = stdout if is_joined else self._open("err", files, is_restart)
            self._starter.started()  # a program that cannot be run counts as a start all the same
            try:
                self._child = Popen(
                    [sandbox.program, *words],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=sandbox.folder,
                    env=self._environment(),
                    start_new_session=True,
                )
            except (OSError, ValueError) as cause:
                error = cause if isinstance(cause, OSError) else OSError(errno.EINVAL, str(cause))
                text = f"Failed to execute '{sandbox.program}': (errno={error.errno}: '{{}}')"
                raise self._cannot(text, FAILED_TO_CREATE_PROCESS, error) from None
        self._host.families.add_session(self._child.pid, self._family)
        self._host.server.on_exit(self._child, self._exited)

    def _environment(self) -> dict[str, str]:
        job, scratch, attempt = self._job, str(self._sandbox.scratch), self._attempt
        own = own_environment(job)
        given = {"_CONDOR_JOB_AD": f"{scratch}/{JOB_AD}", self._host.families.variable: self._family}
        defaults = {"CONDOR_ID": self._id}
        if job.number("jobuniverse") != SCHEDULER:
            defaults = {"HOME": os.path.expanduser("~")}
            given |= dict.fromkeys(("_CONDOR_SCRATCH_DIR", "TMPDIR", "TMP", "TEMP"), scratch)
            given |= {
                "BATCH_SYSTEM": "HTCondor",
                "_CONDOR_JOB_IWD": str(self._sandbox.folder),
                "_CONDOR_MACHINE_AD": f"{scratch}/{MACHINE_AD}",
                "_CONDOR_SLOT": attempt.slot.partition("@")[0],
            }
        if attempt.slot:
            defaults |= dict.fromkeys(_THREADS.split(), str(attempt.cpus))
        if gpus := as_str(self._slot.expr("assignedgpus")):
            given["_CONDOR_AssignedGPUs"] = gpus
        return defaults | own | given | self._host.folder.variables(own)

    def _measure(self) -> None:
        if self._child:
            self._later(_MEASURE_EVERY, self._measure)
            memory = math.ceil(self._host.families.memory(self._family) / 2**20)
            if memory > self._memory:
                self._memory = memory
                self._starter.uses(memory)

    def _exited(self, exit_code: int, usage: struct_rusage) -> None:
        starter, self._child = self._starter, None
        if starter.process is not self:
            return
        self._host.families.kill(self._family)
        self._cpu = [self._cpu[0] + usage.ru_utime, self._cpu[1] + usage.ru_stime]
        hold = None
        try:
            if starter.cause:
                if self._job.text("whentotransferoutput") == "ON_EXIT_OR_EVICT":
                    self._sandbox.keep("transferoutput")
            elif self._fault:
                exit_code, hold = self._fault.exit_code, self._fault.hold
            elif self._attempt.slot and starter.schedd.checkpoints(
                starter.match, exit_code, starter.loop.now
            ):
                self._sandbox.keep(
                    "transfercheckpoint" if "transfercheckpoint" in self._job.ad else "transferoutput"
                )
                self._spawn(is_restart=True)
                return
            else:
                self._sandbox.deliver(exit_code)
        except TransferFailure as failure:
            hold = self._transfer_hold("output", failure)
        except OSError as error:  # the job has spoilt its scratch folder
            hold = self._transfer_hold("output", TransferFailure([("reading the scratch folder", error)]))
        except CannotStart as error:
            hold = error.hold
        self._note_usage(exit_code if hold else None)
        self._end(exit_code, hold)

    def _note_usage(self, exit_code: int | None) -> None:
        """The schedd learns the exit code of a job whose output fails in no other way."""
        starter, job = self._starter, self._job
        if not starter.match.attempt:
            return
        if not self._memory:  # it was too brief to be measured
            starter.uses(1)
        notes: dict[str, Expr] = {} if exit_code is None or exit_code < 0 else {"ExitCode": exit_code}
        for name, seconds in zip(("RemoteUserCpu", "RemoteSysCpu"), map(math.floor, self._cpu), strict=True):
            if seconds or job.number(fold(name)):
                notes[name] = float(seconds)
                notes[f"Cumulative{name}"] = float(job.number(fold(f"Cumulative{name}")) + seconds)
        if notes:
            starter.schedd.edit(self._id, notes, starter.loop.now)

    def _end(self, exit_code: int, hold: VacateReason | None) -> None:
        self._host.folder.discard(self._sandbox.scratch)
        self._later(0, partial(self._leave, exit_code, hold))

    def _leave(self, exit_code: int, hold: VacateReason | None) -> None:
        until = min(self._host.last_change + _SHORTEST_STAY, self._submitted + _LONGEST_STAY)
        if (rest := until - time.monotonic()) > 0 and not self._starter.cause:
            self._later(rest, partial(self._leave, exit_code, hold))
        else:
            self._starter.ended(exit_code, hold)

    def suspend(self, is_suspended: bool) -> None:
        self._host.families.send(self._family, signal.SIGSTOP if is_suspended else signal.SIGCONT)

    def vacate(self, grace: float) -> None:
        """As in HTCondor, the first process gets the signal. The others are killed when it has gone."""
        if self._child is None:
            self._later(0, partial(self._starter.ended, 0))
            return
        if not self._starter.cause:
            self.suspend(False)
            with suppress(OSError):
                os.kill(self._child.pid, _soft_kill_signal(self._starter.match.job, self._job))
        seconds = self._job.number("killsigtimeout", _LOCAL_GRACE) if grace == math.inf else grace
        self._later(seconds, partial(self._host.families.kill, self._family))

    def kill(self) -> None:
        self._host.families.kill(self._family)
        self._host.folder.discard(self._sandbox.scratch)


def own_environment(job: JobValues) -> dict[str, str]:
    entries = [*job.text("env").split(job.text("envdelim") or ";"), *split_words(job.text("environment"))]
    return dict(entry.partition("=")[::2] for entry in entries if entry)


@lru_cache(maxsize=4096, typed=True)
def _line(name: str, expr: Expr) -> bytes:
    """Of an ad's file. Most are the same from one job to the next."""
    return to_bytes(write_old(Ad.of({name: expr})))


def _soft_kill_signal(queued: Job | None, job: JobValues) -> int:
    special = {REMOVED: "removekillsig", HELD: "holdkillsig"}.get(queued.status if queued else 0, "killsig")
    for key in (special, "killsig"):
        if number := signal.Signals.__members__.get(job.text(key).upper(), job.number(key)):
            return number if number in signal.valid_signals() else signal.SIGTERM
    return signal.SIGTERM
