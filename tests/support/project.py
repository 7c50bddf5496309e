"""A repository on the lab's Gitea together with a checkout of it."""

import dataclasses
import os
import shutil
import subprocess
import tempfile
import time
import urllib.error
import uuid
from pathlib import Path

from onceward.lab.gitea import Gitea
from onceward.lab.proxy import Front

OWNER = "ada"
COLLABORATORS = ("bot", "eve")


def git(path, *args, input=None):
    """Run git in `path` and return what it printed."""
    done = subprocess.run(["git", "-C", path, *args], input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def make_template(folder):
    """Build the first commit once, as `forge.git` and `checkout`. Copying them is far quicker than Gitea's own init."""
    checkout = folder / "checkout"
    checkout.mkdir()
    (checkout / "README.md").write_text("# Project\n")
    script = """
        git init --template= --initial-branch=main && mkdir .git/hooks .git/info
        git config user.name Bot && git config user.email bot@example.test
        git add README.md && git commit -m "Start the project"
        git clone --template= --bare . ../forge.git && git -C ../forge.git remote remove origin
        git remote add origin ../forge.git && git fetch origin && git remote set-head origin main
        git branch --set-upstream-to=origin/main && git switch --create work
    """
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["sh", "-ec", script], cwd=checkout, env=environment, check=True, capture_output=True)
    return folder


@dataclasses.dataclass
class Project:
    """`main` holds README.md, and the checkout is on `work`. Only `origin` goes through the proxy."""

    gitea: Gitea
    front: Front
    name: str
    path: Path

    @classmethod
    def create(cls, gitea, front, template, path):
        project = cls(gitea, front, f"{OWNER}/p{uuid.uuid4().hex[:10]}", path)
        shutil.copytree(template / "forge.git", project.bare)
        gitea.api("POST", f"/admin/unadopted/{project.name}")  # Makes it private and installs Gitea's hooks.
        project.run_protection_hooks(False)
        for user in COLLABORATORS:
            project.api("PUT", f"collaborators/{user}", {"permission": "write"})
        shutil.copytree(template / "checkout", path)
        project.git("remote", "set-url", "origin", project.url)
        return project

    @property
    def url(self):
        return f"{self.front.url}/{self.name}.git"

    @property
    def bare(self):
        """The repository on Gitea's disk."""
        return self.gitea.root / "repos" / f"{self.name}.git"

    def run_protection_hooks(self, wanted):
        """Each starts Gitea anew on every push. They are off until a branch is protected, which saves minutes."""
        for hook in ("pre-receive", "update"):
            (self.bare / "hooks" / f"{hook}.d/gitea").chmod(0o755 if wanted else 0o644)

    def protect(self, branch):
        self.run_protection_hooks(True)
        self.api("POST", "branch_protections", {"rule_name": branch})

    def git(self, *args, input=None):
        return git(self.path, *args, input=input)

    def commit(self, files=None, message="Change the project"):
        """Commit `{path: text or bytes, or None to delete}`, by default one new file. Returns the commit's id."""
        for name, content in ({f"{uuid.uuid4().hex[:8]}.txt": "work\n"} if files is None else files).items():
            file = self.path / name
            if content is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content.encode() if isinstance(content, str) else content)
        self.git("add", "--all", "--force")
        self.git("commit", "--allow-empty", "--file=-", input=message)
        return self.git("rev-parse", "HEAD")

    def api(self, method, subpath="", body=None, *, user=OWNER):
        return self.gitea.api(method, f"/repos/{self.name}/{subpath.lstrip('/')}".rstrip("/"), body, user=user)

    def url_for(self, user):
        """A Git URL that bypasses the proxy and signs in as `user`."""
        return f"http://{user}:{self.gitea.tokens[user]}@127.0.0.1:{self.gitea.port}/{self.name}.git"

    def push_as(self, user, *refspecs):
        self.git("push", "--no-verify", self.url_for(user), *refspecs)

    def open_pull(self, head="work", base="main", *, user="bot", title="Some work", body=""):
        """Open a pull request for a branch that is already pushed."""
        return self.api("POST", "pulls", {"head": head, "base": base, "title": title, "body": body}, user=user)

    def merge(self, number, how="merge", *, delete_branch=False):
        """Gitea answers 405 while it is still checking that the pull request can be merged."""
        for _ in range(300):
            try:
                return self.api(
                    "POST", f"pulls/{number}/merge", {"Do": how, "delete_branch_after_merge": delete_branch}
                )
            except urllib.error.HTTPError as error:
                if error.code not in (405, 409):
                    raise
                time.sleep(0.1)
        raise AssertionError(f"#{number} cannot be merged")

    def fetch(self):
        self.git("fetch", self.url_for("bot"), "+refs/heads/*:refs/remotes/origin/*")

    def colleague_commits(self, branch="work"):
        """A colleague pushes on top of whatever the forge has, from a clone of their own."""
        tip = self.tip(branch) or self.tip("main")
        with tempfile.TemporaryDirectory() as theirs:
            git(theirs, "clone", "--quiet", "--no-checkout", self.bare, ".")
            who = ("-c", "user.name=Eve", "-c", "user.email=eve@example.test")
            commit = git(theirs, *who, "commit-tree", f"{tip}^{{tree}}", "-p", tip, "-m", "A colleague's commit")
            git(theirs, "push", self.url_for("eve"), f"{commit}:refs/heads/{branch}")
        return commit

    def pulls(self, state="all"):
        """Every pull request, oldest first."""
        found, page = [], 1
        while more := self.api("GET", f"pulls?state={state}&limit=50&page={page}"):
            found, page = found + more, page + 1
        return sorted(found, key=lambda pull: pull["number"])

    def comments(self, number):
        return self.api("GET", f"issues/{number}/comments")

    def tip(self, branch):
        """Where the branch is on the forge, or None."""
        listed = git(self.bare, "for-each-ref", "--format=%(refname) %(objectname)", f"refs/heads/{branch}")
        return dict(line.split() for line in listed.splitlines()).get(f"refs/heads/{branch}")
