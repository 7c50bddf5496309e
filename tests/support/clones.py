"""The Git provider, pointed at a `Project`."""

from onceward.fsm.attempts import Permit
from onceward.providers.git.clone import GitClone
from onceward.providers.ports import RefUpdate

URL = "https://forge.test"  # The remote of a checkout that has no forge.


def clone_of(project, path=None, **options):
    url, token = (project.front.url, project.gitea.tokens["bot"]) if project.gitea else (URL, None)
    defaults = {"url": url, "token": token, "timeout_s": 30, "remote": "origin"}
    return GitClone(path or project.path, **defaults | options)


async def push(project, commit, old=None, branch="work", path=None, **options):
    line = clone_of(project, path, **options).connect(RefUpdate(project.name, branch, commit))
    return await line.send(Permit("op"), old)
