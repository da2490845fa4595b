"""Why jobs wait: each step from the queue to a claim, up to the first that stops the job."""

from matchmaker.analysis.inquiry import why, why_submit
from matchmaker.analysis.records import Answer, Suggestion, Verdict, WaitCause
from matchmaker.analysis.report import Report

__all__ = ["Answer", "Report", "Suggestion", "Verdict", "WaitCause", "why", "why_submit"]
