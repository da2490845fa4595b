"""`matchmaker why`: why jobs wait."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Final

from classad.ad import Ad
from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, warn
from classad.config.files import Files
from classad.diagnostics import InputError
from classad.evaluate import Env, evaluate
from classad.formats.files import read_ads
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.values import UNDEFINED, is_true
from classad.vocabulary import parse_job_id, schedd_name
from matchmaker.analysis import Report, why, why_submit
from matchmaker.analysis.inquiry import chosen, named
from matchmaker.capture.index import PARTS, whole_name
from matchmaker.cli.inputs import JSON, POOL_OPTIONS, Inputs
from matchmaker.cli.real_pool import REAL_POOL_OPTIONS, capture_if_asked
from matchmaker.cli.submit_options import APPEND, words_and_macros
from matchmaker.output.terminal import show
from matchmaker.output.units import seconds
from schedd.dag_files import is_dag_file
from schedd.runnable import is_dagman

if TYPE_CHECKING:
    from matchmaker.analysis.capacity import IdleReport
    from matchmaker.analysis.dag_file import DagReport
    from matchmaker.pool.captured import RunTimes

_FOR_ESTIMATES: Final = ("estimate", "span", "runtime", "history")
_FOR_JOBS: Final = ("constraint", "owner", "append", *_FOR_ESTIMATES)


def _run(arguments: Arguments) -> int:
    wants_history = any(option in arguments for option in ("estimate", "span", "runtime"))
    capture_if_asked(arguments, set(PARTS) - (set() if wants_history else {"history"}))
    inputs = Inputs(arguments)
    if not inputs.paths("slots"):
        inputs.warn_of_gaps("slots")
    words, macros = words_and_macros(arguments)
    if not (inputs.paths("slots") or inputs.simulated or _are_dagman_jobs(inputs, words)):
        raise InputError("why needs the slots: give -slots FILE, -from DIR with slots.ads, or -sim DIR")
    if "idle" in arguments or (words and all(_is_machine(inputs, word) for word in words)):
        return _of_capacity(inputs)
    if len(words) == 1 and _is_file(words[0]) and is_dag_file(words[0], Files()):
        return _of_dag(inputs, words[0])
    if any(map(_is_file, words)):
        report = _of_file(inputs, words, macros)
    elif macros or "append" in arguments:
        raise InputError("NAME=VALUE and -append need a submit file")
    else:
        report = _of_queue(inputs)
    if any(option in arguments for option in _FOR_ESTIMATES):
        from matchmaker.analysis.estimate import with_estimate

        report = with_estimate(report, *_times(inputs), _seed(inputs))
    warn(report.warnings)
    if "json" in arguments:
        sys.stdout.writelines(report.json_text())
    else:
        show(report.blocks("all" in arguments))
    return DONE


def _is_file(word: str) -> bool:
    """A job's id is never taken for a file."""
    if parse_job_id(word.rpartition("#")[2]):
        return False
    return (
        Path(word).is_file()
        or Path(word).suffix in (".sub", ".submit", ".jdl", ".dag")
        or Path(word).name != word
    )


def _are_dagman_jobs(inputs: Inputs, words: list[str]) -> bool:
    """What blocks a DAG often needs no slots to tell."""
    if not words or "idle" in inputs.arguments or not inputs.paths("jobs"):
        return False
    return all((jobs := named(inputs.jobs, word)) and all(map(is_dagman, jobs)) for word in words)


def _is_machine(inputs: Inputs, word: str) -> bool:
    """An owner of queued jobs who has a machine's name is meant before that."""
    if parse_job_id(word.rpartition("#")[2]) or _is_file(word):
        return False
    from matchmaker.analysis.capacity import slots_of

    return bool(slots_of(inputs.slots, word)) and not named(inputs.jobs, word)


def _of_capacity(inputs: Inputs) -> int:
    from matchmaker.analysis.capacity import why_idle

    arguments = inputs.arguments
    if for_jobs := [option for option in _FOR_JOBS if option in arguments]:
        raise InputError(f"-{for_jobs[0]} is for jobs, and not for idle capacity")
    if not (inputs.paths("jobs") or inputs.simulated):
        raise InputError(
            "why needs the queue to tell idle capacity: give -jobs FILE or -from DIR with jobs.ads"
        )
    report = why_idle(inputs.snapshot(), *arguments.words, seed=_seed(inputs))
    return _printed(report, arguments)


def _printed(report: IdleReport | DagReport, arguments: Arguments) -> int:
    warn(report.warnings)
    if "json" in arguments:
        print(json.dumps(report.to_json()))
    else:
        show(report.blocks("all" in arguments))
    return DONE


def _seed(inputs: Inputs) -> int:
    """By default that of the stored run."""
    given, folder = inputs.arguments.integer("seed"), inputs.arguments.get("sim")
    if given is not None or folder is None:
        return given or 0
    from matchmaker.runs.reading import open_run

    with open_run(folder) as run:
        return run.seed


def _of_file(inputs: Inputs, words: list[str], macros: dict[str, str]) -> Report:
    from schedd.submit import read_submit

    arguments = inputs.arguments
    if len(words) > 1 or "constraint" in arguments:
        raise InputError("name either one submit file or queued jobs")
    file = read_submit(words[0], os.environ, macros=macros, append=arguments.all("append"))
    return why_submit(inputs.snapshot(), file, _owner(inputs), schedd=_schedd(inputs), seed=_seed(inputs))


