"""`classad eval`: the value of each expression on the command line."""

from classad.cli.display import value_text
from classad.cli.inputs import SESSION_OPTIONS, start_session
from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE
from classad.diagnostics import InputError
from classad.syntax.parser import parse


def _run(arguments: Arguments) -> int:
    if not arguments.words:
        raise InputError("eval needs an expression, as in: classad eval '1 + 1'")
    exprs, session = [parse(text) for text in arguments.words], start_session(arguments)
    if "explain" in arguments or "json" in arguments:
        import json

        from classad.explain import explain

        found = [explain(expr, session.my, session.target, session.clocked()) for expr in exprs]
        if "json" in arguments:
            print(json.dumps([each.to_json() for each in found], indent=2))
        else:
            print("\n\n".join(map(str, found)))
    else:
        print("\n".join([value_text(session.value(expr)) for expr in exprs]))
    return DONE


COMMAND = Command(
    "classad eval [OPTION...] EXPR...",
    "Print the value of each expression, one a line. Put -- before an expression such as -Memory.",
    (
        *SESSION_OPTIONS,
        Option("explain", help="also show each clause's value, and the cause of undefined or error"),
        Option("json", help="print a JSON array, with an item for each expression"),
    ),
    "classad eval -my job.ad -target slot.ad -explain Requirements",
    _run,
)
