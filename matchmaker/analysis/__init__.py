"""Why jobs wait: each step from the queue to a claim, up to the first that stops the job."""

from matchmaker.analysis.inquiry import why, why_submit
from matchmaker.analysis.records import Answer, Cause, Suggestion, Verdict
from matchmaker.analysis.report import Report

__all__ = ["Answer", "Cause", "Report", "Suggestion", "Verdict", "why", "why_submit"]
