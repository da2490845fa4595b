"""What every page shares: the templates, their escaping, and how a page takes its place."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Final

from attrs import frozen
from jinja2 import Environment, PackageLoader, StrictUndefined

from classad.diagnostics import Diagnostic, printable
from matchmaker.output.files import AnyPath, output_text
from matchmaker.output.sqlite import storable

MOST_ROWS: Final = 200  # of a table
_SIGNATURE: Final = '<meta name="generator" content="classad-matchmaker">'


@frozen
class ReportPage:
    title: str
    findings: Sequence[str]  # the sentences with which it opens
    warnings: Sequence[Diagnostic]
    template: str
    values: dict[str, Any]  # for that

    def write(self, out: AnyPath, inputs: Iterable[AnyPath]) -> None:
        environment = Environment(
            loader=PackageLoader(__package__, "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        page = environment.get_template(self.template).render(
            title=self.title, findings=self.findings, warnings=self.warnings, **self.values
        )
        with output_text(out, _SIGNATURE, inputs) as file:
            file.write(printable(storable([page])[0]))
