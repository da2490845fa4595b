"""`matchmaker config-val`: settings, as condor_config_val prints them."""

import json
import os
from typing import Any

from classad.cli.display import write
from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, FINDINGS, warn
from classad.config import Config, knobs, load_config
from classad.config.knobs.names import find_name
from classad.config.patterns import search
from classad.config.policy import assignment
from classad.config.text import Text
from classad.diagnostics import Diagnostic, InputError, did_you_mean
from classad.values import fold
from matchmaker.cli.inputs import CONFIG, JSON, SIM, Inputs


def _config(arguments: Arguments) -> Config:
    inputs = Inputs(arguments)
    who = (arguments.get("subsystem") or "TOOL", arguments.get("local-name") or "")
    host = arguments.get("name") or ""
    if "sim" in arguments or inputs.reads_a_capture or ("config" not in arguments and inputs.live):
        inputs.warn_of_gaps("config")
        return inputs.config.view(*who, host=host)
    config = load_config(inputs.paths("config"), os.environ, *who).view(*who, host=host)
    warn(config.warnings)
    return config


def _listed(config: Config, arguments: Arguments) -> list[str]:
    """The names for -dump or -summary. Each word is a pattern."""
    names = {fold(name): name for name in config.names()}
    if "dump" in arguments:
        names = knobs.default_names() | names
    patterns = [Text.line("<pattern>", 0, word) for word in arguments.words]
    return [
        name
        for _, name in sorted(names.items())
        if not patterns or any(search(pattern, name, ignore_case=True) for pattern in patterns)
    ]


def _value(config: Config, name: str, raw: bool) -> str | None:
    value = config.raw(name) if raw else config.expansion(name)
    return (value.text or None) if value else None


def _details(config: Config, name: str) -> dict[str, Any]:
    definition, knob = config.definition(name), knobs.find_knob(name)
    place = definition and f"{definition.location.file}, line {definition.location.line}"
    if definition and definition.template:
        place = f"{place}, use {definition.template}"
    return {
        "at": place.removesuffix(", line 0") if place else "<Default>",
        "raw": _value(config, name, raw=True),
        "default": knobs.defaults().get(fold(name)),
        "class": known.kind.value if (known := find_name(name)) else None,
        "meaning": knob and knob.meaning,
    }


def _print(config: Config, name: str, value: str | None, arguments: Arguments, listing: bool) -> None:
    if listing or "verbose" in arguments:
        write([assignment(name, value or "")])
    else:
        write([f"{value}\n"])
    if "verbose" in arguments:
        for label, text in _details(config, name).items():
            if text:
                write([f" # {label}: ", text.replace("\n", "\n # "), "\n"])
        print()


def run(arguments: Arguments) -> int:
    config = _config(arguments)
    if "policy" in arguments:
        text = config.policy_text()
        write([json.dumps(text) + "\n" if "json" in arguments else text])
        return DONE
    listing = "dump" in arguments or "summary" in arguments
    if not (listing or arguments.words):
        raise InputError("name a setting, or give -dump, -summary or -policy")
    raw = "raw" in arguments or (listing and "expand" not in arguments)
    names = _listed(config, arguments) if listing else arguments.words
    values = {
        name: config.expand(name) if "macro" in arguments else _value(config, name, raw) for name in names
    }
    if "json" in arguments:
        detailed = "verbose" in arguments
        shown = {
            name: {"value": value, **_details(config, name)} if detailed else value
            for name, value in values.items()
        }
        print(json.dumps(shown, indent=2))
        return DONE
    if listing:
        write([f"# Configuration from machine: {config.text('FULL_HOSTNAME')}\n"])
    status = DONE
    for name in names:
        if values[name] is not None or listing:
            _print(config, name, values[name], arguments, listing)
        else:
            hint = (
                ""
                if config.raw(name)
                else did_you_mean(name, [*config.names(), *knobs.default_names().values()])
            )
            warn([Diagnostic(f"Not defined: {name}{hint}")])
            status = FINDINGS
    return status


COMMAND = Command(
    usage="matchmaker config-val [OPTION...] KNOB...",
    summary="Print settings, as condor_config_val does. _CONDOR_ variables beat the files.",
    options=(
        CONFIG,
        Option("from", "DIR", "a capture, or a folder with a pool.config", shortest=3),
        Option("subsystem", "NAME", "read as this daemon does, such as STARTD", shortest=3),
        Option("local-name", "NAME", "and under this local name"),
        Option("name", "HOST", "and on this host", shortest=2),
        Option("raw", help="leave macros unexpanded"),
        Option("verbose", help="say where each setting was made, and what it means"),
        Option("dump", help="list all settings, or those that fit the patterns given"),
        Option("summary", help="the same, without the defaults", shortest=3),
        Option("expand", help="expand macros in those lists"),
        Option("policy", help="print just what bears on matching and policy, as a configuration"),
        Option("macro", help="expand each word as text, such as '$INT(X)'"),
        SIM,
        JSON,
    ),
    example="matchmaker config-val -config /etc/condor -subsystem STARTD -verbose START",
    run=run,
)
