"""`matchmaker report`: an HTML page on a run or a comparison."""

import json

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE
from classad.diagnostics import InputError, printable
from matchmaker.cli.inputs import JSON, SIM
from matchmaker.output.text import many


def run(arguments: Arguments) -> int:
    from matchmaker.whatif.report.page import write_report

    folders = [*arguments.all("sim"), *arguments.words]
    if not 1 <= len(folders) <= 2:
        raise InputError("report needs one stored run, two, or the folder of `compare -out`")
    out = arguments.get("out") or "report.html"
    other = folders[1] if len(folders) == 2 else None
    warnings = write_report(out, folders[0], other, arguments.get("machine"))
    if "json" in arguments:
        print(json.dumps({"file": out, "warnings": [warning.to_json() for warning in warnings]}))
    else:
        print(printable(f"wrote {out}") + f", with {many(len(warnings), 'warning')}" * bool(warnings))
    return DONE


COMMAND = Command(
    "matchmaker report RUN [RUN] | COMPARISON [OPTION...]",
    "Writes one self-contained HTML page on a stored run, on two, or on what `compare -out` stored.",
    (
        Option("out", "FILE", "the page; default: report.html"),
        Option("machine", "NAME", "whose slots to draw; default: the one that started the most jobs"),
        SIM,
        JSON,
    ),
    "matchmaker report run -out run.html",
    run,
)
