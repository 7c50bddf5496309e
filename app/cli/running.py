"""Commands that set Onceward up, serve it and look after its journal."""

import gc
from pathlib import Path
from typing import Any
lazy import contextlib
lazy import signal

import click

from onceward.cli import flags
from onceward.cli.console import Console
from onceward.cli.flags import command, given
from onceward.fsm.errors import UsageError
from onceward.terminal import visible
lazy from onceward.broker import server
lazy from onceward.cli.session import call, until_signalled
lazy from onceward.cli.words import count
lazy from onceward.demo.stage import set_up
lazy from onceward.demo.story import Story
lazy from onceward.diagrams import write
lazy from onceward.settings import Settings

SERVER_ALLOCATIONS_PER_COLLECTION = 2000  # A server needs short pauses more than a quick start.
_CHECK_COLORS = {"ok": "green", "warning": "yellow", "failed": "red"}


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise ValueError("Write it as HOST:PORT, such as 127.0.0.1:8377.")
    return host.removeprefix("[").removesuffix("]"), int(port)


@command("serve", "serve", "serve --listen 127.0.0.1:9000 --public-url https://onceward.example.com")
@click.option("--listen", type=_address, default="127.0.0.1:8377", show_default=True, metavar="HOST:PORT")
@click.option("--public-url", metavar="URL", help="The address that people use, if a proxy stands in front.")
def serve(console: Console, listen: tuple[str, int], public_url: str | None) -> int:
    """Run the broker and its approval page.

    It alone holds the forge's token and the journal. On SIGTERM it finishes what is in flight, then stops.
    """

    def announce(url: str) -> None:
        console.answer({"url": url}, [f"The broker is ready at {visible(url)}"])

    gc.set_threshold(SERVER_ALLOCATIONS_PER_COLLECTION)
    until_signalled(server.serve(Settings.load(), *listen, public_url=public_url, on_ready=announce))
    return 0


@command("grant", "grant agent-1 --role worker --repo 'acme/*' --branches 'agent/*'", "grant ada --role approver")
@click.argument("name")
@click.option("--role", required=True, type=click.Choice(["worker", "approver", "runner"]), help="What it may do.")
@click.option("--repo", "repos", multiple=True, metavar="GLOB", help="Only these repositories. Repeatable.")
@click.option("--branches", multiple=True, metavar="GLOB", help="Only these branches. Repeatable.")
@click.option("--kind", "kinds", multiple=True, metavar="KIND", help="Only this kind of operation. Repeatable.")
@click.option("--source", type=flags.number, metavar="N", help="Only work that is bound to this issue.")
@click.option("--days", type=float, metavar="DAYS", help="How long it lasts. Default: 30.")
def grant(console: Console, name: str, **terms: Any) -> int:
    """Let a worker, approver or runner use the broker.

    It prints the token for ONCEWARD_TOKEN, which is shown only this once.
    """
    token = call(lambda forge: forge.grant(name, **given(**terms)))
    console.answer({"token": token}, [token])
    return 0


@command("revoke", "revoke agent-1")
@click.argument("name")
def revoke(console: Console, name: str) -> int:
    """End a grant, and block what it has not yet sent."""
    call(lambda forge: forge.revoke(name))
    console.answer({"revoked": name}, [f"Revoked the grant of {visible(name)}."])
    return 0


@command("prune", "prune")
def prune(console: Console) -> int:
    """Delete private content past its retention. Receipts stay."""
    pruned = call(lambda forge: forge.prune())
    console.answer({"pruned": pruned}, [f"Deleted the private content of {count(pruned, 'operation')}."])
    return 0


@command("void-approvals", "void-approvals")
def void_approvals(console: Console) -> int:
    """Take back unspent approvals after restoring a journal.

    One that looks unspent in a backup may have been spent since.
    """
    voided = call(lambda forge: forge.void_approvals())
    console.answer({"voided": voided}, [f"Took back {count(voided, 'approval')}."])
    return 0


@command("mcp", "mcp")
def mcp(console: Console) -> int:
    """Offer this checkout's deliveries to an agent over MCP.

    It speaks the protocol on standard input and output. No tool approves.
    """
    try:
        from onceward import mcp_server
    except ModuleNotFoundError as error:
        if error.name != "mcp":
            raise
        raise UsageError("extra_missing", "The MCP server needs an extra. Run `pip install 'onceward[mcp]'`.") from None
    gc.set_threshold(SERVER_ALLOCATIONS_PER_COLLECTION)
    until_signalled(mcp_server.serve(Path.cwd()))
    return 0


@command("doctor", "doctor", "doctor --remote upstream --json")
@flags.repository
def doctor(console: Console, repo: str | None, remote: str | None) -> int:
    """Check the settings, journal, checkout, forge and token."""
    checks, screen, lines = call(lambda forge: forge.doctor(repo=repo, remote=remote)), console.out, []
    for check in checks:
        label = screen.style(f"{check.status:8}", _CHECK_COLORS[check.status]) + f"{visible(check.name):14} "
        lines += screen.hanging(label, check.message)
        lines += screen.hanging(" " * 23, check.remedy) if check.remedy else []
    console.answer({"checks": checks}, lines)
    return 3 if any(check.status == "failed" for check in checks) else 0


@command("diagrams", "diagrams --output docs/machines")
@click.option("--output", "-o", type=click.Path(path_type=Path), default="diagrams", show_default=True, metavar="DIR")
def diagrams(console: Console, output: Path) -> int:
    """Draw each state machine from the table that runs it."""
    files = [str(each) for each in write(output)]
    console.answer({"files": files}, map(visible, files))
    return 0


@command("demo", "demo", "demo --keep")
@click.option("--keep", is_flag=True, help="Then stay up, with a delivery to approve in the browser, until Ctrl-C.")
def demo(console: Console, keep: bool) -> int:
    """See it all work on a throwaway Gitea.

    It runs on loopback in a temporary folder, and uses none of your settings.
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # So that Gitea is stopped and the folder removed.
    screen = console.err if console.wants_json else console.out
    screen.lines(["Starting a throwaway Gitea on loopback, behind a proxy that counts writes...", ""])
    with set_up() as stage:
        story = Story(stage, screen)
        story.tell()
        if not keep:
            console.answer({"steps": story.steps}, ["To approve a delivery in the browser, run: onceward demo --keep"])
            return 0
        with story.with_a_broker() as entry, contextlib.suppress(KeyboardInterrupt):
            console.answer({"steps": story.steps, **entry}, [])
            while True:
                signal.pause()
    return 0


COMMANDS = (demo, doctor, serve, grant, revoke, mcp, prune, void_approvals, diagrams)
