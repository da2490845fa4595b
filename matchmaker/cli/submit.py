"""`matchmaker submit`: the job ads that a submit file gives."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from classad.ad import Ad
from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, warn
from classad.config import Config
from classad.diagnostics import InputError, printable
from classad.formats.json import write_json_list
from classad.syntax.printer import unparse_old
from matchmaker.cli.inputs import CONFIG, JSON, Inputs
from schedd.submit import Cluster, read_submit


def _long(jobs: Sequence[Ad]) -> Iterator[str]:
    """As `-long`. The lines of the base that all jobs share are made once."""
    base = jobs[0].base
    shared = {key: f"{jobs[0].spelling(key)} = {unparse_old(expr)}\n" for key, expr in base.items()}
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    for job in jobs:
        own = tuple(job.attrs)
        if own not in layouts:
            layouts[own] = {key: shared.get(key, "") for key in sorted({*base, *own})}
        lines = layouts[own]
        for key, expr in job.attrs.items():
            lines[key] = f"{job.spelling(key)} = {unparse_old(expr)}\n"
        yield "".join(lines.values()) + "\n"


def run(arguments: Arguments) -> int:
    if len(arguments.words) != 1:
        raise InputError("name one submit file")
    path, inputs = arguments.words[0], Inputs(arguments)
    now = inputs.now if "now" in arguments else int(time.time())
    iwd = arguments.get("iwd") or Path(path).absolute().parent.as_posix()
    cluster = read_submit(path, os.environ).cluster(
        1, arguments.get("owner") or "user", inputs.config, now, iwd
    )
    cluster.check_size()
    warn(cluster.warnings)
    if inputs.paths("config"):
        cluster = _admitted(cluster, inputs.config, now, "steps" in arguments)
    jobs = list(cluster.jobs)  # a bad job refuses the whole file, so nothing is printed before all are made
    sys.stdout.writelines(write_json_list(jobs) if "json" in arguments else _long(jobs))
    return DONE


def _admitted(cluster: Cluster, config: Config, now: int, show_steps: bool) -> Cluster:
    from schedd.transforms import Admission

    admission = Admission(config)
    warn(admission.warnings)
    if show_steps:
        before = None
        for proc, job in enumerate(cluster.jobs):
            events = admission.events(job, now)
            if events != before:  # a run of jobs that fare alike is shown once
                lines = [f"  {event.location}: {event.rule}: {event.what}" for event in events]
                print(printable("\n".join([f"from job {cluster.id}.{proc}:", *lines])), file=sys.stderr)
            before = events
    cluster = admission.admit(cluster, now)
    warn(cluster.schedd_warnings)
    return cluster


COMMAND = Command(
    usage="matchmaker submit [OPTION...] FILE",
    summary="Print the job ads that a submit file gives. Nothing is submitted, and no program is run.",
    options=(
        Option("owner", "NAME", "who submits; default: user"),
        Option("iwd", "DIR", "the folder to name in the ads; default: the file's own"),
        CONFIG,
        Option("from", "DIR", "a folder with a pool.config", shortest=3),
        Option("steps", help="show what each transform and submit requirement did", aliases=("verbose",)),
        Option("now", "EPOCH", "the time of submission; default: the present", shortest=3),
        JSON,
    ),
    example="matchmaker submit -config /etc/condor -owner alice -steps job.sub",
    run=run,
)
