"""condor_submit."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from classad.ad import Ad
from classad.cli.options import Arguments, Option
from classad.diagnostics import InputError
from classad.formats.old import write_old
from classad.syntax.printer import quote, unparse_old
from classad.values import to_bytes
from matchmaker.cli.listing import refused
from matchmaker.cli.standins.call import DEBUG, WHERE, ToolCall
from matchmaker.live.description import check_files, described, warnings_of
from schedd.submit import Cluster, SubmitFile

_OPTIONS: Final = (
    Option("terse", help="print only the range of job ids", shortest=2),
    Option("verbose", help="print each job's ad"),
    Option("append", "LINE", "read this before the queue statement; repeatable"),
    Option("queue", "ARGUMENTS...", "the queue statement, for a file that has none"),
    Option("batch-name", "NAME", "the JobBatchName"),
    Option("batch-id", "ID", "the JobBatchId", shortest=7),
    Option("file", "FILE", "the submit file; - is standard input"),
    Option("dry-run", "OUT", "write the ads there, and submit nothing", shortest=3, modifiers=True),
    Option("maxjobs", "N", "refuse to submit more jobs than this", shortest=3),
    Option("single-cluster", help="refuse to submit several clusters", shortest=3),
    Option("disable", help="do not check the files"),
    Option("unused", help="do not warn of unused lines"),
    Option("allow-crlf-script", help="accept a script with Windows line ends", shortest=8),
    DEBUG,
    *WHERE,
)
_LACKING: Final = refused("spool/1 remote/1 interactive/1 addr/2 dump/2 factory/4 capabilities/3 password/1")


def _read(call: ToolCall, arguments: Arguments) -> tuple[SubmitFile, bool]:
    """The file, and whether it was named `-`, which makes the real tool verbose."""
    pairs = [word.partition("=") for word in arguments.words if "=" in word]
    macros = {name.strip().replace("+", "MY.", 1): value for name, _, value in pairs}
    paths = [*arguments.all("file"), *(word for word in arguments.words if "=" not in word)]
    if len(paths) > 1:
        raise InputError(f"name one submit file, not {paths[0]} and {paths[1]}")
    lines = arguments.all("append")
    for option, attribute in (("batch-name", "JobBatchName"), ("batch-id", "JobBatchId")):
        lines += [f"MY.{attribute} = {quote(value.strip(chr(34)))}" for value in arguments.all(option)]
    if "queue" in arguments:
        lines.append(" ".join(["queue", *arguments.all("queue")]))
    text = call.text_of(paths[0] if paths else "-") if paths or "queue" not in arguments else ""
    name = paths[0] if paths and paths[0] != "-" else "<stdin>"
    return described(name, text, call.request.environ, macros, lines), paths == ["-"]


def _dry_run(call: ToolCall, file: SubmitFile, arguments: Arguments) -> int:
    live, path = call.live, arguments.get("dry-run") or "-"
    print("Dry-Run job(s)", end="")
    clusters = file.clusters(1, live.owner, live.schedd.config, live.now, call.request.folder)
    for cluster in clusters:
        cluster.check_size()
    text = "".join(line for cluster in clusters for job in cluster.jobs for line in _dry_lines(job))
    if path == "-":
        print(text, end="")
    else:
        Path(path).write_bytes(to_bytes(text))
    print("." * sum(len(cluster.jobs) for cluster in clusters))
    for cluster in clusters:
        print(f"{len(cluster.jobs)} job(s) dry-run to cluster {cluster.id}.")
    return 0


def _dry_lines(job: Ad) -> Iterator[str]:
    """A later job has only what differs from the first."""
    yield "\n"
    for key, expr in (job.attrs if job.expr("procid") else job.flat()).items():
        yield f"{job.spelling(key)}={unparse_old(expr)}\n"


def condor_submit(call: ToolCall) -> int:
    arguments = call.parse("[OPTION...] [NAME=VALUE...] [FILE]", _OPTIONS, _LACKING)
    call.check_schedd(arguments)
    file, is_piped = _read(call, arguments)
    if "dry-run" in arguments:
        return _dry_run(call, file, arguments)
    is_terse, most, sizes = "terse" in arguments, arguments.integer("maxjobs"), list[int]()

    def check(cluster: Cluster) -> None:
        sizes.append(len(cluster.jobs))
        if most and sum(sizes) > most:
            raise InputError(f"Number of submitted jobs would exceed -maxjobs ({most})")
        if "single-cluster" in arguments and len(sizes) > 1:
            raise InputError("Number of submitted clusters would exceed 1")
        if "disable" not in arguments:
            check_files(cluster, "allow-crlf-script" in arguments)

    if not (is_terse or is_piped):
        print("Submitting job(s)", end="")
    try:
        clusters = [cluster for cluster, _ in call.live.submit(file, call.request.folder, check)]
    except InputError:
        print(file=sys.stderr)
        raise
    if is_terse:
        for cluster in clusters:
            print(f"{cluster.id}.0 - {cluster.id}.{len(cluster.jobs) - 1}")
    elif is_piped or "verbose" in arguments:
        for cluster in clusters:
            for proc, job in enumerate(() if cluster.late else cluster.jobs):
                print(f"\n** Proc {cluster.id}.{proc}:\n{write_old(job)}", end="")
        print()
    else:
        print("." * sum(len(cluster.jobs) for cluster in clusters if not cluster.late))
        for cluster in clusters:
            print(f"{len(cluster.jobs)} job(s) submitted to cluster {cluster.id}.")
    for line in dict.fromkeys(
        line for each in clusters for line in warnings_of(each, "unused" not in arguments)
    ):
        print(line, file=sys.stderr)
    return 0
