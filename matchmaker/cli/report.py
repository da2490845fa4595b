"""`matchmaker report`: an HTML page on a run, a comparison, a sweep or a captured pool."""

import json
import os
from pathlib import Path

from attrs import evolve

from classad.cli.options import Arguments, Command, Given, Option
from classad.cli.running import DONE
from classad.diagnostics import InputError
from matchmaker.capture.folder import FILES, CaptureFolder
from matchmaker.cli.inputs import JSON, SIM, Inputs
from matchmaker.output.terminal import Styled, show
from matchmaker.output.text import many


def run(arguments: Arguments) -> int:
    folders = [*arguments.all("sim"), *arguments.words]
    out, capture = arguments.get("out") or "report.html", arguments.get("from")
    if (
        len(folders) == 1
        and not capture
        and os.path.isdir(folders[0])
        and CaptureFolder(folders[0]).file("slots")
    ):
        capture = folders.pop()
    if len(folders) not in ((0,) if capture else (1, 2)):
        raise InputError(
            "report needs one stored run, two, the folder of a comparison or a sweep, or a capture"
        )
    if capture:
        from matchmaker.whatif.report.health import health_page

        if "machine" in arguments:
            raise InputError("-machine is for a run; for a captured machine, see `matchmaker why MACHINE`")
        inputs = Inputs(evolve(arguments, given=[Given("from", (capture,))]))
        if not inputs.paths("slots"):
            raise InputError(f"the page on a pool needs its slots, and {capture} has no {FILES['slots']}")
        page, read = health_page(inputs.snapshot(), capture), list(Path(capture).rglob("*"))
    else:
        from matchmaker.whatif.report.page import files_of, page_on

        other = folders[1] if folders[1:] else None
        page, read = page_on(folders[0], other, arguments.get("machine")), files_of(folders[0], other)
    page.write(out, read)
    if "json" in arguments:
        warnings = [warning.to_json() for warning in page.warnings]
        print(json.dumps({"file": out, "findings": page.findings, "warnings": warnings}))
    else:
        warned = f", with {many(len(page.warnings), 'warning')}" if page.warnings else ""
        show([*page.findings, Styled(f"wrote {out}{warned}", "aside")])
    return DONE


COMMAND = Command(
    "matchmaker report RUN [RUN] | COMPARISON | SWEEP | -from DIR [OPTION...]",
    "Writes one self-contained HTML page, and prints the findings with which it opens.\n"
    "It takes a stored run, two, what `compare -out` or `sweep -out` stored, or a capture.",
    (
        Option("out", "FILE", "the page; default: report.html"),
        Option("machine", "NAME", "whose slots to draw; default: the one that started the most jobs"),
        Option("from", "DIR", "a capture, for a page on that pool's health", shortest=3),
        SIM,
        JSON,
    ),
    "matchmaker report run -out run.html\nmatchmaker report -from today",
    run,
)
