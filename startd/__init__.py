"""An execute machine in virtual time."""

from startd.claim import Claim, Client
from startd.messages import Message, Outbox
from startd.settings import Settings
from startd.startd import Startd

__all__ = ["Claim", "Client", "Message", "Outbox", "Settings", "Startd"]
