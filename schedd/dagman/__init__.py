"""DAGMan: DAG files, and the client of the schedd that runs them (manual: "Automated Workflows")."""

from schedd.dagman.dag import Dag, DagNode, NodeType, Script
from schedd.dagman.dagman import Dagman, DagmanHost, DagStatus
from schedd.dagman.reading import read_dag
from schedd.dagman.settings import DagmanSettings

__all__ = [
    "Dag",
    "DagNode",
    "DagStatus",
    "Dagman",
    "DagmanHost",
    "DagmanSettings",
    "NodeType",
    "Script",
    "read_dag",
]
