"""Where Git LFS keeps a repository's objects, if it was told."""

import re

import pygit2

from onceward.providers.git.history import load_commit
from onceward.providers.git.store import setting

_CONFIG_BYTES_MAX = 65_536
# Not libgit2's parser, which would follow a worker's `include` to the broker's files.
_URL = re.compile(r'^[ \t]*(?:lfs)?(?:push)?url[ \t]*=[ \t]*"?([^\s"]+)', re.IGNORECASE | re.MULTILINE)


def named_server(repo: pygit2.Repository, commit: str, remote: str | None) -> str | None:
    """As in Git LFS, the checkout's configuration comes before the commit's `.lfsconfig`."""
    keys = ("lfs.pushurl", "lfs.url", f"remote.{remote}.lfspushurl", f"remote.{remote}.lfsurl") if remote else ()
    if configured := next(filter(None, (setting(repo, key) for key in keys)), None):
        return configured
    tree = load_commit(repo, commit).tree
    file = repo.get(tree[".lfsconfig"].id) if ".lfsconfig" in tree else None
    if not isinstance(file, pygit2.Blob):
        return None
    found = _URL.search(file.data[:_CONFIG_BYTES_MAX].decode(errors="replace"))
    return found[1] if found else None
