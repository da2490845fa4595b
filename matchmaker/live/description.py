"""A submit description as a tool or the bindings hand it over: its names count from the client's folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

from classad.config.files import Files
from classad.diagnostics import InputError
from classad.values import as_str
from schedd.submit import Cluster, SubmitFile
from schedd.submit.program import url_scheme
from schedd.submit.reading import CommandLine


def described(
    name: str,
    text: str,
    environ: Mapping[str, str],
    macros: Mapping[str, str] | None = None,
    append: Iterable[str] = (),
) -> SubmitFile:
    if "\0" in text:
        raise InputError(f"{name} has a NUL byte: it is binary or UTF-16; save it as UTF-8")
    files = Files({f"text:{name}": text.replace("\r\n", "\n")})
    return SubmitFile(name, files, environ, CommandLine.of(macros, append, os.getcwd()))


def check_files(cluster: Cluster, allows_crlf: bool = False) -> None:
    """What condor_submit looks at. It leaves the input and output files to the job's start."""
    jobs = cluster.jobs[:1] if cluster.late else cluster.jobs
    for folder in dict.fromkeys(as_str(job.expr("iwd")) for job in jobs):
        if "$$" not in folder and not os.path.isdir(folder):
            raise InputError(f"No such directory: {folder}")
    for job in jobs[:1]:
        program = as_str(job.expr("cmd"))
        if job.expr("transferexecutable") is not False and "$$" not in program and not url_scheme(program):
            _check_program(program, allows_crlf)


def _check_program(path: str, allows_crlf: bool) -> None:
    name = path.removeprefix(os.path.join(os.getcwd(), ""))
    try:
        size = os.stat(path).st_size
    except OSError as error:
        raise InputError(f"Can't access executable file {name}: {error.strerror}") from None
    if not size:
        raise InputError(f"Executable file {name} has zero length")
    if not allows_crlf and os.path.isfile(path) and os.access(path, os.R_OK):
        with open(path, "rb") as file:
            first = file.readline(256)
        if first.startswith(b"#!") and first.endswith(b"\r\n"):
            raise InputError(f"Executable file {name} is a script with CRLF (DOS/Windows) line endings.")


def warnings_of(cluster: Cluster, of_unused: bool) -> Iterator[str]:
    for each in cluster.unused if of_unused else ():
        line = f"{each.name} = {each.written.text}"
        yield f"WARNING: the line '{line}' was unused by condor_submit. Is it a typo?"
    yield from (f"WARNING: {each.message}" for each in cluster.warnings if each.code != "unused-command")
    if cluster.jobs[0].expr("userlogusexml"):
        yield "WARNING: log_xml is not available under `matchmaker run`, so the log is plain text"
