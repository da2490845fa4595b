"""`matchmaker submit`: the job ads that a submit file gives."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import evolve

from classad.ad import Ad
from classad.cli.display import write
from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, warn
from classad.config import Config
from classad.diagnostics import InputError, printable
from classad.formats.json import write_json_list
from classad.syntax.nodes import Expr
from classad.syntax.printer import unparse_old
from matchmaker.cli.inputs import CONFIG, JSON, Inputs
from matchmaker.cli.submit_options import APPEND, words_and_macros
from schedd.submit import Cluster, read_submit
from schedd.transforms import Admission


def _line(job: Ad, key: str, expr: Expr) -> str:
    return f"{job.spelling(key)} = {unparse_old(expr)}\n"


def _long(jobs: Sequence[Ad]) -> Iterator[str]:
    """As `-long`. The lines of the base that all jobs share are made once."""
    layouts: dict[tuple[object, ...], dict[str, str]] = {}
    for job in jobs:
        own = (id(job.base), *job.attrs)
        if own not in layouts:
            layouts[own] = {key: _line(job, key, expr) for key, expr in sorted(job.flat().items())}
        lines = layouts[own]
        for key, expr in job.attrs.items():
            lines[key] = _line(job, key, expr)
        yield "".join(lines.values()) + "\n"


def _config(inputs: Inputs) -> Config:
    """That of the access point. Without it, or its maps, there is no telling what becomes of a job."""
    folder, name = inputs.folder, inputs.arguments.get("name") or ""
    if folder and folder.schedds:
        name = folder.schedd(name)
        for gap in [*folder.lacks("config", "schedd"), *folder.lacks("map", "schedd")]:
            if name in gap.hosts and "config" not in inputs.arguments:
                fix = f"set what it lacks in a file, and give -config {folder.path} -config FILE"
                raise InputError(evolve(gap.warning(folder.path), severity="error", fix=fix))
    return inputs.config.view("SCHEDD", host=name)


def run(arguments: Arguments) -> int:
    paths, macros = words_and_macros(arguments)
    if len(paths) != 1:
        raise InputError("name one submit file")
    path, inputs = paths[0], Inputs(arguments)
    now = inputs.now if "now" in arguments else int(time.time())
    if not 0 <= now < 2**37:
        raise InputError("-now needs seconds since 1970")
    iwd = arguments.get("iwd") or Path(path).absolute().parent.as_posix()
    config = _config(inputs)
    clusters = read_submit(path, os.environ, macros=macros, append=arguments.all("append")).clusters(
        1, arguments.get("owner") or "user", config, now, iwd
    )
    for cluster in clusters:
        cluster.check_size()
    warn(dict.fromkeys(warning for cluster in clusters for warning in cluster.warnings))
    if inputs.has_config:
        admission = Admission(config)
        warn(admission.warnings)
        clusters = [_admitted(cluster, admission, now, "steps" in arguments) for cluster in clusters]
    jobs = [job for cluster in clusters for job in cluster.jobs]  # one bad job, and nothing is printed
    write(write_json_list(jobs) if "json" in arguments else _long(jobs))
    return DONE


def _admitted(cluster: Cluster, admission: Admission, now: int, show_steps: bool) -> Cluster:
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
    usage="matchmaker submit [OPTION...] FILE [NAME=VALUE...]",
    summary="Print the job ads that a submit file gives. Nothing is submitted, and no program is run.",
    options=(
        Option("owner", "NAME", "who submits; default: user"),
        Option("iwd", "DIR", "the folder to name in the ads; default: the file's own"),
        APPEND,
        CONFIG,
        Option("from", "DIR", "a capture, or a folder with a pool.config", shortest=3),
        Option("name", "SCHEDD", "the access point of a capture to submit on", shortest=2),
        Option("steps", help="show what each transform and submit requirement did", aliases=("verbose",)),
        Option("now", "EPOCH", "the time of submission; default: the present", shortest=3),
        JSON,
    ),
    example="matchmaker submit -config /etc/condor -owner alice -steps job.sub",
    run=run,
)
