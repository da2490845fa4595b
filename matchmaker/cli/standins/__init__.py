"""HTCondor's tools, as the live pool answers them. Each runs in the pool's process, for a thin client.

They print what the real tools print, and fail with status 1 as those do.
"""

from __future__ import annotations

import io
import sys
import traceback
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from importlib import import_module
from typing import Final

from classad.diagnostics import ClassAdException
from matchmaker.cli.standins.call import Redirect, ToolCall
from matchmaker.live.calls import Calls
from matchmaker.live.pool import LivePool
from matchmaker.live.server import ToolReply, ToolRequest

# Each is the function of that name in the module, which is loaded when it is first wanted.
_HOMES: Final = {
    "condor_submit": "submit",
    "condor_submit_dag": "submit_dag",
    **dict.fromkeys(("condor_rm", "condor_hold", "condor_release", "condor_vacate_job"), "actions"),
    **dict.fromkeys(("condor_qedit", "condor_prio", "condor_reschedule"), "edits"),
    **dict.fromkeys(("condor_q", "condor_history", "condor_status", "condor_userprio"), "listings"),
    **dict.fromkeys(("condor_config_val", "condor_version"), "listings"),
}
# These only refuse. The real ones would act on a real pool, with job ids from this one.
_LACKING: Final = """condor_advertise condor_chirp condor_continue condor_dagman condor_drain condor_now
    condor_off condor_on condor_qsub condor_qusers condor_reconfig condor_restart condor_run
    condor_ssh_to_job condor_suspend condor_tail condor_transfer_data condor_vacate
    condor_watch_q htcondor"""
TOOLS: Final = (*_HOMES, *_LACKING.split())


class _Output(io.StringIO):
    def __init__(self, is_terminal: bool) -> None:
        super().__init__(newline="\n")
        self._is_terminal = is_terminal

    def isatty(self) -> bool:
        return self._is_terminal


class StandIns:
    def __init__(self, live: LivePool, calls: Calls) -> None:
        self._live, self._calls = live, calls

    def answer(self, request: ToolRequest) -> ToolReply:
        """No request ends the pool, whose jobs would be lost with it."""
        output, errors, status = _Output(request.is_terminal), _Output(False), 1
        stdin, sys.stdin = sys.stdin, io.StringIO()
        with redirect_stdout(output), redirect_stderr(errors):
            try:
                with chdir(request.folder):
                    status = self._run(request)
            except Redirect as redirect:
                return redirect.reply
            except ClassAdException as error:
                print(f"ERROR: {str(error).removeprefix('error: ')}", file=errors)
            except OSError as error:
                print(f"ERROR: {error}", file=errors)
            except MemoryError:
                print("ERROR: out of memory", file=errors)
            except Exception:
                traceback.print_exc()
            finally:
                sys.stdin = stdin
        return ToolReply(status, errors.getvalue(), output.getvalue())

    def _run(self, request: ToolRequest) -> int:
        name, *words = request.words
        if name == "python" and len(words) == 1:
            sys.stdout.write(self._calls.answer(words[0], request.attached or b"[]", request.environ))
            return 0
        if name not in _HOMES:
            print(f"ERROR: {name[:80]} is not available under `matchmaker run`", file=sys.stderr)
            return 1
        tool: Callable[[ToolCall], int] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return tool(ToolCall(self._live, name, words, request))
