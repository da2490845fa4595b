"""`matchmaker capture`: save a real pool's state for the other commands."""

import json

from attrs import asdict

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, FINDINGS, warn
from classad.diagnostics import Diagnostic, InputError, printable
from matchmaker.capture.saving import CaptureResult, capture_pool, share_capture
from matchmaker.capture.survey import HISTORY
from matchmaker.cli.inputs import JSON
from matchmaker.cli.real_pool import REAL_POOL_OPTIONS, time_limit
from matchmaker.output.progress import progress_bar


def run(arguments: Arguments) -> int:
    if len(arguments.words) != 1:
        raise InputError("name one folder to write")
    folder, history = arguments.words[0], arguments.integer("history")
    if history is not None and history < 0:
        raise InputError(f"-history needs a number of jobs, not {history}")
    if source := arguments.get("from"):
        if "share" not in arguments or any(option.name in arguments for option in REAL_POOL_OPTIONS):
            raise InputError(
                "-from goes with -share alone: it makes a copy of a capture that is fit to pass on"
            )
        result = share_capture(source, folder)
    else:
        result = _capture(arguments, folder, HISTORY if history is None else history)
    if result.differs:
        message = "under the other names the next cycle differs: some policy reads a part of a name"
        warn([Diagnostic(message, None, "warning", "shared-differs")])
    warn(each.warning() for each in result.missing)
    if result.kept:
        message = f"kept, though it looks secret, because an expression reads it: {', '.join(result.kept)}"
        warn([Diagnostic(message, None, "warning", "secret-kept")])
    if "json" in arguments:
        print(json.dumps({"folder": folder, **asdict(result)}, indent=2))
    else:
        print(printable(_text(result, "share" in arguments)))
    return DONE if result.is_whole else FINDINGS


def _capture(arguments: Arguments, folder: str, history: int) -> CaptureResult:
    with progress_bar("capturing") as progress:
        return capture_pool(
            folder,
            arguments.get("pool") or "",
            arguments.all("name"),
            history,
            ssh=arguments.get("ssh") or "",
            share="share" in arguments,
            time_limit=time_limit(arguments),
            progress=progress,
        )


def _text(result: CaptureResult, is_shared: bool) -> str:
    width = max(map(len, result.files))
    lines = [
        f"{name:{width}} {count:8,} {'ads' if name.endswith('.ads') else 'settings'}"
        for name, count in result.files.items()
    ]
    if is_shared:
        return "\n".join([*lines, "Only what decisions read is kept, and users and hosts have other names."])
    lines.append(f"secrets left out of: {', '.join(result.left_out) or 'nothing'}")
    return "\n".join([*lines, "User, host and file names remain. For a folder to pass on, use -share."])


COMMAND = Command(
    "matchmaker capture [OPTION...] DIR",
    "Runs HTCondor's tools and writes a folder for -from: the whole pool, with each role's configuration\n"
    "and no secrets. Exit status 1: a query failed, and the rest was saved.",
    (
        *REAL_POOL_OPTIONS,
        Option(
            "history", "N", f"how many finished jobs to save of each schedd; default: {HISTORY}", shortest=2
        ),
        Option("share", help="keep only what decisions read, under other user and host names", shortest=2),
        Option("from", "DIR", "with -share: start from this capture, and ask no pool", shortest=3),
        JSON,
    ),
    "matchmaker capture today && matchmaker why -from today",
    run,
)
