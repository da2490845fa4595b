"""`matchmaker history`: as condor_history."""

from classad.cli.options import Arguments, Command, Option
from classad.formats.old import write_old
from matchmaker.cli.inputs import POOL_OPTIONS


def run(arguments: Arguments) -> int:
    from pathlib import Path

    from matchmaker.pool.replay import history_at

    ads = history_at(Path(arguments.get("sim") or "."), arguments.get("when"))
    for ad in ads:
        print(write_old(ad))
    return 0


COMMAND = Command(
    "matchmaker history [OPTION...]",
    "Prints ads, as condor_history -long does.",
    (Option("long"), Option("allusers"), Option("modular"), *POOL_OPTIONS),
    "matchmaker history -sim run -long",
    run,
)
