"""condor_submit: a submit description file becomes the job ads of a cluster."""

from schedd.submit.cluster import Cluster
from schedd.submit.file import SubmitFile, read_submit, submit_from_text
from schedd.submit.reading import CommandLine

__all__ = ["Cluster", "CommandLine", "SubmitFile", "read_submit", "submit_from_text"]
