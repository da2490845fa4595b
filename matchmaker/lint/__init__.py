"""Faults in configuration and submit files, found before they ship."""

from matchmaker.lint.codes import CODES
from matchmaker.lint.run import lint

__all__ = ["CODES", "lint"]
