"""The model forge's answers to HTTP requests and pushes. A contract suite holds them to real Gitea's."""

from collections.abc import Sequence
from urllib.parse import parse_qsl, unquote

import msgspec

from onceward.providers.gitea.model import Native
from onceward.providers.gitea.paths import API
from onceward.providers.ports import Response
from onceward.testing import shapes
from onceward.testing.forge import USERS, Event, Issue, ModelForge, Pull, Repository, Write

VERSION = "1.25.5"
OPENING_S = 0.3  # From Gitea's check for an open pull request to its insert. Two requests can both pass the check.
PAGE_ITEMS_DEFAULT = 30

_JSON = {"content-type": "application/json;charset=utf-8"}


class _Status(Exception):
    pass


def failure(status: int) -> Response:
    return Response(status, _JSON, b"" if status == 204 else b'{"message":"The model forge says no."}')


def read(forge: ModelForge, user: str, target: str) -> Response:
    path, _, query = target.partition("?")
    try:
        match _segments(path):
            case ["repos", owner, name, *rest]:
                return _read_in(forge, _repository(forge, f"{owner}/{name}"), rest, query)
            case ["user"]:
                return _json(shapes.user(user))
            case ["version"]:
                return _json({"version": VERSION})
            case ["notifications", "new"]:
                return _json({"new": 0})
            case ["settings", "api"]:
                return _json({"max_response_items": forge.page_items_max})
    except _Status as status:
        return failure(*status.args)
    raise NotImplementedError(f"The model forge does not serve GET {path}.")


def parse_write(method: str, path: str, body: bytes) -> Write:
    content = msgspec.json.decode(body)
    match method, *_segments(path):
        case "POST", "repos", owner, name, "pulls":
            return Write("pr", f"{owner}/{name}", content["head"], content)
        case "PATCH", "repos", owner, name, "pulls", number:
            return Write("pr-body", f"{owner}/{name}", int(number), content)
        case "POST", "repos", owner, name, "issues", number, "comments":
            return Write("comment", f"{owner}/{name}", int(number), content)
        case "PATCH", "repos", owner, name, "issues", "comments", id:
            return Write("correction", f"{owner}/{name}", int(id), content)
    raise NotImplementedError(f"The model forge does not serve {method} {path}.")


async def apply(forge: ModelForge, user: str, write: Write) -> Response:
    """No precondition is checked, except the old commit of a push."""
    try:
        home = _repository(forge, write.repository)
        _require(not home.archived or write.kind == "pr-body", 403 if write.kind == "push" else 423)
        if write.kind == "push":
            return _push(home, user, str(write.place), **write.content)
        if write.kind == "pr":
            return await _open_pull(forge, home, user, write.content)
        body, number = write.content["body"], int(write.place)
        if write.kind == "pr-body":
            home.edit(pull := _pull(home, number), body)
            return _json(shapes.pull(home, pull), 201)
        _require(body, 422)
        if write.kind == "comment":
            return _json(shapes.comment(home, home.comment(_issue(home, number, 500), body, user=user)), 201)
        home.edit(comment := _comment(home, number), body)
        return _json(shapes.comment(home, comment))
    except _Status as status:
        return failure(*status.args)


def _push(home: Repository, user: str, branch: str, old: str | None, commit: str) -> Response:
    _require(home.branches.get(branch) == old, 409)
    _require(branch not in home.protected, 403)
    home.push(branch, commit, user=user)
    return _json(None)


async def _open_pull(forge: ModelForge, home: Repository, user: str, asked: Native) -> Response:
    head, base = asked["head"], asked["base"]
    reviewers, assignees = tuple(asked.get("reviewers", ())), tuple(asked.get("assignees", ()))
    _require(head in home.branches and base in home.branches and set(reviewers) <= set(USERS), 404)
    _require(head != base and set(assignees) <= set(USERS), 422)
    _require(all(pull.base != base for pull in home.open_pulls(head)), 409)
    await forge.clock.sleep(OPENING_S)
    pull = home.open_pull(head, base, title=asked["title"].strip(), body=asked.get("body", ""), user=user)
    pull.labels = tuple(name for id, name in enumerate(home.labels, 1) if id in asked.get("labels", ()))
    pull.reviewers, pull.assignees = reviewers, assignees
    return _json(shapes.pull(home, pull), 201)


