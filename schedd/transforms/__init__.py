"""What the schedd does to a new job: JOB_TRANSFORM_* and then SUBMIT_REQUIREMENT_*."""

from schedd.transforms.admission import Admission, Refused
from schedd.transforms.rules import Event, on_evict

__all__ = ["Admission", "Event", "Refused", "on_evict"]
