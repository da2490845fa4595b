"""`matchmaker run`: a command beside a live emulated pool."""

from __future__ import annotations

import getpass
import os
import re
from collections.abc import Sequence

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import warn
from classad.diagnostics import Diagnostic, InputError
from matchmaker.cli.inputs import CONFIG, Inputs
from matchmaker.output import units

_MOST_CPUS = 4096
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127  # as in a shell


def _settings(arguments: Arguments) -> dict[str, str]:
    for text in arguments.all("set"):
        if "=" not in text:
            raise InputError(f"-set needs KNOB=VALUE, not {text!r}")
    return {knob.strip(): value for knob, _, value in (text.partition("=") for text in arguments.all("set"))}


def _run(arguments: Arguments) -> int:
    if os.name != "posix":
        raise InputError("matchmaker run needs Linux or macOS; on Windows, use it under WSL")
    if not arguments.words:
        raise InputError("name a command after --, such as: matchmaker run -- bash")
    cpus = arguments.integer("cpus")
    if cpus is not None and not 1 <= cpus <= _MOST_CPUS:
        raise InputError(f"-cpus must be from 1 to {_MOST_CPUS:,}")
    if Inputs(arguments).reads_a_capture:
        raise InputError("give a capture to -scenario, which starts from its machines and their settings")
    owner = arguments.get("owner") or getpass.getuser()
    if "owner" in arguments and not re.fullmatch(r"[\w.-]+", owner):
        raise InputError(f"-owner needs a user's name, not {owner!r}")
    memory = arguments.converted("memory", units.mebibytes, "a size such as 8GB")

    from matchmaker.cli.standins import TOOLS, StandIns
    from matchmaker.live.calls import Calls
    from matchmaker.live.pool import LivePool
    from matchmaker.live.running import local_host, run_beside
    from matchmaker.live.staging import Staging

    site_timers, scenario = "site-timers" in arguments, arguments.get("scenario")
    staging = Staging(arguments.all("config"), _settings(arguments), scenario, cpus, memory, site_timers)
    with local_host(TOOLS) as host:
        live = LivePool(staging.make_pool, host, owner, at_once=not site_timers)
        host.server.listen(host.folder.socket, StandIns(live, Calls(live, staging.add)).answer)
        try:
            return run_beside(live, arguments.words)
        except OSError as error:
            if error.filename != arguments.words[0]:
                raise
            warn([Diagnostic(f"cannot run {arguments.words[0]}: {error.strerror}")])
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE


class _Run(Command):
    __slots__ = ()

    def parse(self, words: Sequence[str]) -> Arguments:
        arguments = super().parse(words)
        if arguments.words != list(words[len(words) - len(arguments.words) :]):
            raise InputError("put -- before the command, so that its options stay its own")
        return arguments


COMMAND = _Run(
    usage="matchmaker run [OPTION...] -- COMMAND...",
    summary="Run a command beside an emulated pool, whose jobs run here as you, with no sandbox. "
    "The command finds condor_* and htcondor2 that speak to that pool. The exit status is the command's.",
    options=(
        CONFIG,
        Option("set", "KNOB=VALUE", "a setting, read last; repeatable", shortest=3),
        Option("scenario", "PATH", "machines, faults and other users' jobs, or a capture", shortest=2),
        Option("cpus", "N", "the machine's cores; default: this computer's", shortest=2),
        Option("memory", "SIZE", "the machine's memory; default: this computer's"),
        Option("owner", "NAME", "whose jobs they are to the policy; default: yours"),
        Option("site-timers", help="keep the configuration's timers, and wait for each cycle", shortest=2),
    ),
    example="matchmaker run -cpus 4 -- sh -c 'condor_submit job.sub && condor_wait job.log'",
    run=_run,
)