def _read_in(forge: ModelForge, home: Repository, path: list[str], query: str) -> Response:
    match path:
        case []:
            return _json(shapes.repository(home))
        case ["git", *ref]:
            return _refs(home, "/".join(ref))
        case ["pulls"]:
            asked = dict(parse_qsl(query))
            pulls = [pull for pull in home.pulls if asked.get("state", "open") in (pull.state, "all")]
            if asked.get("sort") == "recentupdate":
                pulls.sort(key=lambda pull: int(pull.updated_at))
            ordered = pulls if asked.get("sort") == "oldest" else pulls[::-1]
            return _page(forge, [shapes.pull(home, pull, listed=True) for pull in ordered], asked)
        case ["pulls", number]:
            return _json(shapes.pull(home, _pull(home, int(number))))
        case ["pulls", number, "reviews"]:
            _pull(home, int(number))
            return _list([], 0)
        case ["issues", "comments", id]:
            return _json(shapes.comment(home, _comment(home, int(id))))
        case ["issues", number]:
            return _json(shapes.issue(home, _issue(home, int(number), 404)))
        case ["issues", number, "comments"]:
            comments = _issue(home, int(number), 500).comments
            return _list([shapes.comment(home, each) for each in comments], len(comments))
        case ["issues", number, "timeline"]:
            events = _issue(home, int(number), 500).timeline
            return _list([shapes.event(home, each) for each in events] or None, len(events))
        case ["labels"]:
            return _page(forge, [shapes.label(home, name) for name in sorted(home.labels)], dict(parse_qsl(query)))
        case ["assignees" | "reviewers"]:
            return _json([shapes.user(login) for login in USERS])
        case ["teams"]:
            return failure(405)  # Its owner is no organisation.
    raise NotImplementedError(f"The model forge does not serve GET {'/'.join(path)} in a repository.")


def _refs(home: Repository, prefix: str) -> Response:
    refs = {f"refs/heads/{branch}": commit for branch, commit in home.branches.items()}
    refs |= {f"refs/pull/{pull.number}/head": pull.head_commit for pull in home.pulls}
    found = [{"ref": ref, "object": {"sha": sha}} for ref, sha in sorted(refs.items()) if ref.startswith(prefix)]
    _require(found, 404)
    return _json(found)


def _repository(forge: ModelForge, name: str) -> Repository:
    home = forge.repositories.get(name.lower())
    if home is None:
        raise _Status(404)
    home.catch_up()
    return home


def _issue(home: Repository, number: int, missing_status: int) -> Issue:
    _require(number in home.issues, missing_status)
    return home.issues[number]


def _pull(home: Repository, number: int) -> Pull:
    if isinstance(pull := home.issues.get(number), Pull):
        return pull
    raise _Status(404)


def _comment(home: Repository, id: int) -> Event:
    for event in home.events():
        if event.id == id:
            _require(event.type == "comment", 204)
            return event
    raise _Status(404)


def _require(holds: object, status: int) -> None:
    if not holds:
        raise _Status(status)


def _segments(path: str) -> list[str]:
    return unquote(path).removeprefix(API).split("/")[1:]


def _page(forge: ModelForge, items: Sequence[Native], asked: dict[str, str]) -> Response:
    size = min(int(asked.get("limit", PAGE_ITEMS_DEFAULT)), forge.page_items_max)
    start = (int(asked.get("page", 1)) - 1) * size
    return _list(items[start : start + size], len(items))


def _list(items: Sequence[Native] | None, total: int) -> Response:
    return Response(200, _JSON | {"x-total-count": str(total)}, msgspec.json.encode(items))


def _json(value: object, status: int = 200) -> Response:
    return Response(status, _JSON, msgspec.json.encode(value))
