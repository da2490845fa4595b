"""`matchmaker lint`: faults in configuration, submit and DAG files."""

import json

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, FINDINGS
from classad.config.text import split_list
from classad.diagnostics import InputError
from matchmaker.cli.inputs import JSON, POOL_OPTIONS, Inputs
from matchmaker.cli.submit_options import APPEND, words_and_macros
from matchmaker.lint import lint
from matchmaker.output.findings import print_findings
from matchmaker.output.units import kibibytes, mebibytes


def run(arguments: Arguments) -> int:
    inputs = Inputs(arguments)
    paths, macros = words_and_macros(arguments)
    if not (paths or inputs.has_config):
        raise InputError("name a configuration file or folder, a submit file or a DAG")
    inputs.warn_of_gaps("config", "map", "slots", "jobs")
    findings = lint(
        paths,
        config=inputs.read_config() if inputs.reads_a_capture else inputs.paths("config"),
        slots=inputs.slots,
        jobs=inputs.jobs,
        cpus=arguments.integer("cpus"),
        memory=arguments.converted("memory", mebibytes, "a size, such as 16GB"),
        disk=arguments.converted("disk", kibibytes, "a size, such as 500GB"),
        ignore=split_list(",".join(arguments.all("ignore"))),
        macros=macros,
        append=arguments.all("append"),
    )
    if "json" in arguments:
        print(json.dumps([finding.to_json() for finding in findings], indent=2))
    else:
        print_findings(findings)
    return DONE if all(finding.severity == "note" for finding in findings) else FINDINGS


COMMAND = Command(
    usage="matchmaker lint [OPTION...] PATH... [NAME=VALUE...]",
    summary=(
        "Find faults in configuration files and folders, read in order, and in submit files and DAGs.\n"
        "-config gives what lies beneath them. The exit status is 1 if there are errors or warnings."
    ),
    options=(
        *(option for option in POOL_OPTIONS if option.name in ("config", "slots", "jobs", "from")),
        Option("cpus", "N", "the cores of the machine to check against"),
        Option("memory", "MIB", "its memory, in MiB or as a size such as 16GB"),
        Option("disk", "KIB", "its disk, in KiB or as a size"),
        Option("ignore", "CODES", "leave out findings with these codes, separated by commas; repeatable"),
        APPEND,
        JSON,
    ),
    example="matchmaker lint /etc/condor -cpus 64 -memory 256000\nmatchmaker lint job.sub -from pool",
    run=run,
)
