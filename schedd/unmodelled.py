"""What a job can ask of a real schedd that this one does not do. A run says so, rather than pass it over."""

import re
from collections.abc import Iterator
from typing import Final

from classad.diagnostics import Diagnostic
from classad.vocabulary import IDLE
from schedd.job import Job
from schedd.submit.policy import DEFERRALS

_COMMANDS: Final = {
    **{name.lower(): "deferral_time or cron times" for name in DEFERRALS},
    "isnoopjob": "noop_job",
    "nextjobstartdelay": "next_job_start_delay",
}
_FROM_THE_SLOT: Final = re.compile(r"\$\$\((?!DOLLARDOLLAR\))(\w+)\)", re.IGNORECASE)  # with no default


def not_modelled(job: Job) -> Iterator[Diagnostic]:
    if job.status == IDLE and not job.run and not job.ad.get("isnoopjob"):
        message = f"jobs of universe {job.number('jobuniverse')} use no ordinary slot, and stay idle here"
        yield Diagnostic(message, None, "warning", "universe-not-modelled")
    for key, command in _COMMANDS.items():
        if job.ad.get(key):
            message = f"{command} is not modelled"
            yield Diagnostic(message, None, "warning", "unmodelled")
    texts = [expr for expr in job.ad.flat().values() if type(expr) is str and "$$" in expr]
    for name in _FROM_THE_SLOT.findall("\n".join(texts)):
        message = f"$$({name}) is not expanded here; a real schedd holds the job if its slot has no {name}"
        yield Diagnostic(message, None, "warning", "unmodelled")
