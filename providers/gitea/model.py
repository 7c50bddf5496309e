"""The parts of Gitea's answers that we use. Unknown fields are ignored, because servers add them."""

from typing import Annotated, Any

import msgspec

Native = dict[str, Any]  # An answer as it came, for the one verifier that compares everything.


class Answered(msgspec.Struct, frozen=True):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # Bodies read back from the forge are the private payload's text.


class User(Answered, frozen=True):
    id: int
    login: str


class Server(Answered, frozen=True):
    version: str


class Permissions(Answered, frozen=True):
    push: bool
    pull: bool


class Parent(Answered, frozen=True):
    id: int


class Repository(Answered, frozen=True):
    id: int
    full_name: str
    default_branch: str
    archived: bool
    permissions: Permissions
    ssh_url: str
    html_url: str
    has_pull_requests: bool
    empty: bool = False
    parent: Parent | None = None  # What it is a fork of.


class Label(Answered, frozen=True):
    id: int
    name: str


class End(Answered, frozen=True):
    """One end of a pull request. `label` keeps the branch's name after the branch is deleted; `ref` does not."""

    label: str
    ref: str
    sha: str
    repo_id: int


class Pull(Answered, frozen=True):
    """In a list, `head.sha` is refs/pull/N/head, which stops when the pull request closes. Read alone, it is the
    branch's tip even then, and `requested_reviewers` also has whoever reviewed unasked.
    """

    id: int
    number: int
    user: User
    title: str
    body: str
    state: str
    draft: bool
    merged: bool
    is_locked: bool
    html_url: str
    head: End
    base: End
    merge_base: str
    merge_commit_sha: str | None
    labels: tuple[Label, ...] | None
    assignees: tuple[User, ...] | None
    requested_reviewers: tuple[User | None, ...] | None
    content_version: int | None = None


class Issue(Answered, frozen=True):
    id: int
    number: int
    title: str
    body: str


class Comment(Answered, frozen=True):
    id: int
    user: User
    body: str
    html_url: str


class GitObject(Answered, frozen=True):
    sha: Annotated[str, msgspec.Meta(pattern=r"\A([0-9a-f]{40}|[0-9a-f]{64})\Z")]


class Ref(Answered, frozen=True):
    ref: str
    object: GitObject


class ApiSettings(Answered, frozen=True):
    max_response_items: Annotated[int, msgspec.Meta(gt=0)]


class LfsObject(Answered, frozen=True):
    oid: str
    size: int
    error: Native | None = None


class LfsBatch(Answered, frozen=True):
    objects: tuple[LfsObject, ...]
