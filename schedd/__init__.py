"""An access point in virtual time."""

from typing import TYPE_CHECKING

from classad.doors import lazy
from classad.release import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from schedd.dagman import read_dag as read_dag
    from schedd.schedd import Schedd as Schedd
    from schedd.submit import read_submit as read_submit
    from schedd.submit import submit_from_text as submit_from_text
    from schedd.transforms import Admission as Admission
    from schedd.transforms import Refused as Refused
else:
    __all__, __getattr__, __dir__ = lazy(
        globals(),
        {
            "dagman": ["read_dag"],
            "schedd": ["Schedd"],
            "submit": ["read_submit", "submit_from_text"],
            "transforms": ["Admission", "Refused"],
        },
    )
