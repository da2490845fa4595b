"""Findings as text: in colour on a terminal, and the same words plainly anywhere else."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Final

from classad.diagnostics import Diagnostic, printable

_COLOURS: Final = {"error": "red", "warning": "yellow", "note": "cyan"}


def total(findings: Sequence[Diagnostic]) -> str:
    counts = sorted(Counter(finding.severity for finding in findings).items())
    return ", ".join(f"{count} {kind}" if count == 1 else f"{count} {kind}s" for kind, count in counts)


def print_findings(findings: Sequence[Diagnostic]) -> None:
    if not sys.stdout.isatty():
        print(*findings, total(findings) or "no findings", sep="\n\n")
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True, highlight=False)
    for finding in findings:
        text, colour = Text(f"{finding}\n"), _COLOURS[finding.severity]
        place = len(printable(f"{finding.location}: ")) if finding.location else 0
        text.stylize("bold", 0, place)
        text.stylize(f"bold {colour}", place, place + len(finding.severity))
        text.highlight_regex(r"(?m)^ *\d* \|", "dim")
        text.highlight_regex(r"(?m)(?<= )\^+$", f"bold {colour}")
        text.highlight_regex(r"(?m)^  fix:", "green")
        console.print(text)
    console.print(Text(total(findings), "bold") if findings else Text("no findings", "green"))
