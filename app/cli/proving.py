"""Commands that make and check evidence."""

import os
from pathlib import Path
from typing import Any
lazy import tempfile

import click

from onceward.cli import flags
from onceward.cli.console import Console
from onceward.cli.flags import command, given
from onceward.fsm.errors import UsageError
from onceward.terminal import Stream, visible
lazy from onceward import bundles
lazy from onceward.cli import words
lazy from onceward.cli.session import call


@command("run", "evidence run unit -- pytest -q", "evidence run lint --operation ID --timeout 300 -- make lint")
@click.argument("name")
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--operation", metavar="ID", help="Run on the commit of this waiting operation, not the checkout's.")
@click.option("--timeout", type=flags.time_limit, metavar="SECONDS", help="Stop the command after this long.")
@click.option("--env", multiple=True, metavar="NAME", help="Pass this variable on to the command too. Repeatable.")
@flags.repository
@flags.branch
def run(console: Console, name: str, argv: tuple[str, ...], **options: Any) -> int:
    """Run a command in a clean export of the commit, and record the result.

    A run that passed satisfies --require-evidence NAME for that commit. This is no sandbox.
    """
    output = Stream(console.err if console.wants_json else console.out)
    try:
        record = call(lambda forge: forge.evidence_run(name, argv, on_output=output.write, **given(**options)))
    finally:
        output.flush()
    failure = "ran out of time" if record.timed_out else f"failed with exit code {record.exit_code}"
    verdict = f"Evidence {name} {'passed' if record.passed else failure} on {record.commit}."
    console.answer({"evidence": record}, [visible(verdict), *words.notes(console.out, record.notices)])
    return 0 if record.passed else 3


evidence = click.Group(
    "evidence",
    [run],
    help="Record that a command passed on exactly this commit.",
    epilog="\b\nExamples:\n  onceward evidence run unit -- pytest -q",
)


@command("export", "export ID --output delivery.json")
@click.argument("id")
@click.option("--output", "-o", required=True, type=click.Path(path_type=Path), help="The file to write.")
def export(console: Console, id: str, output: Path) -> int:
    """Write a bundle of receipts, snapshots and evidence.

    ID names a delivery, or a commit for its evidence alone. The bundle holds the content that was sent,
    so only you may read the file. It holds no credential.
    """
    bundle = call(lambda forge: forge.export(id))
    _write_privately(output, bundle)
    console.answer({"output": str(output), "size_bytes": len(bundle)}, [f"Wrote {visible(str(output))}."])
    return 0


@command("replay", "replay delivery.json")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
def replay(console: Console, file: Path) -> int:
    """Check a bundle's chain and verify it again, offline."""
    replayed = bundles.replay(file)
    lines = [line for problem in replayed.problems for line in console.out.hanging("Problem: ", problem)]
    lines += words.table(console.out, replayed.operations) if replayed.operations else []
    runs = [("evidence", f"{each.name} {'passed' if each.passed else 'failed'}") for each in replayed.evidence]
    lines += words.fields(console.out, [*runs, ("sha256", replayed.sha256)])
    lines += words.notes(console.out, replayed.notices)
    sound = f"The bundle is sound. {words.count(len(replayed.verifiers_run), 'verifier')} ran again and agreed."
    console.answer(replayed, [*lines, sound if replayed.ok else "The bundle fails replay."])
    return 0 if replayed.ok else 5


def _write_privately(path: Path, content: bytes) -> None:
    """The file appears whole or not at all."""
    if str(path) == "-" or (path.exists() and not path.is_file()):  # A rename would replace a pipe, not write to it.
        raise UsageError("file_unwritable", f"{path} is not a regular file. Name another with --output.")
    try:
        with tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".onceward-") as folder:
            draft = Path(folder, "bundle")
            draft.touch(mode=0o600)
            with draft.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(path.resolve())
    except OSError as error:
        message = f"{path} cannot be written: {error.strerror}. Name another file with --output."
        raise UsageError("file_unwritable", message) from None


COMMANDS = (evidence, export, replay)
