"""`onceward mcp`: the library as tools for an agent. They propose and watch, and none approves."""

import asyncio
import importlib.metadata
import inspect
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from msgspec import Meta

from onceward.fsm.errors import OncewardError, UsageError
from onceward.fsm.states import State
from onceward.fsm.values import Private
from onceward.library import Onceward
from onceward.operations.request import checked
from onceward.results import Result

WAIT_S_MAX = 600
LAST_WORK_S = 2.0

INSTRUCTIONS = """\
Onceward delivers your committed work to Gitea. Use it instead of `git push`, `tea` or the forge's API.
Commit, then call `deliver`. A person or a standing rule approves each write: you cannot, so do not try to.
Repeating a call is always safe. Nothing is sent twice."""

Id = Annotated[str, Meta(description="The id of any operation of the delivery.")]
Pull = Annotated[int | None, Meta(description="The pull request's number. By default, the branch's open one.")]
Note = Annotated[str | None, Meta(description="Markdown for the reviewer: what changed, and what to look at.")]
Status = Annotated[str | None, Meta(description="The handoff's status. By default, ready-for-review.")]
Correlation = Annotated[str | None, Meta(description="Names the handoff comment. By default, one per head commit.")]


class Call(Private, frozen=True, kw_only=True):
    """A tool: its docstring describes it, and its fields are the arguments of the library's method."""

    method: ClassVar[str]
    hints: ClassVar[types.ToolAnnotations]


def _hints(title: str, *, reads_only: bool = False, destroys: bool = False) -> types.ToolAnnotations:
    return types.ToolAnnotations(
        title=title, read_only_hint=reads_only, destructive_hint=destroys, idempotent_hint=True, open_world_hint=True
    )


class Proposal(Call, frozen=True, kw_only=True):
    branch: Annotated[str | None, Meta(description="By default, the branch that is checked out.")] = None
    repo: Annotated[str | None, Meta(description="OWNER/NAME of the pull request, if not the remote's.")] = None
    remote: Annotated[str | None, Meta(description="The Git remote, if not the branch's own.")] = None
    source: Annotated[int | None, Meta(description="The number of the issue that this work is for.")] = None
    key: Annotated[str | None, Meta(description="An idempotency key: a repeat with it gives the same operations.")] = (
        None
    )
    dry_run: Annotated[bool, Meta(description="Only check it. Nothing is recorded or sent.")] = False


class Push(Proposal, frozen=True, kw_only=True):
    """Propose to push the branch's commit, with no pull request. Only committed work travels."""

    method, hints = "push", _hints("Push a branch", destroys=True)
    force_with_lease: Annotated[
        str | None,
        Meta(description='After a rebase: "ours" overwrites only what Onceward last pushed. Or name that commit.'),
    ] = None
    new_pr: Annotated[bool, Meta(description="Go on although the branch's pull request is merged or closed.")] = False


class Deliver(Push, frozen=True, kw_only=True):
    """Propose to push the branch and open its pull request. Commit first: only committed work travels.

    If the pull request is already open, this is a rework: it pushes, updates the description and posts a handoff
    comment. A newer delivery of a branch replaces one that still waits. This is the usual way to hand work over.
    """

    method, hints = "deliver", _hints("Deliver work", destroys=True)
    title: Annotated[str, Meta(description="The pull request's title. A rework keeps the existing one.")]
    body: Annotated[str, Meta(description="The pull request's whole description, in Markdown.")]
    note: Note = None
    status: Status = None
    correlation: Correlation = None
    no_comment: Annotated[bool, Meta(description="On a rework, post no handoff. The note goes into the body.")] = False
    overwrite: Annotated[bool, Meta(description="Ask to discard a person's edit of the description.")] = False
    base: Annotated[str | None, Meta(description="The branch to merge into. By default, the forge's default.")] = None
    draft: Annotated[bool, Meta(description="Open it as a draft.")] = False
    labels: Annotated[tuple[str, ...], Meta(description="Names of existing labels.")] = ()
    reviewers: Annotated[tuple[str, ...], Meta(description="Logins to ask for a review.")] = ()


class Comment(Proposal, frozen=True, kw_only=True):
    """Propose a handoff comment on an open pull request. To post a second for one commit, give a new correlation."""

    method, hints = "comment", _hints("Post a handoff comment")
    pr: Pull = None
    note: Note = None
    status: Status = None
    correlation: Correlation = None


