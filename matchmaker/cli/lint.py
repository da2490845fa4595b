"""`matchmaker lint`: faults in configuration and submit files."""

import json
from collections import Counter

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, FINDINGS
from classad.config.text import split_list
from classad.diagnostics import InputError
from matchmaker.cli.inputs import JSON, POOL_OPTIONS, Inputs
from matchmaker.lint import lint
from matchmaker.output.units import kibibytes, mebibytes


def run(arguments: Arguments) -> int:
    inputs = Inputs(arguments)
    if not (arguments.words or inputs.has_config):
        raise InputError("name a configuration file or folder, or a submit file")
    inputs.warn_of_gaps("config", "map", "slots", "jobs")
    findings = lint(
        arguments.words,
        config=inputs.read_config() if inputs.reads_a_capture else inputs.paths("config"),
        slots=inputs.slots,
        jobs=inputs.jobs,
        cpus=arguments.integer("cpus"),
        memory=arguments.converted("memory", mebibytes, "a size, such as 16GB"),
        disk=arguments.converted("disk", kibibytes, "a size, such as 500GB"),
        ignore=split_list(",".join(arguments.all("ignore"))),
    )
    counts = Counter(finding.severity for finding in findings)
    if "json" in arguments:
        print(json.dumps([finding.to_json() for finding in findings], indent=2))
    else:
        total = ", ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in sorted(counts.items()))
        print(*findings, total or "no findings", sep="\n\n")
    return FINDINGS if counts["error"] or counts["warning"] else DONE


COMMAND = Command(
    usage="matchmaker lint [OPTION...] PATH...",
    summary=(
        "Find faults in configuration files and folders, read in order, and in submit files.\n"
        "-config gives what lies beneath them. The exit status is 1 if there are errors or warnings."
    ),
    options=(
        *(option for option in POOL_OPTIONS if option.name in ("config", "slots", "jobs", "from")),
        Option("cpus", "N", "the cores of the machine to check against"),
        Option("memory", "MIB", "its memory, in MiB or as a size such as 16GB"),
        Option("disk", "KIB", "its disk, in KiB or as a size"),
        Option("ignore", "CODES", "leave out findings with these codes, separated by commas; repeatable"),
        JSON,
    ),
    example="matchmaker lint /etc/condor -cpus 64 -memory 256000\nmatchmaker lint job.sub -from pool",
    run=run,
)
