import pytest

from classad.cli.options import Command, Given, Option
from classad.diagnostics import InputError

COMMAND = Command(
    usage="tool [OPTION...]",
    summary="A tool.",
    options=[
        Option("constraint", "EXPR", "keep what matches"),
        Option("compact", help="one line a machine", shortest=3),
        Option("autoformat", "EXPR...", "columns", ("af",), modifiers=True),
        Option("format", "FORMAT EXPR", "one column"),
        Option("limit", "N", "at most this many"),
    ],
    example="tool -compact",
    run=lambda arguments: 1,
)


@pytest.mark.parametrize("word", ["-constraint", "--constraint", "-const", "-c"])
def test_an_option_can_be_abbreviated(word):
    assert COMMAND.parse([word, "-x < 1"]).get("constraint") == "-x < 1"


def test_options_keep_their_order_values_and_modifiers():
    arguments = COMMAND.parse(["host", "-af:jh", "Name", "-1", "-format", "-%s", "Cpus", "-", "--", "-com"])
    assert arguments.given == [Given("autoformat", ("Name", "-1"), "jh"), Given("format", ("-%s", "Cpus"))]
    assert arguments.words == ["host", "-", "-com"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-compcat"], "did you mean -compact"),
        (["-format", "%s"], "-format needs FORMAT EXPR"),
        (["-compact:x"], "takes no ':x'"),
        (["-limit", "many"], "needs a whole number"),
        (["-limit", "9" * 30], "needs a whole number"),
    ],
)
def test_bad_usage_is_explained(words, message):
    with pytest.raises(InputError, match=message):
        COMMAND.parse(words).integer("limit")


def test_help_replaces_the_work(capsys):
    assert COMMAND([]) == 1
    assert COMMAND(["-help"]) == 0
    assert "-autoformat, -af EXPR..." in capsys.readouterr().out
