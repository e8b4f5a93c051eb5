"""The list of commands."""

import importlib
from typing import Annotated, Any

import typer

from steplog.read.suggest import UnknownNameError, suggestion
from steplog.records.version import __version__

# Each is the function of its name in this module of `cli`. Only the one that is run is imported.
COMMANDS = {
    "ls": "ls",
    "show": "show",
    "check": "check",
    "plot": "plot",
    "watch": "watch",
    "tail": "tail",
    "diff": "diff",
    "sweep": "sweep",
    "export": "export",
    "sync": "sync",
    "ui": "serve",
    "report": "serve",
}


def _version(asked: bool) -> None:
    if asked:
        print(f"steplog {__version__}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Say what happened in training runs: steplog's, and other tools' logs."""


def command_for(first: str | None) -> Any:
    """The command-line program, given its first argument."""
    if first is not None and not first.startswith("-") and first not in COMMANDS:
        raise UnknownNameError(f"there is no command {first!r}{suggestion(first, COMMANDS)}")
    settings = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings=settings)
    app.callback()(_top)
    for name in [first] if first in COMMANDS else COMMANDS:
        app.command(name)(getattr(importlib.import_module(f"steplog.cli.{COMMANDS[name]}"), name))
    return typer.main.get_command(app)
