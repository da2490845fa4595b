"""What both commands do around their work: streams, exit status, and errors with no traceback."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterable

from classad.diagnostics import ClassAdException, Diagnostic, Location

DONE, FINDINGS, BAD_INPUT = 0, 1, 2
INTERRUPTED, CUT_OFF, TERMINATED = 130, 141, 143  # as a shell reports SIGINT, SIGPIPE and SIGTERM
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def collect_rarely() -> None:
    """For a process of our own. Looking for cycles, of which we make few, takes a fifth of the time."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def warn(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        print(diagnostic, file=sys.stderr)


def run_command(work: Callable[[], int]) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a thread for each core, to spin
    atexit.register(gc.freeze)  # or Python spends a tenth of the time looking through the ads as it exits
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed, as by `>&-`
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")  # type: ignore[union-attr]
    # Unwinding removes half-written results, which the default death would leave behind.
    earlier = signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    thresholds = gc.get_threshold()
    collect_rarely()
    try:
        status = work()
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CUT_OFF  # not DONE: findings may have been lost with the rest
    except ClassAdException as error:
        print(error, file=sys.stderr)
        return BAD_INPUT
    except OSError as error:
        warn(
            [
                Diagnostic(
                    error.strerror or str(error), Location(str(error.filename)) if error.filename else None
                )
            ]
        )
        return BAD_INPUT
    except MemoryError as error:
        error.__traceback__ = None  # its frames hold the memory
        warn([Diagnostic("out of memory", fix="give a smaller input or a shorter run, or raise the limit")])
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, earlier)
        if not gc.get_freeze_count():  # age what the command made, or it is all looked through at once
            gc.freeze()
            gc.unfreeze()
        gc.set_threshold(*thresholds)
    return status
