"""`matchmaker backtest`: a pool's own history, replayed beside what happened."""

import json

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, FINDINGS, warn
from classad.diagnostics import InputError
from matchmaker.cli.check import CAPTURE, HISTORY
from matchmaker.cli.compare import count_given
from matchmaker.cli.inputs import JSON, Inputs
from matchmaker.cli.playing import AUDIENCE_OPTIONS, setting
from matchmaker.output.progress import progress_bar
from matchmaker.output.terminal import show


def run(arguments: Arguments) -> int:
    from classad.config import Audience
    from matchmaker.scenario.settings import misspelt_settings
    from matchmaker.whatif.backtest import backtest
    from matchmaker.whatif.backtest.text import backtest_blocks

    if "from" not in arguments or arguments.words:
        raise InputError("backtest needs -from DIR, and takes no other words")
    inputs = Inputs(arguments)
    snapshot, settings = inputs.snapshot(), dict(map(setting, arguments.all("set")))
    inputs.warn_of_gaps("history")
    if not (snapshot.slots and inputs.history):
        raise InputError(
            "backtest needs the slots and some finished jobs: capture them, or give -history FILE"
        )
    warn(misspelt_settings(settings))
    audience = Audience.of(arguments.all("role"), arguments.all("machines"))
    config = snapshot.config.extended(arguments.all("new"), audience).with_values(settings, audience)
    with progress_bar("replaying") as progress:
        result = backtest(
            snapshot, inputs.history, config, seeds=count_given(arguments, "seeds"), progress=progress
        )
    if "json" in arguments:
        print(json.dumps(result.to_json(), indent=2))
    else:
        show(backtest_blocks(result))
    warn(each for each in result.warnings if each not in snapshot.config.warnings)
    return DONE if result.agrees else FINDINGS


COMMAND = Command(
    "matchmaker backtest -from DIR [OPTION...]",
    "Replays the pool's history on its captured machines and policy, and prints predicted beside real waits\n"
    "and usage. Exit status 1 if they disagree.",
    (
        CAPTURE,
        HISTORY,
        Option(
            "set", "KNOB=VALUE", "try this setting, such as one that held at the time; repeatable", shortest=3
        ),
        Option("new", "PATH", "and this configuration, read last; repeatable"),
        *AUDIENCE_OPTIONS,
        Option("seeds", "N", "play so many and take the mean; default: from 9 for few jobs to 1", shortest=3),
        JSON,
    ),
    "matchmaker backtest -from today",
    run,
)
