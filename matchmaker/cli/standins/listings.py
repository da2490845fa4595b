"""The tools that only look. They are our own commands, given the live pool in place of a dump."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from classad.ad import Ad
from classad.cli.options import Arguments, Command, Given, Option
from classad.diagnostics import InputError
from classad.vocabulary import parse_job_id
from matchmaker.cli import config_val, history, q, status, userprio
from matchmaker.cli.inputs import LiveArguments
from matchmaker.cli.listing import refused
from matchmaker.cli.standins.call import WHERE, Redirect, ToolCall
from matchmaker.live.folder import MATCHMAKER
from matchmaker.live.server import ToolReply
from startd.settings import VERSION_ATTRIBUTES

_OURS_ALONE = refused("from/3 sim/3 when/3 ssh/3 config/4")
_FORMS = {"af", "format", "long", "json", "xml"}
_OF_EACH_JOB = _FORMS | {"attributes", "constraint", "limit", "match", "name", "pool", "allusers"}
_DAEMONS = ("schedd", "startd", "negotiator", "collector", "master")


def _arguments(call: ToolCall, command: Command, own: Iterable[Option] = ()) -> Arguments:
    """`own` options come before the command's."""
    if call.words[:1] == ["-version"]:
        raise Redirect(ToolReply(0, "", "".join(f"{text}\n" for text in VERSION_ATTRIBUTES.values())))
    names = {option.name for option in own}
    options = [*(option for option in command.options if option.name not in names), *own]
    tool = type(command)(
        f"{call.name} [OPTION...]", command.summary, options, f"{call.name} -help", command.run
    )
    arguments = call.checked(tool, tool.parse(call.words), _OURS_ALONE)
    if any(value == "-" for given in arguments.given if given.name != "format" for value in given.values):
        raise InputError(f"{call.name} reads no standard input under `matchmaker run`; name a file")
    return arguments


def _shown(
    call: ToolCall, command: Command, arguments: Arguments, *ignored: str, ads: list[Ad] | None = None
) -> int:
    given = [each for each in arguments.given if each.name not in ("pool", *ignored)]
    return command.run(LiveArguments(given, arguments.words, call.live, ads))


def _by_id(arguments: Arguments, jobs: Callable[[], Iterable[Ad]]) -> list[Ad] | None:
    """A shortcut: workflow tools poll with thousands of ids, too many to try on each job as a constraint.

    It takes the ids out of the arguments. None if the output may depend on other jobs too.
    """
    ids, options = set(map(parse_job_id, arguments.words)), {given.name for given in arguments.given}
    if not ids or None in ids or options - _OF_EACH_JOB or options.isdisjoint(_FORMS):
        return None
    arguments.words = []
    arguments.given.append(Given("allusers", ()))
    keys = (((job.expr("clusterid"), job.expr("procid")), job) for job in jobs())
    return [job for key, job in keys if key in ids or (key[0], None) in ids]


def condor_q(call: ToolCall) -> int:
    arguments = _arguments(call, q.COMMAND)
    call.check_schedd(arguments)
    if "analyze" in arguments:  # in a process of its own, since it may take a while
        constraints = [word for text in arguments.all("constraint") for word in ("-constraint", text)]
        command = [*MATCHMAKER, "why", *constraints, "--", *arguments.words]
        raise Redirect(ToolReply("exec", "", "\0".join(command)))
    return _shown(call, q.COMMAND, arguments, "name", "global", ads=_by_id(arguments, lambda: call.live.jobs))


def condor_history(call: ToolCall) -> int:
    arguments = _arguments(call, history.COMMAND, (*WHERE, Option("local", shortest=3)))
    call.check_schedd(arguments)
    ads = _by_id(arguments, lambda: call.live.history)
    return _shown(call, history.COMMAND, arguments, "name", "local", ads=ads)


def condor_status(call: ToolCall) -> int:
    arguments = _arguments(call, status.COMMAND)
    arguments.words += arguments.all("name")
    return _shown(call, status.COMMAND, arguments, "name")


def condor_userprio(call: ToolCall) -> int:
    changes = [Option("setfactor", "USER FACTOR", shortest=4), Option("setprio", "USER PRIORITY", shortest=4)]
    arguments = _arguments(call, userprio.COMMAND, (*changes, Option("pool", "HOST")))
    wanted = [given for given in arguments.given if given.name in ("setfactor", "setprio")]
    for given in wanted:
        user, number = given.values[0], Arguments([given]).converted(given.name, float, "a number")
        if "@" not in user or number is None or not 0 <= number < 1e30:
            raise InputError(f"-{given.name} needs USER@DOMAIN and a number that is not negative")
        is_factor = given.name == "setfactor"
        call.live.pool.set_user(user, number if is_factor else None, None if is_factor else number)
        print(f"The priority{' factor' if is_factor else ''} of {user} was set to {number:f}")
    return 0 if wanted else _shown(call, userprio.COMMAND, arguments)


def condor_config_val(call: ToolCall) -> int:
    own = [*(Option(name, shortest=2) for name in _DAEMONS), Option("pool", "HOST", shortest=3)]
    changes = refused("set/3 rset/4 unset/5 runset/6")
    arguments = _arguments(call, config_val.COMMAND, (*own, *changes))
    call.checked(config_val.COMMAND, arguments, changes)
    arguments.given += [Given("subsystem", (name,)) for name in _DAEMONS if name in arguments]
    return _shown(call, config_val.COMMAND, arguments)


def condor_version(call: ToolCall) -> int:
    options = (Option("arch", help="only the processor"), Option("opsys", help="only the operating system"))
    arguments = call.parse("[OPTION...]", options, refused("syscall/1"))
    version, platform = VERSION_ATTRIBUTES.values()
    parts = dict(zip(("arch", "opsys"), platform.split()[1].split("-", 1), strict=True))
    print("\n".join([parts[given.name] for given in arguments.given] or [version, platform]))
    return 0
