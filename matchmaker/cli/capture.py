"""`matchmaker capture`: save a real pool's state for the other commands."""

import json

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, FINDINGS, warn
from classad.diagnostics import InputError, printable
from matchmaker.capture import CONFIG, capture
from matchmaker.cli.inputs import JSON


def run(arguments: Arguments) -> int:
    if len(arguments.words) != 1:
        raise InputError("name one folder to write")
    folder, history = arguments.words[0], arguments.integer("history") or 0
    if history < 0:
        raise InputError(f"-history needs a number of jobs, not {history}")
    result = capture(folder, arguments.get("pool") or "", arguments.get("name") or "", history)
    warn(result.problems)
    left_out = sorted(result.left_out)
    if "json" in arguments:
        print(json.dumps({"folder": folder, "files": result.files, "left_out": left_out}, indent=2))
    else:
        for name, count in result.files.items():
            print(f"{name:13}{count:8,} {'lines' if name == CONFIG else 'ads'}")
        print(printable(f"left out: {', '.join(left_out) or 'nothing'}"))
        print("User, host and file names and jobs' arguments remain; look before you share the folder.")
    return FINDINGS if result.problems else DONE


COMMAND = Command(
    "matchmaker capture [OPTION...] DIR",
    "Runs HTCondor's tools and writes a folder for -from, without claim ids, tokens or job environments.",
    (
        Option("pool", "HOST", "the collector to ask; default: the one that the tools are configured for"),
        Option("name", "SCHEDD", "the schedd whose queue to save; default: this machine's"),
        Option("history", "N", "also save the last N finished jobs", shortest=2),
        JSON,
    ),
    "matchmaker capture today && matchmaker why -from today",
    run,
)
