"""`matchmaker import`: turn a workload trace into a table or job ads."""

import json
from collections import deque
from pathlib import PurePath
from typing import Any, Final, get_args

from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, warn
from classad.diagnostics import Diagnostic, InputError, printable
from matchmaker.cli.inputs import JSON
from matchmaker.output.text import many
from matchmaker.runs.summary.text import causes_text
from matchmaker.traces.export import write_job_ads, write_table
from matchmaker.traces.jobs import ImportCounts, MemoryUnit
from matchmaker.traces.reading import FORMATS, read_trace

_WRITERS: Final = {"sqlite": write_table, "ads": write_job_ads}


def run(arguments: Arguments) -> int:
    if not arguments.words:
        raise InputError("import needs a trace file")
    files, out, account = arguments.words, arguments.get("out"), ImportCounts()
    jobs = read_trace(
        files,
        account,
        _choice(arguments, "format", FORMATS),
        memory_unit=_choice(arguments, "memory-unit", get_args(MemoryUnit)),
        skip_damaged="skip-damaged" in arguments,
    )
    form = _choice(arguments, "to", tuple(_WRITERS))
    if out is not None:
        _WRITERS[form or _form_of(out)](jobs, out, ["/dev/stdin" if file == "-" else file for file in files])
    elif form:
        raise InputError("-to needs -out FILE")
    else:
        deque(jobs, maxlen=0)
    problems, skipped = dict(account.problems.most_common()), dict(account.skipped.most_common())
    left_out = sorted(account.left_out)
    warn(Diagnostic(text, None, "warning") for text in account.warnings)
    if "json" in arguments:
        print(
            json.dumps(
                {
                    "format": account.format,
                    "jobs": account.jobs,
                    "problems": problems,
                    "skipped": skipped,
                    "left_out": left_out,
                    "warnings": account.warnings,
                }
            )
        )
    else:
        read = files[0] if len(files) == 1 else many(len(files), "file")
        lines = [f"{read} ({account.format}): {many(account.jobs, 'job')}"]
        lines += [*causes_text("cannot be played", problems), *causes_text("skipped", skipped)]
        if left_out:
            lines.append(f"  left out as private: {', '.join(left_out)}")
        print(printable("\n".join(lines)))
    return DONE


def _form_of(out: str) -> str:
    ending = PurePath(out).suffix.lower()
    if ending in (".csv", ".tsv", ".json", ".xml", ".txt", ".xlsx"):
        raise InputError(f"import writes no {ending}; name FILE.sqlite or FILE.ads, or choose with -to")
    return "ads" if ending == ".ads" else "sqlite"


def _choice(arguments: Arguments, option: str, known: tuple[str, ...]) -> Any:
    word = arguments.get(option)
    if word is not None and word not in known:
        raise InputError(f"-{option} needs one of {', '.join(known)}, not {word!r}")
    return word


COMMAND = Command(
    "matchmaker import TRACE... [OPTION...]",
    "Reads condor_history output, a job event log, SWF, lsb.events or lsb.acct, and accounts for every job.",
    (
        Option("out", "FILE", "write the jobs here"),
        Option(
            "to", "FORM", "sqlite, a table named jobs; or ads, for history -file; default: ads for FILE.ads"
        ),
        Option("format", "FORMAT", f"{', '.join(FORMATS)}; default: whichever the file looks like"),
        Option(
            "memory-unit", "UNIT", "KB, MB or GB, for requests that name none; default: MB in LSF, KB in SWF"
        ),
        Option("skip-damaged", help="count a damaged record and go on"),
        JSON,
    ),
    "matchmaker import lsb.events -out jobs.sqlite",
    run,
)
