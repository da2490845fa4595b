"""One expression over many ads. `Table` is the way in; this package alone in `classad` imports numpy."""

from classad.columns.column import Column, Mask, Reals, Rows
from classad.columns.filter import Filter
from classad.columns.table import Table
from classad.columns.term import Formula

__all__ = ["Column", "Filter", "Formula", "Mask", "Reals", "Rows", "Table"]
