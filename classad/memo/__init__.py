"""A simulation asks the same few questions of millions of pairs that differ in almost nothing.

`signatures` says which jobs are alike, `forms` remembers the answers, and `walk` says when that is safe.
"""

from classad.memo.forms import MORE, NO_AD, Form, Getter, LiveAd, Question, own
from classad.memo.policies import AnyClause
from classad.memo.signatures import JobSchema, JobSignature, JobSignatures, SignedJob, Subject, keep, overlaid

__all__ = [
    "MORE",
    "NO_AD",
    "AnyClause",
    "Form",
    "Getter",
    "JobSchema",
    "JobSignature",
    "JobSignatures",
    "LiveAd",
    "Question",
    "SignedJob",
    "Subject",
    "keep",
    "overlaid",
    "own",
]
