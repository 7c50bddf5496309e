"""The recorded answers in tests/operations/readbacks, as the verifier's three arguments."""

import json
from pathlib import Path

from onceward.operations.correction.records import PULL_COLLECTIONS, SOURCE_COLLECTIONS, Intent, Readback
from onceward.operations.text.handoff import Migration, parse

FOLDER = Path(__file__).parents[1] / "operations" / "readbacks"
RELABEL = (("Result", "Status"), ("Commit", "Head"), ("Checks", "Evidence"))


def recorded(number, profile):
    """(intent, before, after) of the file that starts with `number`, loaded afresh so that a test may alter them."""
    (file,) = FOLDER.glob(f"{number}-*.json")
    record = json.loads(file.read_text())
    pull, version = record["before"]["pull"], record["gitea_version"]
    new = parse(record["new_body"])
    intent = Intent(
        schema=1,
        provider="gitea",
        provider_version=version,
        repository=record["repository"],
        repository_id=pull["base"]["repo_id"],
        number=record["pull"],
        head=pull["head"]["sha"],
        account_id=record["before"]["user"]["id"],
        correlation="c-17",
        comment_id=record["comment_id"],
        old_body=record["old_body"],
        new_body=record["new_body"],
        migration=Migration(RELABEL, unlink_source=new.source is not None and not new.source_linked),
        profile=profile,
        ordinary_patch=True,
        source=record["source_issue"],
    )
    return intent, readback(version, record["before"]), readback(version, record["after"])


def readback(version, answers):
    complete = PULL_COLLECTIONS + SOURCE_COLLECTIONS
    return Readback("gitea", version, **answers, complete=complete, stored={"receipt:1": "a" * 64})
