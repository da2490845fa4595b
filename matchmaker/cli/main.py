"""Picks the subcommand, and imports only that one."""

import sys
from collections.abc import Sequence
from importlib import import_module

from classad.cli.options import Command
from classad.cli.running import run_command
from classad.diagnostics import InputError, did_you_mean
from classad.release import VERSION

# Each is the COMMAND of the module of that name.
COMMANDS = {
    "status": "list slots, as condor_status does",
    "q": "list queued jobs, as condor_q does",
    "history": "list finished jobs, as condor_history does",
    "userprio": "list priorities, as condor_userprio does",
    "config-val": "print a setting, as condor_config_val does",
    "submit": "print the job ads that a submit file gives",
    "slots": "print the slots that a configuration gives a machine",
    "capture": "save a real pool's state in a folder",
    "negotiate": "run one negotiation cycle",
    "why": "say why jobs wait",
    "lint": "find faults in configuration and submit files",
    "check": "say what a change of configuration would break",
    "backtest": "replay a pool's history, and compare with what happened",
    "simulate": "play a scenario in virtual time",
    "run": "run a command beside a live pool, with real jobs",
    "events": "list what happened in a stored run",
    "compare": "play one workload under two configurations",
    "sweep": "play a scenario over many settings and seeds",
    "report": "write an HTML page on a run or a comparison",
    "import": "turn a workload trace into a table or job ads",
}


def command(name: str) -> Command:
    if name not in COMMANDS:
        raise InputError(f"unknown command {name}{did_you_mean(name, COMMANDS) or '; -help lists them'}")
    module = "import_trace" if name == "import" else name.replace("-", "_")
    return import_module(f"matchmaker.cli.{module}").COMMAND  # type: ignore[no-any-return]


def _dispatch(words: Sequence[str]) -> int:
    first = words[0].lstrip("-") if words else "help"
    if first in ("h", "help") and words[1:]:
        return command(words[1])(["-help"])
    if first in ("h", "help"):
        print("usage: matchmaker COMMAND [OPTION...]\n")
        print("\n".join(f"  {name:12}{summary}" for name, summary in COMMANDS.items()))
        print("\n`matchmaker COMMAND -help` lists a command's options, with an example.")
        return 0
    if first == "version":
        print(f"classad-matchmaker {VERSION}")
        return 0
    return command(words[0])(words[1:])


def main(words: Sequence[str] | None = None) -> int:
    return run_command(lambda: _dispatch(sys.argv[1:] if words is None else words))
