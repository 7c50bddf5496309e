"""Write the journal and the bundles that every later release must open: `python tests/formats/make.py FOLDER`.

Run it for a new format only. Once a format is released, its files never change.
"""

import asyncio
import contextlib
import os
import sqlite3
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from onceward import Onceward
from onceward.lab.gitea import boot
from onceward.lab.proxy import proxy
from support.project import COLLABORATORS, OWNER, Project, make_template

LOOPBACK = {"server": {"DOMAIN": "127.0.0.1", "SSH_DOMAIN": "127.0.0.1", "SSH_USER": "git"}}


async def make_bundles(project, home):
    bundles = {}
    async with Onceward(project.front.url, project.gitea.tokens["bot"], path=project.path, home=home) as forge:

        async def keep(name, state, result):
            assert result.operations[-1].state == state, result
            bundles[name] = await forge.export(result.operations[-1].id)

        project.api("POST", "issues", {"title": "The task"})
        project.commit()
        await keep("first-delivery", "verified", await forge.deliver(title="Add a limit", body="One.", yes=True))
        await keep("unchanged", "unchanged", await forge.push(yes=True))

        commit = project.commit()
        with environment(os.environ | {"PATH": "/usr/bin:/bin"}):
            await forge.evidence_run("unit", ["cat", "README.md"])
            await forge.evidence_run("lint", ["false"])
        bundles["evidence"] = await forge.export(commit)
        rework = {"title": "Add a limit", "body": "Two.", "note": "Reworked.", "correlation": "c-1", "source": 1}
        await keep("rework", "verified", await forge.deliver(**rework, require_evidence=["unit"], yes=True))
        edit = {"correlation": "c-1", "unlink_source": True, "profile": "reference-neutralization"}
        await keep("correction", "verified", await forge.correct(**edit, accept_ordinary_patch=True, yes=True))

        project.front.break_next("POST", "/comments", "lost")
        await keep("partial", "partial", await forge.comment(correlation="lost", yes=True, settle=0))
        await keep("blocked", "blocked", await forge.comment(correlation="unproven", require_evidence=["lint"]))
        denied = await forge.comment(correlation="unwanted")
        await keep("denied", "denied", await forge.deny(denied.operations[0].id, reason="Not now."))
        await keep("waiting", "awaiting_approval", await forge.comment(correlation="waiting", note="Ready."))

        project.git("switch", "--create", "stuck", "main")
        project.commit()
        project.front.break_next("POST", "git-receive-pack", "lost")
        await keep("stuck", "partial", await forge.deliver(title="Stuck", body="Three.", yes=True, settle=0))
    return bundles


@contextlib.contextmanager
def environment(variables):
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.tempdir = "/tmp"  # Records name the checkout and a run's HOME, which must not tell of this machine.
    with (
        boot((OWNER, *COLLABORATORS), LOOPBACK) as gitea,
        proxy(gitea.port) as front,
        tempfile.TemporaryDirectory() as scratch,
        environment({"PATH": os.environ["PATH"], "HOME": scratch, "LOGNAME": "bot", "GIT_CONFIG_NOSYSTEM": "1"}),
    ):
        template, home = Path(scratch, "template"), Path(scratch, "onceward")
        template.mkdir()
        project = Project.create(gitea, front, make_template(template), Path(scratch, "checkout"))
        for name, bundle in asyncio.run(make_bundles(project, home)).items():
            (folder / f"{name}.json").write_bytes(bundle)
        (folder / "journal.db").unlink(missing_ok=True)
        with contextlib.closing(sqlite3.connect(home / "journal.db")) as journal:
            journal.execute("VACUUM INTO ?", (str(folder / "journal.db"),))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
