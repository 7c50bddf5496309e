"""What the commands' declarations share."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from onceward.cli.console import Console, pass_console

type Function = Callable[..., Any]
type Decorator = Callable[[Function], Function]

NUMBER_MAX = 2**31 - 1
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def command(name: str, *examples: str) -> Callable[[Function], click.Command]:
    """A command that takes `--json`, is handed the `Console`, and returns its exit code."""

    def declare(function: Function) -> click.Command:
        epilog = "\n  onceward ".join(["\b\nExamples:", *examples])
        declared = click.command(name, epilog=epilog)(pass_console(function))
        return _json(declared)

    return declare


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def given(**values: Any) -> dict[str, Any]:
    """Leave out the flags that were not passed, so that the library's defaults are the only ones."""
    return {name: value for name, value in values.items() if value is not None}


def number(text: str) -> int:
    if not (text.removeprefix("#").isdecimal() and 0 < int(text.removeprefix("#")) <= NUMBER_MAX):
        raise ValueError(f"Give a whole number from 1 to {NUMBER_MAX}.")
    return int(text.removeprefix("#"))


def seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError("Give a number of seconds, 0 or more.")
    return float(text)


def time_limit(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError("Give a number of seconds above 0.")
    return float(text)


def moment(text: str) -> datetime:
    """A time without a zone is local."""
    try:
        if ago := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: float(ago[1])})
        return datetime.fromisoformat(text).astimezone()
    except ValueError, OverflowError:
        raise ValueError("Give a date or time such as 2026-01-31T09:00, or an age such as 30m, 2h or 7d.") from None


def _note_json(context: click.Context, _: click.Parameter, value: bool) -> None:
    if console := context.find_object(Console):
        console.wants_json = value


_json = click.option(
    "--json", is_flag=True, is_eager=True, expose_value=False, callback=_note_json, help="Print one JSON document."
)

repository = together(
    click.option("--repo", metavar="OWNER/NAME", help="The repository. Default: that of the Git remote."),
    click.option("--remote", metavar="NAME", help="The Git remote. Default: the one that the branch pushes to."),
)
branch = click.option("--branch", metavar="NAME", help="The branch. Default: the one that is checked out.")
allow = click.option(
    "--allow", multiple=True, metavar="CODE[:PATH]", help="Allow a finding that needs review. Repeatable."
)
patience = together(
    click.option("--timeout", type=time_limit, metavar="SECONDS", help="The limit on each request. Default: 30."),
    click.option("--settle", type=seconds, metavar="SECONDS", help="How long to look for a lost write. Default: 5."),
)
