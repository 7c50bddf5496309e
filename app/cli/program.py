"""The `onceward` command, and how each way of ending becomes an exit code."""

import contextlib
import itertools
import os
from collections.abc import Sequence
lazy import traceback

import click

from onceward.cli import deciding, looking, proving, running, writing
from onceward.cli.console import Console
from onceward.fsm.errors import OncewardError

SECTIONS: dict[str, Sequence[click.Command]] = {
    "Write to the forge": writing.COMMANDS,
    "Decide and recover": deciding.COMMANDS,
    "Look": looking.COMMANDS,
    "Prove": proving.COMMANDS,
    "Set up and run": running.COMMANDS,
}

EXIT_CODES = {"outcome_unrecorded": 5, "demo_failed": 1}  # Any other error is bad usage or input.

EPILOG = """\b
Examples:
  onceward demo
  onceward deliver --title "Fix the parser" --body-file pr.md

\b
Exit codes:
  0 verified or unchanged   2 bad usage or input   4 awaiting approval
  1 a fault in Onceward     3 blocked or denied    5 partial: attempt spent

\b
Shell completion, in ~/.bashrc (or with zsh_source in ~/.zshrc):
  eval "$(_ONCEWARD_COMPLETE=bash_source onceward)"
"""


class _Sections(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:14}", each.get_short_help_str(100)) for each in commands])


@click.group(
    "onceward",
    cls=_Sections,
    commands=[command for commands in SECTIONS.values() for command in commands],
    epilog=EPILOG,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="onceward", message="%(prog)s %(version)s")
def program() -> None:
    """Deliver work to Gitea. Each write is approved for its exact content, sent at most once, and verified.

    Set GITEA_INSTANCE_URL and GITEA_TOKEN, or ONCEWARD_URL and ONCEWARD_TOKEN to use a broker.
    """


def run(argv: Sequence[str]) -> int:
    # A command line that does not parse must still be answered in the form that it asks for.
    console = Console(wants_json="--json" in itertools.takewhile("--".__ne__, argv))
    try:
        return int(program.main(argv, "onceward", standalone_mode=False, obj=console) or 0)
    except SystemExit as leaving:  # Shell completion, or help whose reader has gone.
        return int(leaving.code or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        console.err.lines([error.format_message()])
        return 2
    except (Exception, KeyboardInterrupt) as error:
        exit_code, code, message = _explain(error)
        with contextlib.suppress(OSError):
            console.fail(code, message)
        if exit_code == 1 and os.environ.get("ONCEWARD_DEBUG"):
            console.err.write("".join(traceback.format_tb(error.__traceback__)))
        return exit_code


def _explain(error: BaseException) -> tuple[int, str, str]:
    match error:
        case OncewardError():
            return EXIT_CODES.get(error.code, 2), error.code, error.message
        case click.UsageError():
            command = error.ctx.command_path if error.ctx else "onceward"
            return 2, "usage", f"{' '.join(error.format_message().split())} See `{command} --help`."
        case click.Abort() | KeyboardInterrupt():
            return 130, "interrupted", "Interrupted. `onceward list` shows whatever was recorded."
    # An exception's own text could hold a token or private content. The system's words for an errno cannot.
    cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else type(error).__name__
    message = f"Onceward failed ({cause}). See `onceward list` for what was recorded; ONCEWARD_DEBUG=1 shows where."
    return 1, "internal", message
