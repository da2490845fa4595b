"""Faults in configuration and submit files, found before they ship."""

from matchmaker.lint.codes import CODES
from matchmaker.lint.run import lint

lint_files = lint  # at the door of `matchmaker`, where `lint` names this package

__all__ = ["CODES", "lint", "lint_files"]
