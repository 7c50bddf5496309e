import shutil

import pytest

from support.clones import URL
from support.project import Project


@pytest.fixture
def local(project_template, tmp_path):
    """A project's checkout without its forge, for what needs no network."""
    project = Project(None, None, "ada/tool", shutil.copytree(project_template / "checkout", tmp_path / "checkout"))
    project.git("remote", "set-url", "origin", f"{URL}/{project.name}.git")
    return project
