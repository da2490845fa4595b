"""condor_submit_dag."""

from __future__ import annotations

from typing import Final

from attrs import evolve

from matchmaker.cli.standins.call import ToolCall
from matchmaker.live.description import described
from matchmaker.live.submit_dag import LACKING, OPTIONS, write_submit_file

_RULE: Final = "-" * 71
_FILES: Final = {
    "File for submitting this DAG to HTCondor": "condor.sub",
    "Log of DAGMan debugging messages": "dagman.out",
    "Log of HTCondor library output": "lib.out",
    "Log of HTCondor library error messages": "lib.err",
    "Log of the life of condor_dagman itself": "dagman.log",
}


def condor_submit_dag(call: ToolCall) -> int:
    words = [word.lower() if word.startswith("-") else word for word in call.words]  # as in -MaxJobs
    arguments = evolve(call, words=words).parse("[OPTION...] FILE", OPTIONS, LACKING)
    text, rescue = write_submit_file(arguments)
    name = arguments.words[0]
    if rescue:
        print(f"Running rescue DAG {rescue}")
    print(f"\n{_RULE}", *(f"{what:<51}: {name}.{suffix}" for what, suffix in _FILES.items()), "", sep="\n")
    if "no_submit" in arguments:
        print("-no_submit given, not submitting DAG to HTCondor. You can do this with:")
        print(f'"condor_submit {name}.condor.sub"')
    else:
        file = described(f"{name}.condor.sub", text, call.request.environ)
        cluster, _ = call.live.submit(file, call.request.folder)[0]
        print(f"Submitting job(s).\n1 job(s) submitted to cluster {cluster.id}.")
    print(_RULE)
    return 0
