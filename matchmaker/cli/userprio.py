"""`matchmaker userprio`: as condor_userprio."""

from classad.cli.options import Arguments, Command, Option
from classad.formats.old import write_old
from matchmaker.cli.inputs import POOL_OPTIONS, Inputs


def run(arguments: Arguments) -> int:
    ads = Inputs(arguments).userprio
    for ad in ads:
        print(write_old(ad))
    return 0


COMMAND = Command(
    "matchmaker userprio [OPTION...]",
    "Prints ads, as condor_userprio -long does.",
    (Option("long"), Option("allusers"), Option("modular"), *POOL_OPTIONS),
    "matchmaker userprio -sim run -long",
    run,
)
