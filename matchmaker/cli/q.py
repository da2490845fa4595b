"""`matchmaker q`: as condor_q."""

from classad.cli.options import Arguments, Command, Option
from classad.formats.old import write_old
from matchmaker.cli.inputs import POOL_OPTIONS, Inputs


def run(arguments: Arguments) -> int:
    ads = Inputs(arguments).jobs
    for ad in ads:
        print(write_old(ad))
    return 0


COMMAND = Command(
    "matchmaker q [OPTION...]",
    "Prints ads, as condor_q -long does.",
    (Option("long"), Option("allusers"), Option("modular"), *POOL_OPTIONS),
    "matchmaker q -sim run -long",
    run,
)
