"""Fetching objects and nothing else: no ref, tag or FETCH_HEAD of the user's changes."""

import pygit2

from onceward.providers.git.network import Callbacks, Endpoint, stand_in

_FETCHED = "refs/fetched/"


def fetch(repo: pygit2.Repository, endpoint: Endpoint, ref: str) -> dict[str, pygit2.Oid]:
    """Fetch `ref`, which may be a pattern. Returns the tips by their names on the forge."""
    with stand_in(repo, tips(repo, "refs/").values()) as scratch:
        try:
            endpoint.remote(scratch).fetch(
                [f"+{ref}:{_FETCHED}{ref}"], callbacks=Callbacks(endpoint), proxy=endpoint.proxy
            )
        except (pygit2.GitError, OSError, ValueError) as error:
            raise endpoint.refusal(error) from None
        return {name.removeprefix(_FETCHED): oid for name, oid in tips(scratch, _FETCHED).items()}


def tips(repo: pygit2.Repository, prefix: str) -> dict[str, pygit2.Oid]:
    found = ((ref.raw_name, ref.raw_target) for ref in repo.references.iterator())
    return {
        name.decode(errors="backslashreplace"): target
        for name, target in found
        if name.startswith(prefix.encode()) and isinstance(target, pygit2.Oid)
    }
