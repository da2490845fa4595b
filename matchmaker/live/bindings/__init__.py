"""What clients import as `htcondor2`, through a link in the pool's own folder.

It runs in the client's Python, which may be as old as 3.9 and need hold none of our packages. So this
folder uses the standard library alone, and imports only from itself.
"""

from __future__ import annotations

from typing import Any

from . import classad2 as classad
from .calls import HTCondorException, call, lacking
from .daemons import Collector, Schedd, Settings
from .enums import (
    AdType,
    DaemonType,
    FileTransferEventType,
    JobAction,
    JobEventType,
    JobStatus,
    QueryOpt,
    SubmitMethod,
    TransactionFlag,
)
from .events import JobEvent, JobEventLog
from .submit import Submit, SubmitResult

__all__ = [
    "AdType",
    "AdTypes",
    "Collector",
    "DaemonType",
    "DaemonTypes",
    "FileTransferEventType",
    "HTCondorException",
    "JobAction",
    "JobEvent",
    "JobEventLog",
    "JobEventType",
    "JobStatus",
    "QueryOpt",
    "QueryOpts",
    "Schedd",
    "Submit",
    "SubmitMethod",
    "SubmitResult",
    "TransactionFlag",
    "TransactionFlags",
    "classad",
    "param",
    "platform",
    "version",
]  # fmt: skip

AdTypes, DaemonTypes, QueryOpts, TransactionFlags = AdType, DaemonType, QueryOpt, TransactionFlag
param = Settings()


def version() -> Any:
    return call("version")[0]


def platform() -> Any:
    return call("version")[1]


def __getattr__(name: str) -> Any:
    lacking(f"htcondor2.{name}")
