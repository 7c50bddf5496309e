"""Quoted paths into the forge, relative to its instance URL."""

from urllib.parse import quote

from onceward.fsm.errors import Refusal

API = "/api/v1"


def api_path(*parts: str | int) -> str:
    return API + _quoted(*parts)


def repo_path(repo: str, *parts: str | int) -> str:
    """The API path of something in the repository `owner/name`. A slash in a part stays one, as in a branch's name."""
    return api_path("repos", repo, *parts)


def git_path(repo: str, *parts: str) -> str:
    return _quoted(f"{repo}.git", *parts)


def _quoted(*parts: str | int) -> str:
    path = "/".join(map(str, parts))
    # Servers and proxies collapse these segments, so the request would reach something else.
    if {"", ".", ".."} & set(path.split("/")):
        raise Refusal("not_found", f"Nothing on the forge can be named {path!r}. Check the name.", lasting=True)
    return "/" + quote(path, errors="surrogateescape")
