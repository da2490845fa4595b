"""The same command line gives the same bytes from HTCondor's tools and from ours."""

import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from matchmaker.cli.main import main
from tests.matchmaker.listing import odd_ads

HERE = Path(__file__).parent
DUMPS = HERE.parents[1] / "recorded" / "dumps"
SOURCE_OPTIONS = {"status": "-ads", "q": "-jobads", "history": "-file", "userprio": "-inputfile"}

# After each heading, which names a tool and its inputs, the options are separated by semicolons.
CASES = r"""
[status odd recorded] ; -compact; -total; -state; -server; -claimed; -avail; -gpus; -gpus -compact; -run
[status odd recorded] -slot -run
[status odd] -wide; -wide:90; -state -compact; -server -compact; -claimed -compact; -avail -state; -java
[status odd] -lim 7
[status odd] -sort Memory; -sort State -sort LoadAvg; -sort no; -sort Mixed; -const 'Mixed == 1' -const Memory
[status odd] -af:h Name Mixed LoadAvg; -af:lrng Mixed Nope 1+2; -af:V, Name Mixed; -af:tn Cpus - -compact
[status odd] -format '%-12s|' Name -format %5d Cpus -format ' %.2f%%' Memory -format ' %s\n' Mixed
[status odd] -format %T KeyboardIdle -format '%10V' State -format %r Mixed -format '%x\n' 7*9
[status odd] -pr formats/slots.cpf; -pr formats/labels.cpf; -l -at name,Cpus,Nope; -long -limit 9
[status recorded] -long:new; -json; -xml; node1 slot2@node3.example.org; -submitters; -any
[status generated] ; -compact; -af Name Cpus -constraint 'Memory > 4096'
[status ospool] ; -gpus; -af Name State Cpus Memory
[status ospool] -af Name State Cpus Memory -constraint 'State == "Claimed"'
[q odd recorded] ; -nobatch; -run; -idle; -hold; -totals; bob; -af:jh Owner RequestMemory
[q odd] -nobatch -dag; -wide:80; -nobatch -wide:100; -hold:13/2; -hold-codes; -nobatch -cumulative
[q odd] -const JobPrio==0
[q odd] -pr formats/jobs.cpf; -pr formats/summary.cpf; -totals -long; -json -attributes Owner,ProcId
[q recorded] 5; 3.1; -nobatch 5 7.0 alice; -long; -xml
[q generated] ; -nobatch
[history odd] ; -forwards; -limit 5; -since 30; -scanlimit 9 bob; -wide:60; -af:h Owner Cmd
[history odd] -pr formats/jobs.cpf
[history odd] -long 7; -json -match 2; -jsonl -limit 2; -xml -limit 2; -completedsince 1797791890
[userprio odd recorded] -allusers; -allusers -all; -allusers -grouporder; -allusers -quotas
[userprio odd] -allusers -usage -flat; -allusers -priority; -activefrom 12 1 2026; -long -modular
[userprio odd] -af:h Name Priority
"""


def command_lines():
    for heading, options in re.findall(r"\[(.*?)\] (.*)", CASES):
        tool, *dumps = heading.split()
        yield from ((tool, dump, line.strip()) for dump in dumps for line in options.split(";"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, condor_env):
    folder = tmp_path_factory.mktemp("dumps")
    makers = {
        "status": odd_ads.slots,
        "q": odd_ads.jobs,
        "history": odd_ads.history,
        "userprio": odd_ads.userprio,
    }
    for tool, make in makers.items():
        (folder / tool).write_text(make(1), encoding="utf-8")
    sizes = ["--slots", "60", "--jobs", "200", "--shapes", "10", "--users", "5"]
    generate = [sys.executable, "-m", "benchmarks.make_pool", folder, *sizes]
    subprocess.run(generate, check=True, capture_output=True, cwd=HERE.parents[2])
    return folder


@pytest.fixture
def in_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(("tool", "dump", "line"), list(command_lines()))
def test_same_bytes(tool, dump, line, folder, condor_env, in_utc, request, monkeypatch, capsysbinary):
    if dump == "ospool":
        path = request.getfixturevalue("public") / "ads" / "ospool-slots.ads"
    elif dump == "generated":
        path = folder / ("slots.ads" if tool == "status" else "jobs.ads")
    else:
        path = folder / tool if dump == "odd" else DUMPS / f"condor_{tool}.long"
    monkeypatch.chdir(HERE)
    words = [SOURCE_OPTIONS[tool], str(path), *shlex.split(line)]
    theirs = subprocess.run(
        [f"condor_{tool}", *words], env=condor_env, capture_output=True, check=True
    ).stdout
    assert main([tool, *words]) == 0
    ours = capsysbinary.readouterr().out
    if dump == "generated":  # with no ServerTime in the ads, the real title has the present time
        ours, theirs = (re.sub(rb" @ .*", b"", text) for text in (ours, theirs))
    assert ours == theirs
