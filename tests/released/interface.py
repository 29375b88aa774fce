"""The public names, their signatures and the command's options, as JSON."""

import inspect
import runpy
from pathlib import Path

import click

from tfrio._cli import tfrio as command

_api = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "make_api.py"))


def parameters(value):
    """The name, the kind and the default of each, or `None` for a property."""
    if not callable(value):
        return None
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(value).parameters.values()
        if p.name != "self"
    ]


def names():
    return {
        full: parameters(member)
        for name, value in _api["public_names"]()
        for full, member in [(name, value), *_api["members"](name, value)]
    }


def options():
    """By "subcommand --flag", or "subcommand 0" for its first argument."""
    found = {}
    context = click.Context(command)
    subcommands = {
        name: command.get_command(context, name) for name in command.list_commands(context)
    }
    for name, subcommand in {"tfrio": command, **subcommands}.items():
        arguments = [p for p in subcommand.params if isinstance(p, click.Argument)]
        for parameter in subcommand.params:
            flags = [*parameter.opts, *parameter.secondary_opts]
            for flag in [arguments.index(parameter)] if parameter in arguments else flags:
                found[f"{name} {flag}"] = {
                    "values": 0 if getattr(parameter, "is_flag", False) else parameter.nargs,
                    "repeats": parameter.multiple,
                    "required": parameter.required,
                    "choices": list(getattr(parameter.type, "choices", [])),
                }
    return found
