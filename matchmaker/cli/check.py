"""`matchmaker check`: what a change of configuration would do to a captured pool."""

import json

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, FINDINGS
from classad.diagnostics import InputError
from matchmaker.cli.inputs import JSON, Inputs
from matchmaker.cli.playing import AUDIENCE_OPTIONS
from matchmaker.output.progress import progress_bar
from matchmaker.output.terminal import show

CAPTURE = Option("from", "DIR", "a capture, or a folder with pool.config, slots.ads and jobs.ads")
HISTORY = Option("history", "FILE", "finished jobs, in place of the capture's; repeatable", shortest=2)


def run(arguments: Arguments) -> int:
    from matchmaker.pool.captured.machines import machines_named
    from matchmaker.whatif.check import check
    from matchmaker.whatif.check.text import check_blocks

    if "from" not in arguments or not arguments.words:
        raise InputError("check needs -from DIR, and the configuration files that would be added")
    inputs = Inputs(arguments, warns_of_settings=False)
    snapshot = inputs.snapshot()
    if not snapshot.slots:
        raise InputError("check needs the slots, and this folder has none")
    inputs.warn_of_gaps("history")
    machines = [
        name for pattern in arguments.all("machines") for name in machines_named(pattern, snapshot.slots)
    ]
    with progress_bar("checking") as progress:
        result = check(
            snapshot,
            arguments.words,
            inputs.history,
            roles=arguments.all("role"),
            machines=machines,
            progress=progress,
        )
    if "json" in arguments:
        print(json.dumps(result.to_json(), indent=2))
    else:
        show(check_blocks(result))
    return FINDINGS if result.harms else DONE


COMMAND = Command(
    "matchmaker check -from DIR FILE... [OPTION...]",
    "Says what these files, read last, would do to a captured pool. Exit status 1 if they would do harm.",
    (CAPTURE, *AUDIENCE_OPTIONS, HISTORY, JSON),
    "matchmaker check -from today 90-walltime.conf -role schedd",
    run,
)
