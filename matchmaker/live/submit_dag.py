"""What condor_submit_dag and `Submit.from_dag` do before any job is submitted. Names count from here."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Final

from classad.cli.options import Arguments, Given, Option
from classad.config.text import split_list
from classad.diagnostics import InputError
from classad.syntax.printer import quote
from classad.values import fold, to_bytes
from schedd.dagman import Dag, read_dag
from schedd.dagman.dag import MAX_RESCUE
from schedd.dagman.manager import NUMBER_OPTIONS, environment_entries, manager_text

OPTIONS: Final = (
    Option("force", help="write over the files of an earlier run, and set its rescue files aside"),
    Option("no_submit", help="only write FILE.condor.sub", shortest=4),
    Option("update_submit", help="write over FILE.condor.sub", shortest=2),
    Option("maxidle", "N", "submit no more while this many jobs are idle", shortest=4),
    Option("maxjobs", "N", "the most nodes in the queue", shortest=4),
    Option("maxpre", "N", "the most PRE scripts at once", shortest=5),
    Option("maxpost", "N", "the most POST scripts at once", shortest=5),
    Option("priority", "N", "added to each node's priority"),
    Option("append", "LINE", "a command for DAGMan's own job; repeatable"),
    Option("batch-name", "NAME", "the JobBatchName of all its jobs", aliases=("batchname",)),
    Option("config", "FILE", "DAGMan's settings for this DAG", aliases=("configfile",)),
    Option("usedagdir", help="paths begin in the DAG file's folder", shortest=2),
    Option("autorescue", "0|1", "whether to read the newest rescue file", shortest=2),
    Option("dorescuefrom", "N", "read this rescue file, and set later ones aside", shortest=5),
    Option("alwaysrunpost", help="run POST scripts though PRE scripts fail", shortest=3),
    Option("dontalwaysrunpost", shortest=6),
    Option("import_env", help="give DAGMan all of this environment", aliases=("importenv",), shortest=2),
    Option("include_env", "NAMES", "give it these variables", aliases=("getfromenv",), shortest=3),
    Option("insert_env", "NAME=VALUE", "set these for it", aliases=("addtoenv",), shortest=8),
    Option("insert_sub_file", "FILE", "more commands for DAGMan's own job", shortest=8),
    Option("notification", "WHEN", shortest=3),
    # These change nothing here.
    Option("debug", "LEVEL", shortest=2),
    *map(Option, ("verbose", "no_recurse", "do_recurse", "allowversionmismatch")),
    *map(Option, ("suppress_notification", "dont_suppress_notification")),
)
LACKING: Final = tuple(
    map(Option, ("dorecovery", "dryrun", "dumprescue", "load_save", "outfile_dir", "remote", "rescuefile"))
)
_OF_A_RUN: Final = (".condor.sub", ".lib.out", ".lib.err", ".dagman.log")


def arguments_of(name: str, options: Mapping[str, str]) -> Arguments:
    """From the bindings, in which a flag has a value too."""
    known = {spelling: option for option in OPTIONS for spelling in (option.name, *option.aliases)}
    known["updatesubmit"] = known["update_submit"]
    given = []
    for key, value in options.items():
        if (option := known.get(fold(key))) is None:
            raise InputError(f"the DAG option {key} is not available under `matchmaker run`")
        value = {"true": "1", "false": "0"}.get(fold(value), value)
        if option.takes or value != "0":
            given.append(Given(option.name, (value,) if option.takes else ()))
    return Arguments(given, [name])


def write_submit_file(arguments: Arguments) -> tuple[str, int]:
    """Its text, and the number of the rescue file that DAGMan will read. DAGMan reports the DAG's faults."""
    if len(arguments.words) != 1:
        raise InputError("name one DAG file; under `matchmaker run`, make any others splices of it")
    name = arguments.words[0]
    folder = os.path.dirname(name) if "usedagdir" in arguments else ""
    dag = read_dag(name, folders=[folder], rescue=False, faults=[])
    dag.getenv += split_list(",".join(arguments.all("include_env")))
    dag.environment += [entry for text in arguments.all("insert_env") for entry in environment_entries(text)]
    text = manager_text(name, dag, list(_dagman_options(arguments)), _lines(arguments))
    rescue = _choose_rescue(dag, arguments)
    earlier = [name + suffix for suffix in _OF_A_RUN if os.path.exists(name + suffix)]
    if "force" in arguments:
        for path in earlier:
            os.unlink(path)
    elif earlier and not rescue and "update_submit" not in arguments:
        raise InputError(f'"{earlier[0]}" already exists; rename it, or give -force or -update_submit')
    Path(f"{name}.condor.sub").write_bytes(to_bytes(text))
    return text, rescue


def _dagman_options(arguments: Arguments) -> Iterator[str]:
    for name in (*NUMBER_OPTIONS, "AutoRescue"):
        if (number := arguments.integer(fold(name))) is not None:
            yield from (f"-{name}", str(number))
    for name in ("UseDagDir", "AlwaysRunPost", "DontAlwaysRunPost"):
        if fold(name) in arguments:
            yield f"-{name}"
    if path := arguments.get("config"):
        os.stat(path)
        yield from ("-Config", os.path.abspath(path))


def _lines(arguments: Arguments) -> Iterator[str]:
    if "import_env" in arguments:
        yield "getenv = true"
    yield from (f"My.JobBatchName = {quote(name.strip(chr(34)))}" for name in arguments.all("batch-name"))
    yield from (f"notification = {when}" for when in arguments.all("notification"))
    yield from (f"include : {path}" for path in arguments.all("insert_sub_file"))
    yield from arguments.all("append")


def _choose_rescue(dag: Dag, arguments: Arguments) -> int:
    """Those after it become `.old`, as in HTCondor."""
    last = dag.last_rescue()
    wanted = arguments.integer("dorescuefrom") or (0 if "force" in arguments else last)
    if not 0 <= wanted <= last:
        raise InputError(f"there is no rescue file {dag.rescue_path(wanted)}")
    for number in range(wanted + 1, MAX_RESCUE + 1):
        with suppress(FileNotFoundError):
            os.replace(dag.rescue_path(number), f"{dag.rescue_path(number)}.old")
    return 0 if arguments.get("autorescue") == "0" else wanted
