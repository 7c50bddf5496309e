"""The model forge's objects in Gitea's JSON. Each has the fields that Onceward reads, and no others."""

import time
from functools import lru_cache

from onceward.providers.gitea.model import Native
from onceward.testing.forge import URL, USERS, Event, Issue, Pull, Repository

_USERS = {login: {"id": id, "login": login} for id, login in enumerate(USERS, 1)}


def user(login: str) -> Native:
    return _USERS[login]


def label(home: Repository, name: str) -> Native:
    return {"id": home.labels.index(name) + 1, "name": name}


def repository(home: Repository) -> Native:
    return {
        "id": home.id,
        "full_name": home.name,
        "default_branch": "main",
        "archived": home.archived,
        "permissions": {"push": True, "pull": True},
        "ssh_url": f"git@{URL.removeprefix('https://')}:{home.name}.git",
        "html_url": f"{URL}/{home.name}",
        "has_pull_requests": True,
    }


def issue(home: Repository, of: Issue) -> Native:
    return _topic(home, of) | {"repository": {"id": home.id, "full_name": home.name}}


def pull(home: Repository, of: Pull, *, listed: bool = False) -> Native:
    """Read alone, even a closed one shows the tip of its branch."""
    head = of.head_commit if listed else home.branches[of.head]
    nobody: list[Native] | None = None if listed else []
    repo = {"repo_id": home.id, "repo": {"id": home.id, "full_name": home.name}}
    return _topic(home, of) | {
        "draft": of.title.upper().startswith(("WIP:", "[WIP]")),
        "merged": of.merge_commit is not None,
        "head": {"label": of.head, "ref": of.head, "sha": head, **repo},
        "base": {"label": of.base, "ref": of.base, "sha": home.branches[of.base], **repo},
        "merge_base": of.merge_base,
        "merge_commit_sha": of.merge_commit,
        "labels": [label(home, name) for name in of.labels],
        "assignees": [user(login) for login in of.assignees] or nobody,
        "requested_reviewers": [user(login) for login in of.reviewers] or nobody,
    }


def comment(home: Repository, of: Event) -> Native:
    page = _page(home, of.on)
    return _written(of) | {
        "html_url": f"{page}#issuecomment-{of.id}",
        "pull_request_url": page if isinstance(of.on, Pull) else "",
    }


def event(home: Repository, of: Event) -> Native:
    """A reference holds live copies of where it comes from."""
    return _written(of) | {
        "type": of.type,
        "ref_action": of.ref_action,
        "ref_issue": of.ref_issue and issue(home, of.ref_issue),
        "ref_comment": of.ref_comment and comment(home, of.ref_comment),
    }


def _topic(home: Repository, of: Issue) -> Native:
    return _written(of) | {
        "number": of.number,
        "title": of.title,
        "state": of.state,
        "is_locked": False,
        "html_url": _page(home, of),
        "labels": [],
        "assignees": None,
        "milestone": None,
        "closed_at": of.closed_at and _timestamp(int(of.closed_at)),
    }


def _written(of: Issue | Event) -> Native:
    return {
        "id": of.id,
        "user": user(of.user),
        "body": of.body,
        "created_at": _timestamp(int(of.created_at)),
        "updated_at": _timestamp(int(of.updated_at)),
    }


def _page(home: Repository, of: Issue) -> str:
    return f"{URL}/{home.name}/{'pulls' if isinstance(of, Pull) else 'issues'}/{of.number}"


@lru_cache(maxsize=1024)
def _timestamp(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
