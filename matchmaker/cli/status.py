"""`matchmaker status`: as condor_status."""

from classad.cli.options import Arguments, Command, Option
from classad.formats.old import write_old
from matchmaker.cli.inputs import POOL_OPTIONS, Inputs


def run(arguments: Arguments) -> int:
    ads = Inputs(arguments).slots
    for ad in ads:
        print(write_old(ad))
    return 0


COMMAND = Command(
    "matchmaker status [OPTION...]",
    "Prints ads, as condor_status -long does.",
    (Option("long"), Option("allusers"), Option("modular"), *POOL_OPTIONS),
    "matchmaker status -sim run -long",
    run,
)
