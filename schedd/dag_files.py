"""Telling a DAG file from a submit or configuration file, without loading DAGMan."""

import re
from typing import Final

from classad.config.files import Files

_A_NODE: Final = r"(?im)^\ufeff?[ \t]*(?:job|final|splice|subdag[ \t]+external)[ \t]+[^\s=:@]+[ \t]+[^\s=:]"
_OF_OTHER_FILES: Final = r"(?i)\s*(?:queue\b|[\w.+]+\s*(?:@?=|:))"


def is_dag_file(path: str, files: Files) -> bool:
    """By its name, or else by a node that comes before any assignment. Some tools call theirs `.submit`."""
    if path.lower().endswith(".dag"):
        return True
    text = files.text(path) or ""
    found = re.search(_A_NODE, text)
    before = text[: found.start()].partition("{")[0].split("\n") if found else ()
    return bool(found) and not any(re.match(_OF_OTHER_FILES, line) for line in before)
