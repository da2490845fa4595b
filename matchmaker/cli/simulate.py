"""`matchmaker simulate`: play a scenario and print its summary."""

import json

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, FINDINGS, warn
from classad.diagnostics import InputError
from matchmaker.cli.inputs import JSON
from matchmaker.cli.playing import (
    AUDIENCE_OPTIONS,
    FROM,
    POOL_CHANGES,
    scenario_of,
    settings_given,
    times_given,
)
from matchmaker.output.progress import progress_bar
from matchmaker.output.terminal import show


def run(arguments: Arguments) -> int:
    from matchmaker.runs.summary.text import summary_blocks
    from matchmaker.scenario.simulation import simulate

    scenario = scenario_of(arguments, "simulate needs one scenario file, or -from DIR")
    if "keep" in arguments and "out" not in arguments:
        raise InputError("-keep needs -out DIR")
    with progress_bar("simulating") as progress:
        summary = simulate(
            scenario,
            config=arguments.all("config"),
            settings=settings_given(arguments),
            seed=arguments.integer("seed"),
            until=next(reversed(times_given(arguments, "until")), None),
            roles=arguments.all("role"),
            machines=arguments.all("machines"),
            out=arguments.get("out"),
            keep=times_given(arguments, "keep"),
            progress=progress,
        )
    if "json" in arguments:
        print(json.dumps(summary.to_json(), indent=2), flush=True)
    else:
        show(summary_blocks(summary))
    warn(summary.warnings)
    return DONE if all(each.holds for each in summary.expectations) else FINDINGS


COMMAND = Command(
    "matchmaker simulate SCENARIO | -from DIR [OPTION...]",
    "Plays a scenario in virtual time and prints a summary. Exit status 1: an [[expect]] failed.",
    (
        Option("out", "DIR", "store the run here, for the -sim option of other commands"),
        Option("config", "PATH", "configuration to lay over the scenario's; repeatable"),
        Option("set", "KNOB=VALUE", "a setting to lay over all of that; repeatable", shortest=3),
        Option("seed", "N", "in place of the scenario's seed", shortest=3),
        Option("until", "T", "in place of the scenario's end: seconds, or a time such as 2d"),
        Option("keep", "T", "store this moment whole, so that -when T is a little faster; repeatable"),
        FROM,
        *POOL_CHANGES,
        *AUDIENCE_OPTIONS,
        JSON,
    ),
    "matchmaker simulate scenario.toml -set CLAIM_WORKLIFE=0 -out run\n"
    "matchmaker simulate -from today -load 1.5 -add 10 gpu1",
    run,
)