class Correct(Proposal, frozen=True, kw_only=True):
    """Propose to edit a handoff comment that Onceward posted: reword its note, rename labels or unlink its source.

    A person must approve it. Gitea cannot edit atomically, so it is blocked unless you ask for accept_ordinary_patch.
    """

    method, hints = "correct", _hints("Propose a correction", destroys=True)
    pr: Pull = None
    correlation: Correlation = None
    note: Annotated[str | None, Meta(description="The new note, with the same references and mentions.")] = None
    relabel: Annotated[dict[str, str], Meta(description="Up to three labels, old name to new.")] = {}  # noqa: RUF012
    unlink_source: Annotated[bool, Meta(description="Write the source issue in backticks.")] = False
    accept_ordinary_patch: Annotated[bool, Meta(description="Ask the approver to accept a plain edit.")] = False
    profile: Annotated[str, Meta(description="Keep strict, unless a result names the profile to ask for.")] = "strict"


class Wait(Call, frozen=True, kw_only=True):
    """Wait until a delivery has an outcome or the time is up, and give its status. Call it again to wait on."""

    # Through a broker that was restarted, waiting takes up an approved delivery again.
    method, hints = "wait", _hints("Wait for a delivery")
    id: Id
    timeout: Annotated[float, Meta(ge=0, le=WAIT_S_MAX, description="In seconds.")] = 45.0


class GetStatus(Call, frozen=True, kw_only=True):
    """Give a delivery's status now: each operation's state, the reason if it stopped, and the next step."""

    method, hints = "status", _hints("See a delivery's status", reads_only=True)
    id: Id


TOOLS: dict[str, type[Call]] = {each.method: each for each in (Deliver, Push, Comment, Correct, Wait, GetStatus)}

_OUTPUT = {
    "type": "object",
    "properties": {
        "ok": {"type": "boolean", "description": "Everything is on the forge and verified, or the dry run is clean."},
        "next_step": {"type": "string", "description": "What you should do now."},
        "operations": {"type": "array", "items": {"type": "object"}, "description": "Public records, in order."},
    },
    "required": ["ok", "next_step", "operations"],
}


async def serve(path: str | Path) -> None:
    """Answer on standard input and output until the client hangs up."""
    async with Onceward(path=path) as forge:
        server = build(forge)

        async def run() -> None:
            async with stdio_server() as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())

        running = asyncio.create_task(run())
        try:
            await asyncio.shield(running)
        finally:
            running.cancel()
            await asyncio.wait([running], timeout=LAST_WORK_S)  # Its read of standard input cannot be cancelled.


def build(forge: Onceward) -> Server[Any]:
    async def list_tools(_: ServerRequestContext[Any], __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(tool) for tool in TOOLS.values()])

    async def call_tool(_: ServerRequestContext[Any], asked: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if asked.name not in TOOLS:
                raise UsageError("tool_unknown", f"The tools are {', '.join(TOOLS)}. None of them approves.")
            call = checked(asked.arguments or {}, TOOLS[asked.name])
            # The SDK cancels again at every await, which would keep a write from recording what became of it.
            work = asyncio.create_task(getattr(forge, call.method)(**msgspec.structs.asdict(call)))
            try:
                result: Result = await asyncio.shield(work)
            finally:
                work.cancel()
        except OncewardError as error:
            return _answer({"error": {"code": error.code, "message": error.message}}, is_error=True)
        return _answer({"ok": result.ok, "next_step": next_step(result), **msgspec.to_builtins(result.public())})

    version = importlib.metadata.version("onceward")
    return Server(
        "onceward", version=version, instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )


def next_step(result: Result) -> str:
    """For the agent. An operation's own `next` is a command for a person."""
    last = result.operations[-1]
    if result.exit_code == 3:
        stopped = next((each for each in result.operations if each.state is State.DENIED), last)
        return f"It is {stopped.state}: {stopped.message} Mend that, then call the tool again."
    if result.dry_run:
        return "It can be submitted. Call the tool again without dry_run."
    if result.ok:
        return "Done. Nothing more is needed."
    if last.state is State.PARTIAL:
        advice = " Do not send it another way. Repeat the call, which only looks. If nothing changes, tell your user."
        return f"{last.message}{'' if last.final else advice}"
    if waiting := next((each for each in result.operations if each.state is State.AWAITING_APPROVAL), None):
        how = " ".join(result.notices) or f"They run `onceward approve {waiting.id}`."
        return f"A person must approve it, so tell your user. {how} Then call wait with id {waiting.id}."
    return f"It is under way. Call wait with id {last.id}."


def _describe(tool: type[Call]) -> types.Tool:
    schema = msgspec.json.schema_components([tool])[1][tool.__name__]
    arguments = {name: value for name, value in schema.items() if name not in ("title", "description")}
    return types.Tool(
        name=tool.method,
        title=tool.hints.title,
        description=inspect.getdoc(tool),
        input_schema=arguments,
        output_schema=_OUTPUT,
        annotations=tool.hints,
    )


def _answer(document: dict[str, Any], *, is_error: bool = False) -> types.CallToolResult:
    text = msgspec.json.encode(document).decode()
    structured = None if is_error else msgspec.json.decode(text)
    return types.CallToolResult(
        content=[types.TextContent(text=text)], structured_content=structured, is_error=is_error
    )
