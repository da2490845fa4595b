"""`classad eval`: the value of each expression on the command line."""

from classad.ad import Ad, as_expr
from classad.cli.display import value_text, write
from classad.cli.inputs import SESSION_OPTIONS, start_session
from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE
from classad.cli.session import Session
from classad.diagnostics import InputError
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse


def _run(arguments: Arguments) -> int:
    if not arguments.words:
        raise InputError("eval needs an expression, as in: classad eval '1 + 1'")
    exprs, session = [parse(text) for text in arguments.words], start_session(arguments)
    if "explain" in arguments:
        _explain(exprs, session, "json" in arguments)
    elif "json" in arguments:
        from classad.formats.files import write_ads

        results = zip(arguments.words, [as_expr(session.value(expr)) for expr in exprs], strict=True)
        write(write_ads([Ad.of({"expression": text, "value": value}) for text, value in results], "json"))
    else:
        print("\n".join([value_text(session.value(expr)) for expr in exprs]))
    return DONE


def _explain(exprs: list[Expr], session: Session, as_json: bool) -> None:
    import json

    from classad.explain import explain

    found = [explain(expr, session.my, session.target, session.clocked()) for expr in exprs]
    print(
        json.dumps([each.to_json() for each in found], indent=2) if as_json else "\n\n".join(map(str, found))
    )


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
