"""`matchmaker sweep`: one scenario over many settings and seeds."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, FINDINGS, warn
from classad.diagnostics import Diagnostic, InputError
from matchmaker.cli.compare import RUN_OPTIONS, count_given, request_of
from matchmaker.cli.inputs import JSON
from matchmaker.cli.playing import AUDIENCE_OPTIONS, FROM, POOL_CHANGES, scenario_of
from matchmaker.output.files import output_text
from matchmaker.output.progress import progress_bar
from matchmaker.output.terminal import show


def run(arguments: Arguments) -> int:
    from matchmaker.whatif.compare.comparison import SEEDS
    from matchmaker.whatif.compare.processes import Processes
    from matchmaker.whatif.sweep.points import sweep
    from matchmaker.whatif.sweep.ranking import Aim
    from matchmaker.whatif.sweep.results import (
        CSV_SIGNATURE,
        diagnostics_of,
        sweep_blocks,
        sweep_json,
        write_csv,
    )

    scenario = scenario_of(arguments, "sweep needs one scenario file, before any -vary, or -from DIR")
    if "dask" in arguments and "workers" in arguments:
        raise InputError("-workers counts local processes, so it does not go with -dask")
    request, vary = request_of(arguments, scenario), _varied(arguments)
    address, csv = arguments.get("dask"), arguments.get("csv")
    goals = [*arguments.all("minimize"), *arguments.all("maximize")]
    if len(goals) > 1:
        raise InputError("a sweep has one goal; give the others as constraints, with -require")
    aim, inputs = Aim("".join(goals), "maximize" in arguments, tuple(arguments.all("require"))), set[str]()
    with ExitStack() as stack:
        table = None if csv is None else stack.enter_context(output_text(csv, CSV_SIGNATURE, inputs))
        with (
            Processes(count_given(arguments, "workers")) if address is None else _dask(address) as executor,
            progress_bar("sweeping") as progress,
        ):
            seeds, out = count_given(arguments, "seeds") or SEEDS, arguments.get("out")
            points = sweep(
                request,
                vary,
                seeds=seeds,
                aim=aim,
                out=out,
                executor=executor,
                progress=progress,
                inputs=inputs,
            )
        failed = [point.error for point in points if point.error]
        if len(failed) == len(points):
            raise InputError(failed[0])
        if table:
            write_csv(points, table)
    if "json" in arguments:
        print(json.dumps(sweep_json(points, aim)), flush=True)
    else:
        show(sweep_blocks(points, aim))
    warn(diagnostics_of(points))
    return FINDINGS if failed else DONE


def _varied(arguments: Arguments) -> dict[str, list[str]]:
    vary: dict[str, list[str]] = {}
    for knob, *values in (given.values for given in arguments.given if given.name == "vary"):
        if "=" in knob or len(knob.split()) != 1 or re.match("--?[a-z]+$", values[0]):
            raise InputError("-vary needs a knob and then its values, as in -vary CLAIM_WORKLIFE 0 1200")
        if knob.lower() in map(str.lower, vary):
            raise InputError(f"-vary names {knob} twice")
        vary[knob] = list(dict.fromkeys(values))
    return vary


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("-dask needs Dask: pip install 'dask[distributed]'") from None
    logging.getLogger("distributed.client").disabled = True  # it logs tracebacks for what the points report
    try:
        client = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():  # type: ignore[no-untyped-call]
            warn([Diagnostic("the Dask cluster has no workers yet; waiting for them", None, "note")])
        yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]


COMMAND = Command(
    "matchmaker sweep SCENARIO | -from DIR [-vary KNOB VALUE...] [OPTION...]",
    "Plays a scenario with each combination of settings and each seed. Exit status 1 if some points failed.",
    (
        Option(
            "vary",
            "KNOB VALUE...",
            "the values to try; repeatable. With a capture also load, add:MACHINE and remove:MACHINE",
        ),
        Option(
            "minimize",
            "EXPR",
            "rank by this figure of the summary, such as Users.bob.WaitP95",
            ("minimise",),
            3,
        ),
        Option("maximize", "EXPR", "or by this one, highest first", ("maximise",), 3),
        Option("require", "EXPR", "rank only where this holds with every seed; repeatable", shortest=3),
        Option("config", "PATH", "configuration to lay over the scenario's; repeatable"),
        Option("set", "KNOB=VALUE", "a setting for every point; repeatable", shortest=3),
        *RUN_OPTIONS,
        Option("dask", "ADDRESS", "play on this Dask scheduler's workers, which need none of your files"),
        Option("out", "DIR", "save each point here as it ends, and play only those that are not there yet"),
        Option("csv", "FILE", "write every figure of every point, user, group and job size"),
        FROM,
        *POOL_CHANGES,
        *AUDIENCE_OPTIONS,
        JSON,
    ),
    "matchmaker sweep scenario.toml -vary CLAIM_WORKLIFE 0 1200 7200 -out points -csv sweep.csv\n"
    "matchmaker sweep -from today -vary add:gpu1 0 2 4 -minimize add_gpu1 -require 'WaitP95 < 3600'",
    run,
)
