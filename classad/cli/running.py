"""What both commands do around their work: streams, exit status, and errors with no traceback."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterable

from classad.diagnostics import ClassAdException, Diagnostic, Location

DONE, FINDINGS, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def warn(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        print(diagnostic, file=sys.stderr)


def run_command(work: Callable[[], int]) -> int:
    atexit.register(gc.freeze)  # or Python spends a tenth of the time looking through the ads as it exits
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")  # type: ignore[union-attr]
    try:
        status = work()
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return DONE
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
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
