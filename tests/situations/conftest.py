"""Ordinary situations that have gone wrong for users of delivery tools. Each test stands for its kind."""

import pytest

from onceward.lab.gitea import boot
from support.project import COLLABORATORS, OWNER

SETTINGS = {
    "api": {"MAX_RESPONSE_ITEMS": "7"},
    "server": {"SSH_DOMAIN": "ssh.example.test", "SSH_PORT": "2222"},  # Only advertised. Nothing connects there.
    "repository": {"ALLOW_FORK_INTO_SAME_OWNER": "true"},
    "repository.pull-request": {"WORK_IN_PROGRESS_PREFIXES": "WIP:,[WIP],Draft:"},
    "indexer": {"ISSUE_INDEXER_TYPE": "db"},
    "queue": {"TYPE": "channel"},
}


@pytest.fixture(scope="session")
def gitea():
    with boot((OWNER, *COLLABORATORS), SETTINGS) as server:
        yield server
