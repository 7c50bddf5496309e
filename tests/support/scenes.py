"""One ready-to-send operation of each kind, so that one test can run on all five machines."""

import dataclasses

KINDS = ("push", "pr", "pr-body", "comment", "correction")
GRANTED = ["ordinary-patch"]  # What the approver of a correction must name.


@dataclasses.dataclass
class Scene:
    """`method` and `arguments` are for the library, `argv` for the CLI. `request` is the write as the proxy sees it."""

    project: object
    method: str
    arguments: dict
    argv: list
    request: tuple
    landed: object  # How many times the forge shows the write.

    async def run(self, forge, **options):
        """Submit it, approved unless `yes=False`, and return the one operation."""
        result = await getattr(forge, self.method)(**{**self.arguments, "yes": True, **options})
        (operation,) = result.operations
        return operation

    def fail(self, fault):
        self.project.front.break_next(*self.request, fault)

    def sent(self):
        return len(self.project.front.writes())


async def prepare(kind, project, forge):
    """Bring the forge to where the operation can be sent, and forget the writes that this took."""
    commit = project.commit()
    if kind != "push":
        project.push_as("bot", "work")
    if kind not in ("push", "pr"):
        project.open_pull(body="A person's text.")
    if kind == "correction":
        assert (await forge.comment(note="Old words.", correlation="c-1", yes=True)).ok
    project.front.log.clear()

    def comments_with(text):
        return sum(text in comment["body"] for comment in project.comments(1))

    scenes = {
        "push": ("push", {}, "", ("POST", "git-receive-pack"), lambda: int(project.tip("work") == commit)),
        "pr": (
            "pr",
            {"title": "Title", "body": "Words."},
            "--title Title --body Words.",
            ("POST", "/pulls"),
            lambda: len(project.pulls()),
        ),
        "pr-body": (
            "pr_body",
            {"pr": 1, "body": "Words."},
            "--pr 1 --body Words.",
            ("PATCH", "/pulls/1"),
            lambda: project.pulls()[0]["body"].count("Words."),
        ),
        "comment": (
            "comment",
            {"pr": 1, "note": "Words."},
            "--pr 1 --note Words.",
            ("POST", "/comments"),
            lambda: comments_with("Words."),
        ),
        "correction": (
            "correct",
            {"pr": 1, "correlation": "c-1", "note": "Words.", "accept_ordinary_patch": True},
            "--pr 1 --correlation c-1 --note Words. --accept-ordinary-patch",
            ("PATCH", ""),
            lambda: comments_with("Words."),
        ),
    }
    method, arguments, flags, request, landed = scenes[kind]
    return Scene(project, method, arguments, [method.replace("_", "-"), *flags.split()], request, landed)


def states(result):
    return [(operation.kind, operation.state.value) for operation in result.operations]


FIRST = [("push", "verified"), ("pr", "verified")]
REWORK = [("push", "verified"), ("pr-body", "verified"), ("comment", "verified")]


async def deliver(forge, **changes):
    return await forge.deliver(**{"title": "Title", "body": "Body.", "yes": True} | changes)


def is_unchanged(result):
    return {operation.state for operation in result.operations} == {"unchanged"}


def blocked(result, reason):
    """Assert that the command ended blocked for this reason with nothing sent, and return the message."""
    last = result.operations[-1]
    assert (result.exit_code, last.reason) == (3, reason), last.message
    assert not any(operation.attempts for operation in result.operations)
    return last.message


def codes(result, severity):
    return {each.code for operation in result.operations for each in operation.findings if each.severity == severity}
