"""Comments that silence findings: `# lint: ignore CODE` for the next statement, `ignore-file` for all."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Final

from classad.config.text import split_list
from classad.diagnostics import Diagnostic, Location, did_you_mean
from matchmaker.lint.codes import CODES, finding, places
from matchmaker.lint.mending import statement

_COMMENT: Final = re.compile(r"(?i)\ufeff?\s*#\s*lint:\s*ignore(-file)?\s+([\w-]+(?:\s*,\s*[\w-]+)*)")


def unsilenced(findings: Iterable[Diagnostic], texts: Mapping[str, str]) -> Iterator[Diagnostic]:
    """A comment works at the line to edit, and at any line that a note of the finding names."""
    silent: dict[tuple[str, str], list[range]] = {}
    for file, text in texts.items():
        lines = text.split("\n") if re.search("(?i)lint:", text) else []
        for index, line in enumerate(lines):
            if not (found := _COMMENT.match(line)):
                continue
            later = (
                at for at in range(index, len(lines)) if lines[at].strip("\ufeff \t")[:1] not in ("", "#")
            )
            span = range(len(lines)) if found[1] else statement(lines, next(later, index))
            for code in split_list(found[2].lower()):
                silent.setdefault((file, code), []).append(span)
                if code not in CODES:
                    place = Location(file, index + 1, found.start(2) + 1, len(found[2]), line)
                    yield finding("misspelt", place, f"there is no code {code}{did_you_mean(code, CODES)}")
    for each in findings:
        if not any(
            max(at.line - 1, 0) in span
            for at in places(each)
            for span in silent.get((at.file, each.code), ())
        ):
            yield each
