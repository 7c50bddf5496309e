"""What a forge is known to do, decided from the version that it reports."""

import re

from onceward.fsm.errors import Refusal
from onceward.fsm.values import Record
from onceward.providers.gitea.model import Server

GITEA_TESTED = (1, 25)

_VERSION = re.compile(r"v?(\d{1,4})\.(\d{1,4})\.\d{1,4}([-+][\w.+-]{1,64})?", re.ASCII)


class Capabilities(Record, frozen=True):
    provider: str
    version: str
    comment_cas: bool  # Whether an edit of a comment can be made conditional on what it holds.
    whole_timelines: bool = False  # Whether a timeline that is asked for without a page is known to come whole.


def capabilities(server: Server) -> Capabilities:
    needed = "Gitea {}.{} or later".format(*GITEA_TESTED)
    parsed = _VERSION.fullmatch(server.version)
    if not parsed:
        raise Refusal(
            "forge_unsupported",
            f"The forge reports a version that is not a Gitea release. Point GITEA_INSTANCE_URL at {needed}.",
        )
    # Forgejo reports "11.0.0+gitea-1.22.0". Its own number would pass for a very new Gitea, which it is not.
    if "+gitea-" in server.version:
        raise Refusal(
            "forge_unsupported",
            f"The forge is Forgejo {server.version}, where Onceward's checks have not been tested. Use {needed}.",
        )
    release = (int(parsed[1]), int(parsed[2]))
    if release < GITEA_TESTED:
        raise Refusal("forge_unsupported", f"The forge is Gitea {server.version}. Upgrade it to {needed}.")
    return Capabilities("gitea", server.version, comment_cas=False, whole_timelines=release == GITEA_TESTED)
