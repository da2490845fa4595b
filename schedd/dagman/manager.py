"""DAGMan's own job: the submit file that condor_submit_dag writes, and what DAGMan reads in that job's ad."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Sequence
from typing import Any, Final

from attrs import evolve, frozen

from classad.ad import Ad
from classad.diagnostics import InputError
from classad.values import as_str, fold
from schedd.dagman.dag import Dag
from schedd.dagman.settings import DagmanSettings
from schedd.submit.quoting import split_words
from schedd.submit.reading import Variable

_GETENV: Final = """CONDOR_CONFIG _CONDOR_* PATH PYTHONPATH PERL* PEGASUS_* TZ HOME USER LANG LC_ALL
    BEARER_TOKEN BEARER_TOKEN_FILE XDG_RUNTIME_DIR"""
_ON_EXIT_REMOVE: Final = "(ExitSignal =?= 11 || (ExitCode =!= UNDEFINED && ExitCode >=0 && ExitCode <= 2))"
_EVENT_MASK: Final = '"0,1,2,4,5,7,8,9,10,11,12,13,16,17,24,27,35,36"'
_BY_DAGMAN: Final = "1"  # as a JobSubmitMethod
# The options that take a number, and the setting that each replaces.
NUMBER_OPTIONS: Final = {
    "MaxIdle": "max_idle",
    "MaxJobs": "max_jobs",
    "MaxPre": "max_pre",
    "MaxPost": "max_post",
    "Priority": "priority",
}
_INHERITED: Final = {
    "batch_name": "jobbatchname",
    "batch_id": "jobbatchid",
    "accounting_group": "acctgroup",
    "accounting_group_user": "acctgroupuser",
}


def environment_entries(text: str) -> list[str]:
    """Of `A=1;B=2`, or of `"A=1 B='x y'"`."""
    if text.startswith('"'):
        return split_words(text[1:].removesuffix('"').replace('""', '"'))
    return [entry.strip() for entry in text.split(";") if entry.strip()]


def _quoted(words: Iterable[str]) -> str:
    """In the syntax of `arguments` and `environment`."""
    texts = [
        word if word.split() == [word] and "'" not in word else "'" + word.replace("'", "''") + "'"
        for word in words
    ]
    return '"' + " ".join(texts).replace('"', '""').replace("$", "$(DOLLAR)") + '"'


def manager_text(name: str, dag: Dag, options: Sequence[str] = (), lines: Iterable[str] = ()) -> str:
    """`name` is the DAG file as the job is to find it. `options` are DAGMan's, and `lines` are read last."""
    if name.splitlines() != [name]:
        raise InputError("a DAG file's name cannot have a line break")
    file = name.replace("$", "$(DOLLAR)")
    environment = [f"_CONDOR_DAGMAN_LOG={name}.dagman.out", *dag.environment]
    commands = [
        "universe = scheduler",
        "executable = /usr/bin/condor_dagman",
        "transfer_executable = false",
        f"getenv = {','.join([*_GETENV.split(), *dag.getenv])}",
        f"output = {file}.lib.out",
        f"error = {file}.lib.err",
        f"log = {file}.dagman.log",
        "remove_kill_sig = SIGUSR1",
        'My.OtherJobRemoveRequirements = "DAGManJobId =?= $(cluster)"',
        "My.IsDaemonCore = True",
        f"on_exit_remove = {_ON_EXIT_REMOVE}",
        f"arguments = {_quoted(['-f', '-l', '.', '-Lockfile', f'{name}.lock', '-Dag', name, *options])}",
        f"environment = {_quoted(environment)}",
        *(f"My.{attribute}" for attribute in dag.job_attributes),
        *lines,
        "queue",
    ]
    return "".join(f"{command}\n" for command in commands)


@frozen
class DagmanArguments:
    """Those of its job. A name is in any letter case."""

    words: Sequence[str]

    @classmethod
    def of(cls, job: Ad) -> DagmanArguments:
        return cls(split_words(as_str(job.expr("arguments"))) or as_str(job.expr("args")).split())

    def __contains__(self, name: str) -> bool:
        return fold(f"-{name}") in map(fold, self.words)

    def all(self, name: str) -> list[str]:
        pairs = zip(self.words, self.words[1:], strict=False)
        return [value for word, value in pairs if fold(word) == fold(f"-{name}")]

    @property
    def dag(self) -> str:
        if len(names := self.all("Dag")) != 1:
            raise InputError("DAGMan is modelled for one DAG file at a time; make the others splices")
        return names[0]

    def applied(self, settings: DagmanSettings) -> DagmanSettings:
        try:
            numbers: dict[str, Any] = {
                field: int(text) for name, field in NUMBER_OPTIONS.items() for text in self.all(name)
            }
        except ValueError as error:
            raise InputError(f"DAGMan's options need whole numbers: {error}") from None
        always = "AlwaysRunPost" in self or (settings.always_run_post and "DontAlwaysRunPost" not in self)
        return evolve(settings, always_run_post=always, **numbers)


def batch_of(job: Ad, name: str) -> dict[str, str]:
    """What DAGMan adds to its ad as it starts, unless that has it already."""
    cluster = job.expr("clusterid")
    own = {"JobBatchName": f"{posixpath.basename(name)}+{cluster}", "JobBatchId": f"{cluster}.0"}
    return {key: text for key, text in own.items() if fold(key) not in job}


def inherited_variables(job: Ad, name: str) -> list[Variable]:
    """What every node gets of its DAGMan's job."""
    texts = {command: as_str(job.expr(key)) for command, key in _INHERITED.items()}
    log = posixpath.join(as_str(job.expr("iwd")), f"{name}.nodes.log")
    return [
        *(Variable(command, text, False) for command, text in texts.items() if text),
        Variable("My.JobSubmitMethod", _BY_DAGMAN, False),
        Variable("dagman_log", log.replace("$", "$(DOLLAR)"), True),
        Variable("My.DAGManNodesMask", _EVENT_MASK, True),
    ]
