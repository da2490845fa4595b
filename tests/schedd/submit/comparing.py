"""Reading the cases, and asking condor_submit about one."""

import subprocess
from pathlib import Path

from classad.diagnostics import InputError
from classad.formats.files import read_ads
from classad.syntax.printer import unparse

# They depend on the clock or the build, or the schedd fills them in.
VOLATILE = {"qdate", "enteredcurrentstatus", "condorversion", "condorplatform", "owner"}
SIZES = {"imagesize", "executablesize", "diskusage", "transferinputsizemb"}
REFUSED = "refused"


def sections(path):
    parts = [part.partition("\n") for part in path.read_text(encoding="utf-8").split("\n=== ")[1:]]
    return {name: text + "\n" for name, _, text in parts}


CASES = sections(Path(__file__).with_name("cases.txt"))


def lay_out(folder, case):
    """Write job.sub, pool.config and the files that the cases name."""
    lines = ["executable = job", *case.splitlines()]
    lines += ["queue"] * (not any(line.lower().startswith("queue") for line in lines))
    files = {
        "job.sub": "".join(f"{line}\n" for line in lines if not line.startswith("%")),
        "pool.config": "".join(
            f"{line[1:]}\n" for line in ["%FILESYSTEM_DOMAIN = fs", *lines] if line[:1] == "%"
        ),
        "items.txt": "one\ntwo words\n# three\n",
        "items.csv": "name,size\na b, 1\nc,2\n",
        "big.dat": "x" * 1_500_000 * ("big.dat" in case),
    }
    for name in ("run0", "run1", "out", "logs"):
        (folder / name).mkdir(exist_ok=True)
    for name, text in (dict.fromkeys(["job", "data.txt", "data.sif"], "#!/bin/sh\n") | files).items():
        (folder / name).write_text(text, encoding="utf-8")


def comparable(ads, ignored=VOLATILE):
    return [{key: unparse(expr) for key, expr in ad.flat().items() if key not in ignored} for ad in ads]


def or_refused(make_ads, ignored=VOLATILE):
    try:
        return comparable(make_ads(), ignored)
    except InputError:
        return REFUSED


def dry_run(folder, environ, ignored=VOLATILE):
    words = ["condor_submit", "-disable", "-dry-run:full", "real.ads", "job.sub"]
    done = subprocess.run(
        words,
        cwd=folder,
        env=environ | {"CONDOR_CONFIG": "pool.config"},
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    if done.returncode:
        return REFUSED
    return comparable(read_ads(folder / "real.ads"), ignored)
