"""Why an expression has its value: the ordinary evaluation, watched, and arranged by clause."""

from classad.explain.clauses import explain
from classad.explain.records import Cause, Clause, ClauseContext, Explanation, Read

__all__ = ["Cause", "Clause", "ClauseContext", "Explanation", "Read", "explain"]
