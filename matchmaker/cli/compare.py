"""`matchmaker compare`: two policies on one workload, or on one snapshot."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, warn
from classad.diagnostics import InputError
from matchmaker.cli.inputs import JSON, POOL_OPTIONS, Inputs
from matchmaker.cli.playing import (
    AUDIENCE_OPTIONS,
    FROM,
    POOL_CHANGES,
    scenario_of,
    setting,
    settings_given,
    times_given,
)
from matchmaker.output.progress import progress_bar
from matchmaker.output.terminal import show

if TYPE_CHECKING:
    from matchmaker.scenario.stage import RunRequest
    from matchmaker.whatif.compare.comparison import Comparison

# `sweep` has these too.
RUN_OPTIONS = (
    Option("seeds", "N", "play this many seeds, counting up from the first; default 5", shortest=5),
    Option("seed", "N", "the first seed, in place of the scenario's", shortest=3),
    Option("until", "T", "in place of the scenario's end: seconds, or a time such as 2d", shortest=2),
    Option("workers", "N", "local processes; default: one for each core", shortest=2),
)


def request_of(arguments: Arguments, scenario: str) -> RunRequest:
    from matchmaker.scenario.stage import RunRequest

    until = next(reversed(times_given(arguments, "until")), None)
    config, roles, machines = (tuple(arguments.all(option)) for option in ("config", "role", "machines"))
    return RunRequest(
        scenario, config, settings_given(arguments), arguments.integer("seed"), until, roles, machines
    )


def count_given(arguments: Arguments, option: str) -> int | None:
    count = arguments.integer(option)
    if count is not None and count < 1:
        raise InputError(f"-{option} needs a number from 1 up, not {count}")
    return count


def refuse_others(arguments: Arguments, allowed: set[str], what: str) -> None:
    for given in arguments.given:
        if given.name not in allowed | {"json"}:
            raise InputError(f"-{given.name} does not apply to {what}")


def run(arguments: Arguments) -> int:
    from matchmaker.whatif.compare.comparison import compare_runs
    from matchmaker.whatif.compare.text import comparison_blocks

    words = arguments.words
    if len(words) > 2:
        raise InputError("compare takes one scenario, two scenarios or two stored runs")
    if words[1:] and words[1].lower().endswith((".conf", ".config")):
        raise InputError(f"a change of configuration goes after -new, as in -new {words[1]}")
    if len(words) < 2 and not any(
        option in arguments for option in ("new", "set", "old", *_names(POOL_CHANGES))
    ):
        raise InputError("compare needs a change: -new FILE, -set KNOB=VALUE, or a second scenario or run")
    if not words and not any(
        option in arguments for option in (*_names((*RUN_OPTIONS, *POOL_CHANGES)), "out")
    ):
        return _on_snapshot(arguments)
    stored = {Path(word).is_dir() or word.endswith(".sqlite") for word in words}
    if True not in stored:
        comparison = _play(arguments)
    elif len(words) == 2 and False not in stored:
        refuse_others(arguments, set(), "stored runs")
        comparison = compare_runs(*words)
    else:
        raise InputError(
            "a stored run can be compared only with another; a snapshot goes after -from or -sim"
        )
    if "json" in arguments:
        print(json.dumps(comparison.to_json(), indent=2), flush=True)
    else:
        show(comparison_blocks(comparison))
    warn(comparison.warnings())
    return DONE


def _play(arguments: Arguments) -> Comparison:
    from matchmaker.whatif.compare.comparison import SEEDS, compare

    own = (*RUN_OPTIONS, *POOL_CHANGES, *AUDIENCE_OPTIONS, *([] if arguments.words else [FROM]))
    refuse_others(arguments, {"config", "old", "new", "set", "out", *_names(own)}, "a scenario")
    scenarios = arguments.words or [scenario_of(arguments, "compare needs a scenario, or -from DIR")]
    before, after = (request_of(arguments, scenarios[index]) for index in (0, -1))
    # The load holds for both sides, unless it is all that changes.
    is_common = "load" in arguments and (len(after.settings) > 1 or "new" in arguments or "old" in arguments)
    common = {"load": after.settings["load"]} if is_common else {}
    with progress_bar("comparing") as progress:
        return compare(
            evolve(before, config=(*before.config, *arguments.all("old")), settings=common),
            evolve(after, config=(*after.config, *arguments.all("new"))),
            seeds=count_given(arguments, "seeds") or SEEDS,
            out=arguments.get("out"),
            workers=count_given(arguments, "workers"),
            progress=progress,
        )


def _on_snapshot(arguments: Arguments) -> int:
    from classad.config import Audience
    from matchmaker.whatif.compare.snapshot import Overlay, compare_cycles
    from matchmaker.whatif.compare.text import cycles_blocks

    refuse_others(arguments, {"old", "new", "set", *_names((*POOL_OPTIONS, *AUDIENCE_OPTIONS))}, "a snapshot")
    inputs = Inputs(arguments)
    if not (inputs.simulated or (inputs.paths("slots") and inputs.paths("jobs"))):
        raise InputError("compare needs a scenario, or a snapshot: -from DIR, or -slots FILE and -jobs FILE")
    audience = Audience.of(arguments.all("role"), arguments.all("machines"))
    after = Overlay(tuple(arguments.all("new")), dict(map(setting, arguments.all("set"))), audience)
    comparison = compare_cycles(inputs.snapshot(), Overlay(tuple(arguments.all("old")), {}, audience), after)
    if "json" in arguments:
        print(json.dumps(comparison.to_json()), flush=True)
    else:
        show(cycles_blocks(comparison))
    warn(comparison.warnings)
    return DONE


def _names(options: tuple[Option, ...]) -> list[str]:
    return [option.name for option in options]


COMMAND = Command(
    "matchmaker compare SCENARIO [SCENARIO] [OPTION...] | RUN RUN | -from DIR [OPTION...]",
    "Says who gains and who loses by a change of policy, and what it costs.\n"
    "On a snapshot it runs one cycle each way, and says which jobs gain or lose slots.\n"
    "With -until, -seeds, -load, -add or -remove it plays a capture forward, with jobs like its history's.",
    (
        Option("new", "PATH", "the change: configuration read last, on the after side only; repeatable"),
        Option("set", "KNOB=VALUE", "a setting on the after side only; repeatable", shortest=3),
        Option("old", "PATH", "configuration read last, on the before side only; repeatable", shortest=2),
        *RUN_OPTIONS,
        Option("out", "DIR", "store the comparison here, for `matchmaker report`", shortest=2),
        *POOL_OPTIONS,
        *POOL_CHANGES,
        *AUDIENCE_OPTIONS,
        JSON,
    ),
    "matchmaker compare scenario.toml -new quotas.config -seeds 10\n"
    "matchmaker compare -from pool -set 'START = $(START) && RequestCpus <= 8'",
    run,
)