def _owner(inputs: Inputs) -> str:
    return inputs.arguments.get("owner") or (inputs.live.owner if inputs.live else "user")


def _schedd(inputs: Inputs) -> str:
    if not (typed := inputs.arguments.get("name")):
        return ""
    known = {
        *map(schedd_name, inputs.jobs),
        *(view.host for view in inputs.snapshot().config.views("SCHEDD")),
    }
    return whole_name(typed, known - {""})


def _of_dag(inputs: Inputs, path: str) -> int:
    from matchmaker.analysis.dag_file import why_dag

    arguments = inputs.arguments
    if len(arguments.words) > 1 or "append" in arguments or "constraint" in arguments:
        raise InputError("NAME=VALUE, -append and -constraint are not for a DAG file")
    times, within = _times(inputs) if any(option in arguments for option in _FOR_ESTIMATES) else (None, 0)
    report = why_dag(
        inputs.snapshot(),
        path,
        _owner(inputs),
        schedd=_schedd(inputs),
        seed=_seed(inputs),
        environ=os.environ,
        times=times,
        within=within,
    )
    return _printed(report, arguments)


def _of_queue(inputs: Inputs) -> Report:
    words, folder = inputs.arguments.words, inputs.arguments.get("sim")
    if not (inputs.paths("jobs") or inputs.simulated):
        raise InputError("why needs jobs: give -jobs FILE, -from DIR with jobs.ads, or a submit file")
    snapshot = inputs.snapshot()
    if folder is None:
        return _explained(inputs, chosen(snapshot.jobs, words))
    from matchmaker.analysis.history import with_history
    from matchmaker.runs.moments import history_at
    from matchmaker.runs.reading import open_run

    absent = [word for word in words if not named(snapshot.jobs, word)]
    gone = chosen(history_at(folder, inputs.arguments.get("when")), absent) if absent else []
    queued = [word for word in words if word not in absent]
    report = _explained(inputs, chosen(snapshot.jobs, queued) if queued or not words else [])
    with open_run(folder) as run:
        return with_history(report, run, gone)


def _explained(inputs: Inputs, jobs: Sequence[Ad]) -> Report:
    env = Env(inputs.now)
    if typed := inputs.arguments.all("name"):
        known = set(map(schedd_name, inputs.jobs))
        schedds = {whole_name(name, known) for name in typed}
        if not (jobs := [job for job in jobs if schedd_name(job) in schedds]):
            raise InputError(f"no such job is in the queue of {', '.join(sorted(schedds))}")
    for text in inputs.arguments.all("constraint"):
        constraint = parse(text, True)
        if not (jobs := [job for job in jobs if is_true(evaluate(constraint, job, None, env))]):
            raise InputError(f"no job meets the constraint {text}")
    snapshot = inputs.snapshot()
    if not jobs:
        return Report((), snapshot)
    return why(snapshot, *(() if jobs is snapshot.jobs else jobs), seed=_seed(inputs))


def _times(inputs: Inputs) -> tuple[RunTimes, int]:
    """What an estimate knows of run times, and how far it plays."""
    from matchmaker.analysis.estimate import DAY
    from matchmaker.pool.captured import RunTimes

    def runtime(text: str) -> Expr:
        try:
            return seconds(text)
        except ValueError:
            return parse(text, True)

    arguments = inputs.arguments
    within, given = arguments.converted("span", seconds, "a time such as 90m or 7d"), arguments.get("runtime")
    history = [ad for path in inputs.paths("history") for ad in read_ads(path)]
    times = RunTimes(history, UNDEFINED if given is None else runtime(given))
    return times, DAY if within is None else within


COMMAND = Command(
    usage="matchmaker why [JOB... | MACHINE... | FILE.sub [NAME=VALUE...] | FILE.dag] [OPTION...]",
    summary=(
        "Say why jobs wait, or why machines are idle.\n"
        "JOB is an id, SCHEDD#ID, a cluster or an owner; default: the whole queue, by cause."
    ),
    options=(
        *POOL_OPTIONS,
        *REAL_POOL_OPTIONS,
        Option("constraint", "EXPR", "only the jobs for which this is true", shortest=5),
        Option("owner", "NAME", "who would submit the file; default: user"),
        APPEND,
        Option("idle", help="say why cores, memory and GPUs are idle, in the pool or on the machines named"),
        Option(
            "seed",
            "N",
            "the seed of races and of random(); default: 0, or that of the stored run",
            shortest=3,
        ),
        Option(
            "estimate", help="play the pool forward, and say when each waiting job starts, or a DAG file ends"
        ),
        Option("span", "TIME", "how far to play it; default: 1d", shortest=2),
        Option("runtime", "TIME", "how long a job runs: a time, or an expression over the job"),
        Option(
            "history", "FILE", "output of condor_history -long, from which to learn run times", shortest=2
        ),
        Option("all", help="give every cause in full, even beyond one screen"),
        JSON,
    ),
    example="matchmaker why 12.0 -slots slots.ads -jobs jobs.ads -config /etc/condor",
    run=_run,
)
