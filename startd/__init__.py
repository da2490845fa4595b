"""An execute machine in virtual time."""

from typing import TYPE_CHECKING

from classad.doors import lazy
from classad.release import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from startd.claim import Client as Client
    from startd.settings import Settings as Settings
    from startd.startd import Startd as Startd
else:
    __all__, __getattr__, __dir__ = lazy(
        globals(),
        {
            "claim": ["Client"],
            "settings": ["Settings"],
            "startd": ["Startd"],
        },
    )
