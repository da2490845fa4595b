"""What the schedd does to a new job: JOB_TRANSFORM_* and then SUBMIT_REQUIREMENT_*."""

from schedd.transforms.admission import Admission, Refused
from schedd.transforms.rules import TransformEvent, on_evict

__all__ = ["Admission", "Refused", "TransformEvent", "on_evict"]
