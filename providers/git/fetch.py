"""Fetching objects and nothing else: no ref, tag or FETCH_HEAD of the user's changes."""

from collections.abc import Iterable

import pygit2

from onceward.fsm.errors import Refusal
from onceward.providers.git.network import Callbacks, Endpoint, stand_in

_FETCHED = "refs/fetched/"
_UNSHALLOW = 2**31 - 1  # GIT_FETCH_DEPTH_UNSHALLOW


def fetch(repo: pygit2.Repository, endpoint: Endpoint, ref: str, *, unshallow: bool = False) -> dict[str, pygit2.Oid]:
    """Fetch `ref`, which may be a pattern. Returns the tips by their names on the forge."""

    def beyond(known: Iterable[pygit2.Oid]) -> dict[str, pygit2.Oid]:
        with stand_in(repo, known) as scratch:
            try:
                endpoint.remote(scratch).fetch(
                    [f"+{ref}:{_FETCHED}{ref}"],
                    callbacks=Callbacks(endpoint),
                    proxy=endpoint.proxy,
                    depth=_UNSHALLOW if unshallow else 0,
                )
            except (pygit2.GitError, OSError, ValueError) as error:
                raise endpoint.refusal(error) from None
            return {name.removeprefix(_FETCHED): oid for name, oid in tips(scratch, _FETCHED).items()}

    try:
        return beyond(tips(repo, "refs/").values())
    except Refusal as refusal:
        if "missing delta bases" not in refusal.message:
            raise
    # The forge sent changes to files that a partial clone lacks. libgit2 cannot ask for a pack without such changes,
    # except by claiming to have nothing.
    return beyond(())


def tips(repo: pygit2.Repository, prefix: str) -> dict[str, pygit2.Oid]:
    found = ((ref.raw_name, ref.raw_target) for ref in repo.references.iterator())
    return {
        name.decode(errors="backslashreplace"): target
        for name, target in found
        if name.startswith(prefix.encode()) and isinstance(target, pygit2.Oid)
    }
