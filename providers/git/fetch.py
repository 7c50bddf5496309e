"""Fetching objects and nothing else.

libgit2's fetch also follows tags and rewrites FETCH_HEAD and the list of shallow commits. So it runs in a throwaway
repository that shares only the object folder with the real one.
"""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pygit2

from onceward.providers.git.network import Callbacks, Endpoint
from onceward.providers.git.store import common_folder, opened

_FETCHED = "refs/fetched/"


def fetch(repo: pygit2.Repository, endpoint: Endpoint, ref: str) -> dict[str, pygit2.Oid]:
    """Fetch `ref`, which may be a pattern. Returns the tips by their names on the forge."""
    with _stand_in(repo) as scratch:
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


@contextlib.contextmanager
def _stand_in(repo: pygit2.Repository) -> Iterator[pygit2.Repository]:
    real = common_folder(repo)
    with tempfile.TemporaryDirectory(prefix="onceward-") as name:
        folder = Path(name)
        (folder / "refs").mkdir()
        (folder / "objects").symlink_to(real / "objects")
        (folder / "HEAD").write_text("ref: refs/heads/none\n")
        (folder / "config").write_text("[core]\nbare = true\n")
        # These tell the forge what is here already, so that it sends only the rest.
        known = sorted({str(oid) for oid in tips(repo, "refs/").values() if oid in repo.odb})
        (folder / "packed-refs").write_text("".join(f"{oid} refs/known/{oid}\n" for oid in known))
        if repo.is_shallow:
            shutil.copy(real / "shallow", folder)
        with opened(folder) as scratch:
            yield scratch
